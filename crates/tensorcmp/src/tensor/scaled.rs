//! Quantised values, decoded as they are read.

use std::{ops::Range, sync::Arc};

use super::{Scaled, TensorView, view::StorageKind};
use crate::{DType, Error, ErrorCode, Result, Value, backend::Source};

impl<'a> TensorView<'a> {
    /// A view, in f32, of the values that codes and scales stand for.
    pub(crate) fn scaled(scaled: Scaled<'a>) -> Result<Self> {
        let (shape, block) = (scaled.codes.shape().to_vec(), &scaled.block);
        let refuse = |message| Err(Error::new(ErrorCode::InvalidLayout, message));
        if block.len() != shape.len() || block.contains(&0) {
            return refuse(format!("shape {shape:?} cannot be cut into blocks of {block:?}"));
        }
        let blocks: Vec<_> = shape.iter().zip(block).map(|(n, size)| n.div_ceil(*size)).collect();
        if let Some(wrong) = scaled.parts().skip(1).find(|part| part.shape() != blocks) {
            return refuse(format!(
                "{shape:?} in blocks of {block:?} needs scales of shape {blocks:?}, not {:?}",
                wrong.shape()
            ));
        }
        Self::row_major(StorageKind::Scaled(Arc::new(scaled)), DType::F32, &shape)
    }
}

impl Scaled<'_> {
    fn parts(&self) -> impl Iterator<Item = &TensorView<'_>> {
        [&self.codes, &self.scales].into_iter().chain(&self.zero_points)
    }

    /// The number of the block that holds an element, and how many from there on it holds in a row.
    fn run_at(&self, mut index: usize) -> (usize, usize) {
        let (mut number, mut stride, mut len) = (0, 1, None);
        for (&extent, &size) in self.codes.shape().iter().zip(&self.block).rev() {
            let at = index % extent;
            len.get_or_insert((size - at % size).min(extent - at));
            number += at / size * stride;
            (index, stride) = (index / extent, stride * extent.div_ceil(size));
        }
        (number, len.unwrap_or(1))
    }
}

impl Source for Scaled<'_> {
    fn read(&self, range: Range<usize>, values: &mut [u8]) -> Result<()> {
        let (mut blocks, mut lens, mut index) = (Vec::new(), Vec::new(), range.start);
        while index < range.end {
            let (block, len) = self.run_at(index);
            blocks.push(block);
            lens.push(len);
            index += len;
        }
        let of_blocks = |view: &TensorView| view.gather_as(&blocks, Value::real);
        let zeros = self.zero_points.as_ref().map_or_else(|| vec![0.0; blocks.len()], of_blocks);
        let mut elements = self.codes.values(range).zip(values.as_chunks_mut().0);
        for ((scale, zero), len) in of_blocks(&self.scales).into_iter().zip(zeros).zip(lens) {
            for (code, value) in elements.by_ref().take(len) {
                *value = (((code.real() - zero) * scale) as f32).to_le_bytes();
            }
        }
        self.parts().try_for_each(TensorView::check_reads)
    }

    fn is_remote(&self) -> bool {
        self.parts().any(TensorView::is_remote)
    }
}
