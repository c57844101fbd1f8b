//! Numbers that have no type: the type that holds them, and each as the nearest element of a type.

use tensorcmp::{DType, Result, TensorView, Value};

use crate::error::unsupported;

/// What some numbers ask of a type.
#[derive(Default)]
pub(crate) struct Demands {
    range: (i128, i128),
    has_real: bool,
    has_complex: bool,
    /// There is an integer that f64 would round.
    pub has_wide_integer: bool,
}

impl Demands {
    pub(crate) fn add(&mut self, value: Value) {
        self.has_complex |= matches!(value, Value::Complex(..));
        self.has_real |= !matches!(value, Value::Int(_));
        let Value::Int(integer) = value else { return };
        self.range = (self.range.0.min(integer), self.range.1.max(integer));
        self.has_wide_integer |=
            integer.unsigned_abs() > 1 << 53 && integer as f64 as i128 != integer;
    }

    /// `None` if no type holds them all exactly.
    pub(crate) fn dtype(&self) -> Option<DType> {
        let fits = |least: i128, most: i128| {
            !self.has_real && least <= self.range.0 && self.range.1 <= most
        };
        if fits(i64::MIN.into(), i64::MAX.into()) {
            Some(DType::I64)
        } else if fits(0, u64::MAX.into()) {
            Some(DType::U64)
        } else {
            let float = if self.has_complex { DType::C128 } else { DType::F64 };
            (!self.has_wide_integer).then_some(float)
        }
    }
}

pub(crate) struct Encoder {
    dtype: DType,
    /// For a type of up to 16 bits: each value with its code, in rising order.
    values: Vec<(f64, u16)>,
    nan: Option<u16>,
    is_integer: bool,
}

impl Encoder {
    pub(crate) fn new(dtype: DType) -> Result<Self> {
        let mut encoder = Self { dtype, values: Vec::new(), nan: None, is_integer: false };
        let codes = match dtype {
            DType::Tf32 => return Err(unsupported("text cannot be read as tf32; read it as f32")),
            DType::Bool => 2,
            _ if dtype.size() <= 2 => 1 << dtype.bits(),
            _ => 0,
        };
        let code_bytes = |code: usize| code.to_le_bytes().into_iter().take(dtype.size());
        let bytes: Vec<_> = (0..codes).flat_map(code_bytes).collect();
        let all = TensorView::builder(&bytes, dtype, &[codes]).build()?;
        for (code, value) in (0..codes).filter_map(|code| Some((code as u16, all.get(&[code])?))) {
            encoder.is_integer = matches!(value, Value::Int(_));
            match value.real() {
                x if x.is_nan() => encoder.nan = encoder.nan.or(Some(code)),
                x => encoder.values.push((x, code)),
            }
        }
        encoder.values.sort_by(|x, y| x.0.total_cmp(&y.0));
        Ok(encoder)
    }

    /// `None` if the type has nothing near the value, or would drop a fraction or a part of it.
    pub(crate) fn code(&self, value: Value) -> Option<u128> {
        let single = |x: f64| {
            ((x as f32).is_finite() == x.is_finite()).then_some(u128::from((x as f32).to_bits()))
        };
        let double = |x: f64| u128::from(x.to_bits());
        let (re, im) = (value.real(), if let Value::Complex(_, im) = value { im } else { 0.0 });
        let integer = match value {
            Value::Int(integer) => Some(integer),
            _ => (re.fract() == 0.0).then_some(re as i128),
        };
        let within = |least: i128, most: i128| {
            integer.filter(|integer| (least..=most).contains(integer)).map(|n| n as u128)
        };
        match self.dtype {
            DType::C128 => Some(double(re) | double(im) << 64),
            DType::C64 => Some(single(re)? | single(im)? << 32),
            _ if im != 0.0 => None,
            DType::F64 => Some(double(re)),
            DType::F32 => single(re),
            DType::I64 => within(i64::MIN.into(), i64::MAX.into()),
            DType::U64 => within(0, u64::MAX.into()),
            DType::I32 => within(i32::MIN.into(), i32::MAX.into()),
            DType::U32 => within(0, u32::MAX.into()),
            _ if re.is_nan() => self.nan.map(u128::from),
            _ => self.nearest(re).map(u128::from),
        }
    }

    /// Ties go to the even code.
    fn nearest(&self, x: f64) -> Option<u16> {
        let above = self.values.partition_point(|(value, _)| value.total_cmp(&x).is_lt());
        let at = |place: usize| self.values.get(place).copied();
        let finite = |place: usize| at(place).filter(|(value, _)| value.is_finite());
        if let Some((_, code)) = at(above).filter(|&(value, _)| value == x) {
            return Some(code);
        }
        if self.is_integer {
            return None;
        }
        // A value may pass the end of the range by less than half of the last step.
        let end = |(last, code): (f64, u16), (next, _): (f64, u16)| {
            (2.0 * (x - last).abs() < (last - next).abs()).then_some(code)
        };
        match (finite(above.wrapping_sub(1)), finite(above)) {
            (Some((low, below)), Some((high, above))) => {
                let is_low = x - low < high - x || x - low == high - x && below % 2 == 0;
                Some(if is_low { below } else { above })
            }
            (Some(last), None) => end(last, at(above.wrapping_sub(2))?),
            (None, first) => end(first?, at(above + 1)?),
        }
    }
}
