//! The bound that a screen tests.

use crate::{backend::DeviceRule, dtype::FloatFormat};

/// Finite pairs with `|a − e| <= atol + rtol |e|` in exact arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Screen {
    pub(super) rtol: f64,
    pub(super) atol: f64,
}

/// Covers the roundings of the kernel, and those of any rule that works in f32 or better.
const MARGIN: f64 = 1.0 - 1e-6;

/// Errors are multiplied by this, which lifts even the smallest clear of subnormal rounding.
pub(super) const LIFT: f64 = DeviceRule::LIFT as f64;

/// Even lifted, this is finite in f32.
const LARGEST: f64 = 1e25;

impl Screen {
    /// `None` for tolerances that are negative or NaN.
    pub(crate) fn new(rtol: f64, atol: f64) -> Option<Self> {
        // Lowering a tolerance is always safe. Lifted, what is left is normal in f32.
        let usable = |x: f64| if x < 1e-45 { 0.0 } else { x.min(LARGEST) * MARGIN };
        (rtol >= 0.0 && atol >= 0.0).then(|| Self { rtol: usable(rtol), atol: usable(atol) })
    }

    /// For a rule that rounds `rtol |e|`, and then its sum with `atol`, into `format`. The
    /// error must be rounded into `format` as well, or if not `error_alike`, into a wider one.
    pub(crate) fn rounded(
        rtol: f64,
        atol: f64,
        format: FloatFormat,
        error_alike: bool,
    ) -> Option<Self> {
        if !(rtol >= 0.0 && atol >= 0.0) {
            return None;
        }
        // With these limits, an error that is inside the bound does not overflow.
        let (rtol, atol) = (rtol.min(0.9), atol.min(format.max() / 16.0));
        let margin = 1.0 - format.epsilon();
        let safe_atol = atol * margin - format.min_positive() / 2.0;
        if !error_alike || safe_atol > 0.0 && margin > 0.99 {
            return Self::new(rtol * margin, safe_atol);
        }
        // Rounding both sides of `error <= rtol |e|` alike keeps it true, with no margin at all.
        // Half-way between two sound bounds is sound, and wastes less of a coarse format's steps.
        if safe_atol > 0.0 {
            Self::new(rtol.midpoint(rtol * margin), safe_atol / 2.0)
        } else {
            Self::new(rtol, 0.0)
        }
    }

    /// `[rtol, atol]`, times [`LIFT`].
    pub(crate) fn lifted(self) -> [f32; 2] {
        [self.rtol, self.atol].map(|x| (x * LIFT) as f32)
    }

    /// Whether every finite value of `format` is within the bound of both its neighbours.
    pub(super) fn admits_one_step(self, format: FloatFormat) -> bool {
        // A step is at most epsilon times the value, or among the subnormals the smallest one.
        let shortfall = (format.epsilon() - self.rtol) * format.max();
        self.atol >= shortfall.max(format.min_positive())
    }
}
