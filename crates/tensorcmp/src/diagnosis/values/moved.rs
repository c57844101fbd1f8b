//! `transposed`, `shifted` and the regular kinds of `permuted`: the right values, moved by a rule.
//!
//! Hundreds of rules are tried on a few wrong elements, and the best is confirmed on the sample.

use super::{
    super::{
        cause::Cause,
        sample::{Point, Sample},
        subject::Subject,
    },
    moves::{Map, Move},
    recognises,
};

/// How many probes every move gets, and how many moves then get them all.
const FIRST_PROBES: usize = 6;
const FINALISTS: usize = 24;

/// A shift is looked for this far along an axis, besides at the powers of two.
const REACH: usize = 1024;

pub(super) fn find(sample: &Sample, probes: &[Point]) -> Option<Cause> {
    let subject = sample.subject;
    let mut moves = Move::all(subject);
    moves.extend(shifts_seen(sample, probes));
    let mut moves: Vec<_> = moves.into_iter().map(|rule| (rule.map(subject), rule)).collect();
    for (probes, kept) in [(&probes[..probes.len().min(FIRST_PROBES)], FINALISTS), (probes, 1)] {
        let scores = score(sample, moves.iter().map(|(map, _)| map), probes);
        let mut ranked: Vec<_> =
            scores.into_iter().zip(moves).filter(|(score, _)| *score > 0).collect();
        ranked.sort_by_key(|(score, _)| -score);
        moves = ranked.into_iter().take(kept).map(|(_, candidate)| candidate).collect();
    }
    let (map, rule) = moves.pop()?;
    confirm(sample, &map, &rule)
}

/// For each map, the probes that it accounts for, less those that it gets wrong.
fn score<'a>(sample: &Sample, maps: impl Iterator<Item = &'a Map>, probes: &[Point]) -> Vec<isize> {
    let sources: Vec<_> = maps.flat_map(|map| probes.iter().map(|p| map.source(p.index))).collect();
    let values = expected_at(sample.subject, &sources);
    let points = |(value, probe): (&Option<f64>, &Point)| match value {
        Some(value) if recognises(sample, probe, *value) => 1,
        Some(_) => -1,
        None => 0,
    };
    values.chunks(probes.len()).map(|values| values.iter().zip(probes).map(points).sum()).collect()
}

pub(super) fn expected_at(subject: &Subject, sources: &[Option<usize>]) -> Vec<Option<f64>> {
    let mut values =
        subject.expected(&sources.iter().flatten().copied().collect::<Vec<_>>()).into_iter();
    sources.iter().map(|source| source.and_then(|_| values.next())).collect()
}

/// The shifts that would bring a probe's value to it, from wherever expected has that value.
fn shifts_seen(sample: &Sample, probes: &[Point]) -> Vec<Move> {
    let subject = sample.subject;
    let mut moves = Vec::new();
    let axes =
        subject.true_axes().map(Some).chain((subject.true_axes().count() > 1).then_some(None));
    for (axis, probe) in axes.flat_map(|axis| probes.iter().take(2).map(move |p| (axis, p))) {
        let (extent, stride) =
            axis.map_or((subject.len, 1), |k| (subject.shape[k], subject.strides[k]));
        let at = probe.index / stride % extent;
        let places = at.saturating_sub(REACH)..extent.min(at + REACH);
        let line: Vec<_> = places.clone().map(|k| probe.index - at * stride + k * stride).collect();
        let gaps = subject
            .expected(&line)
            .into_iter()
            .map(|value| (value, sample.gap(probe, value).abs()));
        let mut matches: Vec<_> =
            places.zip(gaps).filter(|(_, (value, _))| recognises(sample, probe, *value)).collect();
        matches.sort_by(|(_, (_, x)), (_, (_, y))| x.total_cmp(y));
        let shift = |(place, _): (usize, _)| Move::shift(axis, place as isize - at as isize);
        moves.extend(matches.into_iter().take(24).map(shift));
    }
    moves
}

pub(super) fn confirm(sample: &Sample, map: &Map, rule: &Move) -> Option<Cause> {
    let subject = sample.subject;
    let sources: Vec<_> = sample.points.iter().map(|point| map.source(point.index)).collect();
    let values = expected_at(subject, &sources);
    let fit = sample.fit(|k, _| values[k]);
    // The elements that a shift has no source for: is it a roll, or are they padding?
    let edge = || sample.points.iter().zip(&sources).filter(|(_, s)| s.is_none()).map(|(p, _)| p);
    if edge().count() * 5 > sample.points.len() * 3 {
        return None;
    }
    let wrapped =
        subject.expected(&edge().map(|p| map.wrapped_source(p.index)).collect::<Vec<_>>());
    let ending = match () {
        () if wrapped.is_empty() => "",
        () if edge().all(|point| point.a == 0.0) => ", with zeros at the edge",
        () if edge()
            .zip(wrapped)
            .all(|(p, value)| sample.gap(p, value).abs() <= sample.grain().limit) =>
        {
            ", wrapping round"
        }
        () => ", apart from the edge",
    };
    let mut cause = rule.cause(subject, fit);
    cause.text.push_str(ending);
    Some(cause)
}
