//! Pictures against a plain search of each cell.

use std::{ops::Range, sync::Arc, sync::atomic::AtomicUsize, sync::atomic::Ordering::Relaxed};

use super::{
    plan::{DEVICE_SAMPLE, FULL_DETAIL, PicturePlan},
    pool,
};
use crate::{
    Comparison, DType, Operands, Result, TensorView, Tier,
    backend::Source,
    hooks::Hooks,
    options::Options,
    report::picture::{Grade, Picture},
    scan::{Failure, Pair, Working},
};

const RULE: &str = "allclose:rtol=0.25";

fn picture_of(comparison: &Comparison, actual: &TensorView, expected: &TensorView) -> Picture {
    let report = comparison.clone().criterion(RULE).unwrap().compare(actual, expected);
    *report.unwrap().tensors.remove(0).picture.unwrap()
}

fn assert_pools_everything(actual: &TensorView, expected: &TensorView) {
    let context = format!("{actual:?} against {expected:?}");
    let picture = picture_of(&Comparison::new().tier(Tier::Scalar), actual, expected);
    let close = crate::isclose(actual, expected, RULE).unwrap();
    let working = Working::holding([actual.dtype(), expected.dtype()]);
    let key = |k: usize| pool::key(actual.value(k), expected.value(k), !close[k], working);
    let (grid, mut seen) = (picture.grid, 0);
    for cell in 0..grid.cell_count() {
        let indices = (0..grid.cell_len(cell)).map(|place| grid.index(cell, place));
        let worst = indices.min_by_key(|&k| !key(k)).unwrap();
        assert_eq!((picture.cells.index(cell), grid.cell_of(worst)), (worst, cell), "{context}");
        assert_eq!(picture.cells.grade(cell) == Some(Grade::Mismatch), !close[worst], "{context}");
        seen += grid.cell_len(cell);
    }
    assert_eq!(seen, actual.len(), "{context}");
    assert_eq!(picture.ulps.bins.iter().sum::<u64>() + picture.ulps.beyond, seen as u64);
    for (tier, threads) in Tier::available().filter(|&t| t != Tier::Scalar).zip([1, 3, 2, 2]) {
        let fast = picture_of(&Comparison::new().tier(tier).threads(threads), actual, expected);
        assert_eq!(fast.ulps, picture.ulps, "{context} on {tier}");
        assert!(fast == picture, "{context} on {tier}");
    }
}

#[test]
fn each_cell_holds_its_worst_element_for_every_pair_of_types() {
    let (mut random, shape) = (fastrand::Rng::with_seed(1), [141, 37]);
    let [x, y] = [(); 2].map(|()| Vec::from_iter((0..141 * 37 * 16).map(|_| random.u8(..))));
    let view = |bytes, dtype: DType| {
        let bytes: &Vec<u8> = bytes;
        TensorView::builder(&bytes[..141 * 37 * dtype.size()], dtype, &shape).build().unwrap()
    };
    for &actual in DType::ALL.iter() {
        for expected in [actual, DType::F32, DType::F64, DType::I8] {
            assert_pools_everything(&view(&x, actual), &view(&y, expected));
        }
    }
}

#[test]
fn each_cell_holds_its_worst_element_for_every_shape_and_layout() {
    let mut random = fastrand::Rng::with_seed(2);
    let shapes: [&[usize]; 9] = [
        &[],
        &[70],
        &[300_001],
        &[1, 9001, 1],
        &[100_003, 3],
        &[7, 301, 129],
        &[131, 2111],
        &[67, 4999],
        &[3, 90_001],
    ];
    for shape in shapes {
        // Few distinct errors, so that there are ties, and a few mismatches.
        let expected = vec![64.0_f32; shape.iter().product()];
        let error = |k| if k == 0 || random.u16(..999) == 0 { 20 } else { random.u8(..9) / 4 };
        let actual: Vec<_> = (0..expected.len()).map(error).map(|x| 64.0 + f32::from(x)).collect();
        let expected = TensorView::from_slice(&expected, shape).unwrap();
        assert_pools_everything(&TensorView::from_slice(&actual, shape).unwrap(), &expected);
        if shape.len() == 2 {
            let transposed = TensorView::builder(bytemuck::cast_slice(&actual), DType::F32, shape);
            assert_pools_everything(&transposed.layout("ba").build().unwrap(), &expected);
        }
    }
}

#[test]
fn distances_fall_in_bins_by_powers_of_two() {
    let steps = [0, 1, 2, 3, 4, (1 << 25) - 1, 1 << 25];
    let mut actual = steps.map(|steps| f32::from_bits(1_f32.to_bits() + steps)).to_vec();
    actual.extend([-8.0, f32::NAN]);
    let [actual, expected] = [&actual[..], &[1.0; 9]].map(|x| TensorView::from_slice(x, &[9]));
    let ulps = picture_of(&Comparison::new(), &actual.unwrap(), &expected.unwrap()).ulps;
    let filled: Vec<_> = ulps.bins.into_iter().enumerate().filter(|&(_, n)| n > 0).collect();
    assert_eq!(filled, [(0, 1), (1, 1), (2, 2), (3, 1), (25, 1), (26, 1), (32, 1)]);
    assert_eq!(ulps.beyond, 1);
}

/// Ones, but for a two at one index.
struct Remote {
    wrong: usize,
    fetched: AtomicUsize,
}

impl Source for Remote {
    fn read(&self, range: Range<usize>, codes: &mut [u8]) -> Result<()> {
        self.gather(&Vec::from_iter(range), codes)
    }

    fn gather(&self, indices: &[usize], codes: &mut [u8]) -> Result<()> {
        self.fetched.fetch_add(indices.len(), Relaxed);
        codes.iter_mut().zip(indices).for_each(|(code, &k)| *code = 1 + u8::from(k == self.wrong));
        Ok(())
    }

    fn is_remote(&self) -> bool {
        true
    }
}

#[test]
fn a_device_gives_up_only_a_sample_and_the_worst_elements() {
    for (shape, is_sampled) in [([700, 1001], true), ([70, 101], false)] {
        let (ones, wrong) = (vec![1_u8; shape[0] * shape[1]], 4321);
        let source = Arc::new(Remote { wrong, fetched: AtomicUsize::new(0) });
        let actual = &TensorView::from_source(source.clone(), DType::U8, &shape).unwrap();
        let expected = &TensorView::from_slice(&ones, &shape).unwrap();
        let report = crate::compare(actual, expected, RULE).unwrap();
        assert_eq!(report.to_string().contains("sampled"), is_sampled, "{report}");

        source.fetched.store(0, Relaxed);
        let (criteria, report) = ([RULE.parse().unwrap()], &report.tensors[0]);
        let again = Hooks::default().with_hardware(&Options::default(), |hardware| {
            let failure = &Failure::default();
            let pair = &Pair::new(Operands::of(actual, expected), hardware, failure);
            Ok(PicturePlan::new(pair, &criteria, &[], report, FULL_DETAIL)
                .unwrap()
                .finish(pair, report))
        });
        let (picture, fetched) = (again.unwrap(), source.fetched.load(Relaxed));
        assert!(fetched <= DEVICE_SAMPLE + report.worst.len());
        assert_eq!(picture.sampled, is_sampled.then_some(fetched));
        let cell = picture.grid.cell_of(wrong);
        assert_eq!(picture.cells.index(cell), wrong);
        assert_eq!(picture.cells.grade(cell), Some(Grade::Mismatch));
    }
}
