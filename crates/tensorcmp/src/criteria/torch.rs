//! `torch`: `torch.testing.assert_close`, without its checks of type, device and stride.

use super::{
    Exact,
    parameters::{invalid, parameters},
    parts::*,
};
use crate::{
    DType, Result, Value,
    backend::{DeviceRule, RuleKind, Tolerance},
    dtype::{FloatFormat, hypot},
    report::Traits,
    scan::{Block, Pair, Working, sweep},
    screen::{Screen, complex::Bound},
    simd::*,
};

parameters! {
    /// `|a - e| <= atol + rtol |e|` with a finite error, or `a = e`, in the tensors' common type
    "torch" =>
    /// The verdict of `torch.testing.assert_close` with `check_dtype=False`. Give both tolerances
    /// or neither. With any tolerance, integers are compared as f32.
    pub struct Torch {
        /// The tolerance relative to expected. By default it follows from the types.
        rtol: f64,
        /// The absolute tolerance. By default it follows from the types.
        atol: f64,
        /// NaN matches NaN.
        equal_nan: bool = false,
    }
}

fn is_narrow_float(dtype: DType) -> bool {
    !dtype.is_integer() && dtype.bits() <= 8
}

fn is_supported(dtype: DType) -> bool {
    use DType::{F4E2M1, F8E3M4, F8E4M3, F8E4M3B11Fnuz, F8UE4M3, Tf32};
    dtype == F4E2M1
        || dtype.bits() >= 8 && !matches!(dtype, Tf32 | F8E4M3 | F8E3M4 | F8E4M3B11Fnuz | F8UE4M3)
}

/// `[rtol, atol]`
fn default_tolerances(dtype: DType) -> [f64; 2] {
    match dtype.part() {
        DType::F16 => [1e-3, 1e-5],
        DType::Bf16 => [1.6e-2, 1e-5],
        DType::F32 => [1.3e-6, 1e-5],
        DType::F64 => [1e-7, 1e-7],
        _ => [0.0, 0.0],
    }
}

/// The float format that both tensors are converted to, or `None` if both are integers.
fn common_format(dtypes: [DType; 2]) -> Option<FloatFormat> {
    match dtypes.map(DType::float_format) {
        [Some(x), Some(y)] if x == y => Some(x),
        [Some(FloatFormat::F64), _] | [_, Some(FloatFormat::F64)] => Some(FloatFormat::F64),
        [Some(_), Some(_)] => Some(FloatFormat::F32),
        [x, y] => x.or(y),
    }
}

pub(crate) struct TorchRule {
    params: Torch,
    dtypes: [DType; 2],
    common: Option<FloatFormat>,
    /// The type of the error and the bound.
    working: FloatFormat,
    /// The type that each operation is carried out in, before it is rounded to `working`.
    operations: Working,
    /// `[rtol, atol]` as upstream rounds them, or `None` if both were zero.
    tolerances: Option<[f64; 2]>,
}

impl Bind for Torch {
    fn validate(&self) -> Result<()> {
        match (self.rtol, self.atol) {
            (None, None) => Ok(()),
            (Some(rtol), Some(atol)) if rtol >= 0.0 && atol >= 0.0 => Ok(()),
            (Some(_), Some(_)) => Err(invalid("rtol and atol must not be negative or NaN")),
            _ => Err(invalid("give both rtol and atol, or neither")),
        }
    }

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        require_support(dtypes, is_supported)?;
        let [actual, expected] = dtypes;
        if actual != expected && dtypes.into_iter().any(is_narrow_float) {
            return Err(unsupported(format!(
                "upstream cannot mix {actual} and {expected} (allclose and auto can)"
            )));
        }
        if is_narrow_float(actual) && [self.rtol, self.atol].iter().flatten().any(|&t| t != 0.0) {
            return Err(unsupported(format!(
                "upstream takes no tolerance for {actual} (allclose and auto do)"
            )));
        }
        Ok(())
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let dtypes = pair.dtypes();
        let defaults = dtypes.map(default_tolerances);
        let rtol = self.rtol.unwrap_or(defaults[0][0].max(defaults[1][0]));
        let atol = self.atol.unwrap_or(defaults[0][1].max(defaults[1][1]));
        let common = common_format(dtypes);
        let working = common.unwrap_or(FloatFormat::F32);
        let operations =
            if working == FloatFormat::F64 { Working::Double } else { Working::Single };
        let tolerances = (rtol != 0.0 || atol != 0.0)
            .then(|| [operations.format().round(rtol), working.round(atol)]);
        (self.rtol, self.atol) = (Some(rtol), Some(atol));
        let rule =
            TorchRule { params: self.clone(), dtypes, common, working, operations, tolerances };
        Parts::of_elements(rule).upstream(Traits::default())
    }
}

impl TorchRule {
    fn round(&self, x: f64) -> f64 {
        self.working.round(self.operations.format().round(x))
    }

