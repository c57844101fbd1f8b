//! Masks, tolerances for each element, updates, and the options that came with them.

use tensorcmp::{AsTensor, Comparison, DType, Detail, Operands, Report, Role};

use crate::{
    harness::{Caller, callers, check, check_operands, noisy, stand_in, tensor, with_uploaded},
    support::{Tensor, bare, normals, under},
};

/// More than one tile of the fast path.
const SHAPE: [usize; 3] = [3, 30, 48];
const LEN: usize = 3 * 30 * 48;

/// Its rows end inside groups.
const RAGGED: [usize; 3] = [3, 29, 50];

fn shaped(dtype: DType, shape: &[usize], values: &[f64]) -> Tensor {
    tensor(dtype, values).reshaped(shape)
}

fn mask(dtype: DType, shape: &[usize], selects: impl Fn(usize) -> bool) -> Tensor {
    let codes = (0..shape.iter().product()).map(|k| u64::from(selects(k)));
    Tensor::from_codes(dtype, codes).reshaped(shape)
}

/// Whether the mask selects each element of a tensor of this shape.
fn selection(mask: &Tensor, shape: [usize; 3]) -> Vec<bool> {
    let (values, own) = (mask.values(), [0, 1, 2].map(|k| *mask.shape.get(k).unwrap_or(&1)));
    let selects = |k: usize| {
        let [x, y, z] = [k / shape[2] / shape[1], k / shape[2] % shape[1], k % shape[2]];
        values[(x % own[0] * own[1] + y % own[1]) * own[2] + z % own[2]] != 0.0
    };
    (0..shape.iter().product()).map(selects).collect()
}

/// `values` where they are selected, and `fill` by turns elsewhere.
fn filled(values: &[f64], selected: &[bool], fill: &[f64]) -> Vec<f64> {
    (0..values.len()).map(|k| if selected[k] { values[k] } else { fill[k % fill.len()] }).collect()
}

fn compare_on(
    caller: &Caller,
    operands: Operands<&Tensor>,
    comparison: &Comparison,
) -> tensorcmp::Result<Report> {
    with_uploaded(caller, operands, |views| {
        comparison.compare_operands(views.map(|&view| view as &dyn AsTensor))
    })
}

fn margin(report: &Report) -> f64 {
    report.tensors[0].criteria[0].margin.unwrap()
}

#[test]
fn only_selected_elements_count() {
    let masks = [
        (SHAPE, mask(DType::Bool, &SHAPE, |k| k % 5 != 2)),
        (SHAPE, mask(DType::Bool, &[1, 30, 48], |k| k % 48 <= k / 48 + 10)),
        (RAGGED, mask(DType::Bool, &[3, 29], |k| k % 29 > 4 * (k / 29))),
        (RAGGED, mask(DType::I64, &[3, 29], |k| k % 3 != 0)),
        (RAGGED, mask(DType::I64, &[3, 1, 50], |k| k % 50 < 45)),
    ];
    for caller in callers() {
        for (shape, mask) in &masks {
            let selected = selection(mask, *shape);
            let expected = normals(selected.len(), 1);
            let mut actual = noisy(&expected, 0.001);
            let sides = |actual: &[f64], fills: [&[f64]; 2]| {
                [(actual, fills[0]), (&expected, fills[1])]
                    .map(|(x, fill)| shaped(DType::Bf16, shape, &filled(x, &selected, fill)))
            };
            let rubbish: [&[f64]; 2] = [&[f64::NAN, 1e30, 3.0], &[f64::INFINITY, -1e9, 0.0, 500.0]];
            for mismatches in [0, 1] {
                let [a, e] = sides(&actual, rubbish);
                let operands = Operands::of(&a, &e).with(Role::Where, mask);
                let report = check_operands(&caller, operands, "auto").unwrap();
                let count = selected.iter().filter(|&&is_selected| is_selected).count();
                assert_eq!(report.tensors[0].compared, Some(count as u64));
                assert_eq!(report.tensors[0].mismatches, Some(mismatches));
                assert_eq!(report.passed(), mismatches == 0);

                let [a, e] = sides(&actual, [&[0.0]; 2]);
                let operands = Operands::of(&a, &e).with(Role::Where, mask);
                let clean =
                    compare_on(&caller, operands, &under("auto").detail(Detail::Findings)).unwrap();
                assert_eq!(clean.to_json(), report.to_json());
                actual[selected.iter().rposition(|&is_selected| is_selected).unwrap()] += 1.0;
            }
        }
    }
}

