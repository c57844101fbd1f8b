//! The same elements in another shape, in another order, or repeated; or some of them. Nothing is copied.

use std::ops::Range;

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

    /// Axis `k` of the result is `axes[k]` of this view.
    pub(crate) fn transposed(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            return Err(self.refuse(format_args!("transposed by {axes:?}")));
        }
        let mut view = self.clone();
        view.shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        if self.len > 0 {
            let Some(own) = self.dimensions() else { return self.as_tile()?.transposed(axes) };
            let origin = self.layout.run_at(0).offset;
            view.layout = Layout::new(origin, axes.iter().flat_map(|&axis| own[axis].clone()));
        }
        Ok(view)
    }

    /// The elements whose coordinate on `axis` is in `range`.
    pub(crate) fn sliced(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let extent = self.shape.get(axis).filter(|&&n| range.start <= range.end && range.end <= n);
        let Some(&extent) = extent else {
            return Err(self.refuse(format_args!("sliced to {range:?} on axis {axis}")));
        };
        let mut view = self.clone();
        if range.len() == extent {
            return Ok(view);
        }
        self.refuse_if_distributed()?;
        (view.shape[axis], view.len) = (range.len(), self.len / extent * range.len());
        if view.len == 0 {
            return Ok(Self { layout: Layout::dense(0, 0, self.element_bits()), ..view });
        }
        let cut = |mut own: Vec<Vec<Axis>>| {
            let outer = &mut own[axis][0];
            let inner = extent / outer.extent;
            let is_even = [range.start, range.end].iter().all(|end| end.is_multiple_of(inner));
            (is_even && outer.blocks.is_empty()).then_some(())?;
            outer.extent = range.len() / inner;
            let origin =
                self.layout.run_at(0).offset + (range.start / inner) as isize * outer.stride;
            Some(Layout::new(origin, own.into_iter().flatten()))
        };
        match self.dimensions().and_then(cut) {
            Some(layout) => Ok(Self { layout, ..view }),
            None => self.as_tile()?.sliced(axis, range),
        }
    }

    /// Repeats the elements along each axis of extent 1 in `aligned`, which is this view's shape
    /// with such axes added. The view must not have been reshaped.
    pub(crate) fn broadcast(&self, aligned: &[usize], shape: &[usize]) -> Self {
        let mut view = Self { shape: aligned.into(), ..self.clone() };
        view.len = shape.iter().product();
        if view.len > 0 {
            let stretch = |(axes, &extent): (Vec<Axis>, &usize)| match axes.is_empty() {
                true => vec![Axis::plain(extent, 0)],
                false => axes,
            };
            let own = view.dimensions().expect("the shape is the layout's own");
            let axes = own.into_iter().zip(shape).flat_map(stretch);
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
        (Self { layout, len, shape: [len][..].into(), ..self.clone() }, repeats)
    }

    /// The layout's axes for each dimension, outermost first. `None` if a reshape has cut across them.
    fn dimensions(&self) -> Option<Vec<Vec<Axis>>> {
        let mut joined: Vec<_> = self.layout.axes_inside_out().cloned().collect();
        joined.reverse();
        let mut dimensions = vec![Vec::new(); self.shape.len()];
        for (axes, &extent) in dimensions.iter_mut().zip(&self.shape).rev() {
            let mut left = extent;
            while left > 1 {
                let mut axis = joined.pop()?;
                if !left.is_multiple_of(axis.extent) {
                    (axis.blocks.is_empty() && axis.extent.is_multiple_of(left)).then_some(())?;
                    joined.push(Axis::plain(axis.extent / left, axis.stride * left as isize));
                    axis.extent = left;
                }
                left /= axis.extent;
                axes.insert(0, axis);
            }
        }
        Some(dimensions)
    }

    fn refuse(&self, what: std::fmt::Arguments) -> Error {
        Error::new(ErrorCode::InvalidLayout, format!("shape {:?} cannot be {what}", self.shape))
    }
}
