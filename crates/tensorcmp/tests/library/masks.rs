//! `where`: only the selected elements count.

use tensorcmp::{
    AsTensor, Comparison, DType, ErrorCode, NamedTensors, Operands, Role, Rules, TensorView, Tier,
    Verdict,
};

use crate::cases::CRITERIA;
use crate::support::{Tensor, agreed, bare, is_complex, normal, normals, under};

fn flags(selected: &[bool], shape: &[usize]) -> Tensor {
    Tensor::from_codes(DType::Bool, selected.iter().map(|&flag| flag.into())).reshaped(shape)
}

fn masked(tensors: [&dyn AsTensor; 3]) -> Operands<&dyn AsTensor> {
    Operands::new(tensors[0], tensors[1]).with(Role::Where, tensors[2])
}

/// A pair that is sound or has some fault, with a mask of runs or of single elements.
struct Sample {
    sides: [Tensor; 2],
    selected: Vec<bool>,
    mask: Tensor,
}

impl Sample {
    fn new(random: &mut fastrand::Rng) -> Self {
        use DType::{Bf16, C64, F8E4M3Fn, F16, F32, F64, I8, I64};
        let same = [F64, F32, F16, Bf16, F8E4M3Fn, I8, I64, C64].map(|dtype| [dtype; 2]);
        let dtypes = random.choice([&same[..], &[[Bf16, F32], [F32, F64]]].concat()).unwrap();
        let shape =
            [random.usize(1..4), random.usize(1..50), random.choice([1, 7, 64, 130]).unwrap()];
        let (len, axes) = (shape.iter().product::<usize>(), random.usize(1..=3));
        let parts = 1 + usize::from(is_complex(dtypes[0]));
        let values = Vec::from_iter((0..len * parts).map(|_| 9.0 * normal(random)));
        let (gain, strays) = (random.choice([1.0, 1.0, 1.3]).unwrap(), random.u8(..3) * 4);
        let faulty = values.iter().map(|x| if random.u8(..) < strays { 0.0 } else { gain * x });
        let sides =
            [Tensor::from_values(dtypes[0], faulty), Tensor::from_values(dtypes[1], values)];
        let (own_len, share) = (shape[..axes].iter().product::<usize>(), random.f64().sqrt());
        let own = Vec::from_iter((0..own_len).map(|_| random.f64() < share));
        Self {
            sides: sides.map(|side| side.reshaped(&shape)),
            selected: (0..len).map(|k| own[k / (len / own_len)]).collect(),
            mask: flags(&own, &shape[..axes]),
        }
    }

    /// With random bits, which hold NaNs and huge values, wherever nothing is selected.
    fn littered(&self, random: &mut fastrand::Rng) -> [Tensor; 2] {
        self.sides.clone().map(|mut side| {
            let elements = side.bytes.chunks_mut(side.dtype.size()).zip(&self.selected);
            for (element, _) in elements.filter(|(_, is_selected)| !**is_selected) {
                if random.bool() { element.fill(0xff) } else { random.fill(element) }
            }
            side
        })
    }

    fn compacted(&self) -> [Tensor; 2] {
        self.sides.each_ref().map(|side| {
            let elements = side.bytes.chunks(side.dtype.size()).zip(&self.selected);
            let kept =
                elements.filter(|(_, is_selected)| **is_selected).flat_map(|(bytes, _)| bytes);
            Tensor::from_bytes(side.dtype, kept.copied().collect())
        })
    }
}

