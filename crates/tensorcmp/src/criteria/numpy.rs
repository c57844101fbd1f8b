//! `numpy`: `numpy.isclose`, with ml_dtypes for the narrow floats.

use super::{parameters::parameters, parts::*};
use crate::{
    DType, Result, Value,
    backend::{DeviceRule, RuleKind, Tolerance},
    dtype::{FloatFormat, Specials, hypot},
    report::Traits,
    scan::{Block, Pair, Working, sweep},
    screen::{Screen, complex::Bound},
    simd::*,
};

parameters! {
    /// `|a - e| <= atol + rtol |e|` with `e` finite, or `a = e`; the bound has expected's type
    "numpy" =>
    /// The verdict of `numpy.isclose`. The tolerances are rounded into expected's type, and
    /// integers are compared as f64.
    pub struct Numpy {
        /// The tolerance relative to expected.
        rtol: f64 = 1e-5,
        /// The absolute tolerance.
        atol: f64 = 1e-8,
        /// NaN matches NaN.
        equal_nan: bool = false,
    }
}

/// Arithmetic in one float type, as NumPy or ml_dtypes does it.
#[derive(Clone, Copy)]
struct Arithmetic {
    format: FloatFormat,
}

impl Arithmetic {
    /// Integers compute in f64.
    fn of(dtype: DType) -> Self {
        Self { format: dtype.float_format().unwrap_or(FloatFormat::F64) }
    }

    fn overflow(self) -> Overflow {
        match self.format.specials {
            Specials::Ieee => Overflow::Infinity,
            Specials::NanAtTop | Specials::NanAtNegativeZero => Overflow::Nan,
            Specials::AllFinite => Overflow::Saturate,
        }
    }

    fn round(self, x: f64) -> f64 {
        if matches!(self.format, FloatFormat::F64 | FloatFormat::F32 | FloatFormat::F16) {
            return self.format.round(x);
        }
        // ml_dtypes converts by way of f32.
        match FloatFormat::F32.round(x) {
            single if single <= 0.0 && !self.format.has_zero() => f64::NAN,
            single => self.overflow().round(self.format, single),
        }
    }

    fn modulus(self, re: f64, im: f64) -> f64 {
        if im == 0.0 { re.abs() } else { self.round(hypot(re, im)) }
    }

    fn rounder(self) -> Option<Rounder> {
        self.format.has_zero().then(|| Rounder::new(self.format, self.overflow()))
    }
}

/// The type in which actual and expected are subtracted, or its part if that is complex.
fn common_type([actual, expected]: [DType; 2]) -> Option<DType> {
    use DType::{Bf16, F16, F32, F64};
    if expected.is_integer() {
        return Some(F64);
    }
    let actual = match actual.bits() {
        _ if !actual.is_integer() => actual.part(),
        // NumPy converts such an integer to the float's own type, which only bf16 survives.
        ..=8 if expected.bits() <= 8 => return None,
        ..=8 if expected == Bf16 => Bf16,
        ..=8 => F16,
        16 => F32,
        _ => F64,
    };
    match (actual, expected.part()) {
        (x, y) if x == y => Some(x),
        (F64, _) | (_, F64) => Some(F64),
        (F32 | F16, _) | (_, F32 | F16) => Some(F32),
        (Bf16, _) | (_, Bf16) => Some(Bf16),
        _ => None,
    }
}

pub(crate) struct NumpyRule {
    params: Numpy,
    for_error: Arithmetic,
    for_bound: Arithmetic,
    rtol: f64,
    atol: f64,
    screen: Option<Screen>,
}

