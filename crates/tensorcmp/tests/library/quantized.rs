//! The criterion `quantized`, and the findings that only codes with scales have.

use tensorcmp::{
    AsTensor, Comparison, DType, Detail, Operands, Role, TensorReport, TensorView, Tier, Verdict,
    unstable::{Method, Piece, QuantizedExt, ViewExt},
};

use crate::support::{Tensor, assert_same, asserts_quietly, normals, vector_tiers};

const SHAPE: [usize; 2] = [128, 256];
const LEN: usize = 128 * 256;

#[derive(Clone)]
struct Quantised {
    codes: Tensor,
    scales: Tensor,
    block: usize,
    swizzled: bool,
    method: Method,
}

impl AsTensor for Quantised {
    fn as_tensor(&self) -> tensorcmp::Result<TensorView<'_>> {
        let builder = TensorView::quantized(self.codes.as_tensor()?, self.scales.as_tensor()?);
        builder.block(&[self.block]).swizzled(self.swizzled).method(self.method).build()
    }
}

/// The type of the codes and the largest of them, the block, and the type of the scales.
type Scheme = (DType, f64, usize, DType);

const INT4: Scheme = (DType::I4, 7.0, 64, DType::F16);
const INT8: Scheme = (DType::I8, 127.0, 256, DType::F32);
const FP8: Scheme = (DType::F8E4M3Fn, 448.0, 128, DType::F32);
const MXFP4: Scheme = (DType::F4E2M1, 6.0, 32, DType::F8E8M0);
const MXFP8: Scheme = (DType::F8E4M3Fn, 448.0, 32, DType::F8E8M0);
const ALL: [Scheme; 5] = [INT4, INT8, FP8, MXFP4, MXFP8];

/// `round` may change each value, in units of its scale, before it goes to the nearest code.
fn quantise_with(values: &[f64], scheme: Scheme, mut round: impl FnMut(f64) -> f64) -> Quantised {
    let (dtype, top, block, scale_type) = scheme;
    let scale = |own: &[f64]| match own.iter().fold(0.0, |most, x| x.abs().max(most)) {
        0.0 => 1.0,
        most if scale_type == DType::F8E8M0 => (most.log2().floor() - top.log2().floor()).exp2(),
        most => most / top,
    };
    let scales = Tensor::from_values(scale_type, values.chunks(block).map(scale));
    let units = values
        .chunks(block)
        .zip(scales.values())
        .flat_map(|(own, s)| own.iter().map(move |x| x / s));
    let codes = Tensor::from_values(dtype, units.map(|x| round(x).clamp(-top, top)));
    let rows = values.len() / SHAPE[1];
    let scales = scales.reshaped(&[rows, SHAPE[1] / block]);
    let codes = codes.reshaped(&[rows, SHAPE[1]]);
    Quantised { codes, scales, block, swizzled: false, method: Method::Unknown }
}

fn quantise(values: &[f64], scheme: Scheme) -> Quantised {
    quantise_with(values, scheme, |x| x)
}

/// In bf16, with rows of different sizes.
fn weights(seed: u64) -> (Tensor, Vec<f64>) {
    let sized = normals(LEN, seed)
        .into_iter()
        .enumerate()
        .map(|(k, x)| 0.02 * x * 1.5_f64.powi(k as i32 / 256 % 7));
    let tensor = Tensor::from_values(DType::Bf16, sized).reshaped(&SHAPE);
    let values = tensor.values();
    (tensor, values)
}

fn figure(report: &TensorReport, key: &str) -> f64 {
    report.criteria[0].figures.get(key).and_then(|field| field.as_f64()).unwrap()
}

/// The default report, once every tier and goal has agreed with the plain definition.
fn judged(operands: Operands<&dyn AsTensor>) -> TensorReport {
    let on = |tier, detail| Comparison::new().tier(tier).detail(detail);
    let plain =
        on(Tier::Scalar, Detail::Findings).compare_operands(operands).unwrap().tensors.remove(0);
    assert_eq!(plain.criteria[0].name, "quantized");
    let places = |own: &TensorReport| Vec::from_iter(own.worst.iter().map(|x| x.index.clone()));
    for tier in Tier::available() {
        let own = on(tier, Detail::Metrics).compare_operands(operands).unwrap().tensors.remove(0);
        assert_eq!(own.verdict, plain.verdict, "{tier}");
        // Of two blocks that are equally far off, rounding picks the worst.
        let block = |own: &TensorReport| own.criteria[0].figures.get("worst_block").cloned();
        let is_tie = figure(&plain, "failed_blocks") > 100.0 && block(&own) != block(&plain);
        assert!(is_tie || places(&own) == places(&plain), "{tier}");
        assert_eq!(
            on(tier, Detail::Metrics).allclose_operands(operands),
            Ok(own.verdict == Verdict::Pass)
        );
        for key in ["rms_steps", "max_block_steps", "failed_blocks", "blocks"] {
            let (x, y) = (figure(&own, key), figure(&plain, key));
            assert!(x == y || (x - y).abs() <= 1e-5 * y, "{tier}: {key} is {x}, not {y}");
        }
    }
    plain
}