    fn in_working_type(&self, x: Value) -> Value {
        match x {
            Value::Int(_) => {
                Value::Real(self.working.round(x.rounded_to(self.operations.format())))
            }
            float => float,
        }
    }

    fn in_common_type(&self, x: Value) -> Value {
        match x {
            _ if self.common.is_some() => self.in_working_type(x),
            Value::Int(x) if self.wraps() => Value::Int((x as i64).into()),
            _ => x,
        }
    }

    /// Beside another integer type, u64 is taken for i64.
    fn wraps(&self) -> bool {
        self.common.is_none()
            && self.dtypes[0] != self.dtypes[1]
            && self.dtypes.contains(&DType::U64)
    }

    /// Whether converting the elements to the working type can change them.
    fn rounds_elements(&self) -> bool {
        let exact = |dtype: &DType| {
            !dtype.is_integer() || dtype.bits() <= self.working.mantissa_bits as usize
        };
        !self.dtypes.iter().all(exact)
    }

    #[inline(always)]
    fn clear<S: Simd, V: Lanes<S>>(
        &self,
        pairs: Pairs<S, V>,
        suspects: &mut BitSet,
        [rtol, atol]: [f64; 2],
    ) {
        let (rtol, atol) = (V::all(pairs.simd, rtol), V::all(pairs.simd, atol));
        Rounder::new(self.working, Overflow::Infinity).specialised::<V::Element, _>(
            #[inline(always)]
            |rounder| {
                pairs.clear(
                    suspects,
                    #[inline(always)]
                    |a, e| {
                        let error = rounder.magnitude((a - e).abs());
                        let bound = rounder.magnitude(atol + rounder.magnitude((rtol * e).abs()));
                        a.simd_eq(e) | error.simd_le(bound) & error.finite()
                    },
                );
            },
        );
        pairs.clear_nans(suspects, self.params.equal_nan);
    }
}

impl ElementRule for TorchRule {
    fn close(&self, a: Value, e: Value) -> bool {
        let [a, e] = [a, e].map(|x| self.in_common_type(x));
        if self.dtypes[0] == DType::F4E2M1 {
            // Upstream compares this type's bytes, so the zeros differ.
            return a.real().to_bits() == e.real().to_bits();
        }
        if a.equals(e) || self.params.equal_nan && a.is_nan() && e.is_nan() {
            return true;
        }
        let Some([rtol, atol]) = self.tolerances else { return false };
        let [a, e] = [a, e].map(|x| self.in_working_type(x));
        let modulus = |re, im| self.round(hypot(self.round(re), self.round(im)));
        let error = modulus(a.real() - e.real(), a.imaginary() - e.imaginary());
        let imaginary = if a.is_complex() || e.is_complex() { rtol * e.imaginary() } else { 0.0 };
        error.is_finite() && error <= self.round(atol + modulus(rtol * e.real(), imaginary))
    }

    fn screen(&self) -> Option<Screen> {
        match self.tolerances {
            _ if self.dtypes[0] == DType::F4E2M1 => None,
            Some([rtol, atol]) if rtol.is_finite() && !self.rounds_elements() => {
                Screen::rounded(rtol, atol, self.working, true)
            }
            _ => Screen::new(0.0, 0.0),
        }
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        if block.has_parts() {
            let [rtol, atol] = self.tolerances.unwrap_or_default();
            return Bound::Plain { rtol, atol }.clear(block, suspects, |a, e| self.close(a, e));
        }
        let converts_integers = self.common.is_some() && self.dtypes.iter().any(|t| t.is_integer());
        let lanes_convert_alike = !converts_integers || self.working == self.operations.format();
        if !block.has_lanes() || self.wraps() || !lanes_convert_alike {
            return None;
        }
        match self.tolerances {
            Some(tolerances) => tolerances[0].is_finite().then(
                || sweep!(block, self.operations, pairs => self.clear(pairs, suspects, tolerances)),
            ),
            None if converts_integers => None,
            None => {
                let exact = Exact::new()
                    .equal_nan(self.params.equal_nan)
                    .bits(self.dtypes[0] == DType::F4E2M1);
                exact.for_types(self.dtypes).sweep(block, suspects)
            }
        }
    }

    fn on_device(&self) -> DeviceRule {
        let switches = [self.tolerances.is_some(), self.params.equal_nan, self.wraps()];
        let form = DeviceRule::new(RuleKind::Torch).reals(self.tolerances.unwrap_or_default());
        form.integers(switches).format(self.working)
    }

    fn tolerance(&self) -> Option<Tolerance> {
        self.tolerances.map(|[rtol, atol]| Tolerance::plain(rtol, atol))
    }

    fn searchable(&self) -> Vec<Searchable> {
        let keys: &[_] = if is_narrow_float(self.dtypes[0]) { &[] } else { &["atol", "rtol"] };
        Searchable::up_to(self.working.max(), keys)
    }
}