impl Bind for Numpy {
    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        require_support(dtypes, |dtype| !matches!(dtype, DType::Tf32 | DType::F8UE4M3))?;
        let [actual, expected] = dtypes;
        let mixed = || {
            unsupported(format!("upstream's verdict on {actual} against {expected} is not defined"))
        };
        common_type(dtypes).map(drop).ok_or_else(mixed)
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let for_error = Arithmetic::of(common_type(pair.dtypes()).expect("the types were checked"));
        let for_bound = Arithmetic::of(pair.dtypes()[1]);
        let (rtol, atol) = (for_bound.round(self.rtol), for_bound.round(self.atol));
        let format = for_bound.format;
        let may_be_nan = match for_bound.overflow() {
            Overflow::Nan => {
                !format.has_zero() || atol / format.max() + rtol > 1.0 - format.epsilon()
            }
            _ => rtol.is_infinite(),
        };
        let screen =
            Screen::rounded(rtol, atol, format, for_error.format == format).filter(|_| !may_be_nan);
        let rule = NumpyRule { params: self.clone(), for_error, for_bound, rtol, atol, screen };
        Parts::of_elements(rule).upstream(Traits::default())
    }
}

impl ElementRule for NumpyRule {
    fn close(&self, a: Value, e: Value) -> bool {
        let Self { for_error, for_bound, rtol, atol, .. } = *self;
        let [(a_re, a_im), (e_re, e_im)] = [a, e].map(|x| (x.real(), x.imaginary()));
        let im = if a.is_complex() || e.is_complex() { for_error.round(a_im - e_im) } else { 0.0 };
        let error = for_error.modulus(for_error.round(a_re - e_re), im);
        let bound = for_bound.round(atol + for_bound.round(rtol * for_bound.modulus(e_re, e_im)));
        (a_re, a_im) == (e_re, e_im)
            || error <= bound && e.is_finite()
            || self.params.equal_nan && a.is_nan() && e.is_nan()
    }

    fn screen(&self) -> Option<Screen> {
        self.screen.or(Screen::new(0.0, 0.0))
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        if block.has_parts() {
            let bound = Bound::Plain { rtol: self.rtol, atol: self.atol };
            return bound.clear(block, suspects, |a, e| self.close(a, e));
        }
        let usable = |tolerance: f64| tolerance.is_finite() && tolerance.is_sign_positive();
        if !(block.has_lanes() && usable(self.rtol) && usable(self.atol)) {
            return None;
        }
        let rounders = [self.for_error.rounder()?, self.for_bound.rounder()?];
        let double = self.for_error.format == FloatFormat::F64;
        let working = if double { Working::Double } else { Working::Single };
        sweep!(block, working, pairs => self.clear(pairs, suspects, rounders));
        Some(())
    }

    fn on_device(&self) -> DeviceRule {
        let form = DeviceRule::new(RuleKind::Numpy).reals([self.rtol, self.atol]);
        form.integers([self.params.equal_nan])
            .format(self.for_error.format)
            .format(self.for_bound.format)
    }

    fn tolerance(&self) -> Option<Tolerance> {
        Some(Tolerance::plain(self.rtol, self.atol))
    }

    fn searchable(&self) -> Vec<Searchable> {
        match self.for_bound.overflow() {
            // A looser tolerance can overflow the bound to NaN, and fail what passed before.
            Overflow::Nan => Vec::new(),
            _ => Searchable::up_to(self.for_bound.format.max(), &["atol", "rtol"]),
        }
    }
}

impl NumpyRule {
    #[inline(always)]
    fn clear<S: Simd, V: Lanes<S>>(
        &self,
        pairs: Pairs<S, V>,
        suspects: &mut BitSet,
        [for_error, for_bound]: [Rounder; 2],
    ) {
        let (rtol, atol) = (V::all(pairs.simd, self.rtol), V::all(pairs.simd, self.atol));
        let alike = self.for_error.format == self.for_bound.format;
        for_bound.specialised::<V::Element, _>(
            #[inline(always)]
            |for_bound| {
                pairs.clear(
                    suspects,
                    #[inline(always)]
                    |a, e| {
                        let error =
                            if alike { for_bound } else { for_error }.magnitude((a - e).abs());
                        let bound = for_bound.magnitude(atol + for_bound.magnitude(rtol * e.abs()));
                        a.simd_eq(e) | error.simd_le(bound) & e.finite()
                    },
                );
            },
        );
        pairs.clear_nans(suspects, self.params.equal_nan);
    }
}
