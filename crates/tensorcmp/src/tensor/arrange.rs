//! The same elements in another shape, in another order, or repeated. Nothing is copied.

use super::{Axis, Layout, TensorView};
use crate::{Error, ErrorCode, Result};

impl TensorView<'_> {
    /// The elements keep their row-major order.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let len = shape.iter().try_fold(1_usize, |len, &extent| len.checked_mul(extent));
        if len != Some(self.len) {
            return Err(self.refuse(format_args!("reshaped to {shape:?}")));
        }
        Ok(Self { shape: shape.into(), ..self.clone() })
    }

    /// Axis `k` of the result is `axes[k]` of this view, which must not have been reshaped.
    pub(crate) fn transposed(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return Err(self.refuse(format_args!("transposed by {axes:?}")));
        }
        let mut view = self.clone();
        view.shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        if self.len > 0 {
            let (own, origin) = (self.axes(), self.layout.run_at(0).offset);
            view.layout = Layout::new(origin, axes.iter().map(|&axis| own[axis].clone()));
        }
        Ok(view)
    }

    /// Repeats the elements along each axis of extent 1 in `aligned`, which is this view's shape
    /// with such axes added. The view must not have been reshaped.
    pub(crate) fn broadcast(&self, aligned: &[usize], shape: &[usize]) -> Self {
        let mut view = Self { shape: aligned.into(), ..self.clone() };
        view.len = shape.iter().product();
        if view.len > 0 {
            let stretch = |(axis, &extent): (Axis, &usize)| match axis.extent == extent {
                true => axis,
                false => Axis::plain(extent, 0),
            };
            let axes = view.axes().into_iter().zip(shape).map(stretch);
            view.layout = Layout::new(self.layout.run_at(0).offset, axes);
        }
        Self { shape: shape.into(), ..view }
    }

    /// A flat view with one element for each run that repeats it, and the length of those runs.
    pub(crate) fn without_repeats(&self) -> (Self, usize) {
        let mut axes: Vec<_> = self.layout.axes_inside_out().cloned().collect();
        axes.reverse();
        let last = axes.pop_if(|last| last.stride == 0 && last.blocks.is_empty());
        let Some(Axis { extent: repeats, .. }) = last.filter(|_| self.len > 0) else {
            return (self.clone(), 1);
        };
        let (layout, len) = (Layout::new(self.layout.run_at(0).offset, axes), self.len / repeats);
        (Self { layout, len, shape: vec![len], ..self.clone() }, repeats)
    }

    /// One axis for each dimension. It parts those that the layout has joined.
    fn axes(&self) -> Vec<Axis> {
        let mut joined: Vec<_> = self.layout.axes_inside_out().cloned().collect();
        joined.reverse();
        let take = |&extent: &usize| match joined.pop_if(|_| extent > 1) {
            None => Axis::plain(1, 0),
            Some(axis) if axis.extent == extent => axis,
            Some(axis) => {
                joined.push(Axis::plain(axis.extent / extent, axis.stride * extent as isize));
                Axis::plain(extent, axis.stride)
            }
        };
        let mut axes: Vec<_> = self.shape.iter().rev().map(take).collect();
        axes.reverse();
        axes
    }

    fn refuse(&self, what: std::fmt::Arguments) -> Error {
        Error::new(ErrorCode::InvalidLayout, format!("shape {:?} cannot be {what}", self.shape))
    }
}
