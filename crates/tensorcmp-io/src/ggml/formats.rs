//! The table of block-quantised formats, and their tensors as views of f32.

use std::{ops::Range, sync::Arc};

use bytemuck::cast_slice;
use tensorcmp::{
    Result, TensorView,
    unstable::{
        BATCH_LEN, Batch, Method, RunReader, SHARING_A_STEP, Source, ViewExt, Watcher,
        keep_turns_apart, prefetch, vectorised,
    },
};

use super::{blocks::*, codebook::*, steps};
use crate::mapping::Mapping;

const MAX_BLOCK_LEN: usize = 256;

/// How far ahead of the block that is being decoded its bytes are prefetched.
const BYTES_AHEAD: usize = 4096;

/// The bytes of an f32.
type Single = [u8; 4];

/// From whole blocks to their values, and to their shared steps. Either may be left empty.
type Decode = fn(&[u8], &mut [Single], &mut [Single]);

pub(crate) struct Format {
    id: u64,
    pub name: &'static str,
    /// In elements.
    pub block_len: usize,
    /// In bytes.
    pub block_size: usize,
    decode: Decode,
    max_rel_l2: f64,
}

macro_rules! formats {
    ($($id:literal $name:literal $function:ident $steps:ident $len:literal $size:literal $bound:literal;)*) => {
        [$(Format {
            id: $id,
            name: $name,
            block_len: $len,
            block_size: $size,
            decode: |blocks, values, steps| decode::<$size, $len, { $len / SHARING_A_STEP }>(
                blocks,
                (values, #[inline(always)] |block, out| $function(block, out)),
                (steps, #[inline(always)] |block| steps::$steps(block)),
            ),
            max_rel_l2: $bound,
        },)*]
    };
}

/// The bounds come from `python/benchmarks/quantised_bounds.py`; see `docs/formats.md`.
static FORMATS: [Format; 23] = formats! {
    // id, name, functions for values and steps, elements and bytes in a block, bound
     8 "Q8_0"    q8_0    q8_0          32  34 0.015;
    14 "Q6_K"    q6_k    q6_k         256 210 0.04;
     7 "Q5_1"    q5_1    with_minimum  32  24 0.08;
    13 "Q5_K"    q5_k    six_bit      256 176 0.07;
     6 "Q5_0"    q5_0    q5_0          32  22 0.1;
     3 "Q4_1"    q4_1    with_minimum  32  20 0.16;
    12 "Q4_K"    q4_k    six_bit      256 144 0.14;
     2 "Q4_0"    q4_0    q4_0          32  18 0.19;
    20 "IQ4_NL"  iq4_nl  iq4_nl        32  18 0.15;
    23 "IQ4_XS"  iq4_xs  iq4_xs       256 136 0.15;
    40 "NVFP4"   nvfp4   nvfp4         64  36 0.15;
    39 "MXFP4"   mxfp4   mxfp4         32  17 0.2;
    11 "Q3_K"    q3_k    q3_k         256 110 0.27;
    21 "IQ3_S"   iq3_s   iq3_s        256 110 0.5;
    18 "IQ3_XXS" iq3_xxs iq3_xxs      256  98 0.6;
    10 "Q2_K"    q2_k    q2_k         256  84 0.55;
    22 "IQ2_S"   iq2_s   iq2          256  82 0.85;
    17 "IQ2_XS"  iq2_xs  iq2          256  74 0.85;
    16 "IQ2_XXS" iq2_xxs iq2_xxs      256  66 0.85;
    29 "IQ1_M"   iq1_m   iq1_m        256  56 0.85;
    19 "IQ1_S"   iq1_s   iq1_s        256  50 0.85;
    35 "TQ2_0"   tq2_0   ternary      256  66 0.92;
    34 "TQ1_0"   tq1_0   ternary      256  54 0.92;
};

#[inline(always)]
fn decode<const SIZE: usize, const LEN: usize, const STEPS: usize>(
    blocks: &[u8],
    (values, values_of): (&mut [Single], impl Fn(&[u8; SIZE], &mut Values<LEN>)),
    (steps, steps_of): (&mut [Single], impl Fn(&[u8; SIZE]) -> [f32; STEPS]),
) {
    let (blocks, values) = (blocks.as_chunks::<SIZE>().0, values.as_chunks_mut::<LEN>().0);
    let steps = steps.as_chunks_mut::<STEPS>().0;
    // A scan that wants the steps too spreads the prefetching over its own, longer work.
    let prefetches = steps.is_empty();
    vectorised(
        #[inline(always)]
        move || {
            for (block, out) in blocks.iter().zip(values) {
                keep_turns_apart();
                for line in (0..SIZE).step_by(64).filter(|_| prefetches) {
                    prefetch(block.as_ptr().wrapping_add(BYTES_AHEAD + line));
                }
                values_of(block, out);
            }
            for (block, out) in blocks.iter().zip(steps) {
                keep_turns_apart();
                out.copy_from_slice(cast_slice(&steps_of(block)));
            }
        },
    );
}

impl Format {
    pub(crate) fn with_id(id: u64) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.id == id)
    }

    /// Of a tensor whose first block is at `start` in `file`.
    pub(crate) fn view(
        &'static self,
        file: &Arc<Mapping>,
        start: usize,
        shape: &[usize],
        has_imatrix: bool,
    ) -> Result<TensorView<'static>> {
        // The coarsest formats weigh their elements by size even without an importance matrix.
        let is_weighted = has_imatrix || self.max_rel_l2 >= 0.5;
        let method = if is_weighted { Method::Weighted } else { Method::Unknown };
        let source = |gives_steps| -> Arc<dyn Source> {
            Arc::new(Dequantiser { format: self, gives_steps, file: file.clone(), start })
        };
        let sources = [false, true].map(source);
        TensorView::from_quantized_source(sources, shape, self.name, Some(self.max_rel_l2), method)
    }
}

