//! The parameters.

use super::check::{Check, NumberedCheck, OnednnElement};
use crate::{Result, criteria::parameters::parameters, wire::protocol_error};

parameters! {
    /// `|a - e| <= threshold |e|`, or `<= threshold` where `|e| <= 1e-5`, with `e` rounded into
    /// actual's type; in norm mode, `l2(a - e) <= threshold l2(e)`
    "onednn" =>
    /// The verdict of benchdnn's `compare_t`, as of December 2023. The flags stand for the
    /// attributes of a primitive, and each admits some further elements.
    pub struct Onednn {
        /// The tolerance. It is rounded to f32.
        threshold: f64 = 0.0,
        /// Judge the whole tensor by its L2 norm, not point by point.
        norm: bool = false,
        /// A passing tensor is mistrusted if more than this share of it is zero.
        zero_trust_percent: f64 = 30.0,
        /// Matching NaNs and infinities are legal.
        op_output_has_nans: bool = false,
        /// There is an element-wise post-op.
        has_eltwise_post_op: bool = false,
        /// The reference came from an optimised kernel.
        has_prim_ref: bool = false,
        /// There is an `exp` post-op.
        has_exp_post_op: bool = false,
        /// There is an `abs` post-op, or a `relu`, `elu` or `clip` one with alpha 0.
        has_nonnegative_post_op: bool = false,
        /// There is a binary `min`, `max` or comparison post-op.
        has_comparison_post_op: bool = false,
        /// The destination has a scale.
        has_dst_scale: bool = false,
        /// An i32 may saturate just below 2^31, as it does on a CPU engine.
        allow_i32_saturation: bool = true,
        /// The engine is an NVIDIA GPU in the bf16 or tf32 fpmath mode.
        allow_reduced_fpmath: bool = false,
        /// Subnormal results become zero, as in the benchdnn program on x86-64.
        flush_subnormals: bool = false,
        /// Text for the report, such as `DST`.
        label: String [impl Into<String>],
        ; check: Option<NumberedCheck>
    }
}

impl Onednn {
    /// Your own check, which upstream calls the driver check. It can only accept.
    ///
    /// It is asked, from any thread, about the elements that the threshold does not settle. Norm
    /// mode does not use it.
    ///
    /// ```
    /// use tensorcmp::{allclose, criteria::Onednn};
    ///
    /// let softmax = Onednn::new().threshold(1e-6).check(|element| element.diff < f32::EPSILON);
    /// assert!(allclose([0.001_000_05_f32], [0.001_f32], softmax)?);
    /// # Ok::<(), tensorcmp::Error>(())
    /// ```
    pub fn check(self, check: impl Fn(&OnednnElement) -> bool + Send + Sync + 'static) -> Self {
        self.numbered_check(0, Check::new(check))
    }

    /// A check that a cluster's workers have too, at this number.
    pub(crate) fn numbered_check(self, number: usize, check: Check) -> Self {
        Self { check: Some(NumberedCheck { number, check: Some(check) }), ..self }
    }

    pub(crate) fn with_checks(self, checks: &[Check]) -> Result<Self> {
        let Some(NumberedCheck { number, .. }) = self.check else { return Ok(self) };
        Ok(self.numbered_check(number, checks.get(number).ok_or_else(protocol_error)?.clone()))
    }
}
