//! ndarray's arrays and views, read in place.
#![expect(unsafe_code)]

use ndarray::{ArrayBase, ArrayRef, Data, Dimension};

use super::{ViewBuilder, memory::Memory};
use crate::{AsTensor, Element, Result, TensorView};

impl<T: Element, D: Dimension> AsTensor for ArrayRef<T, D> {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        if self.is_empty() {
            return TensorView::from_slice::<T>(&[], self.shape());
        }
        let reaches =
            || self.shape().iter().zip(self.strides()).map(|(&n, s)| (n as isize - 1) * s);
        let before = reaches().map(|reach| reach.min(0).unsigned_abs()).sum();
        let span = reaches().map(isize::unsigned_abs).sum::<usize>() + 1;
        let lowest = self.as_ptr().wrapping_sub(before).cast();
        // SAFETY: the span runs from the array's lowest element to its highest, the view below
        // has the array's own shape and strides, and `&self` keeps the elements unchanged.
        let memory = unsafe { Memory::with_gaps(lowest, span * size_of::<T>()) };
        ViewBuilder::new(memory, T::DTYPE, self.shape()).strides(before, self.strides()).build()
    }
}

impl<S: Data<Elem: Element>, D: Dimension> AsTensor for ArrayBase<S, D> {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        ArrayRef::as_tensor(self)
    }
}
