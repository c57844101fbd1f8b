//! A tensor's report as a worker sends it. Its JSON would not do, as that leaves things out.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    CriterionReport, Divergence, Fields, Finding, Metrics, NonFinite, TensorReport, Traits,
    Verdict, Warning, WorstElement, picture::Picture,
};
use crate::{
    DType, Error, Value,
    wire::{Word, optional_word, word},
};

/// For `#[serde(with)]`. A field that is missing here is a compile error.
#[derive(Serialize, Deserialize)]
#[serde(remote = "TensorReport")]
pub(crate) struct SentReport {
    name: String,
    actual_name: Option<String>,
    ranks: Vec<u64>,
    verdict: Verdict,
    error: Option<Error>,
    message: Option<String>,
    divergence: Option<Divergence>,
    shape: Vec<usize>,
    expected_shape: Option<Vec<usize>>,
    actual_dtype: Option<DType>,
    expected_dtype: Option<DType>,
    actual_format: Option<String>,
    expected_format: Option<String>,
    #[serde(deserialize_with = "optional_word")]
    device: Option<Word>,
    #[serde(serialize_with = "send_criteria", deserialize_with = "receive_criteria")]
    criteria: Vec<CriterionReport>,
    elements: u64,
    compared: Option<u64>,
    mismatches: Option<u64>,
    #[serde(serialize_with = "send_metrics", deserialize_with = "receive_metrics")]
    metrics: Option<Metrics>,
    non_finite: Option<NonFinite>,
    worst: Vec<WorstElement>,
    findings: Vec<Finding>,
    warnings: Vec<Warning>,
    picture: Option<Box<Picture>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CriterionReport")]
struct CriterionFields {
    #[serde(deserialize_with = "word")]
    name: Word,
    params: Fields,
    spec: String,
    origin: Option<String>,
    passed: bool,
    margin: Option<f64>,
    #[serde(deserialize_with = "optional_word")]
    state: Option<Word>,
    figures: Fields,
    tightest: Vec<String>,
    offered: Vec<String>,
    traits: Traits,
    #[serde(deserialize_with = "word")]
    usual_formula: Word,
    formula: Option<Box<str>>,
    notes: Vec<String>,
    headline: Option<String>,
    notices: Vec<String>,
    warnings: Vec<Warning>,
    findings: Vec<Finding>,
    focus: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct SentCriterion(#[serde(with = "CriterionFields")] CriterionReport);

fn send_criteria<S: Serializer>(all: &[CriterionReport], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(all.iter().cloned().map(SentCriterion))
}

fn receive_criteria<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<CriterionReport>, D::Error> {
    Ok(Vec::deserialize(from)?.into_iter().map(|SentCriterion(own)| own).collect())
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Metrics")]
struct MetricsFields {
    max_abs_error: Option<Value>,
    max_rel_error: Option<f64>,
    max_ulp: Option<Value>,
    mean_abs_error: Option<f64>,
    rms_error: Option<f64>,
    rel_l2: Option<f64>,
    cosine: Option<f64>,
    pearson: Option<f64>,
    snr_db: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct SentMetrics(#[serde(with = "MetricsFields")] Metrics);

fn send_metrics<S: Serializer>(metrics: &Option<Metrics>, to: S) -> Result<S::Ok, S::Error> {
    metrics.map(SentMetrics).serialize(to)
}

fn receive_metrics<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Metrics>, D::Error> {
    Ok(Option::deserialize(from)?.map(|SentMetrics(own)| own))
}
