//! What the engine asks of an accelerator.

use std::{any::Any, ops::Range, panic::RefUnwindSafe};

use super::Axis;
use crate::{DType, Result};

/// An accelerator's queue of work. Each call runs after all that is already queued.
pub trait Device: Any + Send + Sync + RefUnwindSafe {
    /// As [`Source::read`](super::Source::read), by row-major index.
    fn read(&self, tensor: &Placement, range: Range<usize>, codes: &mut [u8]) -> Result<()>;

    /// As [`Source::gather`](super::Source::gather), by row-major index.
    fn gather(&self, tensor: &Placement, indices: &[usize], codes: &mut [u8]) -> Result<()>;
}

/// Where a tensor's elements lie in a device's memory, and how they are stored.
pub struct Placement {
    /// The type of the elements.
    pub dtype: DType,
    /// The byte in which the first element starts.
    pub address: u64,
    /// The bit of that byte.
    pub first_bit: usize,
    /// The bits that one element takes.
    pub element_bits: usize,
    /// Each number has its most significant byte first.
    pub big_endian: bool,
    /// Whether the real part, and the imaginary part, is stored with the wrong sign.
    pub negated: [bool; 2],
    /// Innermost first. There is at least one.
    pub axes: Vec<Axis>,
}
