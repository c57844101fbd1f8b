//! The walk over tiles and blocks.

use std::{
    ops::{ControlFlow, Range},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{
    Block, Pair,
    ahead::Ahead,
    block::{Contents, EXTRAS, Extra, FIRST_STEPS, blank},
    buffer::{Space, Workspace},
    pool,
    reader::Reader,
    selection::Selection,
    tile::Tile,
    tiling::Tiling,
};
use crate::{
    Role,
    simd::{BLOCK, CACHE_LINE, GROUP, prefetch},
    tensor::ViewWithSteps,
};

/// What a scan computes. Blocks and summaries may come in any order of index.
pub(crate) trait Fold: Sync {
    type Summary: Send;

    fn start(&self) -> Self::Summary;

    /// `Break` ends the whole scan as soon as it can; this summary still reaches the result.
    fn add(&self, summary: &mut Self::Summary, block: &mut Block) -> ControlFlow<()>;

    fn merge(&self, summary: &mut Self::Summary, other: Self::Summary);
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
        let extras = EXTRAS.map(|role| Some(Reader::new(pair.extra(role)?, in_order)));
        let tiling = Tiling::new(pair.len(), &sides);
        Self { pair, sides, selection, extras, tiling, fold, stopped: AtomicBool::new(false) }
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
        let extras = self.extras.iter().zip(&mut space.extras);
        let extras = extras.filter_map(|(reader, (space, _))| Some((reader.as_ref()?, space)));
        for (reader, space) in self.sides.iter().zip(&mut space.sides).chain(extras) {
            reader.fill_panel(tile, space, hardware.cpu);
        }
        self.selection
            .iter()
            .for_each(|selection| selection.fill_panel(tile, &mut space.selection));
        let mut with_steps = [0, 1].map(|side| {
            self.sides[side].with_steps(self.extras[FIRST_STEPS + side].as_ref()?, tile)
        });
        let mut sweeps = 1;
        let mut blocks = tile.blocks().peekable();
        while let Some(range) = blocks.next() {
            let next = blocks.peek();
            let upcoming = |side: usize| {
                let codes = with_steps[side].as_ref().and_then(|own| own.upcoming(next?));
                let start = next.map_or(range.end, |next| next.start);
                codes.unwrap_or_else(|| self.sides[side].upcoming(tile, start))
            };
            let ahead = Ahead::new([upcoming(0), upcoming(1)], sweeps);
            match self.block(tile, range, ahead, &mut with_steps, space, summary) {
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

    /// Reads a block and adds it to `summary`. It gives the number of sweeps that this took.
    #[inline]
    fn block(
        &self,
        tile: &Tile,
        range: Range<usize>,
        mut ahead: Ahead,
        with_steps: &mut [Option<ViewWithSteps>; 2],
        Workspace { sides, altered, derived, selection, extras }: &mut Workspace,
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
        // For each extra, the bytes of it that were read along with a side.
        let mut ready = [None; EXTRAS.len()];
        let mut codes = pair.dtypes().map(|own| &ZEROS[..len.next_multiple_of(GROUP) * own.size()]);
        if compared > 0 {
            for (side, space) in sides.iter_mut().enumerate() {
                let (own, extra) = (&self.sides[side], FIRST_STEPS + side);
                let both = with_steps[side].as_mut().filter(|_| len.is_multiple_of(GROUP));
                ready[extra] = both.and_then(|both| {
                    let buffers = [&mut space.gathered, &mut extras[extra].0.gathered];
                    let room = buffers.map(|own| bytemuck::cast_slice_mut(own.take(4 * len)));
                    Some(4 * both.read(range.clone(), room)?)
                });
                codes[side] = match ready[extra] {
                    Some(_) => space.gathered.get(0, 4 * len),
                    None => read(own, tile, &range, space),
                };
            }
        }
        let codes = match selected {
            Some((kept, 1..)) => {
                let flags = self.selection.as_ref().and_then(|own| own.upcoming(range.end));
                blank(pair, codes, kept, altered, || (ahead.take(len), flags)).map(|side| &*side)
            }
            _ => codes,
        };
        let mut all = [const { None }; EXTRAS.len()];
        for (k, (space, room)) in extras.iter_mut().enumerate() {
            let Some(reader) = &self.extras[k] else { continue };
            let codes = match ready[k] {
                Some(len) => space.gathered.get(0, len),
                None => read(reader, tile, &range, space),
            };
            all[k] = Some(Extra { dtype: reader.dtype(), codes, room: Some(room), doubles: &[] });
        }
        let extras = all;
        let mut block =
            Block::new(pair, Contents { range, codes, selected, extras }, derived, ahead);
        match self.pair.rounding() {
            Some(rounding) => block.with_change(rounding, |block| self.fold.add(summary, block))?,
            None => self.fold.add(summary, &mut block)?,
        }
        ControlFlow::Continue(block.sweeps_done())
    }
}

fn read<'b>(
    reader: &'b Reader,
    tile: &Tile,
    block: &Range<usize>,
    space: &'b mut Space,
) -> &'b [u8] {
    reader.codes(tile, block.clone(), &space.panel, &mut space.gathered)
}
