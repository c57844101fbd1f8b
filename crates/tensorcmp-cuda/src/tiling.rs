//! How a job is cut into tiles, and a tile's threads into teams.

use tensorcmp::unstable::{Job, Operand, TallyKind};

use crate::kernel::Kernel;

/// `MAX_THREADS` in the kernels.
pub(crate) const MAX_THREADS: usize = 256;

/// Enough to fill any GPU, and few enough for the host to merge at once. It is the same for every
/// GPU, so that sums round alike on all of them.
pub(crate) const MAX_TILES: usize = 1024;

/// Ranking looks at a sliver of the tensors, and each of its tiles sends back a list.
const MAX_RANKING_TILES: usize = 64;

/// A tile's own sums cost about as much as this many rounds, in each of which a thread takes a piece.
const MIN_ROUNDS_PER_TILE: usize = 4;

/// With this many rounds in a row, adding up the team's sums is a small share of the work.
const ROUNDS_PER_ROW: usize = 8;

/// `TEAM` in `strips.cu`.
const STRIP_TEAM: usize = 32;

/// The elements that a thread of `runs.cu` takes in each round.
pub(crate) const RUN_LEN: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    pub tiles: usize,
    pub tile_len: usize,
    pub threads: usize,
    /// The neighbouring threads that share a line.
    pub team: usize,
}

impl Tiling {
    /// A thread takes a `piece` of so many neighbours in each round.
    pub(crate) fn new(job: &Job, kernel: Kernel, piece: usize) -> Self {
        match kernel {
            Kernel::Columns | Kernel::JoinRows => Self::of_lines(job.range.len()),
            Kernel::Strips { .. } => Self::of_strips(job, piece),
            Kernel::Runs => Self::of_elements(job, kernel, RUN_LEN),
            _ => Self::of_elements(job, kernel, piece),
        }
    }

    fn of_elements(job: &Job, kernel: Kernel, piece: usize) -> Self {
        let len = job.range.len();
        let threads = len.div_ceil(piece).next_power_of_two().clamp(32, MAX_THREADS);
        let (most_tiles, rounds) = match kernel {
            Kernel::Rank => (MAX_RANKING_TILES, MIN_ROUNDS_PER_TILE),
            Kernel::Fetch | Kernel::Runs => (MAX_TILES, 1),
            _ => (MAX_TILES, MIN_ROUNDS_PER_TILE),
        };
        let round_len = threads * piece;
        let mut tile_len =
            len.div_ceil(most_tiles).next_multiple_of(round_len).max(rounds * round_len);
        let mut team = threads;
        if let Some(reduction) = job.reduction.filter(|_| job.tally == TallyKind::Rows) {
            let row_len = reduction.lines.row_len;
            // No team may be left without a row.
            let least = threads.div_ceil((tile_len / row_len).max(1)).next_power_of_two();
            team = usual_team(job, row_len.div_ceil(piece)).max(least).min(threads);
            // Then no row is split between tiles, and all teams finish together.
            let rows_at_once = threads / team * row_len;
            if rows_at_once <= tile_len {
                tile_len = tile_len.next_multiple_of(rows_at_once);
                // The elements left over at the end are part of the last row.
                if (1..row_len).contains(&(len % tile_len)) {
                    tile_len += rows_at_once;
                }
            }
        }
        Self { tiles: len.div_ceil(tile_len), tile_len, threads, team }
    }

    /// `tile_len` is the most groups in a strip.
    fn of_strips(job: &Job, group: usize) -> Self {
        let lines = job.reduction.expect("a job for lines has a reduction").lines;
        // A part of a row that starts in the middle of a group reaches into one more.
        let is_skewed = !(lines.row_len | job.range.start).is_multiple_of(group);
        let (tile_len, rows) = (STRIP_TEAM - usize::from(is_skewed), lines.sampled());
        let bands = if job.tally == TallyKind::Rows { rows.len.div_ceil(rows.count) } else { 1 };
        let tiles = job.range.len().div_ceil(tile_len * group) * bands;
        Self { tiles, tile_len, threads: MAX_THREADS, team: STRIP_TEAM }
    }

    fn of_lines(count: usize) -> Self {
        let team = if count > 1 << 14 { 8 } else { 32 };
        let tile_len = MAX_THREADS / team;
        Self { tiles: count.div_ceil(tile_len), tile_len, threads: MAX_THREADS, team }
    }
}

/// For rows of so many pieces.
fn usual_team(job: &Job, pieces: usize) -> usize {
    let is_transposed = |operand: &Operand| match operand {
        Operand::Resident(place) => match &place.axes[..] {
            [inner, next, ..] => next.stride.abs() < inner.stride.abs() && next.stride != 0,
            _ => false,
        },
        Operand::Constant(..) | Operand::Scaled(_) => false,
    };
    // There, neighbouring rows lie together in memory, so neighbouring threads should take them.
    if is_transposed(&job.operands.actual) || is_transposed(&job.operands.expected) {
        return 1;
    }
    // Neighbouring threads should load neighbouring pieces, to fill whole cache lines.
    let least = if pieces >= 32 { 4 } else { 2 };
    (pieces / ROUNDS_PER_ROW).next_power_of_two().max(least)
}