fn judge(actual: &dyn AsTensor, expected: &dyn AsTensor) -> TensorReport {
    judged(Operands::new(actual, expected))
}

fn passes(actual: &dyn AsTensor, expected: &dyn AsTensor) -> bool {
    judge(actual, expected).verdict == Verdict::Pass
}

#[track_caller]
fn assert_found(actual: &Quantised, expected: &Tensor, code: &str) {
    let report = judge(actual, expected);
    assert_eq!(report.verdict, Verdict::Fail);
    assert!(
        report.findings.iter().any(|own| own.code == code),
        "no {code} in {:?}",
        report.findings
    );
}

#[test]
fn a_sound_quantisation_passes_on_either_side_and_against_another() {
    let (original, values) = weights(1);
    for scheme in ALL {
        let own = quantise(&values, scheme);
        let report = judge(&own, &original);
        assert_eq!((report.verdict, &report.warnings[..]), (Verdict::Pass, &[][..]), "{scheme:?}");
        assert!((0.15..0.31).contains(&figure(&report, "rms_steps")), "{scheme:?}");
        assert!(passes(&original, &own) && passes(&own, &quantise(&values, INT4)), "{scheme:?}");
        assert_eq!(asserts_quietly(Operands::new(&own, &original), "quantized"), Ok(true));
    }
}

/// They come from the criterion's own sweep, which reads 16-bit originals in place.
#[test]
fn the_metrics_are_those_of_the_plain_definition() {
    let values = weights(3).1;
    let mask = Tensor::from_codes(DType::Bool, (0..LEN).map(|k| u64::from(k % 700 > 40)));
    let (mask, comparison) = (mask.reshaped(&SHAPE), Comparison::new().detail(Detail::Metrics));
    for (scheme, dtype) in ALL.into_iter().zip([DType::Bf16, DType::F16, DType::F32].repeat(2)) {
        let original = Tensor::from_values(dtype, values.iter().copied()).reshaped(&SHAPE);
        // The shift takes some values across zero.
        for own in [quantise(&values, scheme), quantise_with(&values, scheme, |x| x + 0.7)] {
            let plain = Operands::new(&own, &original);
            for operands in [plain, plain.with(Role::Where, &mask), Operands::new(&original, &own)]
            {
                let on = |tier| {
                    let mut report =
                        comparison.clone().tier(tier).compare_operands(operands).unwrap();
                    report.tensors[0].criteria.clear();
                    report
                };
                for tier in vector_tiers() {
                    assert_same(&on(tier), &on(Tier::Scalar), &format!("{scheme:?} on {tier}"));
                }
            }
        }
    }
}

/// A tensor that is joined from parts has its values and its steps read apart.
#[test]
fn steps_that_are_read_with_the_values_are_those_read_alone() {
    let (original, mut values) = weights(4);
    values[5 * 256..6 * 256].fill(0.0);
    let other = quantise(&original.values(), FP8);
    for scheme in ALL {
        let own = quantise(&values, scheme);
        let whole = Piece { origin: vec![0, 0], tensor: own.as_tensor().unwrap() };
        let joined = TensorView::tiled(vec![whole], DType::F32, &SHAPE).unwrap();
        for expected in [&original as &dyn AsTensor, &other] {
            let reports = [judge(&own, expected), judge(&joined, expected)];
            for key in ["rms_steps", "max_block_steps", "failed_blocks"] {
                assert_eq!(figure(&reports[0], key), figure(&reports[1], key), "{scheme:?}");
            }
        }
    }
}

