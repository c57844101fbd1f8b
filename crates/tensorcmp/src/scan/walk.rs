//! The walk over tiles and blocks.

use std::{
    cell::LazyCell,
    ops::{ControlFlow, Range},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{
    Block, Pair,
    ahead::Ahead,
    block::blank,
    buffer::{Space, Workspace},
    contents::{Codes, Contents, Deferred, EXTRAS, Extra},
    pool,
    reader::Reader,
    selection::Selection,
    tile::Tile,
    tiling::Tiling,
};
use crate::{
    Role,
    backend::{Batch, RunReader},
    simd::{BLOCK, CACHE_LINE, GROUP, LONG_BLOCK, prefetch},
    tensor::ViewRuns,
};

/// What a scan computes. Blocks and summaries may come in any order of index.
pub(crate) trait Fold: Sync {
    type Summary: Send;

    fn start(&self) -> Self::Summary;

    /// `Break` ends the whole scan as soon as it can; this summary still reaches the result.
    fn add(&self, summary: &mut Self::Summary, block: &mut Block) -> ControlFlow<()>;

    fn merge(&self, summary: &mut Self::Summary, other: Self::Summary);

    /// Whether it reads a quantised side in runs, and so can take blocks of up to [`LONG_BLOCK`].
    fn takes_long_blocks(&self) -> bool {
        false
    }
}

impl Pair<'_> {
    /// On this machine's CPUs, wherever the operands are. [`Pair::run`] chooses a better place.
    pub(crate) fn scan<F: Fold>(&self, fold: &F) -> F::Summary {
        let scan = Scan::new(self, fold, self.is_remote());
        let tiles = 0..scan.tiling.count();
        match pool::for_work(self.len(), self.threads()) {
            Some(pool) => pool::run(pool, self.hardware.interrupt, || scan.tiles(tiles, true)),
            None => scan.tiles(tiles, false),
        }
    }

    /// A look at a few ranges, in their order and on this thread. It does not count as progress.
    pub(crate) fn scan_ranges<F: Fold>(
        &self,
        fold: &F,
        ranges: impl IntoIterator<Item = Range<usize>>,
    ) -> F::Summary {
        let mut pair = *self;
        pair.hardware.scanned = None;
        let (scan, mut summary) = (Scan::new(&pair, fold, true), fold.start());
        Workspace::with(|space| {
            let tile = |columns| Tile { rows: 0..1, columns, row_len: self.len() };
            let mut tiles = ranges.into_iter().map(tile).peekable();
            while let Some(own) = tiles.next() {
                tiles.peek().inspect(|next| scan.prefetch(next));
                scan.add_tile(&own, space, &mut summary);
            }
        });
        summary
    }
}

