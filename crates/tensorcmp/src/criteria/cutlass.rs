//! `cutlass`: `cutlass::relatively_equal`.

use super::{Allclose, parameters::parameters, parts::*};
use crate::{
    DType, Element, Result, Value,
    backend::{DeviceRule, Magnitude, RuleKind, Tolerance},
    dtype::{FloatFormat, hypot},
    report::Traits,
    scan::{Block, Pair, Working, sweep},
    screen::{Screen, complex::Bound},
    simd::*,
    tensor::little_endian_code,
};

parameters! {
    /// `|a - e| < epsilon (|a| + |e|)`, or `a = e`; near zero the bound is `epsilon nonzero_floor`
    "cutlass" =>
    /// The verdict of `cutlass::relatively_equal`. Both parameters are rounded into the element
    /// type first. Integers must be equal.
    pub struct Cutlass {
        /// The tolerance relative to the sum of both magnitudes. Complex tensors allow a complex one.
        epsilon: Value [impl Into<Value>] = Value::Real(0.05),
        /// The size below which the test is absolute. Complex tensors allow a complex one.
        nonzero_floor: Value [impl Into<Value>] = Value::Real(1.0 / 256.0),
    }
}

/// `cutlass::relatively_equal` on two values.
///
/// As upstream, the parameters have the values' own type. A complex one with no imaginary part
/// acts as a real one does, unless it is negative.
///
/// ```
/// use half::f16;
/// use tensorcmp::criteria::relatively_equal;
///
/// assert!(relatively_equal(1.0, 1.1, 0.05, 1.0 / 256.0));
/// assert!(!relatively_equal(1.0, 1.2, 0.05, 1.0 / 256.0));
///
/// // The sum overflows f16, and then anything finite is close.
/// let [a, b, epsilon, floor] = [60000.0, 6000.0, 0.05, 0.004].map(f16::from_f32);
/// assert!(relatively_equal(a, b, epsilon, floor));
/// ```
pub fn relatively_equal<T: Element>(a: T, b: T, epsilon: T, nonzero_floor: T) -> bool {
    let value = |x: T| T::DTYPE.decode(little_endian_code(bytemuck::bytes_of(&x)));
    in_default_mode(|| {
        let params = Cutlass { epsilon: value(epsilon), nonzero_floor: value(nonzero_floor) };
        CutlassRule::new(params, T::DTYPE).close(value(a), value(b))
    })
}

pub(crate) struct CutlassRule {
    params: Cutlass,
    dtype: DType,
    /// The parameters as the element type holds them; the moduli of complex ones.
    epsilon: f64,
    floor: f64,
    bound_near_zero: f64,
}

impl Bind for Cutlass {
    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        use DType::{F8E3M4, F8E4M3, F8E4M3B11Fnuz, F8E4M3Fnuz, F8E5M2Fnuz};
        require_support(dtypes, |t| {
            !matches!(t, F8E4M3 | F8E3M4 | F8E4M3Fnuz | F8E4M3B11Fnuz | F8E5M2Fnuz)
        })?;
        require_same_type(dtypes)?;
        let [dtype, _] = dtypes;
        if self.is_complex() && !dtype.is_complex() && !dtype.is_integer() {
            return Err(unsupported(format!(
                "complex parameters need complex tensors, not {dtype}"
            )));
        }
        Ok(())
    }

    fn bind(&mut self, pair: &Pair) -> Parts {
        let rule = CutlassRule::new(self.clone(), pair.dtypes()[0]);
        Parts::of_elements(rule).upstream(Traits::relative(self.epsilon.magnitude()))
    }
}

impl Cutlass {
    fn is_complex(&self) -> bool {
        self.epsilon.is_complex() || self.nonzero_floor.is_complex()
    }
}

/// A parameter as upstream converts it to the element type.
fn stored(dtype: DType, parameter: f64) -> f64 {
    let Some(format) = dtype.float_format().filter(|_| dtype.bits() <= 8) else {
        return computed(dtype, parameter);
    };
    let single = FloatFormat::F32.round(parameter);
    match dtype {
        DType::F8E8M0 if !single.is_finite() => f64::NAN,
        DType::F8E8M0 => format.round_with(single.abs(), f64::ceil).min(format.max()),
        DType::F8UE4M3 => Overflow::Saturate.round(format, single.abs()),
        _ => Overflow::Saturate.round(format, single),
    }
}

/// The result of an operation as upstream rounds it. Types of 8 bits or fewer compute in f32.
fn computed(dtype: DType, x: f64) -> f64 {
    let single = FloatFormat::F32.round(x);
    match (dtype.part(), dtype.float_format()) {
        (DType::F64, _) => x,
        (DType::Tf32, Some(format)) => format.round_with(single, f64::round),
        (DType::F16 | DType::Bf16, Some(format)) => format.round(single),
        _ => single,
    }
}

