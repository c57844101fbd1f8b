//! The table of block-quantised formats, and their tensors as views of f32.

use std::{ops::Range, sync::Arc};

use tensorcmp::{
    Criterion, Result,
    criteria::Metric,
    unstable::{Source, Watcher},
};

use super::{blocks::*, codebook::*};
use crate::mapping::Mapping;

const MAX_BLOCK_LEN: usize = 256;

pub(crate) struct Format {
    id: u64,
    pub name: &'static str,
    /// In elements.
    pub block_len: usize,
    /// In bytes.
    pub block_size: usize,
    /// Whole blocks, to the bytes of their values.
    dequantise: fn(&[u8], &mut [u8]),
    max_rel_l2: f64,
}

macro_rules! formats {
    ($($id:literal $name:literal $function:ident $len:literal $size:literal $bound:literal;)*) => {
        [$(Format {
            id: $id,
            name: $name,
            block_len: $len,
            block_size: $size,
            dequantise: |blocks, codes| each_block::<$size, $len>(blocks, codes, $function),
            max_rel_l2: $bound,
        },)*]
    };
}

/// The bounds come from `python/benchmarks/quantised_bounds.py`; see `docs/formats.md`.
static FORMATS: [Format; 23] = formats! {
    // id, name, function, elements and bytes in a block, bound
     8 "Q8_0"    q8_0     32  34 0.015;
    14 "Q6_K"    q6_k    256 210 0.04;
     7 "Q5_1"    q5_1     32  24 0.08;
    13 "Q5_K"    q5_k    256 176 0.07;
     6 "Q5_0"    q5_0     32  22 0.1;
     3 "Q4_1"    q4_1     32  20 0.16;
    12 "Q4_K"    q4_k    256 144 0.14;
     2 "Q4_0"    q4_0     32  18 0.19;
    20 "IQ4_NL"  iq4_nl   32  18 0.15;
    23 "IQ4_XS"  iq4_xs  256 136 0.15;
    40 "NVFP4"   nvfp4    64  36 0.15;
    39 "MXFP4"   mxfp4    32  17 0.2;
    11 "Q3_K"    q3_k    256 110 0.27;
    21 "IQ3_S"   iq3_s   256 110 0.5;
    18 "IQ3_XXS" iq3_xxs 256  98 0.6;
    10 "Q2_K"    q2_k    256  84 0.55;
    22 "IQ2_S"   iq2_s   256  82 0.85;
    17 "IQ2_XS"  iq2_xs  256  74 0.85;
    16 "IQ2_XXS" iq2_xxs 256  66 0.85;
    29 "IQ1_M"   iq1_m   256  56 0.85;
    19 "IQ1_S"   iq1_s   256  50 0.85;
    35 "TQ2_0"   tq2_0   256  66 0.92;
    34 "TQ1_0"   tq1_0   256  54 0.92;
};

#[inline(always)]
fn each_block<const SIZE: usize, const LEN: usize>(
    blocks: &[u8],
    codes: &mut [u8],
    dequantise: impl Fn(&[u8; SIZE]) -> [f32; LEN],
) {
    for (block, codes) in blocks.as_chunks().0.iter().zip(codes.chunks_exact_mut(4 * LEN)) {
        codes.copy_from_slice(dequantise(block).map(f32::to_le_bytes).as_flattened());
    }
}

impl Format {
    pub(crate) fn with_id(id: u64) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.id == id)
    }

    /// What an honest quantisation to this format meets.
    pub(crate) fn bound(&self) -> Criterion {
        Metric::new().max_rel_l2(self.max_rel_l2).into()
    }
}

pub(crate) struct Dequantiser {
    pub format: &'static Format,
    pub file: Arc<Mapping>,
    /// Of the tensor's first block, in `file`.
    pub start: usize,
}

impl Dequantiser {
    fn blocks(&self, first: usize, codes: &mut [u8]) {
        let Format { block_len, block_size, dequantise, .. } = self.format;
        let (start, count) = (self.start + first * block_size, codes.len() / 4 / block_len);
        dequantise(self.file.read(start..start + count * block_size), codes);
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
