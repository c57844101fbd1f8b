//! Packing the elements that a picture shows.

use std::cell::LazyCell;

use bytemuck::Pod;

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
        let entries = || probes.iter().map(|probe| &probe.entry);
        Self {
            indices: column(indices, entries().map(|entry| Value::Int(entry.index as i128))),
            grades: column(grades, probes.iter().map(|probe| Value::Int(grade(probe) as i128))),
            actual: column(actual, entries().map(|entry| entry.actual)),
            expected: column(expected, entries().map(|entry| entry.expected)),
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

fn column(dtype: DType, values: impl Iterator<Item = Value>) -> Numbers {
    fn bytes<T: Pod>(numbers: impl Iterator<Item = T>) -> Vec<u8> {
        bytemuck::cast_slice(&Vec::from_iter(numbers)).to_vec()
    }
    let whole = |value: Value| if let Value::Int(x) = value { x } else { value.real() as i128 };
    let bytes = match dtype {
        DType::U8 => bytes(values.map(|x| whole(x) as u8)),
        DType::U32 => bytes(values.map(|x| whole(x) as u32)),
        DType::I64 | DType::U64 => bytes(values.map(|x| whole(x) as u64)),
        DType::F32 => bytes(values.map(|x| x.real() as f32)),
        DType::C64 => bytes(values.map(|x| [x.real() as f32, x.imaginary() as f32])),
        DType::C128 => bytes(values.map(|x| [x.real(), x.imaginary()])),
        _ => bytes(values.map(Value::real)),
    };
    Numbers { dtype, bytes }
}
