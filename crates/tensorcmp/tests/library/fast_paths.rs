//! Every vector tier against the scalar one, which runs each rule's plain definition.

use tensorcmp::{DType, ErrorCode, Tier};

use crate::cases::CRITERIA;
use crate::support::{Tensor, assert_same, bare, is_complex, normal, vector_tiers};

/// Returns how many criteria took the pair of types.
fn check_all_criteria(actual: &Tensor, expected: &Tensor) -> usize {
    let mut checked = 0;
    for criterion in CRITERIA {
        let scalar = bare(criterion).tier(Tier::Scalar);
        let reference = match scalar.compare(actual, expected) {
            Err(error) if error.code() == ErrorCode::UnsupportedDtype => continue,
            result => result.unwrap(),
        };
        // It is an error for a criterion that judges only the whole tensor.
        let close = scalar.isclose(actual, expected);
        for tier in vector_tiers() {
            let context =
                format!("{criterion}, {} against {}, on {tier}", actual.dtype, expected.dtype);
            let fast = bare(criterion).tier(tier);
            let ours = fast.isclose(actual, expected);
            let len = close.as_ref().map(|_| actual.len());
            assert_eq!(ours.as_ref().map(Vec::len), len, "{context}");
            if let Some(k) =
                ours.iter().flatten().zip(close.iter().flatten()).position(|(x, y)| x != y)
            {
                panic!(
                    "{context}: element {k}, {:e} against {:e}",
                    actual.values()[k],
                    expected.values()[k]
                );
            }
            assert_eq!(fast.allclose(actual, expected), Ok(reference.passed()), "{context}");
            assert_same(&fast.compare(actual, expected).unwrap(), &reference, &context);
        }
        checked += 1;
    }
    checked
}

fn narrow_types() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|dtype| dtype.bits() <= 8)
}

fn real_types() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|&dtype| !is_complex(dtype))
}

fn all_pairs(actual: DType, expected: DType) -> (Tensor, Tensor) {
    let pairs = || {
        (0..1_u64 << (actual.bits() + expected.bits()))
            .map(|k| (k >> expected.bits(), k % (1 << expected.bits())))
    };
    (
        Tensor::from_codes(actual, pairs().map(|pair| pair.0)),
        Tensor::from_codes(expected, pairs().map(|pair| pair.1)),
    )
}

#[test]
fn all_pairs_of_each_narrow_type() {
    for dtype in narrow_types() {
        let (actual, expected) = all_pairs(dtype, dtype);
        assert!(check_all_criteria(&actual, &expected) >= 14);
    }
}

/// Long tensors of these are judged from a table. The bits that a type leaves unused are random.
#[test]
fn long_tensors_of_at_most_four_bits() {
    let mut random = fastrand::Rng::with_seed(5);
    let types = || narrow_types().filter(|dtype| dtype.bits() <= 4);
    for dtypes in
        types().map(|dtype| [dtype; 2]).chain([[DType::F4E2M1, DType::I4], [DType::U4, DType::I2]])
    {
        let mut bytes = || (0..(1 << 15) + 37).map(|_| random.u8(..)).collect();
        let [actual, expected] = dtypes.map(|dtype| Tensor::from_bytes(dtype, bytes()));
        assert!(check_all_criteria(&actual, &expected) >= 12);
    }
}

/// Bytes are summed undecoded, unless a block has special values or needs its relative errors.
#[test]
fn whole_blocks_of_finite_bytes() {
    let mut random = fastrand::Rng::with_seed(6);
    for dtype in narrow_types().filter(|dtype| dtype.bits() == 8) {
        let values = Tensor::from_codes(dtype, 0..256).values();
        let finite: Vec<_> = (0..256).filter(|&code| values[code as usize].is_finite()).collect();
        let mut codes =
            || Vec::from_iter((0..3 * 4096).map(|_| finite[random.usize(..finite.len())]));
        let (mut actual, expected) = (codes(), codes());
        actual[..4096].copy_from_slice(&expected[..4096]);
        check_all_criteria(
            &Tensor::from_codes(dtype, actual),
            &Tensor::from_codes(dtype, expected),
        );
    }
}