#[test]
fn one_lost_block_fails_and_is_the_worst() {
    let ((original, values), (_, others)) = (weights(2), weights(3));
    for (scheme, start) in ALL.into_iter().zip([0, 64 * 29, LEN - 64, 64 * 201, 64 * 77]) {
        let place = start..start + 64;
        for new in [&others[place.clone()], &[0.0; 64]] {
            let mut damaged = values.clone();
            damaged[place.clone()].copy_from_slice(new);
            let damaged = quantise(&damaged, scheme);
            let sound: [&dyn AsTensor; 2] = [&original, &quantise(&values, scheme)];
            for report in sound.map(|sound| judge(&damaged, sound)) {
                assert_eq!(figure(&report, "failed_blocks"), 2.0, "{scheme:?}");
                assert!(!report.worst.is_empty());
                assert!(
                    report.worst.iter().all(|x| place.contains(&(x.index[0] * 256 + x.index[1])))
                );
            }
        }
    }
}

#[test]
fn a_zeroed_row_is_not_excused_by_its_scale_of_one() {
    let (original, mut values) = weights(4);
    values[512..768].fill(0.0);
    assert_eq!(figure(&judge(&quantise(&values, INT8), &original), "failed_blocks"), 8.0);
    let zeros = Tensor::from_values(DType::F32, values.clone()).reshaped(&SHAPE);
    assert!(passes(&quantise(&values, INT8), &zeros));
}

#[test]
fn scales_that_are_far_too_large_fail() {
    let (original, values) = weights(4);
    let mut coarse = quantise_with(&values, INT4, |x| x / 32.0);
    let scales = coarse.scales.values().into_iter().map(|scale| 32.0 * scale);
    coarse.scales = Tensor::from_values(DType::F32, scales).reshaped(&coarse.scales.shape);
    assert!(!passes(&coarse, &original));
}

#[test]
fn scales_that_are_a_few_times_too_large_get_a_warning() {
    let (original, values) = weights(4);
    let mut coarse = quantise_with(&values, INT4, |x| x / 4.0);
    let scales = coarse.scales.values().into_iter().map(|scale| 4.0 * scale);
    coarse.scales = Tensor::from_values(DType::F32, scales).reshaped(&coarse.scales.shape);
    let report = judge(&coarse, &original);
    assert_eq!((report.verdict, report.warnings[0].code), (Verdict::Pass, "wide_tolerance"));
    assert_eq!(asserts_quietly(Operands::new(&coarse, &original), "quantized"), Ok(false));
}

#[test]
fn flushing_the_smallest_code_to_zero_fails() {
    let (original, values) = weights(4);
    let flushed = quantise_with(&values, MXFP4, |x| if x.abs() < 0.75 { 0.0 } else { x });
    let report = judge(&flushed, &original);
    assert_eq!(report.verdict, Verdict::Fail);
    assert_eq!(tensorcmp::allclose(&flushed, &original, &report.criteria[0].tightest[0]), Ok(true));
}

#[test]
fn either_neighbour_will_do_at_a_tie() {
    let ties =
        Vec::from_iter((0..LEN).map(|k| if k % 64 == 0 { 7.0 } else { (k % 7) as f64 + 0.5 }));
    let original = Tensor::from_values(DType::F32, ties.clone()).reshaped(&SHAPE);
    for round in [f64::floor, f64::ceil, f64::round_ties_even] {
        assert!(passes(&quantise_with(&ties, INT4, round), &original));
    }
}

#[test]
fn a_bias_fails_although_every_block_is_within_a_step() {
    let (original, values) = weights(5);
    for scheme in [INT4, INT8] {
        for round in [f64::trunc, f64::floor] {
            let report = judge(&quantise_with(&values, scheme, round), &original);
            assert_eq!((report.verdict, figure(&report, "failed_blocks")), (Verdict::Fail, 0.0));
            assert!(figure(&report, "bias") < -0.2);
        }
        let mut random = fastrand::Rng::with_seed(1);
        assert!(passes(&quantise_with(&values, scheme, |x| (x + random.f64()).floor()), &original));
    }
    for scheme in ALL {
        let larger = Vec::from_iter(values.iter().map(|x| 1.1 * x));
        assert_found(&quantise(&larger, scheme), &original, "scaled");
    }
}

