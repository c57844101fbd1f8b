//! `transposed`, `shifted` and the regular kinds of `permuted`: the right values, moved by a rule.
//!
//! Hundreds of rules are tried on a few wrong elements, and the best is confirmed on the sample.

use super::{
    super::{
        cause::Cause,
        input::DiagnosisInput,
        sample::{Point, Sample},
    },
    moves::{Map, Move},
    probes::recognises,
    shifts,
};

/// How many probes every move gets, and how many moves then get them all.
const FIRST_PROBES: usize = 6;
const FINALISTS: usize = 24;

pub(super) fn find(sample: &Sample, probes: &[Point]) -> Option<Cause> {
    let input = sample.input;
    let mut moves = Move::all(input);
    moves.extend(shifts::along_one_axis(sample, probes));
    let best = |moves: Vec<Move>, probes: &[Point], kept: usize| -> Vec<Move> {
        let maps: Vec<_> = moves.iter().map(|rule| rule.map(input)).collect();
        let scores = score(sample, &maps, probes).into_iter();
        let mut ranked: Vec<_> = scores.zip(moves).filter(|(score, _)| *score > 0).collect();
        ranked.sort_by_key(|(score, _)| -score);
        ranked.into_iter().take(kept).map(|(_, rule)| rule).collect()
    };
    let mut finalists = best(moves, &probes[..probes.len().min(FIRST_PROBES)], FINALISTS);
    finalists.extend(shifts::along_two_axes(input, probes[0].index));
    let rule = best(finalists, probes, 1).pop()?;
    confirm(sample, &rule)
}

/// For each map, the probes that it accounts for, less those that it gets wrong.
fn score(sample: &Sample, maps: &[Map], probes: &[Point]) -> Vec<isize> {
    let sources: Vec<_> =
        maps.iter().flat_map(|map| probes.iter().map(|p| map.source(p.index))).collect();
    let values = expected_at(sample.input, &sources);
    let points = |(value, probe): (&Option<f64>, &Point)| match value {
        Some(value) if recognises(sample, probe, *value) => 1,
        Some(_) => -1,
        None => 0,
    };
    values.chunks(probes.len()).map(|values| values.iter().zip(probes).map(points).sum()).collect()
}

pub(super) fn expected_at(input: &DiagnosisInput, sources: &[Option<usize>]) -> Vec<Option<f64>> {
    let mut values =
        input.expected(&sources.iter().flatten().copied().collect::<Vec<_>>()).into_iter();
    sources.iter().map(|source| source.and_then(|_| values.next())).collect()
}

pub(super) fn confirm(sample: &Sample, rule: &Move) -> Option<Cause> {
    let (input, map) = (sample.input, rule.map(sample.input));
    let sources: Vec<_> = sample.points.iter().map(|point| map.source(point.index)).collect();
    let values = expected_at(input, &sources);
    let fit = sample.fit(|k, _| values[k]);
    // The elements that a shift has no source for: is it a roll, or are they padding?
    let edge = || sample.points.iter().zip(&sources).filter(|(_, s)| s.is_none()).map(|(p, _)| p);
    let wrapped = input.expected(&edge().map(|p| map.wrapped_source(p.index)).collect::<Vec<_>>());
    let is_there = |(p, value): (&Point, &f64)| sample.gap(p, *value).abs() <= sample.model().limit;
    let ending = match () {
        () if wrapped.is_empty() => "",
        () if edge().all(|point| point.a == 0.0) && wrapped.len() * 4 <= sources.len() * 3 => {
            ", with zeros at the edge"
        }
        () if edge().zip(&wrapped).all(is_there) => ", wrapping round",
        () if wrapped.len() * 5 > sources.len() * 3 => return None,
        () => ", apart from the edge",
    };
    let mut cause = rule.cause(input, fit);
    cause.text.push_str(ending);
    Some(cause)
}