pub(super) struct Scan<'a, F> {
    pair: &'a Pair<'a>,
    sides: [Reader<'a>; 2],
    selection: Option<Selection<'a>>,
    extras: [Option<Reader<'a>>; EXTRAS.len()],
    steps: [Option<Reader<'a>>; 2],
    tiling: Tiling,
    fold: &'a F,
    stopped: AtomicBool,
}

/// The children of a node in the tree of tiles.
pub(super) fn halves(tiles: Range<usize>) -> [Range<usize>; 2] {
    let middle = tiles.start + tiles.len() / 2;
    [tiles.start..middle, middle..tiles.end]
}

impl<'a, F: Fold> Scan<'a, F> {
    /// With `in_order`, tiles are plain ranges whatever the layouts.
    pub(super) fn new(pair: &'a Pair<'a>, fold: &'a F, in_order: bool) -> Self {
        let sides = [pair.operands().actual, pair.operands().expected]
            .map(|view| Reader::new(view, in_order));
        let selection = pair.extra(Role::Where).map(Selection::new);
        let reader = |role| Some(Reader::new(pair.extra(role)?, in_order));
        let (extras, steps) = (EXTRAS.map(reader), Role::STEPS.map(reader));
        let tiling = Tiling::new(pair.len(), &sides);
        Self {
            pair,
            sides,
            selection,
            extras,
            steps,
            tiling,
            fold,
            stopped: AtomicBool::new(false),
        }
    }

    pub(super) fn tiles(&self, tiles: Range<usize>, in_pool: bool) -> F::Summary {
        let interrupt = self.pair.hardware.interrupt;
        if !in_pool && self.pair.hardware.is_on_caller {
            interrupt.poll();
        }
        let is_futile = interrupt.has_fired() || self.pair.check_reads().is_err();
        if tiles.is_empty() || self.stopped.load(Relaxed) || is_futile {
            return self.fold.start();
        }
        if tiles.len() == 1 {
            return Workspace::with(|space| self.tile(&self.tiling.tile(tiles.start), space));
        }
        let [first, second] = halves(tiles).map(|half| move || self.tiles(half, in_pool));
        let (mut summary, other) =
            if in_pool { rayon_core::join(first, second) } else { (first(), second()) };
        self.fold.merge(&mut summary, other);
        summary
    }

    pub(super) fn tile(&self, tile: &Tile, space: &mut Workspace) -> F::Summary {
        let mut summary = self.fold.start();
        self.add_tile(tile, space, &mut summary);
        summary
    }

    /// The first block of a tile that does not follow on from the last.
    fn prefetch(&self, tile: &Tile) {
        for (start, bits) in
            self.sides.each_ref().map(|side| side.upcoming(tile, tile.columns.start))
        {
            let bytes = 0..tile.columns.len().min(BLOCK) * bits / 8;
            bytes.step_by(CACHE_LINE).for_each(|offset| prefetch(start.wrapping_add(offset)));
        }
    }

    fn add_tile(&self, tile: &Tile, space: &mut Workspace, summary: &mut F::Summary) {
        let hardware = self.pair.hardware;
        let extras = self.extras.iter().zip(space.extras.iter_mut().map(|(space, _)| space));
        let extras = extras.chain(self.steps.iter().zip(&mut space.steps));
        let extras = extras.filter_map(|(reader, space)| Some((reader.as_ref()?, space)));
        for (reader, space) in self.sides.iter().zip(&mut space.sides).chain(extras) {
            reader.fill_panel(tile, space, hardware.cpu);
        }
        self.selection
            .iter()
            .for_each(|selection| selection.fill_panel(tile, &mut space.selection));
        let mut runs = [0, 1].map(|side| self.sides[side].runs(self.steps[side].as_ref()?, tile));
        let mut sweeps = 1;
        let are_long = runs.iter().any(Option::is_some) && self.allows_long_blocks();
        let mut blocks = tile.blocks(if are_long { LONG_BLOCK } else { BLOCK }).peekable();
        while let Some(range) = blocks.next() {
            let next = blocks.peek();
            let upcoming = |side: usize| {
                let codes = runs[side].as_ref().and_then(|own| own.upcoming(next?.start));
                let start = match next {
                    _ if range.len() > BLOCK => range.start + BLOCK,
                    Some(next) => next.start,
                    None => range.end,
                };
                codes.unwrap_or_else(|| self.sides[side].upcoming(tile, start))
            };
            let ahead = Ahead::new([upcoming(0), upcoming(1)], sweeps);
            match self.block(tile, range, ahead, &mut runs, space, summary) {
                ControlFlow::Continue(done) => sweeps = done,
                ControlFlow::Break(()) => {
                    self.stopped.store(true, Relaxed);
                    break;
                }
            }
        }
        if let Some(scanned) = hardware.scanned {
            scanned.fetch_add((tile.rows.len() * tile.columns.len()) as u64, Relaxed);
        }
    }

    fn allows_long_blocks(&self) -> bool {
        self.fold.takes_long_blocks()
            && self.pair.hardware.vectorised
            && self.pair.dtypes().iter().all(|dtype| Batch::TYPES.contains(dtype))
            && self.pair.rounding().is_none()
            && self.selection.is_none()
            && self.extras.iter().all(Option::is_none)
    }

    /// Reads a block and adds it to `summary`. It gives the number of sweeps that this took.
    #[inline]
    fn block(
        &self,
        tile: &Tile,
        range: Range<usize>,
        mut ahead: Ahead,
        runs: &mut [Option<ViewRuns>; 2],
        Workspace { sides, altered, derived, selection, extras, steps }: &mut Workspace,
        summary: &mut F::Summary,
    ) -> ControlFlow<(), usize> {
        /// Enough for a block of the widest type.
        static ZEROS: [u8; BLOCK * size_of::<u128>()] = [0; _];

        let (pair, len) = (&self.pair.stored(), range.len());
        let selection = (self.selection.as_ref())
            .map(|own| own.read(tile, &range, selection, pair.hardware.cpu));
        let compared = selection.as_ref().map_or(len, |(_, count)| *count);
        let selected =
            selection.as_ref().filter(|_| compared < len).map(|(set, _)| (set, compared));
        let [actual, expected] = deferred(sides, |side, space| match compared {
            0 => &ZEROS[..len.next_multiple_of(GROUP) * pair.dtypes()[side].size()],
            _ => read(&self.sides[side], tile, &range, space),
        });
        let steps = deferred(steps, |side, space| {
            self.steps[side].as_ref().map_or(&[], |reader| read(reader, tile, &range, space))
        });
        let codes = match selected {
            Some((kept, 1..)) => {
                let flags = self.selection.as_ref().and_then(|own| own.upcoming(range.end));
                let lookahead = || (ahead.take(len), flags);
                blank(pair, [*actual, *expected], kept, altered, lookahead)
                    .map(|own| Codes::Read(own))
            }
            _ => [(&actual, 0), (&expected, 1)].map(|(codes, side)| match runs[side] {
                Some(_) => Codes::Deferred(codes),
                None => Codes::Read(codes),
            }),
        };
        let mut all = [const { None }; EXTRAS.len()];
        for (k, (space, room)) in extras.iter_mut().enumerate() {
            let Some(reader) = &self.extras[k] else { continue };
            let codes = read(reader, tile, &range, space);
            all[k] = Some(Extra { dtype: reader.dtype(), codes, room: Some(room), doubles: &[] });
        }
        let contents = Contents {
            range: range.clone(),
            codes,
            steps: [0, 1]
                .map(|side| self.steps[side].as_ref().map(|_| &steps[side] as &dyn Deferred)),
            run_readers: runs
                .each_mut()
                .map(|own| Some(own.as_mut().filter(|_| selected.is_none())? as _)),
            selected,
            extras: all,
        };
        let mut block = Block::new(pair, contents, derived, ahead);
        match self.pair.rounding() {
            Some(rounding) => block.with_change(rounding, |block| self.fold.add(summary, block))?,
            None => self.fold.add(summary, &mut block)?,
        }
        ControlFlow::Continue(block.sweeps_done())
    }
}

/// For each side, what `read` gives when it is first asked for.
#[inline(always)]
fn deferred<'b>(
    [actual, expected]: &'b mut [Space; 2],
    read: impl Fn(usize, &'b mut Space) -> &'b [u8] + Copy,
) -> [LazyCell<&'b [u8], impl FnOnce() -> &'b [u8]>; 2] {
    let side = move |side, space| LazyCell::new(move || read(side, space));
    [side(0, actual), side(1, expected)]
}

fn read<'b>(
    reader: &'b Reader,
    tile: &Tile,
    block: &Range<usize>,
    space: &'b mut Space,
) -> &'b [u8] {
    reader.codes(tile, block.clone(), &space.panel, &mut space.gathered)
}