#[test]
fn compensation_may_leave_a_block_noisy_but_not_lost() {
    let (original, values) = weights(6);
    let (noise, place) = (normals(LEN, 7), 4096..4128);
    let noisy = |usual: f64, there: fn(f64, f64) -> f64| {
        let mut indices = 0..;
        quantise_with(&values, INT8, |x| match indices.next().unwrap() {
            k if place.contains(&k) => there(x, noise[k]),
            k => x + usual * noise[k],
        })
    };
    assert!(passes(&noisy(0.3, |x, noise| x + 3.0 * noise), &original));
    assert!(!passes(&noisy(0.0, |x, noise| x + 3.0 * noise), &original));
    assert!(!passes(&noisy(0.3, |x, noise| x + 16.0 * noise), &original));
    assert!(!passes(&noisy(0.9, |x, _| x), &original));
    let mut indices = 0..;
    let lost = quantise_with(&values, INT4, |x| match indices.next().unwrap() {
        k if place.contains(&k) => 0.3 * x,
        k => x + 0.3 * noise[k],
    });
    assert_eq!(figure(&judge(&lost, &original), "failed_blocks"), 1.0);
}

/// `change` takes each element's index, and its value in units of its scale.
fn changed(values: &[f64], scheme: Scheme, change: impl Fn(usize, f64) -> f64) -> Quantised {
    let mut indices = 0..;
    quantise_with(values, scheme, |x| change(indices.next().unwrap(), x))
}

#[test]
fn a_lost_lane_or_element_fails_although_its_block_is_within_a_step() {
    let (original, values) = weights(12);
    let others = normals(LEN, 13);
    for scheme in [INT4, MXFP4] {
        let faults: [&dyn Fn(usize, f64) -> f64; 3] =
            [&|_, _| 0.0, &|_, x| -x, &|k, _| 2.5 * others[k]];
        for fault in faults {
            let own = changed(&values, scheme, |k, x| if k % 128 == 127 { fault(k, x) } else { x });
            let report = judge(&own, &original);
            assert_eq!((report.verdict, report.worst[0].index[1] % 128), (Verdict::Fail, 127));
        }
        let codes = quantise(&values, scheme).codes.values();
        let place = (5000..LEN).find(|&k| codes[k] == 3.0).unwrap();
        let own = changed(&values, scheme, |k, x| if k == place { 0.0 } else { x });
        let report = judge(&own, &original);
        assert_eq!(figure(&report, "failed_blocks"), 1.0, "{scheme:?}");
        assert_eq!(report.worst[0].index, [place / 256, place % 256]);
        assert_eq!(tensorcmp::allclose(&own, &original, &report.criteria[0].tightest[0]), Ok(true));
    }
    // A fused kernel's own rounding is many steps of the smallest floats.
    assert!(passes(&changed(&values, FP8, |k, x| x + 0.5 * others[k]), &original));
}

#[test]
fn compensation_may_fall_on_a_few_elements() {
    let ((original, values), noise) = (weights(14), normals(LEN, 15));
    let in_one_block = changed(&values, INT4, |k, x| match k {
        4096..4128 if x.abs() > 2.0 && k % 2 == 0 => -7.0 * x.signum(),
        4096..4128 => x,
        _ => x + 0.3 * noise[k],
    });
    assert!(passes(&in_one_block, &original));
    let in_one_column =
        changed(&values, INT4, |k, x| if k % 256 == 9 { 3.0 * noise[k] } else { x });
    assert!(!passes(&in_one_column, &original));
    assert!(passes(&Quantised { method: Method::MayCompensate, ..in_one_column }, &original));
}

#[test]
fn gptq_may_spoil_a_block_only_in_a_row_or_column_that_it_has_made_noisy() {
    let ((original, values), noise) = (weights(19), normals(LEN, 20));
    let with_spoilt = |place: [usize; 2], spoilt: &dyn Fn(usize) -> f64| {
        let own = changed(&values, INT4, |k, x| match [k / 256, k % 256 / 32] {
            own if own == place => spoilt(k),
            [9, _] | [_, 5] => x + 1.5 * noise[k],
            _ => x + 0.3 * noise[k],
        });
        passes(&Quantised { method: Method::MayCompensate, ..own }, &original)
    };
    let unrelated = |k: usize| 4.0 * noise[k];
    assert!(with_spoilt([9, 2], &unrelated) && with_spoilt([70, 5], &unrelated));
    assert!(!with_spoilt([70, 2], &unrelated) && !with_spoilt([9, 5], &|_| 0.0));
}