/// A block in which every pair is a step apart can be cleared as a whole.
#[test]
fn neighbours_of_each_narrow_type() {
    for dtype in narrow_types() {
        let values = Tensor::from_codes(dtype, 0..1 << dtype.bits()).values();
        for code in
            (1..values.len()).filter(|&k| values[k].is_finite() && values[k - 1].is_finite())
        {
            let [low, high] = [code - 1, code].map(|code| Tensor::from_codes(dtype, [code as u64]));
            for (rtol, atol) in
                [(0.126, 0.002), (0.124, 0.002), (0.126, 0.001), (0.26, 2e-5), (0.2, 3.0)]
            {
                let criterion = format!("allclose:rtol={rtol},atol={atol}");
                let within =
                    |e: f64| (values[code] - values[code - 1]).abs() <= atol + rtol * e.abs();
                for comparison in vector_tiers().map(|tier| bare(&criterion).tier(tier)) {
                    assert_eq!(
                        comparison.allclose(&high, &low),
                        Ok(within(values[code - 1])),
                        "{dtype} {code}"
                    );
                    assert_eq!(
                        comparison.allclose(&low, &high),
                        Ok(within(values[code])),
                        "{dtype} {code}"
                    );
                }
            }
        }
    }
}

#[test]
fn all_pairs_across_narrow_types() {
    for (actual, expected) in
        narrow_types().flat_map(|x| narrow_types().map(move |y| all_pairs(x, y)))
    {
        for criterion in ["allclose:rtol=0.125,atol=0.5", "ulp:max=1"] {
            let close = |tier| bare(criterion).tier(tier).isclose(&actual, &expected).unwrap();
            let reference = close(Tier::Scalar);
            assert!(
                vector_tiers().all(|tier| close(tier) == reference),
                "{criterion}: {} against {}",
                actual.dtype,
                expected.dtype
            );
        }
    }
}

#[test]
fn random_bits_of_every_pair_of_types() {
    let mut random = fastrand::Rng::with_seed(1);
    for (x, y) in real_types().flat_map(|x| real_types().map(move |y| (x, y))) {
        let len = if x == y || x.size().min(y.size()) > 1 {
            random.usize(4100..4300)
        } else {
            random.usize(1..200)
        };
        check_all_criteria(
            &Tensor::random_bits(x, len, &mut random),
            &Tensor::random_bits(y, len, &mut random),
        );
    }
}

/// Random bits are nearly always far apart, so these are neighbours at every magnitude.
#[test]
fn random_bits_against_their_neighbours() {
    let mut random = fastrand::Rng::with_seed(2);
    for dtype in real_types().filter(|dtype| dtype.size() > 1) {
        let codes: Vec<u64> = (0..20_000)
            .map(|_| random.u64(..) >> random.choice([0, 0, 0, 12, 42, 56]).unwrap())
            .collect();
        let nudge = |code: &u64| {
            code.wrapping_add_signed(
                random.i64(..) >> random.u32(64 - dtype.bits().min(60) as u32..64),
            )
        };
        check_all_criteria(
            &Tensor::from_codes(dtype, codes.iter().map(nudge)),
            &Tensor::from_codes(dtype, codes),
        );
    }
}

/// Errors within a few roundings of the tolerances above, with every value finite, so that the
/// metrics and the search for a tolerance have work to do too.
#[test]
fn errors_on_the_edge_of_a_tolerance() {
    let mut random = fastrand::Rng::with_seed(3);
    let references = [DType::F64, DType::F32, DType::F16, DType::Bf16, DType::I32];
    for (x, y) in real_types().flat_map(|x| references.into_iter().chain([x]).map(move |y| (x, y)))
    {
        let expected = Tensor::from_values(
            y,
            (0..4200).map(|_| normal(&mut random) * 10_f64.powi(random.i32(-6..3))),
        );
        let edge = |e: f64| {
            let (rtol, atol) = random
                .choice([
                    (0.125, 0.0),
                    (0.013, 0.0),
                    (0.0, 1.0),
                    (0.13, 0.011),
                    (0.1, 0.1),
                    (1e-5, 1e-8),
                    (0.0, 0.5),
                ])
                .unwrap();
            let wobble = 1.0
                + f64::from(random.i32(-2..=2))
                    * 2_f64.powi(-random.choice([8, 11, 24, 53]).unwrap());
            e + (atol + rtol * e.abs()) * wobble * if random.bool() { 1.0 } else { -1.0 }
        };
        check_all_criteria(
            &Tensor::from_values(x, expected.values().into_iter().map(edge)),
            &expected,
        );
    }
}

