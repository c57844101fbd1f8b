//! The measures of one tensor's error.

use serde::{Deserialize, Serialize, Serializer};

use crate::Value;

/// Measures of the error `a − e`. `None` means undefined.
///
/// Each is within 1e-6 of exact, and the same for any number of threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// The largest `|a − e|`; exact between integers.
    pub max_abs_error: Option<Value>,
    /// The largest `|a − e| / |e|`; infinite if a zero of expected is missed.
    pub max_rel_error: Option<f64>,
    /// The most steps of actual's type between `a`, and `e` rounded into that type; infinite if
    /// `e` overflows it.
    pub max_ulp: Option<Value>,
    /// The mean of `|a − e|`.
    pub mean_abs_error: Option<f64>,
    /// The root of the mean of `|a − e|²`.
    pub rms_error: Option<f64>,
    /// `‖a − e‖ / ‖e‖`, and 0 whenever the tensors are equal.
    pub rel_l2: Option<f64>,
    /// The cosine of the angle between the tensors; undefined if either is all zero.
    pub cosine: Option<f64>,
    /// Their correlation; undefined if either is constant.
    pub pearson: Option<f64>,
    /// `20 log₁₀(‖e‖ / ‖a − e‖)`; undefined if both are all zero. The 1e-6 holds for the ratio.
    pub snr_db: Option<f64>,
}

/// Counts of NaNs and infinities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NonFinite {
    /// NaNs in actual.
    pub actual_nan: u64,
    /// Infinities in actual.
    pub actual_inf: u64,
    /// NaNs in expected.
    pub expected_nan: u64,
    /// Infinities in expected.
    pub expected_inf: u64,
    /// Pairs with a NaN or an infinity that the other side does not share.
    pub unmatched: u64,
}

impl Metrics {
    pub(crate) fn by_name(&self) -> [(&'static str, Option<Value>); 9] {
        let real = |metric: Option<f64>| metric.map(Value::Real);
        [
            ("max_abs_error", self.max_abs_error),
            ("max_rel_error", real(self.max_rel_error)),
            ("max_ulp", self.max_ulp),
            ("mean_abs_error", real(self.mean_abs_error)),
            ("rms_error", real(self.rms_error)),
            ("rel_l2", real(self.rel_l2)),
            ("cosine", real(self.cosine)),
            ("pearson", real(self.pearson)),
            ("snr_db", real(self.snr_db)),
        ]
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.by_name())
    }
}