#[test]
fn a_wrong_zero_point_is_not_taken_for_compensation() {
    let ((original, values), noise) = (weights(22), normals(LEN, 23));
    // Codes of 4 bits, with room to be shifted.
    let narrow = Quantised {
        method: Method::MayCompensate,
        ..changed(&values, INT4, |k, x| x + 0.3 * noise[k])
    };
    let shifted = |places: std::ops::Range<usize>, shift: f64| {
        let codes = narrow.codes.values().into_iter().enumerate();
        let codes = codes.map(|(k, code)| if places.contains(&k) { code + shift } else { code });
        Quantised {
            codes: Tensor::from_values(DType::I8, codes).reshaped(&SHAPE),
            ..narrow.clone()
        }
    };
    assert!(passes(&shifted(0..0, 0.0), &original));
    for (places, shift) in [(4096..4160, 2.0), (4096..4160, -4.0), (640..896, 1.0), (0..LEN, -1.0)]
    {
        let report = judge(&shifted(places.clone(), shift), &original);
        assert_eq!(report.verdict, Verdict::Fail, "{places:?}");
        let (finding, worst) = (&report.findings[0], &report.worst[0].index);
        assert!(places.contains(&(worst[0] * 256 + worst[1])));
        assert_eq!(finding.code, "zero_point", "{places:?}");
        assert_eq!(finding.evidence.get("steps").and_then(|steps| steps.as_f64()), Some(shift));
    }
}

#[test]
fn a_block_that_is_one_step_off_fails_against_either_reference() {
    let (original, values) = weights(24);
    let sound = quantise(&values, INT4);
    let changed = |change: &dyn Fn(usize, f64) -> f64| {
        let codes = sound.codes.values().into_iter().enumerate().map(|(k, code)| change(k, code));
        Quantised { codes: Tensor::from_values(DType::I8, codes).reshaped(&SHAPE), ..sound.clone() }
    };
    for run in (0..LEN / 32).step_by(41) {
        let shifted = changed(&|k, code| code + f64::from(k / 32 == run));
        assert!(!passes(&shifted, &original) && !passes(&shifted, &sound), "{run}");
    }
    // Nor does it make the tensor look compensated, which would excuse a lost element.
    let largest = sound.codes.values().iter().rposition(|code| code.abs() == 7.0).unwrap();
    let twice = changed(&|k, code| if k == largest { 0.0 } else { code + f64::from(k < 64) });
    assert_eq!(figure(&judge(&twice, &original), "failed_blocks"), 3.0);
}

#[test]
fn a_flat_block_may_be_rounded_either_way_and_shows_no_zero_point() {
    let flat = |first_row: f64| {
        let mut own = quantise(&vec![1.0; LEN], INT8);
        own.codes.bytes[..256].fill(first_row as u8);
        own
    };
    assert!(passes(&flat(126.0), &flat(127.0)));
    let report = judge(&flat(0.0), &flat(127.0));
    assert_eq!(report.verdict, Verdict::Fail);
    assert_eq!(report.findings[0].code, "unwritten");
}

#[test]
fn a_block_that_is_scaled_is_not_taken_for_compensation() {
    let ((original, values), noise) = (weights(25), normals(LEN, 26));
    for (scheme, factor) in [(INT8, 1.1), (INT8, 0.85), (INT4, 0.55)] {
        let with_factor = |factor: f64| {
            let own = |k| if k / 64 == 70 { factor } else { 1.0 };
            let codes = changed(&values, scheme, |k, x| own(k) * x + 0.3 * noise[k]);
            Quantised { method: Method::MayCompensate, ..codes }
        };
        assert!(passes(&with_factor(1.0), &original));
        assert!(!passes(&with_factor(factor), &original), "{factor}");
    }
}

#[test]
fn the_noise_of_one_large_value_is_not_taken_for_a_factor() {
    let (mut values, noise) = (normals(LEN, 29), normals(LEN, 30));
    (values[4096], values[4130]) = (90.0, 100.0);
    let original = Tensor::from_values(DType::F32, values.iter().copied()).reshaped(&SHAPE);
    let own = changed(&values, FP8, |k, x| match k {
        4096 => 0.88 * x,
        4097..4128 => x * [0.7, 1.3][k % 2],
        _ => x * (1.0 + 0.03 * noise[k]),
    });
    assert!(passes(&Quantised { method: Method::MayCompensate, ..own }, &original));
}

