//! Packing the elements that a picture shows.

use std::cell::LazyCell;

use crate::{
    DType, Value,
    measure::severity,
    report::picture::{Elements, Grade, Numbers},
    scan::{Entry, Pair, Working},
};

#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub entry: Entry,
    pub is_rejected: bool,
}

impl Elements {
    pub(super) fn new(pair: &Pair, probes: &[Probe]) -> Self {
        let error =
            |probe: &Probe| severity(probe.entry.actual, probe.entry.expected, Working::Double);
        let largest = LazyCell::new(|| probes.iter().map(error).fold(0.0, f64::max));
        let grade = |probe: &Probe| match probe.is_rejected {
            true => Grade::Mismatch,
            false if !probe.entry.is_selected => Grade::Unselected,
            false if *largest > 0.0 && error(probe) >= *largest / 2.0 => Grade::Large,
            false => Grade::Ordinary,
        };
        let [indices, grades, actual, expected] = dtypes(pair);
        let column = |dtype, get: &dyn Fn(&Probe) -> Value| {
            let mut bytes = Vec::with_capacity(probes.len() * DType::size(dtype));
            probes.iter().for_each(|probe| push(&mut bytes, dtype, get(probe)));
            Numbers { dtype, bytes }
        };
        Self {
            indices: column(indices, &|probe| Value::Int(probe.entry.index as i128)),
            grades: column(grades, &|probe| Value::Int(grade(probe) as i128)),
            actual: column(actual, &|probe| probe.entry.actual),
            expected: column(expected, &|probe| probe.entry.expected),
        }
    }

    /// In bytes.
    pub(super) fn size_of_one(pair: &Pair) -> usize {
        dtypes(pair).map(DType::size).iter().sum()
    }
}

/// Types that JavaScript has, and that hold each column exactly.
fn dtypes(pair: &Pair) -> [DType; 4] {
    let [actual, expected] = pair.dtypes().map(|dtype| match dtype {
        DType::I64 | DType::U64 | DType::C64 | DType::C128 => dtype,
        _ if dtype.fits_f32() => DType::F32,
        _ => DType::F64,
    });
    let indices = if u32::try_from(pair.len()).is_ok() { DType::U32 } else { DType::U64 };
    [indices, DType::U8, actual, expected]
}

#[inline]
fn push(bytes: &mut Vec<u8>, dtype: DType, value: Value) {
    match (dtype, value) {
        (DType::C64 | DType::C128, _) => {
            value.parts().into_iter().for_each(|part| push(bytes, dtype.part(), part));
        }
        (DType::F32, _) => bytes.extend((value.real() as f32).to_le_bytes()),
        (DType::F64, _) | (_, Value::Real(_) | Value::Complex(..)) => {
            bytes.extend(value.real().to_le_bytes());
        }
        (DType::U8, Value::Int(x)) => bytes.push(x as u8),
        (DType::U32, Value::Int(x)) => bytes.extend((x as u32).to_le_bytes()),
        (_, Value::Int(x)) => bytes.extend((x as u64).to_le_bytes()),
    }
}