/// Errors in every direction, of moduli within a few roundings of the tolerances.
#[test]
fn complex_errors_on_the_edge_of_a_tolerance() {
    use DType::{C64, C128};
    let mut random = fastrand::Rng::with_seed(4);
    for (x, y, size) in [
        (C64, C64, 1.0),
        (C128, C128, 1.0),
        (C64, C128, 1.0),
        (C128, C64, 1e-18),
        (C64, C64, 1e-41),
        (C64, C64, 1e35),
        (C128, C128, 1e-158),
        (C128, C128, 1e152),
    ] {
        let (mut actual, mut expected) = (Vec::new(), Vec::new());
        for _ in 0..4200 {
            let gain = size * 10_f64.powi(random.i32(-3..3)) * f64::from(random.u8(..) > 8);
            let (re, im) = (normal(&mut random) * gain, normal(&mut random) * gain);
            let edges = [
                (0.0, 0.0),
                (0.125, 0.0),
                (0.013, 0.0),
                (0.0, 1.0),
                (0.13, 0.011),
                (1e-5, 1e-8),
                (0.1 / 0.95, 0.0),
                (0.0, 0.05 / 256.0),
                (0.0, 1.0 / 256.0),
            ];
            let (rtol, atol) = random.choice(edges).unwrap();
            let wobble = 1.0
                + f64::from(random.i32(-2..=2))
                    * 2_f64.powi(-random.choice([3, 17, 24, 53]).unwrap());
            let angle = if random.bool() { im.atan2(re) } else { 7.0 * random.f64() };
            let error = (atol * size + rtol * re.hypot(im)) * wobble;
            actual.extend([re + error * angle.cos(), im + error * angle.sin()]);
            expected.extend([re, im]);
        }
        check_all_criteria(&Tensor::from_values(x, actual), &Tensor::from_values(y, expected));
    }
}

#[test]
fn complex_numbers_with_extreme_parts() {
    for (dtype, max, min) in [(DType::C128, 1.7e308, 5e-324), (DType::C64, 3e38, 1.5e-45)] {
        let parts = [0.0, min, 1.0, -1.1, max, f64::INFINITY, f64::NAN];
        let numbers = || parts.into_iter().flat_map(|re| parts.map(|im| [re, im]));
        let pairs = || numbers().flat_map(|a| numbers().map(move |e| (a, e)));
        check_all_criteria(
            &Tensor::from_values(dtype, pairs().flat_map(|pair| pair.0)),
            &Tensor::from_values(dtype, pairs().flat_map(|pair| pair.1)),
        );
    }
}

/// The sweep for `max_ulp` is skipped where the relative errors show that it cannot find more.
#[test]
fn a_late_block_with_one_more_step_is_seen() {
    for (dtype, reference) in
        [(DType::F32, DType::F32), (DType::Bf16, DType::Bf16), (DType::F16, DType::F32)]
    {
        let step = 1.0 - Tensor::from_codes(dtype, [bits_of_one(dtype) - 1]).values()[0];
        let mut actual = vec![1.0; 3 * 4096];
        (actual[5], actual[9000]) = (1.0 + 4.0 * step, 1.0 - 3.0 * step);
        let expected = Tensor::from_values(reference, vec![1.0; 3 * 4096]);
        let report = crate::support::report(Tensor::from_values(dtype, actual), expected, "exact");
        assert_eq!(report.metrics.unwrap().max_ulp, Some(tensorcmp::Value::Int(3)), "{dtype}");
    }
}

fn bits_of_one(dtype: DType) -> u64 {
    Tensor::from_values(dtype, [1.0])
        .bytes
        .iter()
        .rfold(0, |code, &byte| code << 8 | u64::from(byte))
}

