//! `offset`, where a running sum starts again in each block, as when a scan loses its carry.

use super::{
    super::{
        cause::Cause,
        place::axis_noun,
        sample::{Point, Sample},
        subject::Subject,
    },
    moved::expected_at,
    probes, recognises,
};

const PROBES: usize = 12;

#[derive(Clone, Copy)]
struct Blocks {
    axis: usize,
    len: usize,
}

impl Blocks {
    /// Where expected has the total of the earlier blocks, if there are any.
    fn carry(self, subject: &Subject, point: &Point) -> Option<usize> {
        let at = subject.coordinate(point.index, self.axis);
        (at >= self.len).then(|| point.index - (at % self.len + 1) * subject.strides[self.axis])
    }
}

/// Nothing is fitted: the term that a block lacks is the value of expected just before it.
pub(crate) fn find(sample: &Sample) -> Option<Cause> {
    let (subject, mut probes) = (sample.subject, probes(sample));
    probes.truncate(PROBES);
    let along = |axis: usize| {
        let lens = (2..usize::BITS).map(|power| 1 << power);
        lens.take_while(move |&len| len < subject.shape[axis]).map(move |len| Blocks { axis, len })
    };
    let all: Vec<_> = subject.true_axes().flat_map(along).collect();
    let sources = all.iter().flat_map(|blocks| probes.iter().map(|p| blocks.carry(subject, p)));
    let carries = expected_at(subject, &Vec::from_iter(sources));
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

    let sources = Vec::from_iter(sample.points.iter().map(|point| blocks.carry(subject, point)));
    let carries = expected_at(subject, &sources);
    let fit = sample.fit(|k, point| point.live.then(|| point.e - carries[k].unwrap_or(0.0)));
    let (noun, suffix) = axis_noun(subject, blocks.axis);
    let text = format!(
        "each block of {} {noun}s{suffix} lacks the value that expected has just before it: \
         a running sum loses its carry",
        blocks.len
    );
    let cause = Cause::new("offset", text, fit).with("axes", vec![blocks.axis]);
    // Integers that wrap round come near to this, but their sums would be exact.
    let most_left = if sample.grain().dtype.is_integer() { 0.0 } else { 0.1 };
    (fit.explains(sample.grain()) && fit.share_left() <= most_left)
        .then(|| cause.with("block", blocks.len))
}
