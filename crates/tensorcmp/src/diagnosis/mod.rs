//! Why a comparison failed, and why a pass may prove little.
//!
//! A cause is guessed from a sample of the two tensors, and kept only if taking it out leaves
//! little of the error. Where the errors lie is counted over the whole tensor.

mod cause;
mod codes;
mod failure;
mod grid;
mod input;
mod lean;
mod place;
mod quantized;
mod rounding_model;
mod sample;
mod unexplained;
mod update;
mod values;
mod warnings;

use input::DiagnosisInput;
pub(crate) use place::count_on_worker;
use sample::Sample;
use values::{rounding, truncated};
pub(crate) use warnings::{may_warn, warnings};

use crate::{
    Divergence, Finding, Operands, TensorReport, Verdict,
    picture::PicturePlan,
    scan::{Pair, spread},
};

/// Adds the findings to a report that has all else. If they take a scan, it serves `picture` too.
pub(crate) fn diagnose(
    pair: &Pair,
    report: &mut TensorReport,
    mismatches: &[usize],
    picture: Option<&PicturePlan>,
    is_recorded: bool,
) {
    let Operands { actual, expected, .. } = *pair.operands();
    let failures = || {
        failure::findings(
            DiagnosisInput { mismatches, picture, ..DiagnosisInput::new(pair) },
            report,
            is_recorded,
        )
    };
    if report.criteria.iter().any(|own| own.traits.compares_indices) {
        return;
    }
    let is_update = report.criteria.iter().any(|own| !own.passed && own.traits.judges_change);
    report.findings = match report.verdict {
        _ if pair.len() == 0 || report.compared == Some(0) => Vec::new(),
        Verdict::ShapeMismatch => Vec::from_iter(values::shapes::find(actual, expected)),
        _ if is_update => update::find(pair, report).map_or_else(failures, |own| vec![own]),
        _ if report.differs() => {
            quantized::find(pair, report).map_or_else(failures, |own| vec![own])
        }
        _ if actual.format().is_some() => Vec::new(),
        _ => on_a_pass(pair, report).unwrap_or_default(),
    };
}

/// The failing tensors that are worth diagnosing, and how many others there are.
pub(crate) fn choose(tensors: &[&TensorReport]) -> (Vec<usize>, usize) {
    const ALL_UP_TO: usize = 32;
    const EACH_KIND: usize = 8;
    let mut failing: Vec<_> = (0..tensors.len()).filter(|&k| tensors[k].differs()).collect();
    let count = failing.len();
    if count <= ALL_UP_TO {
        return (failing, 0);
    }
    let enters = |k: &&usize| tensors[**k].divergence == Some(Divergence::Enters);
    let mut chosen = failing[..EACH_KIND].to_vec();
    chosen.extend(failing.iter().filter(enters).take(EACH_KIND));
    failing.sort_by(|&x, &y| tensors[y].badness().total_cmp(&tensors[x].badness()));
    chosen.extend(&failing[..EACH_KIND]);
    chosen.sort_unstable();
    chosen.dedup();
    let left_out = count - chosen.len();
    (chosen, left_out)
}

/// Truncation, which no tolerance catches.
fn on_a_pass(pair: &Pair, report: &TensorReport) -> Option<Vec<Finding>> {
    /// Each rules most sound tensors out, at a fraction of the next one's cost.
    const GLANCE_LENS: [usize; 2] = [128, 512];
    const SAMPLE_LEN: usize = 4096;
    report.metrics?.max_abs_error.filter(|error| error.real() > 0.0 && pair.len() >= 20)?;
    let mut input = DiagnosisInput::new(pair);
    for len in GLANCE_LENS.into_iter().chain([SAMPLE_LEN]) {
        let indices = spread(input.len, len, 0);
        let expected = input.expected(&indices);
        input.calibrate(&expected);
        let sample = Sample::of(&input, vec![indices.len()], &indices, &expected);
        let narrowed = rounding::narrowed_side(&sample).filter(|(side, _)| *side == 0);
        let dtype = narrowed.map_or(pair.dtypes()[0].part(), |(_, dtype)| dtype);
        if len == SAMPLE_LEN || len >= input.len {
            return Some(
                truncated::find(&sample, dtype)?.findings("allowing for that", &input.model),
            );
        }
        if !truncated::is_possible(&sample, dtype) {
            break;
        }
    }
    None
}
