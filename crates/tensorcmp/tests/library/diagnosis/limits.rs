//! Diagnosis of long tensors, remote ones, many, and any at all.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tensorcmp::{
    AsTensor, Comparison, NamedTensors, Operands,
    unstable::{Source, ViewExt},
};

use super::*;
use crate::support::{asserts_quietly, normal};

#[test]
fn long_axes_keep_their_bounds_and_periods() {
    for shape in [&[300_000][..], &[100_000, 3], &[3, 100_000]] {
        let (axis, stride) = if shape[0] == 3 { (1, 1) } else { (0, 300_000 / shape[0]) };
        let expected =
            Tensor::from_values(DType::F32, normals(9973, 15)).tiled(300_000).reshaped(shape);
        let spoilt = |is_wrong: &dyn Fn(usize) -> bool| {
            let values = expected.values().into_iter().enumerate();
            let values = values.map(|(k, x)| x + f64::from(is_wrong(k / stride % shape[axis])));
            let actual = Tensor::from_values(DType::F32, values).reshaped(shape);
            tensorcmp::compare(actual, &expected, "auto").unwrap().tensors.remove(0).findings
        };
        let spans = json!({"spans": [{"axis": axis, "start": 53_000, "end": 70_001}]});
        assert_first(
            &spoilt(&|k| (53_000..70_001).contains(&k)),
            "region",
            "53000 to 70000",
            spans,
        );
        assert_first(&spoilt(&|k| k % 128 == 5), "periodic", "every 128th", json!({}));
    }
}

/// Pseudo-random f32s that exist only when asked for, with zeros from `unwritten` on in each row.
struct Remote {
    unwritten: usize,
    fetched: AtomicUsize,
}

const REMOTE_SIDE: usize = 2048;

impl Source for Remote {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> tensorcmp::Result<()> {
        self.gather(&Vec::from_iter(range), codes)
    }

    fn gather(&self, indices: &[usize], codes: &mut [u8]) -> tensorcmp::Result<()> {
        self.fetched.fetch_add(indices.len(), Relaxed);
        for (&index, code) in indices.iter().zip(codes.chunks_mut(4)) {
            let value = fastrand::Rng::with_seed(index as u64).f32() + 0.1;
            code.copy_from_slice(
                &(value * f32::from(index % REMOTE_SIDE < self.unwritten)).to_le_bytes(),
            );
        }
        Ok(())
    }

    fn is_remote(&self) -> bool {
        true
    }
}

#[test]
fn little_is_fetched_from_a_device() {
    let sources =
        [2016, REMOTE_SIDE].map(|unwritten| Arc::new(Remote { unwritten, fetched: 0.into() }));
    let [actual, expected] = sources
        .clone()
        .map(|source| TensorView::from_source(source, DType::F32, &[REMOTE_SIDE; 2]).unwrap());
    let fetched = || sources.iter().map(|source| source.fetched.swap(0, Relaxed)).sum::<usize>();
    // A strict verdict is a report with no findings.
    assert_eq!(Comparison::new().strict(true).allclose(&actual, &expected), Ok(false));
    let for_the_report = fetched();
    let findings =
        Comparison::new().compare(&actual, &expected).unwrap().tensors.remove(0).findings;
    assert_first(&findings, "unwritten", "columns 2016 to 2047", json!({"complete": false}));
    assert!(fetched() - for_the_report < 200_000);
}

#[test]
fn of_many_failures_the_first_and_the_worst_are_diagnosed() {
    let values = normals(64, 16);
    let factor = |k: usize| if k == 150 { 100.0 } else { 2.0 };
    let scaled: Vec<Vec<_>> =
        (0..300).map(|k| values.iter().map(|x| x * factor(k)).collect()).collect();
    let (mut actual, mut expected) = (NamedTensors::new("actual"), NamedTensors::new("expected"));
    for (k, own) in scaled.iter().enumerate() {
        actual.insert(format!("t{k}"), own.as_tensor().unwrap()).unwrap();
        expected.insert(format!("t{k}"), values.as_tensor().unwrap()).unwrap();
    }
    let report = Comparison::new().compare_named(&actual, &expected).unwrap();
    let diagnosed: Vec<_> = (0..300).filter(|&k| !report.tensors[k].findings.is_empty()).collect();
    assert_eq!((diagnosed, report.summary.undiagnosed), (vec![0, 1, 2, 3, 4, 5, 6, 7, 150], 291));
    assert!(report.to_string().contains("only the first and the worst were diagnosed"));
}

#[test]
fn any_pair_is_diagnosed_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(17);
    let rounds = std::env::var("DIAGNOSIS_ROUNDS").map_or(1500, |text| text.parse().unwrap());
    for _ in 0..rounds {
        let extents = [1, 1, 2, 2, 3, 4, 6, 8, 9, 16, 33, 64, 130];
        let mut shape: Vec<usize> =
            (0..random.usize(..6)).map(|_| random.choice(extents).unwrap()).collect();
        while shape.iter().product::<usize>() > if random.u8(..) < 40 { 40_000 } else { 600 } {
            shape.remove(0);
        }
        let (len, dtype) = (shape.iter().product(), *random.choice(DType::ALL).unwrap());
        let size = random.choice([1e-310, 1e-40, 1.0, 1.0, 30.0, 1e6, 1e37, 1e307]).unwrap();
        let expected = match dtype.size() > 1 && random.bool() {
            true => {
                let parts = len * if crate::support::is_complex(dtype) { 2 } else { 1 };
                Tensor::from_values(dtype, (0..parts).map(|_| normal(&mut random) * size))
            }
            false => Tensor::random_bits(dtype, random.usize(1..=len), &mut random).tiled(len),
        };
        let mut actual = expected.clone();
        let (start, step, fill) =
            (random.usize(..len), random.usize(1..9), random.choice([0, 0, 0x3c, 0xff]).unwrap());
        let elements = actual.bytes.chunks_mut(dtype.size()).skip(start);
        match random.u8(..6) {
            0 => elements.step_by(step).for_each(|code| code.fill(fill)),
            1 => elements.take(step * step).for_each(|code| code.fill_with(|| random.u8(..))),
            2 => elements.for_each(|code| code[0] ^= 1),
            3 => actual.bytes.rotate_left(start * dtype.size()),
            4 => actual.bytes.reverse(),
            _ => {
                actual = Tensor::random_bits(*random.choice(DType::ALL).unwrap(), len, &mut random)
            }
        }
        let (mut actual, expected) = (actual.reshaped(&shape), expected.reshaped(&shape));
        if random.u8(..) < 10 {
            actual.shape.reverse();
        }
        let criteria = [
            "auto",
            "auto",
            "auto",
            "exact",
            "allclose:atol=1e30",
            "metric:max_rel_l2=2",
            "ulp:max=9",
        ];
        let upstream = ["xla", "onednn", "cutlass", "paddle", "migraphx", "numpy", "torch"];
        let criteria = if random.u8(..) < 40 { upstream } else { criteria };
        let criterion = random.choice(criteria).unwrap();
        let is_quiet = asserts_quietly(Operands::new(&actual, &expected), criterion);
        let Ok(report) = under(criterion).compare(actual, expected) else { continue };
        assert!(report.passed() || is_quiet == Ok(false));
        for finding in &report.tensors[0].findings {
            assert!(!report.passed() || finding.code == "truncated", "{report}");
            assert!(!finding.message.contains(" nan"), "{report}");
        }
    }
}
