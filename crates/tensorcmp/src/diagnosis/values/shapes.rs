//! `transposed`, for two tensors whose shapes have the same extents in another order.

use super::{
    super::{
        input::{median, strides_of},
        rounding_model::RoundingModel,
    },
    move_words::name_order,
    moves::{Map, axis_orders},
};
use crate::{Fields, Finding, TensorView, scan::spread};

const PROBES: usize = 256;

pub(crate) fn find(actual: &TensorView, expected: &TensorView) -> Option<Finding> {
    let shape = expected.shape();
    if actual.shape().len() != shape.len() || actual.len() != expected.len() {
        return None;
    }
    let mut orders = axis_orders(shape.len(), &(0..shape.len()).collect::<Vec<_>>());
    // Beyond four axes those are only the swaps, so add an order that matches the extents.
    let mut unused: Vec<_> = (0..shape.len()).collect();
    let mut take =
        |extent: &usize| Some(unused.remove(unused.iter().position(|&k| shape[k] == *extent)?));
    orders.push(actual.shape().iter().map(&mut take).collect::<Option<_>>()?);
    orders.retain(|order| order.iter().map(|&axis| &shape[axis]).eq(actual.shape()));

    let indices = spread(actual.len(), PROBES, 0);
    let own = actual.gather(&indices);
    let model = RoundingModel::of([actual.dtype(), expected.dtype()]);
    let live = own.iter().map(|value| value.magnitude()).filter(|size| size.is_normal());
    let scale = median(live.collect()).unwrap_or(0.0);
    let differing = |sources: &[usize]| {
        let pairs = own.iter().zip(expected.gather(sources));
        let bound = |size: f64| model.limit * (size + scale) + model.slack;
        pairs
            .filter(|(a, e)| !(a.equals(*e) || a.distance(*e).real() <= bound(a.magnitude())))
            .count()
    };
    let strides = strides_of(shape);
    let sources = |order: &Vec<usize>| {
        let map =
            Map::Digits(order.iter().map(|&axis| (shape[axis], strides[axis] as isize)).collect());
        indices.iter().map(|&index| map.wrapped_source(index)).collect::<Vec<_>>()
    };
    let (wrong, order) = orders
        .into_iter()
        .map(|order| (differing(&sources(&order)), order))
        .min_by_key(|(wrong, _)| *wrong)?;
    let agree = wrong * 50 <= indices.len();
    let message = match () {
        () if agree => format!(
            "actual is expected with {}; in that order, the values sampled agree",
            name_order(&order)
        ),
        // The values are in expected's order, so the shape alone is wrong, as the mismatch says.
        () if differing(&indices) * 50 <= indices.len() => return None,
        () => format!(
            "actual has the shape of expected with {}, but the values differ in that order too",
            name_order(&order)
        ),
    };
    let evidence = Fields::default().with("order", order).with("values_agree", agree);
    Some(Finding { code: "transposed", message, evidence })
}
