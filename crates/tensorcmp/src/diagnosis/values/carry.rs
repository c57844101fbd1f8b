//! `offset`, where a running sum starts again in each block, as when a scan loses its carry.

use super::{
    super::{
        cause::Cause,
        input::DiagnosisInput,
        place::axis_noun,
        sample::{Point, Sample},
    },
    moved::expected_at,
    probes::{probes, recognises},
};

const PROBES: usize = 12;

#[derive(Clone, Copy)]
struct Blocks {
    axis: usize,
    len: usize,
}

impl Blocks {
    /// Where expected has the total of the earlier blocks, if there are any.
    fn carry(self, input: &DiagnosisInput, point: &Point) -> Option<usize> {
        let at = input.coordinate(point.index, self.axis);
        (at >= self.len).then(|| point.index - (at % self.len + 1) * input.strides[self.axis])
    }
}

/// Nothing is fitted: the term that a block lacks is the value of expected just before it.
pub(crate) fn find(sample: &Sample) -> Option<Cause> {
    let (input, mut probes) = (sample.input, probes(sample));
    probes.truncate(PROBES);
    let along = |axis: usize| {
        let lens = (2..usize::BITS).map(|power| 1 << power);
        lens.take_while(move |&len| len < input.shape[axis]).map(move |len| Blocks { axis, len })
    };
    let all: Vec<_> = input.true_axes().flat_map(along).collect();
    let sources = all.iter().flat_map(|blocks| probes.iter().map(|p| blocks.carry(input, p)));
    let carries = expected_at(input, &Vec::from_iter(sources));
    let score = |carries: &[Option<f64>]| {
        let is_lost = |(carry, p): &(&Option<f64>, &Point)| {
            carry.is_some_and(|carry| recognises(sample, p, p.e - carry))
        };
        carries.iter().zip(&probes).filter(is_lost).count()
    };
    let scores = carries.chunks(probes.len().max(1)).map(score);
    let (_, blocks) = scores
        .zip(all)
        .filter(|(score, _)| *score >= PROBES * 3 / 4)
        .max_by_key(|(score, _)| *score)?;

    let sources = Vec::from_iter(sample.points.iter().map(|point| blocks.carry(input, point)));
    let carries = expected_at(input, &sources);
    let fit = sample.fit(|k, point| point.live.then(|| point.e - carries[k].unwrap_or(0.0)));
    let (noun, suffix) = axis_noun(input, blocks.axis);
    let text = format!(
        "each block of {} {noun}s{suffix} lacks the value that expected has just before it: \
         a running sum loses its carry",
        blocks.len
    );
    let cause = Cause::new("offset", text, fit).with("axes", vec![blocks.axis]);
    // Integers that wrap round come near to this, but their sums would be exact.
    let most_left = if sample.model().dtype.is_integer() { 0.0 } else { 0.1 };
    (fit.explains(sample.model()) && fit.share_left() <= most_left)
        .then(|| cause.with("block", blocks.len))
}
