//! The table of block-quantised formats, and their tensors as views of f32.

use std::{ops::Range, sync::Arc};

use tensorcmp::{
    Result, TensorView,
    unstable::{Method, Source, ViewExt, Watcher, keep_turns_apart, vectorised},
};

use super::{blocks::*, codebook::*, steps};
use crate::mapping::Mapping;

const MAX_BLOCK_LEN: usize = 256;

/// From whole blocks to the bytes of an f32 for each element.
type Decode = fn(&[u8], &mut [u8]);

pub(crate) struct Format {
    id: u64,
    pub name: &'static str,
    /// In elements.
    pub block_len: usize,
    /// In bytes.
    pub block_size: usize,
    /// For their values, and for the steps of those.
    decoders: [Decode; 2],
    max_rel_l2: f64,
}

macro_rules! formats {
    ($($id:literal $name:literal $function:ident $steps:ident $len:literal $size:literal $bound:literal;)*) => {
        [$(Format {
            id: $id,
            name: $name,
            block_len: $len,
            block_size: $size,
            decoders: [
                |blocks, codes| each_block::<$size, $len>(blocks, codes, #[inline(always)] |block| $function(block)),
                |blocks, codes| each_step::<$size, { $len / 16 }>(blocks, codes, #[inline(always)] |block| steps::$steps(block)),
            ],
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
fn each_block<const SIZE: usize, const LEN: usize>(
    blocks: &[u8],
    codes: &mut [u8],
    dequantise: impl Fn(&[u8; SIZE]) -> [f32; LEN],
) {
    vectorised(
        #[inline(always)]
        || {
            for (block, codes) in blocks.as_chunks().0.iter().zip(codes.chunks_exact_mut(4 * LEN)) {
                keep_turns_apart();
                codes.copy_from_slice(bytemuck::cast_slice(&dequantise(block)));
            }
        },
    );
}

#[inline(always)]
fn each_step<const SIZE: usize, const GROUPS: usize>(
    blocks: &[u8],
    codes: &mut [u8],
    steps: impl Fn(&[u8; SIZE]) -> [f32; GROUPS],
) {
    let groups = codes.as_chunks_mut::<4>().0.as_chunks_mut::<16>().0.as_chunks_mut::<GROUPS>().0;
    vectorised(
        #[inline(always)]
        || {
            for (block, groups) in blocks.as_chunks().0.iter().zip(groups) {
                keep_turns_apart();
                for (group, step) in groups.iter_mut().zip(steps(block)) {
                    *group = [step.to_le_bytes(); 16];
                }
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
        let source = |decode| -> Arc<dyn Source> {
            Arc::new(Dequantiser { format: self, decode, file: file.clone(), start })
        };
        let sources = self.decoders.map(source);
        TensorView::from_quantized_source(sources, shape, self.name, Some(self.max_rel_l2), method)
    }
}

struct Dequantiser {
    format: &'static Format,
    decode: Decode,
    file: Arc<Mapping>,
    start: usize,
}

impl Dequantiser {
    fn blocks(&self, first: usize, codes: &mut [u8]) {
        let Format { block_len, block_size, .. } = self.format;
        let (start, count) = (self.start + first * block_size, codes.len() / 4 / block_len);
        (self.decode)(self.file.read(start..start + count * block_size), codes);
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
}