#[test]
fn a_block_that_could_be_noise_or_a_fault_gets_a_warning() {
    let ((original, values), noise) = (weights(27), normals(LEN, 28));
    // Small values, beside a large one in the scale's other half.
    let is_small = |k: usize| (4096..4128).contains(&k);
    let values = Vec::from_iter(
        values.iter().enumerate().map(|(k, x)| if is_small(k) { 0.2 * x } else { *x }),
    );
    let original = Tensor::from_values(original.dtype, values.iter().copied()).reshaped(&SHAPE);
    let warnings = |size: f64| {
        let wave = |k: usize| if k.is_multiple_of(2) { size } else { -size };
        let own =
            changed(&values, INT4, |k, x| x + if is_small(k) { wave(k) } else { 0.3 * noise[k] });
        let own = Quantised { method: Method::MayCompensate, ..own };
        let report = judge(&own, &original);
        assert_eq!(report.verdict, Verdict::Pass);
        Vec::from_iter(report.warnings.into_iter().map(|warning| warning.message))
    };
    assert_eq!(warnings(0.0), [""; 0]);
    assert!(warnings(1.5)[0].starts_with("the block from element 4,096 is 1."));
}

#[test]
fn an_exponent_that_is_too_large_fails_although_it_doubles_its_own_step() {
    let (original, values) = weights(21);
    let sound = quantise(&values, MXFP4);
    let mut doubled = sound.clone();
    doubled.scales.bytes.iter_mut().step_by(5).take(200).for_each(|scale| *scale += 1);
    let report = judge(&doubled, &original);
    assert_eq!(figure(&report, "failed_blocks"), 200.0);
    assert_eq!(tensorcmp::allclose(&doubled, &original, &report.criteria[0].tightest[0]), Ok(true));
}

#[test]
fn a_weighted_quantiser_may_clip_a_block_but_not_lose_it() {
    let ((original, values), noise) = (weights(16), normals(LEN, 17));
    let with = |method, change: &dyn Fn(usize, f64) -> f64| {
        let own = changed(&values, INT8, |k, x| if k / 32 == 99 { change(k, x) } else { x });
        let own = Quantised { method, ..own };
        assert_eq!(passes(&own, &original), passes(&original, &own));
        passes(&own, &original)
    };
    let clip = |_, x: f64| x.clamp(-8.0, 8.0);
    assert!(with(Method::Weighted, &clip) && !with(Method::Unknown, &clip));
    let faults: [&dyn Fn(usize, f64) -> f64; 4] =
        [&|_, _| 0.0, &|_, x| -x, &|_, x| 2.5 * x, &|k, _| 40.0 * noise[k]];
    assert!(faults.into_iter().all(|fault| !with(Method::Weighted, fault)));
    for factor in [0.9, 1.1] {
        let own = quantise(&Vec::from_iter(values.iter().map(|x| factor * x)), INT8);
        assert!(!passes(&Quantised { method: Method::Weighted, ..own }, &original));
    }
}

#[test]
fn a_factor_between_two_sides_of_one_format_fails_although_it_is_under_half_a_step() {
    let sound = quantise(&weights(18).1, (DType::F4E2M1, 6.0, 16, DType::F32));
    let scales = Tensor::from_values(DType::F32, sound.scales.values().iter().map(|x| 1.1 * x));
    let larger = Quantised { scales: scales.reshaped(&sound.scales.shape), ..sound.clone() };
    assert!(passes(&sound, &sound.clone()) && !passes(&larger, &sound) && !passes(&sound, &larger));
}

#[test]
fn masks_layouts_and_special_values_change_nothing_else() {
    let (original, values) = weights(8);
    let (own, mut broken) = (quantise(&values, FP8), values.clone());
    (broken[700], broken[701]) = (f64::NAN, 1e30);
    let broken = Tensor::from_values(DType::F32, broken).reshaped(&SHAPE);
    assert!(!passes(&own, &broken));
    for (hidden, verdict) in
        [(700..702, Verdict::Pass), (700..701, Verdict::Fail), (701..9000, Verdict::Fail)]
    {
        let flags = (0..LEN).map(|k| u64::from(!hidden.contains(&k)));
        let mask = Tensor::from_codes(DType::Bool, flags).reshaped(&SHAPE);
        assert_eq!(judged(Operands::new(&own, &broken).with(Role::Where, &mask)).verdict, verdict);
    }

    // Tiles of a transposed side cut the runs of these rows anywhere.
    let shape = [28, 1100];
    let cut = |tensor: &Tensor| tensor.tiled(28 * 1100).reshaped(&shape);
    let codes = cut(&Tensor::from_values(DType::I8, values.iter().map(|x| (x * 100.0).round())));
    let own = TensorView::quantized(codes.as_tensor().unwrap(), 0.01_f32.as_tensor().unwrap())
        .build()
        .unwrap();
    let by_columns =
        Tensor::from_values(DType::Bf16, (0..28 * 1100).map(|k| values[k % 28 * 1100 + k / 28]));
    let transposed =
        TensorView::builder(&by_columns.bytes, DType::Bf16, &shape).layout("ba").build().unwrap();
    let (plain, tiled) = (judge(&own, &cut(&original)), judge(&own, &transposed));
    assert_eq!(
        (tiled.verdict, figure(&tiled, "blocks")),
        (Verdict::Pass, figure(&plain, "blocks"))
    );
    assert!((figure(&plain, "rms_steps") - figure(&tiled, "rms_steps")).abs() < 1e-6);
}