struct Dequantiser {
    format: &'static Format,
    /// Each element's step stands in place of its value.
    gives_steps: bool,
    file: Arc<Mapping>,
    start: usize,
}

impl Dequantiser {
    /// `len` elements, from the start of a block.
    fn decode(&self, first: usize, len: usize, values: &mut [Single], steps: &mut [Single]) {
        let Format { block_len, block_size, decode, .. } = self.format;
        let start = self.start + first * block_size;
        decode(self.file.read(start..start + len / block_len * block_size), values, steps);
    }

    fn blocks(&self, first: usize, codes: &mut [u8]) {
        let out = codes.as_chunks_mut().0;
        if !self.gives_steps {
            return self.decode(first, out.len(), out, &mut []);
        }
        self.decode(first, out.len(), &mut [], out);
        // From the end, so that no step is overwritten before it is spread.
        for k in (0..out.len() / SHARING_A_STEP).rev() {
            let step = out[k];
            out[k * SHARING_A_STEP..][..SHARING_A_STEP].fill(step);
        }
    }
}

impl Source for Dequantiser {
    fn read(&self, range: Range<usize>, mut codes: &mut [u8]) -> Result<()> {
        let (block_len, mut index) = (self.format.block_len, range.start);
        while index < range.end {
            let (block, skipped, left) = (index / block_len, index % block_len, range.end - index);
            let is_whole = skipped == 0 && left >= block_len;
            let len =
                if is_whole { left - left % block_len } else { left.min(block_len - skipped) };
            let part;
            (part, codes) = codes.split_at_mut(4 * len);
            if is_whole {
                self.blocks(block, part);
            } else {
                let whole = &mut [0; 4 * MAX_BLOCK_LEN][..4 * block_len];
                self.blocks(block, whole);
                part.copy_from_slice(&whole[4 * skipped..][..4 * len]);
            }
            index += len;
        }
        self.file.check()
    }

    fn run_reader(&self) -> Option<Box<dyn RunReader + '_>> {
        Some(Box::new(BlockRuns {
            values: [[0; 4]; _],
            steps: [[0; 4]; _],
            blocks: self,
            range: 0..0,
        }))
    }
}

/// The elements that are decoded together.
const PIECE_LEN: usize = 4 * BATCH_LEN;

#[repr(C, align(64))]
struct BlockRuns<'a> {
    values: [Single; PIECE_LEN],
    steps: [Single; PIECE_LEN / SHARING_A_STEP],
    range: Range<usize>,
    blocks: &'a Dequantiser,
}

impl RunReader for BlockRuns<'_> {
    fn start(&mut self, range: Range<usize>) -> bool {
        self.range = range;
        (self.range.start | self.range.end).is_multiple_of(self.blocks.format.block_len)
    }

    fn read(&mut self, part: Range<usize>, batch: &mut Batch) {
        let Self { values, steps, range, blocks } = self;
        let start = (part.start - range.start) % PIECE_LEN;
        if start == 0 {
            let len = PIECE_LEN.min(range.end - part.start);
            blocks.decode(part.start / blocks.format.block_len, len, values, steps);
        }
        let end = start + part.len();
        let steps = &steps[start / SHARING_A_STEP..end / SHARING_A_STEP];
        batch.set_with_shared_steps(values[start..end].as_flattened(), steps.as_flattened());
    }

    fn check(&self) -> Result<()> {
        self.blocks.file.check()
    }

    fn upcoming(&self, index: usize) -> Option<(*const u8, usize)> {
        let Dequantiser { format: Format { block_len, block_size, .. }, file, start, .. } =
            self.blocks;
        let start = start + index / block_len * block_size;
        Some((file.bytes().as_ptr().wrapping_add(start), (8 * block_size).div_ceil(*block_len)))
    }
}