#[test]
fn every_kind_of_rule_takes_a_mask() {
    let (caller, mask) = (Caller::new(), mask(DType::U8, &[1200], |k| k % 3 == 1));
    let expected = normals(1200, 2);
    let mut actual = filled(&expected, &selection(&mask, [1200, 1, 1]), &[f64::NAN, 0.0]);
    actual[1102] *= 3.0;
    let [a, e] = [actual, expected].map(|x| tensor(DType::F32, &x));
    for criteria in ["onednn", "onednn:norm=true", "migraphx", "ulp xla", "metric:max_rel_l2=1e-4"]
    {
        let operands = Operands::of(&a, &e).with(Role::Where, &mask);
        assert!(!check_operands(&caller, operands, criteria).unwrap().passed(), "{criteria}");
    }
}

#[test]
fn a_mask_may_select_few_elements_or_none() {
    let expected = normals(LEN, 3);
    let e = shaped(DType::Bf16, &SHAPE, &expected);
    // No element is far off, so only the pool of the short rows can fail.
    let a = shaped(DType::Bf16, &SHAPE, &Vec::from_iter(expected.iter().map(|x| x * 1.018)));
    for caller in callers() {
        let few = mask(DType::Bool, &SHAPE, |k| k % 97 == 0);
        let report =
            check_operands(&caller, Operands::of(&a, &e).with(Role::Where, &few), "auto").unwrap();
        assert_eq!((report.passed(), report.tensors[0].mismatches), (false, Some(0)));

        let none = mask(DType::Bool, &SHAPE, |_| false);
        let report =
            check_operands(&caller, Operands::of(&a, &e).with(Role::Where, &none), "auto").unwrap();
        assert_eq!(report.tensors[0].compared, Some(0));
        assert!(report.tensors[0].warnings.iter().any(|warning| warning.code == "empty"));
    }
}

/// An element that is not selected must not lend its allowance to the rest of its row.
#[test]
fn a_masked_row_is_held_to_its_selected_elements() {
    let expected = normals(40 * 128, 4);
    let mask = mask(DType::Bool, &[40, 128], |k| k % 4 == 0);
    for caller in callers() {
        for (error, passes) in [(0.0009, true), (0.0012, false)] {
            let mut sides = [expected.clone(), expected.clone()];
            sides[0][7 * 128..][..128].fill(error);
            sides[1][7 * 128..][..128].fill(0.0);
            let [a, e] = sides.map(|x| shaped(DType::Bf16, &[40, 128], &x));
            let operands = Operands::of(&a, &e).with(Role::Where, &mask);
            let report = check_operands(&caller, operands, "auto:rtol=0.1").unwrap();
            assert_eq!((report.passed(), report.tensors[0].mismatches), (passes, Some(0)));
        }
    }
}

/// A masked report takes 16-bit floats in smaller groups than a plain one, but f32 in the same.
#[test]
fn masks_keep_the_fast_path() {
    let (caller, shape) = (Caller::new(), [2048, 512]);
    let masks = [mask(DType::Bool, &shape, |k| k % 9 != 0), mask(DType::Bool, &[2048], |k| k != 9)];
    for (dtype, reports) in [(DType::F32, true), (DType::Bf16, false)] {
        let e = shaped(dtype, &shape, &normals(2048 * 512, 5));
        let steps = |operands: Operands<&Tensor>| {
            let (before, auto) = (stand_in().counters().steps, bare("auto"));
            assert!(with_uploaded(&caller, operands, |views| {
                let views = views.map(|&view| view as &dyn AsTensor);
                match reports {
                    true => auto.compare_operands(views).unwrap().passed(),
                    false => auto.allclose_operands(views).unwrap(),
                }
            }));
            stand_in().counters().steps - before
        };
        let plain = steps(Operands::of(&e, &e));
        for mask in &masks {
            let masked = steps(Operands::of(&e, &e).with(Role::Where, mask));
            assert!(masked < 2 * plain, "{dtype}: {masked} instructions, against {plain}");
        }
    }
}

