//! ndarray's arrays and views, read in place.
#![expect(unsafe_code)]

use ndarray::{ArrayBase, ArrayRef, Data, Dimension};

use crate::{AsTensor, Element, Result, TensorView};

impl<T: Element, D: Dimension> AsTensor for ArrayRef<T, D> {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        // SAFETY: these are the array's own shape and strides, and `&self` keeps it unchanged.
        let builder = unsafe {
            TensorView::builder_from_raw_parts(self.as_ptr().cast(), T::DTYPE, self.shape())
        };
        builder.strides(0, self.strides()).build()
    }
}

impl<S: Data<Elem: Element>, D: Dimension> AsTensor for ArrayBase<S, D> {
    fn as_tensor(&self) -> Result<TensorView<'_>> {
        ArrayRef::as_tensor(self)
    }
}