#[test]
fn what_is_not_selected_changes_nothing_in_a_report() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut outcomes = [0; 2];
    for round in 0..400 {
        let sample = Sample::new(&mut random);
        let criterion = if round % 2 == 0 { "auto" } else { random.choice(CRITERIA).unwrap() };
        let tier = random.choice(Vec::from_iter(Tier::available())).unwrap();
        let comparison = Comparison::new().criterion(criterion).unwrap().tier(tier);
        let [clean, littered] = [&sample.sides, &sample.littered(&mut random)]
            .map(|[a, e]| comparison.compare_operands(masked([a, e, &sample.mask])));
        let (Ok(clean), Ok(littered)) = (&clean, &littered) else {
            assert_eq!(clean.err().map(|error| error.code()), Some(ErrorCode::UnsupportedDtype));
            continue;
        };
        assert_eq!(clean.to_json(), littered.to_json(), "{criterion} on {tier}");
        assert_eq!(clean.to_html(), littered.to_html(), "{criterion} on {tier}");
        outcomes[usize::from(clean.passed())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}

#[test]
fn a_mask_counts_as_if_the_rest_were_cut_out() {
    let mut random = fastrand::Rng::with_seed(2);
    // Rows, and with them `auto`, are not the same once they are cut.
    let criteria = Vec::from_iter(CRITERIA.iter().filter(|text| !text.starts_with("auto")));
    for _ in 0..300 {
        let (sample, criterion) = (Sample::new(&mut random), random.choice(&criteria).unwrap());
        let ([a, e], [cut_a, cut_e]) = (&sample.littered(&mut random), sample.compacted());
        let Ok(mut cut) = bare(criterion).compare(&cut_a, &cut_e) else { continue };
        let (cut, own) =
            (cut.tensors.remove(0), agreed(masked([a, e, &sample.mask]), &bare(criterion)));
        let context = format!("{criterion}, {} {:?}", a.dtype, a.shape);
        assert_eq!(own.compared, Some(cut_a.len() as u64), "{context}");
        assert_eq!((own.verdict, own.mismatches), (cut.verdict, cut.mismatches), "{context}");
        let [own, cut] = [own, cut].map(|report| report.metrics.unwrap());
        assert_eq!((own.max_abs_error, own.max_ulp), (cut.max_abs_error, cut.max_ulp), "{context}");
        for (own, cut) in
            [(own.rel_l2, cut.rel_l2), (own.rms_error, cut.rms_error), (own.pearson, cut.pearson)]
        {
            let is_near = |(own, cut): (f64, f64)| (own - cut).abs() <= 1e-5 * cut.abs().max(0.2);
            assert!(own == cut || own.zip(cut).is_some_and(is_near), "{context}: {own:?}, {cut:?}");
        }
    }
}

#[test]
fn every_tier_agrees_under_a_mask() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..100 {
        let sample = Sample::new(&mut random);
        let [a, e] = &sample.littered(&mut random);
        agreed(masked([a, e, &sample.mask]), &under("auto"));
        let close = under("auto").isclose_operands(masked([a, e, &sample.mask])).unwrap();
        assert!(close.iter().zip(&sample.selected).all(|(close, selected)| *close || *selected));
    }
}

#[test]
fn indices_are_those_of_the_whole_tensor() {
    let expected = Tensor::from_values(DType::F32, normals(6 * 40, 4)).reshaped(&[2, 3, 40]);
    let mut actual = expected.clone();
    actual.bytes[..160].fill(0xff);
    actual.bytes[4 * 205..][..4].fill(0);
    let mask = flags(&[false, true, true], &[1, 3]);
    let report = agreed(masked([&actual, &expected, &mask]), &under("auto"));
    assert_eq!((report.compared, report.mismatches), (Some(160), Some(1)));
    assert_eq!(report.worst[0].index, [1, 2, 5]);
}

#[test]
fn a_faint_error_is_not_diluted_by_the_rest_of_its_row() {
    let expected = normals(64 * 512, 5);
    let actual = Tensor::from_values(DType::Bf16, expected.iter().map(|x| 1.015 * x));
    let [actual, expected] =
        [actual, Tensor::from_values(DType::F32, expected)].map(|side| side.reshaped(&[64, 512]));
    for selected in [3, 40] {
        let mask = flags(&Vec::from_iter((0..512).map(|k| k < selected)), &[1, 512]);
        assert_eq!(
            agreed(masked([&actual, &expected, &mask]), &under("auto")).verdict,
            Verdict::Fail
        );
    }
}