#[test]
fn each_element_has_its_own_tolerance() {
    let expected = normals(LEN, 6);
    let actual: Vec<_> = (0..LEN).map(|k| expected[k] + (k % 48) as f64 / 100.0).collect();
    let [a, e] = [actual, expected].map(|x| shaped(DType::F32, &SHAPE, &x));
    let mut atols: Vec<_> = (0..48).map(|k| f64::from(k + 1) / 100.0).collect();
    atols[5] = f64::INFINITY;
    let rows = mask(DType::Bool, &[3, 30], |k| k < 40);
    for caller in callers() {
        for (atol, mismatches) in [(0.21, 0), (0.1, 90)] {
            atols[20] = atol;
            let atols = tensor(DType::F16, &atols);
            let operands = Operands::of(&a, &e).with(Role::Atol, &atols);
            let report = check_operands(&caller, operands, "allclose:rtol=1e-6").unwrap();
            assert_eq!(report.tensors[0].mismatches, Some(mismatches));
            assert_eq!(margin(&report) > 1.0, mismatches > 0);
            let report =
                check_operands(&caller, operands.with(Role::Where, &rows), "allclose").unwrap();
            assert_eq!(report.tensors[0].mismatches, Some(mismatches.min(40)));
        }
    }
}

#[test]
fn bad_tolerances_and_masks_are_refused_as_on_the_cpu() {
    let values = tensor(DType::F32, &normals(100, 7));
    let with_one = |dtype, bad| {
        tensor(dtype, &Vec::from_iter((0..100).map(|k| if k == 77 { bad } else { 1.0 })))
    };
    let extras = [
        (Role::Atol, with_one(DType::F32, -1e-30)),
        (Role::Atol, with_one(DType::F32, f64::NAN)),
        (Role::Atol, with_one(DType::I8, -1.0)),
        (Role::Where, with_one(DType::I64, 2.0)),
    ];
    for (role, extra) in &extras {
        let operands = Operands::of(&values, &values).with(*role, extra);
        let on_host = under("allclose").compare_operands(operands.map(|&x| x as &dyn AsTensor));
        let on_device = compare_on(&Caller::new(), operands, &under("allclose"));
        assert_eq!(on_device.unwrap_err(), on_host.unwrap_err());
    }
}

#[test]
fn an_update_is_judged_by_its_change() {
    let mut before = normals(LEN, 8);
    let updated = |before: &[f64], rate: f64| -> Vec<f64> {
        before.iter().zip(normals(LEN, 9)).map(|(x, step)| x + rate * step).collect()
    };
    let mut sides = [1e-4, 0.0, 1.1e-4].map(|rate| updated(&before, rate));
    sides.iter_mut().for_each(|side| side[60] = f64::INFINITY);
    before[70] = f64::NAN;
    let e = shaped(DType::F64, &SHAPE, &sides[0]);
    let (before, rows) = (shaped(DType::F64, &SHAPE, &before), mask(DType::Bool, &[3], |k| k != 1));
    for (caller, criteria) in callers().iter().zip([&["auto", "allclose:rtol=0.01"][..], &["auto"]])
    {
        for (side, passes) in sides.iter().zip([true, false, false]) {
            let a = shaped(DType::F32, &SHAPE, side);
            let operands = Operands::of(&a, &e).with(Role::Before, &before);
            for criterion in criteria {
                assert_eq!(check_operands(caller, operands, criterion).unwrap().passed(), passes);
            }
            if *criteria != ["auto"] {
                let masked = check_operands(caller, operands.with(Role::Where, &rows), "auto");
                assert_eq!(masked.unwrap().passed(), passes);
            }
        }
    }
}

