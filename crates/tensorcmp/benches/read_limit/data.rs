//! The tensors that are compared.

use tensorcmp::DType;

use crate::{
    SIDE,
    common::{bell, encode, noise},
};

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
        let values: Vec<f64> = (0..PERIOD).map(|_| bell(&mut random)).collect();
        let noise = noise(actual);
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
