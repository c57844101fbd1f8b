//! Walking two tensors in cache-sized blocks, on several threads, with one answer.
//!
//! The elements are cut into tiles, and tiles into blocks. Each tile is folded into a summary of
//! its own, and the summaries merge along a binary tree. Tiles and tree depend on shape and layout
//! alone, so even rounding errors are the same for any number of threads.

mod batch;
mod block;
mod decode;
mod gather;
mod interrupt;
mod pick;
mod pool;
mod share;
mod tiling;
mod transpose;

use std::{
    ops::{ControlFlow, Range},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use block::{Ahead, Buffers};
pub(crate) use block::{Block, Precision, sweep};
use gather::Side;
pub(crate) use interrupt::{Interrupt, ShouldStop};
pub(crate) use pick::{scramble, spread};
use pool::Workspace;
pub use share::Share;
pub(crate) use share::merge_subtrees;
use tiling::{Tile, Tiling};

use crate::{DType, Result, TensorView, Tier, Value, backend::Resident, simd::Cpu};

/// How the work is run. None of it changes a verdict.
#[derive(Clone, Copy)]
pub(crate) struct Hardware<'a> {
    interrupt: &'a Interrupt<'a>,
    cpu: Cpu,
    /// Off in the scalar tier.
    vectorised: bool,
    /// 0 for one per core.
    threads: usize,
    /// Off where a worker has a whole tensor to itself.
    is_on_caller: bool,
    /// Counts the elements that are scanned.
    scanned: Option<&'a AtomicU64>,
}

impl<'a> Hardware<'a> {
    pub(crate) fn new(
        tier: Option<Tier>,
        threads: usize,
        interrupt: &'a Interrupt,
    ) -> Result<Self> {
        let tier = tier.unwrap_or_else(Tier::best);
        let (cpu, vectorised) = (tier.cpu()?, tier != Tier::Scalar);
        Ok(Self { interrupt, cpu, vectorised, threads, is_on_caller: true, scanned: None })
    }

    pub(crate) fn cpu(&self) -> Cpu {
        self.cpu
    }

    pub(crate) fn counting(self, scanned: &'a AtomicU64) -> Self {
        Self { scanned: Some(scanned), ..self }
    }

    /// For long work outside a scan: an error if the caller has asked to stop.
    pub(crate) fn go_on(&self) -> Result<()> {
        self.interrupt.poll();
        self.interrupt.unless_fired(Ok(()))
    }
}

/// What a scan computes. Blocks and summaries may come in any order of index.
pub(crate) trait Fold: Sync {
    type Summary: Send;

    fn start(&self) -> Self::Summary;

    /// `Break` ends the whole scan as soon as it can; this summary still reaches the result.
    fn add(&self, summary: &mut Self::Summary, block: &mut Block) -> ControlFlow<()>;

    fn merge(&self, summary: &mut Self::Summary, other: Self::Summary);
}

/// Two tensors of one shape, and the hardware to scan them with.
#[derive(Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub actual: &'a TensorView<'a>,
    pub expected: &'a TensorView<'a>,
    pub hardware: Hardware<'a>,
}

impl<'a> Pair<'a> {
    /// For scans that need one tensor only.
    pub(crate) fn alone(tensor: &'a TensorView<'a>, hardware: Hardware<'a>) -> Self {
        Self { actual: tensor, expected: tensor, hardware }
    }

    pub(crate) fn len(&self) -> usize {
        self.actual.len()
    }

    pub(crate) fn dtypes(&self) -> [DType; 2] {
        [self.actual.dtype(), self.expected.dtype()]
    }

    pub(crate) fn values(&self, index: usize) -> (Value, Value) {
        (self.actual.value(index), self.expected.value(index))
    }