#[test]
fn the_change_of_any_types_is_that_of_the_cpu() {
    use DType::*;
    let (caller, mut random) = (Caller::new(), fastrand::Rng::with_seed(10));
    for dtypes in [[F64; 3], [Bf16, F32, Bf16], [F16; 3], [I64, U64, I64], [I8, F32, F8E4M3Fn]] {
        let [a, e, before] = dtypes.map(|dtype| Tensor::random_bits(dtype, 200, &mut random));
        let operands = Operands::of(&a, &e).with(Role::Before, &before);
        for criterion in ["allclose:rtol=1", "allclose"] {
            assert!(check_operands(&caller, operands, criterion).is_some());
        }
    }
}

#[test]
fn a_share_of_mismatches_is_allowed_but_never_a_nan() {
    let expected = normals(LEN, 11);
    let e = shaped(DType::Bf16, &SHAPE, &expected);
    for caller in callers() {
        for (wrong, value, passes) in [(4, 9.0, true), (5, 9.0, false), (1, f64::NAN, false)] {
            let mut actual = noisy(&expected, 0.001);
            actual.iter_mut().step_by(1001).take(wrong).for_each(|x| *x = value);
            let a = shaped(DType::Bf16, &SHAPE, &actual);
            for criterion in ["auto:allow=0.001", "allclose:rtol=0.02,allow=0.001"] {
                assert_eq!(
                    check(&caller, &a, &e, criterion).unwrap().passed(),
                    passes,
                    "{criterion}"
                );
            }
        }
    }
}

#[test]
fn a_claimed_precision_sets_the_tolerance() {
    let expected = normals(LEN, 12);
    let [a, e] = [&noisy(&expected, 1e-4), &expected].map(|x| shaped(DType::F32, &SHAPE, x));
    for (criterion, passes) in [("auto", false), ("auto:precision=tf32", true)] {
        assert_eq!(check(&Caller::specialising(), &a, &e, criterion).unwrap().passed(), passes);
    }
}

#[test]
fn the_margin_is_that_of_the_cpu_at_any_magnitude() {
    let caller = Caller::specialising();
    let criteria = [
        "allclose:rtol=0.1",
        "allclose:rtol=0.1,atol=1e20",
        "allclose:atol=1e300",
        "xla",
        "cutlass",
    ];
    for scale in [1.0, 1e-40, 1e17] {
        let expected: Vec<_> = normals(320, 13).iter().map(|x| x * scale).collect();
        let [a, e] = [&noisy(&expected, 0.01), &expected].map(|x| tensor(DType::F32, x));
        for criterion in criteria {
            let margin = margin(&check(&caller, &a, &e, criterion).unwrap());
            assert!(margin < 1.0 && (margin > 0.0 || scale < 1.0), "{criterion}: {margin}");
        }
    }
}

#[test]
fn a_baseline_takes_a_mask() {
    let (expected, mask) = (normals(LEN, 14), mask(DType::Bool, &[3, 30], |k| k % 4 != 0));
    let selected = selection(&mask, SHAPE);
    let [trusted, faulty, e] = [0.001, 0.01, 0.0].map(|error| {
        shaped(
            DType::Bf16,
            &SHAPE,
            &filled(&noisy(&expected, error), &selected, &[f64::NAN, error]),
        )
    });
    for caller in callers() {
        for (a, passes) in [(&trusted, true), (&faulty, false)] {
            let b = trusted.clone();
            let operands = Operands::of(a, &e).with(Role::Baseline, &b).with(Role::Where, &mask);
            assert_eq!(check_operands(&caller, operands, "baseline").unwrap().passed(), passes);
        }
    }
}
