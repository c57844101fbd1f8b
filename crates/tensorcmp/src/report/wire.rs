//! The wire form of the public types. Their JSON would not do, as it leaves things out.

use crate::{
    CriterionReport, DType, Divergence, Error, ErrorCode, Field, Fields, Finding, Metrics,
    NonFinite, TensorReport, Value, Verdict, Warning, WorstElement,
    wire::{Wire, wire},
};

wire! {
    TensorReport {
        name, verdict, error, message, divergence, shape, expected_shape, actual_dtype,
        expected_dtype, device, criteria, elements, mismatches, metrics, non_finite, worst,
        findings, warnings, picture,
    }
}
wire! {
    CriterionReport {
        name, params, spec, origin, passed, state, figures, tightest, usual_rule, rule, notes,
        headline, notices, warnings,
    }
}
wire! {
    Metrics {
        max_abs_error, max_rel_error, max_ulp, mean_abs_error, rms_error, rel_l2, cosine, pearson,
        snr_db,
    }
}
wire! { NonFinite { actual_nan, actual_inf, expected_nan, expected_inf, unmatched } }
wire! { WorstElement { index, actual, expected, error } }
wire! { Finding { code, message, evidence } }
wire! { Warning { code, message } }
wire! { Error { code, message } }
wire! { enum Verdict { Pass, Fail, Error, Missing, Unexpected, ShapeMismatch } }
wire! { enum Divergence { Enters, Inherited } }
wire! { enum Value { Int(x), Real(x), Complex(re, im) } }
wire! { enum Field { Null, Bool(x), Number(x), Text(x), List(x), Record(x) } }
wire! {
    enum ErrorCode {
        Usage, InvalidCriterion, UnknownDtype, MissingDtype, UnsupportedDtype, InvalidLayout,
        ShapeMismatch, Io, InvalidFile, NothingToCompare, Device, Interrupted, Internal,
    }
}

impl Wire for Fields {
    fn write(&self, out: &mut Vec<u8>) {
        Vec::from_iter(self.iter().map(|(key, field)| (key, field.clone()))).write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let fields = Vec::<(_, Field)>::read(bytes)?.into_iter();
        Some(fields.fold(Self::default(), |fields, (key, field)| fields.with(key, field)))
    }
}

impl Wire for DType {
    fn write(&self, out: &mut Vec<u8>) {
        self.name().write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        String::read(bytes)?.parse().ok()
    }
}