    /// The elements at some indices, each after its index.
    pub(crate) fn gather<'i>(
        &self,
        indices: &'i [usize],
    ) -> impl Iterator<Item = (usize, Value, Value)> + use<'i> {
        let values = self.actual.gather(indices).into_iter().zip(self.expected.gather(indices));
        indices.iter().zip(values).map(|(&index, (a, e))| (index, a, e))
    }

    /// The pair as a device takes it, if one can compare it in place.
    pub(crate) fn resident(&self) -> Option<Resident<'a>> {
        Resident::of(self.actual, self.expected)
    }

    /// Whether either side is. A [`Self::scan`] then copies it to the host, a tile at a time.
    pub(crate) fn is_on_device(&self) -> bool {
        self.actual.is_remote() || self.expected.is_remote()
    }

    /// What a device gave for this pair or, after an error that [`Self::if_read`] will report, a default.
    pub(crate) fn noting_failure<T: Default>(&self, fetched: Result<T>) -> T {
        if self.expected.is_remote() { self.expected } else { self.actual }.noting_failure(fetched)
    }

    /// `conclusion`, unless it rests on elements that could not be read.
    pub(crate) fn if_read<T>(&self, conclusion: T) -> Result<T> {
        self.actual.check_reads().and(self.expected.check_reads()).map(|()| conclusion)
    }

    pub(crate) fn scan<F: Fold>(&self, fold: &F) -> F::Summary {
        let scan = Scan::new(self, fold, self.is_on_device());
        let tiles = 0..scan.tiling.count();
        // A device's streams and contexts belong to the calling thread.
        let threads = if self.is_on_device() { 1 } else { self.hardware.threads };
        match pool::for_work(self.len(), threads) {
            Some(pool) => pool::run(pool, self.hardware.interrupt, || scan.tiles(tiles, true)),
            None => scan.tiles(tiles, false),
        }
    }

    /// A second look at one block of an earlier scan. It does not count as progress.
    pub(crate) fn scan_block<F: Fold>(&self, fold: &F, range: Range<usize>) -> F::Summary {
        let pair = Pair { hardware: Hardware { scanned: None, ..self.hardware }, ..*self };
        let tile = Tile { rows: 0..1, columns: range, row_len: self.len() };
        Workspace::with(|space| Scan::new(&pair, fold, true).tile(&tile, space))
    }
}

struct Scan<'a, F> {
    pair: &'a Pair<'a>,
    sides: [Side<'a>; 2],
    tiling: Tiling,
    fold: &'a F,
    stopped: AtomicBool,
}

/// The children of a node in the tree of tiles.
fn halves(tiles: Range<usize>) -> [Range<usize>; 2] {
    let middle = tiles.start + tiles.len() / 2;
    [tiles.start..middle, middle..tiles.end]
}

impl<'a, F: Fold> Scan<'a, F> {
    /// With `in_order`, tiles are plain ranges whatever the layouts.
    fn new(pair: &'a Pair<'a>, fold: &'a F, in_order: bool) -> Self {
        let sides = [pair.actual, pair.expected].map(|view| Side::new(view, in_order));
        let tiling = Tiling::new(pair.len(), &sides);
        Self { pair, sides, tiling, fold, stopped: AtomicBool::new(false) }
    }

    fn tiles(&self, tiles: Range<usize>, in_pool: bool) -> F::Summary {
        let interrupt = self.pair.hardware.interrupt;
        if !in_pool && self.pair.hardware.is_on_caller {
            interrupt.poll();
        }
        let is_futile = interrupt.has_fired() || self.pair.if_read(()).is_err();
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

    fn tile(&self, tile: &Tile, space: &mut Workspace) -> F::Summary {
        let Workspace { panels, gathered, decoded } = space;
        let hardware = self.pair.hardware;
        for (side, panel) in self.sides.iter().zip(&mut *panels) {
            side.fill_panel(tile, panel, hardware.cpu);
        }
        let mut summary = self.fold.start();
        let mut sweeps = 1;
        let mut blocks = tile.blocks().peekable();
        while let Some(range) = blocks.next() {
            let next = blocks.peek().map_or(range.end, |next| next.start);
            let ahead = Ahead::new(self.sides.each_ref().map(|s| s.upcoming(tile, next)), sweeps);
            let [for_actual, for_expected] = gathered;
            let codes = [
                self.sides[0].codes(tile, range.clone(), &panels[0], for_actual),
                self.sides[1].codes(tile, range.clone(), &panels[1], for_expected),
            ];
            let mut block = Block::new(self.pair, range, codes, decoded, ahead);
            if self.fold.add(&mut summary, &mut block).is_break() {
                self.stopped.store(true, Relaxed);
                break;
            }
            sweeps = block.sweeps();
        }
        if let Some(scanned) = hardware.scanned {
            scanned.fetch_add((tile.rows.len() * tile.columns.len()) as u64, Relaxed);
        }
        summary
    }
}
