//! What the benchmarks of the engine share: data, criteria, and the read limit.

use std::hint::black_box;

use fearless_simd::{Level, dispatch};
use half::{bf16, f16};
use tensorcmp::{DType, TensorView, Tier};

pub(crate) fn tier() -> Tier {
    std::env::var("TENSORCMP_TIER").map_or(Tier::best(), |name| name.parse().unwrap())
}

/// Near enough to a bell curve, and never beyond 6.
pub(crate) fn bell(random: &mut fastrand::Rng) -> f64 {
    (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
}

/// A relative error of about a step of the type. It is 0 where `auto` wants equal values.
pub(crate) fn noise(dtype: DType) -> f64 {
    match dtype {
        DType::F64 | DType::C128 => 1e-12,
        DType::F32 | DType::C64 => 1e-6,
        DType::F16 | DType::Tf32 => 1e-3,
        DType::Bf16 => 8e-3,
        DType::F8E5M2 | DType::F8E5M2Fnuz => 0.06,
        DType::F8E3M4 => 0.01,
        DType::F8E8M0 => 0.0,
        _ if dtype.name().starts_with("f8") => 0.04,
        _ => 0.0,
    }
}

/// The nearest values of the type. A complex number gets the value in both of its parts.
pub(crate) fn encode(dtype: DType, values: impl Iterator<Item = f64>) -> Vec<u8> {
    match dtype {
        DType::F64 => values.flat_map(f64::to_le_bytes).collect(),
        DType::F32 | DType::Tf32 => values.flat_map(|x| (x as f32).to_le_bytes()).collect(),
        DType::F16 => values.flat_map(|x| f16::from_f64(x).to_le_bytes()).collect(),
        DType::Bf16 => values.flat_map(|x| bf16::from_f64(x).to_le_bytes()).collect(),
        DType::C64 => {
            encode(DType::F32, values.flat_map(|x| [x, x]).collect::<Vec<_>>().into_iter())
        }
        DType::C128 => values.flat_map(|x| [x, x]).flat_map(f64::to_le_bytes).collect(),
        _ if dtype.size() > 1 => {
            let bytes = |x: f64| ((x.abs() * 100.0) as u64).to_le_bytes();
            values.flat_map(|x| bytes(x).into_iter().take(dtype.size())).collect()
        }
        _ => {
            let codes: Vec<u8> = (0..=u8::MAX >> (8 - dtype.bits())).collect();
            let all = TensorView::builder(&codes, dtype, &[codes.len()]).build().unwrap();
            let mut table: Vec<_> =
                codes.iter().map(|&code| (all.get(&[code.into()]).unwrap().real(), code)).collect();
            let nan = table.iter().find(|(x, _)| x.is_nan()).map(|&(_, code)| code);
            table.retain(|(x, _)| x.is_finite());
            table.sort_by(|x, y| x.0.total_cmp(&y.0));
            let nearest = |x: f64| {
                let above = table.partition_point(|(y, _)| *y < x).clamp(1, table.len() - 1);
                table[above - usize::from(x - table[above - 1].0 < table[above].0 - x)].1
            };
            let in_range = |x: f64| if table[0].0 < 0.0 { x } else { x.abs() };
            values.map(|x| if x.is_nan() { nan.unwrap() } else { nearest(in_range(x)) }).collect()
        }
    }
}

/// `allclose` first. All are loose enough for `Data::close`, so that none stops early.
pub(crate) fn criteria(dtype: DType) -> Vec<String> {
    let (rtol, atol) = match dtype.bits() {
        ..=8 => (0.3, 0.004),
        16 => (0.02, 1e-5),
        _ if dtype == DType::Tf32 => (0.02, 1e-5),
        _ => (1e-5, 1e-8),
    };
    let tolerances = format!("rtol={rtol},atol={atol}");
    vec![
        format!("allclose:{tolerances}"),
        "auto".into(),
        format!("xla:tolerance={rtol}"),
        format!("onednn:threshold={}", 4.0 * rtol),
        format!("onednn:threshold={rtol},norm=true"),
        format!("cutlass:epsilon={rtol},nonzero_floor=0.25"),
        format!("paddle:{tolerances}"),
        format!("migraphx:rms_tol={rtol}"),
        format!("migraphx:rms_tol={rtol},{tolerances},allclose=true"),
        format!("numpy:{tolerances}"),
        format!("torch:{tolerances}"),
    ]
}

/// A criterion's name, and its switches.
pub(crate) fn short_name(criterion: &str) -> String {
    let words =
        criterion.split([':', ',']).filter(|word| !word.contains('=') || word.ends_with("true"));
    words.collect::<Vec<_>>().join(":")
}

/// The read limit: both buffers side by side, as a comparison reads them.
pub(crate) fn read_both(x: &[u8], y: &[u8], threads: usize) {
    if threads > 1 {
        let (x, y) = (
            x.split_at(x.len() / threads * (threads / 2)),
            y.split_at(y.len() / threads * (threads / 2)),
        );
        rayon_core::join(
            || read_both(x.0, y.0, threads / 2),
            || read_both(x.1, y.1, threads - threads / 2),
        );
        return;
    }
    black_box(dispatch!(Level::new(), _simd => match y.len() / x.len().max(1) {
        2 => fold::<256>(x, y),
        4 => fold::<512>(x, y),
        _ => fold::<128>(x, y),
    }));
}

#[inline(always)]
fn fold<const Y_STEP: usize>(x: &[u8], y: &[u8]) -> [u8; 128] {
    let mut seen = [0; 128];
    for (x, y) in x.as_chunks::<128>().0.iter().zip(y.as_chunks::<Y_STEP>().0) {
        for k in 0..128 {
            seen[k] |= (0..Y_STEP / 128).fold(x[k], |seen, part| seen ^ y[128 * part + k]);
        }
    }
    seen
}
