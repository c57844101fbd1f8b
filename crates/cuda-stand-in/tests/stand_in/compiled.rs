//! C++ compiled by NVRTC, against the same in Rust.

use std::sync::LazyLock;

use crate::harness::{Gpu, compile};

/// NVRTC has one code generator for architectures before 100 and another for the rest.
static PTX: LazyLock<[String; 2]> = LazyLock::new(|| {
    ["compute_90", "compute_120"]
        .map(|architecture| compile(include_str!("compiled.cu"), architecture))
});

fn expected(a: u64, b: u64) -> Vec<u64> {
    let mut out = Vec::new();
    macro_rules! integers {
        ($($t:ty),*) => {$({
            let (a, b) = (a as $t, b as $t);
            let (quotient, remainder) = if b > 0 { (a / b, a % b) } else { (0, 0) };
            out.extend([a.wrapping_mul(b), quotient, remainder, a / 7, a.wrapping_shr(b as u32), a.min(b)].map(|x| x as u64));
            out.extend([(a as f32).to_bits().into(), (a as f64).to_bits()]);
        })*};
    }
    macro_rules! floats {
        ($a:expr, $b:expr) => {{
            let (a, b) = ($a, $b);
            let arithmetic = [a + b, a * b - a, a.mul_add(b, -a), a / b, 1.0 / a, a.sqrt()];
            let exact = [a.round_ties_even(), a.floor(), a.round(), a.copysign(b), a as f32 as _];
            let tests = [a < b, a < b || a.is_nan() || b.is_nan(), a.is_infinite()].map(f64::from);
            let results = arithmetic.into_iter().chain(exact).map(f64::from).chain(tests);
            out.extend(results.map(|x| if x.is_nan() { u64::MAX } else { x.to_bits() }));
        }};
    }
    integers!(i8, u8, i16, u16, i32, u32, i64, u64);
    floats!(f32::from_bits((a >> 32) as u32), f32::from_bits((b >> 32) as u32));
    floats!(f64::from_bits(a), f64::from_bits(b));
    let wide = (u128::from(a) * u128::from(b) + u128::from(b)).wrapping_sub(u128::from(b) << 32);
    out.extend([
        wide as u64,
        (wide >> 64) as u64,
        a.leading_zeros().into(),
        (a as u32).count_ones().into(),
    ]);
    out.extend([a.reverse_bits(), a.rotate_left(13)]);
    out
}

#[test]
fn arithmetic_agrees_with_rust() {
    let mut inputs =
        vec![0, 1, 0x80, 0x8000, 1 << 31, 1 << 32, 1 << 63, u64::MAX >> 1, u64::MAX, (1 << 53) + 1];
    for edge in [0.5, -2.5, 0.1, 0.499_999_97, 1e-40, f32::MAX, f32::INFINITY, f32::NAN] {
        inputs.extend([u64::from(edge.to_bits()) << 32, f64::from(edge).to_bits()]);
    }
    let mut random = fastrand::Rng::with_seed(1);
    inputs.resize_with(64, || random.u64(..));
    let pairs: Vec<_> = inputs.iter().flat_map(|&a| inputs.iter().map(move |&b| [a, b])).collect();
    let (gpu, width) = (Gpu::new(0), expected(0, 0).len());
    for ptx in &*PTX {
        let out = gpu.upload(&vec![0_u64; pairs.len() * width]);
        gpu.run(ptx, "arithmetic", (64, 64), &[gpu.upload(&pairs), out, width as u64]).unwrap();
        for (row, &[a, b]) in
            gpu.download::<u64>(out, pairs.len() * width).chunks(width).zip(&pairs)
        {
            assert_eq!(row, expected(a, b), "{a:#x}, {b:#x}");
        }
    }
}

#[test]
fn a_reduction_with_calls_tables_and_barriers_is_right() {
    let table: Vec<u64> = (0..500).map(|index| index * index).collect();
    let term = |index: usize| {
        table[index + index % 8] * [1, 1000][index % 2] + [0, 1, 4, 9, 16, 0][index % 6] + 1
    };
    let sum = (0..5 * 64).map(|index| term(index) + term(index + 1)).sum();
    let gpu = Gpu::new(0);
    for ptx in &*PTX {
        let out = gpu.upload(&[0_u64; 2]);
        let words = [&[out], &table[..]].concat();
        gpu.run(ptx, "reduce", (5, 64), &words).unwrap();
        assert_eq!(gpu.download::<u64>(out, 2), [sum, 0b10]);

        let fault = gpu
            .run(&ptx.replace("bar.sync", "// bar.sync"), "reduce", (5, 64), &words)
            .unwrap_err();
        assert!(fault.contains("a race with thread"), "{fault}");
    }
}