impl CutlassRule {
    fn new(params: Cutlass, dtype: DType) -> Self {
        let round = |x| computed(dtype, x);
        let [e, f] = [params.epsilon, params.nonzero_floor]
            .map(|z| z.parts().map(|x| stored(dtype, x.real())));
        let (epsilon, floor, bound_near_zero) = if params.is_complex() {
            let re = round(round(e[0] * f[0]) - round(e[1] * f[1]));
            let im = round(round(e[0] * f[1]) + round(e[1] * f[0]));
            (round(hypot(e[0], e[1])), round(hypot(f[0], f[1])), round(hypot(re, im)))
        } else {
            (e[0], f[0], round(e[0] * f[0]))
        };
        Self { params, dtype, epsilon, floor, bound_near_zero }
    }

    /// The format that results are rounded to.
    fn arithmetic(&self) -> Option<FloatFormat> {
        self.dtype
            .float_format()
            .map(|own| if self.dtype.bits() <= 8 { FloatFormat::F32 } else { own })
    }

    #[inline(always)]
    fn clear<S: Simd, V: Lanes<S>>(
        &self,
        pairs: Pairs<S, V>,
        suspects: &mut BitSet,
        rounder: Rounder,
    ) {
        let simd = pairs.simd;
        let (zero, epsilon) = (V::all(simd, 0.0), V::all(simd, self.epsilon));
        let (floor, bound_near_zero) =
            (V::all(simd, self.floor), V::all(simd, self.bound_near_zero));
        rounder.specialised::<V::Element, _>(
            #[inline(always)]
            |rounder| {
                pairs.clear(
                    suspects,
                    #[inline(always)]
                    |a, e| {
                        let difference = rounder.magnitude((a - e).abs());
                        let sum = rounder.magnitude(a.abs() + e.abs());
                        let near_zero = a.abs().min(e.abs()).simd_eq(zero) | sum.simd_lt(floor);
                        let bound =
                            near_zero.select(bound_near_zero, rounder.magnitude(epsilon * sum));
                        a.simd_eq(e) | difference.simd_lt(bound)
                    },
                );
            },
        );
    }
}

impl ElementRule for CutlassRule {
    fn close(&self, a: Value, e: Value) -> bool {
        if a.equals(e) || self.dtype.is_integer() {
            return a.equals(e);
        }
        let round = |x| computed(self.dtype, x);
        let difference =
            round(hypot(round(a.real() - e.real()), round(a.imaginary() - e.imaginary())));
        let (a_size, e_size) = (round(a.magnitude()), round(e.magnitude()));
        let sum = round(a_size + e_size);
        let tested = if self.dtype.is_complex() { difference } else { sum };
        let near_zero = a_size == 0.0 || e_size == 0.0 || tested < self.floor;
        difference < if near_zero { self.bound_near_zero } else { round(self.epsilon * sum) }
    }

    /// `|a| + |e|` is at least `2|e| − |a − e|`. With `epsilon` below 1 the bound that follows
    /// keeps `a` from being zero, and the bound near zero is looser still.
    fn screen(&self) -> Option<Screen> {
        let Some(format) = self.arithmetic() else { return Screen::new(0.0, 0.0) };
        // Three roundings and a strict test; a subnormal bound loses more.
        let margin =
            1.0 - 3.0 * format.epsilon() - 2.0 * format.min_positive() / self.bound_near_zero;
        let epsilon = self.epsilon.min(0.9) * margin;
        Screen::new(2.0 * epsilon / (1.0 + epsilon), 0.0)
            .filter(|_| self.bound_near_zero > 0.0 && self.epsilon > 0.0 && margin > 0.0)
    }

    fn sweep(&self, block: &mut Block, suspects: &mut BitSet) -> Option<()> {
        if block.has_parts() {
            let Self { epsilon, floor, bound_near_zero: near_zero, .. } = *self;
            let bound = Bound::Symmetric { epsilon, floor, near_zero };
            return bound.clear(block, suspects, |a, e| self.close(a, e));
        }
        let Some(format) = self.arithmetic() else {
            return Allclose::new().sweep(block, suspects);
        };
        let rounder = Rounder::new(format, Overflow::Infinity);
        let rounder = if self.dtype == DType::Tf32 { rounder.ties_away() } else { rounder };
        let working = Working::holding([self.dtype; 2]);
        let usable =
            block.has_lanes() && self.epsilon.is_finite() && self.epsilon.is_sign_positive();
        usable.then(|| sweep!(block, working, pairs => self.clear(pairs, suspects, rounder)))
    }

    fn on_device(&self) -> DeviceRule {
        DeviceRule::new(RuleKind::Cutlass).reals([self.epsilon, self.floor, self.bound_near_zero])
    }

    fn tolerance(&self) -> Option<Tolerance> {
        let (magnitude, least) = (Magnitude::Sum, self.bound_near_zero);
        (!self.dtype.is_integer()).then_some(Tolerance {
            rtol: self.epsilon,
            atol: 0.0,
            magnitude,
            least,
        })
    }

    fn searchable(&self) -> Vec<Searchable> {
        match self.dtype.float_format() {
            Some(format) if !self.params.is_complex() => {
                Searchable::up_to(format.max(), &["epsilon"])
            }
            _ => Vec::new(),
        }
    }
}