/// One failing pair hides any shortcut that is taken for a whole block, so these go one at a time.
#[test]
fn extreme_pairs_on_their_own() {
    for (dtype, max, min) in [
        (DType::F64, 1.7e308, 5e-324),
        (DType::F32, 3e38, 1.5e-45),
        (DType::Bf16, 3e38, 1e-40),
        (DType::F16, 65000.0, 6e-8),
    ] {
        let magnitudes = [0.0, min, 2.0 * min, 1.0, max / 3.0, max, f64::INFINITY, f64::NAN];
        let signed = || magnitudes.into_iter().flat_map(|x| [x, -x]);
        for (a, e) in signed().flat_map(|a| magnitudes.map(|e| (a, e))) {
            check_all_criteria(&Tensor::from_values(dtype, [a]), &Tensor::from_values(dtype, [e]));
        }
    }
}

/// `len` ones, with a 4 at each of `positions` in turn.
fn slide(
    dtypes: [DType; 2],
    criteria: &[&str],
    len: usize,
    positions: impl Iterator<Item = usize>,
) {
    let parts = if is_complex(dtypes[0]) { 2 } else { 1 };
    let [mut actual, expected] =
        dtypes.map(|dtype| Tensor::from_values(dtype, vec![1.0; parts]).tiled(len));
    let mut wrong = Tensor::from_values(dtypes[0], vec![4.0; parts]).bytes;
    let comparisons: Vec<_> = criteria
        .iter()
        .flat_map(|c| vector_tiers().map(|tier| bare(c).tier(tier).threads(2)))
        .collect();
    for position in positions {
        let element = position * wrong.len()..(position + 1) * wrong.len();
        actual.bytes[element.clone()].swap_with_slice(&mut wrong);
        for comparison in &comparisons {
            let context = format!("{dtypes:?} at {position} of {len} with {comparison:?}");
            assert_eq!(comparison.allclose(&actual, &expected), Ok(false), "{context}");
            let report = comparison.compare(&actual, &expected).unwrap().tensors.remove(0);
            assert_eq!(
                report.worst.iter().map(|worst| worst.index[0]).collect::<Vec<_>>(),
                [position],
                "{context}"
            );
            assert!(matches!(report.mismatches, Some(1) | None), "{context}");
        }
        actual.bytes[element].swap_with_slice(&mut wrong);
    }
    assert!(
        comparisons.iter().all(|comparison| comparison.allclose(&actual, &expected) == Ok(true))
    );
}

const SLID: [&str; 13] = [
    "auto",
    "allclose:rtol=0.1",
    "exact:equal_nan=true",
    "ulp",
    "metric:max_rms_error=0",
    "onednn",
    "onednn:norm=true",
    "numpy",
    "xla",
    "cutlass",
    "migraphx:rms_tol=0",
    "torch",
    "paddle",
];

fn slid_pairs() -> impl Iterator<Item = ([DType; 2], Vec<&'static str>)> {
    use DType::{Bf16, C64, F4E2M1, F8E4M3Fn, F16, F32, F64, I8, I64};
    let same = [F64, F32, F16, Bf16, F8E4M3Fn, F4E2M1, I8, I64, C64].map(|dtype| [dtype; 2]);
    same.into_iter().chain([[Bf16, F32], [F32, F64]]).map(|dtypes| {
        let [x, y] = dtypes.map(|dtype| Tensor::from_bytes(dtype, Vec::new()));
        (
            dtypes,
            SLID.into_iter().filter(|criterion| bare(criterion).allclose(&x, &y).is_ok()).collect(),
        )
    })
}

#[test]
fn one_mismatch_in_every_lane_and_tail() {
    for (dtypes, criteria) in slid_pairs() {
        slide(dtypes, &criteria, 2 * 64 + 37, 0..2 * 64 + 37);
        (1..=130).for_each(|len| slide(dtypes, &criteria, len, [len - 1].into_iter()));
    }
}

#[test]
fn one_mismatch_at_every_block_and_tile_edge() {
    let around = |edge: usize, reach| edge - reach..edge + reach;
    for (dtypes, criteria) in slid_pairs() {
        slide(dtypes, &criteria, 8192 + 3, around(4096, 17).chain(around(8192, 3)));
        slide(dtypes, &criteria, (1 << 19) + 1, around(1 << 18, 1).chain(around(1 << 19, 1)));
    }
}
