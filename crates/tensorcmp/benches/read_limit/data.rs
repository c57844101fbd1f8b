//! The tensors that are compared.

use half::{bf16, f16};
use tensorcmp::{DType, TensorView};

use crate::SIDE;

/// Expected, and actuals that differ from it slightly, grossly, and by being NaN.
pub(crate) struct Data {
    pub expected: Vec<u8>,
    pub close: Vec<u8>,
    pub close_transposed: Vec<u8>,
    pub wrong: Vec<u8>,
    pub nan: Vec<u8>,
}

impl Data {
    /// Bell-shaped values, and relative noise of about a step of actual's type.
    pub(crate) fn new(actual: DType, expected: DType) -> Self {
        // A prime, so that the pattern never lines up with a row, a block or a vector.
        const PERIOD: usize = 1_000_003;
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<f64> =
            (0..PERIOD).map(|_| (0..12).map(|_| random.f64()).sum::<f64>() - 6.0).collect();
        let noise = match actual {
            DType::F64 => 1e-12,
            DType::F32 => 1e-6,
            DType::F16 => 1e-3,
            DType::Bf16 => 8e-3,
            DType::F8E5M2 => 0.06,
            _ => 0.04,
        };
        let tiled = |dtype: DType, change: &mut dyn FnMut(f64) -> f64| {
            let period = encode(dtype, values.iter().map(|&x| change(x)));
            let mut bytes = period.repeat(SIDE * SIDE / PERIOD + 1);
            bytes.truncate(SIDE * SIDE * dtype.size());
            bytes
        };
        let close = tiled(actual, &mut |x| x * (1.0 + noise * (2.0 * random.f64() - 1.0)));
        Self {
            expected: tiled(expected, &mut |x| x),
            close_transposed: transposed(&close, actual.size()),
            close,
            wrong: tiled(actual, &mut |x| x + 10.0 + 10.0 * random.f64()),
            nan: tiled(actual, &mut |_| f64::NAN),
        }
    }
}

fn encode(dtype: DType, values: impl Iterator<Item = f64>) -> Vec<u8> {
    match dtype {
        DType::F64 => values.flat_map(f64::to_le_bytes).collect(),
        DType::F32 => values.flat_map(|x| (x as f32).to_le_bytes()).collect(),
        DType::F16 => values.flat_map(|x| f16::from_f64(x).to_le_bytes()).collect(),
        DType::Bf16 => values.flat_map(|x| bf16::from_f64(x).to_le_bytes()).collect(),
        _ => {
            let codes: Vec<u8> = (0..=u8::MAX).collect();
            let all = TensorView::builder(&codes, dtype, &[256]).build().unwrap();
            let mut table: Vec<_> =
                codes.iter().map(|&code| (all.get(&[code.into()]).unwrap().real(), code)).collect();
            let nan = table.iter().find(|(x, _)| x.is_nan()).unwrap().1;
            table.retain(|(x, _)| x.is_finite());
            table.sort_by(|x, y| x.0.total_cmp(&y.0));
            let nearest = |x: f64| {
                let above = table.partition_point(|(y, _)| *y < x);
                table[above - usize::from(x - table[above - 1].0 < table[above].0 - x)].1
            };
            values.map(|x| if x.is_nan() { nan } else { nearest(x) }).collect()
        }
    }
}

fn transposed(matrix: &[u8], size: usize) -> Vec<u8> {
    const BAND: usize = 64;
    let mut out = vec![0; matrix.len()];
    for band in (0..SIDE).step_by(BAND) {
        for (column, row) in
            (0..SIDE).flat_map(|column| (band..band + BAND).map(move |row| (column, row)))
        {
            out[(column * SIDE + row) * size..][..size]
                .copy_from_slice(&matrix[(row * SIDE + column) * size..][..size]);
        }
    }
    out
}