#[test]
fn the_faults_of_codes_and_scales_are_named() {
    let (original, values) = weights(9);
    let rescaled = |own: &Quantised, scale: &dyn Fn(&[f64], usize) -> f64| {
        let old = own.scales.values();
        let scales = Tensor::from_values(own.scales.dtype, (0..old.len()).map(|k| scale(&old, k)));
        Quantised { scales: scales.reshaped(&own.scales.shape), ..own.clone() }
    };
    for scheme in [MXFP4, INT4] {
        let mut swapped = quantise(&values, scheme);
        swapped.codes.bytes.chunks_mut(2).for_each(|pair| pair.reverse());
        assert_found(&swapped, &original, "swapped_nibbles");
    }
    let sound = quantise(&values, MXFP4);
    let swizzled =
        rescaled(&sound, &|old, k| old[(k % 512 / 16 + k / 4 % 4 * 32) * 8 + k / 512 * 4 + k % 4]);
    assert!(passes(&Quantised { swizzled: true, ..swizzled.clone() }, &original));
    assert_found(&swizzled, &original, "swizzled_scales");
    assert_found(&Quantised { swizzled: true, ..sound.clone() }, &original, "swizzled_scales");
    for factor in [0.5, 2.0] {
        assert_found(&rescaled(&sound, &|old, k| factor * old[k]), &original, "exponent_bias");
    }
    for scheme in [MXFP4, FP8, INT8] {
        let own = quantise(&values, scheme);
        assert_found(&rescaled(&own, &|old, k| old[k.saturating_sub(1)]), &original, "stale_scale");
        let clipped =
            rescaled(&quantise_with(&values, scheme, |x| 4.0 * x), &|old, k| old[k] / 4.0);
        assert_found(&clipped, &original, "saturation");
    }
}

#[test]
fn the_usual_faults_are_named_through_the_noise() {
    let square = |values: Vec<f64>| Tensor::from_values(DType::Bf16, values).reshaped(&[256, 256]);
    let original = square(normals(256 * 256, 10));
    let values = original.values();
    let faults: [(&str, &dyn Fn(usize) -> f64); 7] = [
        ("transposed", &|k| values[k % 256 * 256 + k / 256]),
        ("shifted", &|k| values[k / 256 * 256 + (k + 1) % 256]),
        ("permuted", &|k| values[k / 256 * 256 + k % 2 * 128 + k % 256 / 2]),
        ("unwritten", &|k| if k / 256 >= 192 { 0.0 } else { values[k] }),
        ("scaled", &|k| -values[k]),
        ("offset", &|k| values[k] + 1.0),
        ("region", &|k| if (64..96).contains(&(k / 256)) { (k as f64).sin() } else { values[k] }),
    ];
    for (code, fault) in faults {
        for scheme in [INT4, MXFP4, FP8] {
            assert_found(
                &quantise(&Vec::from_iter((0..256 * 256).map(fault)), scheme),
                &original,
                code,
            );
        }
    }
}

#[test]
fn each_offered_bound_passes_and_a_given_criterion_wins() {
    let (original, values) = weights(11);
    for round in [f64::floor, |x| x + 2.0] {
        let own = quantise_with(&values, INT8, round);
        let [tightest] = &judge(&own, &original).criteria[0].tightest[..] else { panic!() };
        assert_eq!(tensorcmp::allclose(&own, &original, tightest), Ok(true), "{tightest}");
    }
    assert_eq!(tensorcmp::allclose(quantise(&values, INT8), &original, "auto"), Ok(false));
}