#[test]
fn selecting_nothing_is_a_warning() {
    let report = agreed(masked([&[1.0, 2.0], &[3.0, 4.0], &[false; 2]]), &under("auto"));
    assert_eq!((report.verdict, report.compared), (Verdict::Pass, Some(0)));
    assert_eq!(Vec::from_iter(report.warnings.iter().map(|warning| warning.code)), ["empty"]);
}

#[test]
fn a_wrong_mask_is_refused() {
    let message = |mask: &dyn AsTensor| {
        let operands = masked([&[1.0, 2.0], &[1.0, 2.0], mask]);
        Comparison::new().allclose_operands(operands).unwrap_err().to_string()
    };
    assert!(message(&[true; 3]).starts_with("the mask is [3], but expected is [2]"));
    assert!(message(&[1.0_f32, 0.0]).starts_with("the mask is f32, but must be bool"));
    assert!(message(&[1_i64, 2]).starts_with("the mask is 2 at [1], but must be 0 or 1"));
}

#[test]
fn one_mask_serves_every_tensor_that_it_fits() {
    let model = |padding: &'static [f32; 4]| {
        let mut named = NamedTensors::new("model");
        named.insert("mask", TensorView::from_slice(&[0_i64, 1], &[2]).unwrap()).unwrap();
        named.insert("hidden", TensorView::from_slice(padding, &[2, 2]).unwrap()).unwrap();
        named.insert("other", TensorView::from_slice(&padding[1..], &[3]).unwrap()).unwrap();
        named
    };
    let (actual, expected) = (model(&[f32::NAN, 0.0, 1.0, 2.0]), model(&[5.0, 0.0, 1.0, 2.0]));
    let rules = Rules::from_toml("version = 1\nwhere = 'mask'").unwrap();
    for comparison in [Comparison::new().where_named("mask"), Comparison::new().rules(rules)] {
        let report = comparison.compare_named(&actual, &expected).unwrap();
        let compared = |name| report.tensors.iter().find(|t| t.name == name).unwrap().compared;
        assert!(report.passed(), "{report}");
        assert_eq!(["hidden", "other", "mask"].map(compared), [Some(2), Some(3), Some(2)]);
    }
    assert_eq!(Comparison::new().allclose_named(&actual, &expected), Ok(false));
    let error =
        Comparison::new().where_named("msak").compare_named(&actual, &expected).unwrap_err();
    assert!(error.to_string().contains("\"msak\""), "{error}");
}

/// Values with a large mean are summed about it, by a kernel of their own.
#[test]
fn a_selected_nan_or_infinity_fails_whatever_the_mean() {
    const SHAPE: [usize; 2] = [48, 256];
    let len = SHAPE[0] * SHAPE[1];
    let mask = flags(&Vec::from_iter((0..len).map(|k| !k.is_multiple_of(SHAPE[1]))), &SHAPE);
    for (dtype, mean) in [(DType::F32, 0.0), (DType::F32, 10.0), (DType::Bf16, 10.0)] {
        let values = Vec::from_iter(normals(len, 1).iter().map(|x| mean + x));
        let sound = Tensor::from_values(dtype, values.iter().copied()).reshaped(&SHAPE);
        for (index, stray) in
            [100, 10_340].into_iter().flat_map(|k| [(k, f64::NAN), (k, f64::INFINITY)])
        {
            let with_stray = (0..len).map(|k| if k == index { stray } else { values[k] });
            let broken = Tensor::from_values(dtype, with_stray).reshaped(&SHAPE);
            for [actual, expected] in [[&broken, &sound], [&sound, &broken]] {
                for criterion in ["auto", "allclose:rtol=0.1", "metric:max_rel_l2=0.1", "baseline"]
                {
                    let mut operands = masked([actual, expected, &mask]);
                    if criterion == "baseline" {
                        operands = operands.with(Role::Baseline, &sound);
                    }
                    let report = agreed(operands, &bare(criterion));
                    assert_eq!(report.verdict, Verdict::Fail, "{criterion}, {stray} at {index}");
                    assert_eq!(report.non_finite.unwrap().unmatched, 1);
                }
            }
        }
    }
}
