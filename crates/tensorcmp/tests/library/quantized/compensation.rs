//! Quantisers that leave some blocks far off on purpose, and the faults that must not hide among those.

use super::*;

#[track_caller]
fn warnings_of_a_pass(actual: &Quantised, expected: &Tensor) -> Vec<String> {
    let report = judge(actual, expected);
    assert_eq!(report.verdict, Verdict::Pass);
    Vec::from_iter(report.warnings.into_iter().map(|warning| warning.message))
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
        warnings_of_a_pass(&Quantised { method: Method::MayCompensate, ..own }, &original)
    };
    assert_eq!(warnings(0.0), [""; 0]);
    assert!(warnings(1.5)[0].starts_with("the block from element 4,096 is 1."));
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
fn a_shift_under_heavy_noise_gets_a_warning_whatever_the_source_says() {
    let ((original, values), noise) = (weights(31), normals(LEN, 32));
    for method in [Method::Unknown, Method::MayCompensate] {
        let warnings = |shift: f64| {
            let own = changed(&values, INT8, |k, x| match k {
                4096..4352 => x.round() + shift + [-1.0, 1.0, 0.0, 0.0][k % 4],
                _ => x + 0.3 * noise[k],
            });
            warnings_of_a_pass(&Quantised { method, ..own }, &original)
        };
        assert_eq!(warnings(0.0), [""; 0]);
        assert!(warnings(1.0)[0].contains("steps off and seems shifted"));
    }
}

#[test]
fn a_noisy_column_excuses_only_so_many_faint_blocks() {
    let warnings = |rows: usize| {
        let (mut values, noise) = (normals(rows * 256, 33), normals(rows * 256, 34));
        // Each row's scale is 1, and its first block is small.
        for (k, x) in values.iter_mut().enumerate() {
            *x = match k % 256 {
                0..32 => [0.6, -0.6][k / 2 % 2],
                32 => 127.0,
                _ => 20.0 * *x,
            };
        }
        let original = Tensor::from_values(DType::F32, values.clone()).reshaped(&[rows, 256]);
        let own = changed(&values, INT8, |k, x| match k % 256 {
            0..32 => x + [-1.6, 1.6][k % 2],
            _ => x + 0.3 * noise[k],
        });
        let own = Quantised { method: Method::MayCompensate, ..own };
        let mut report = Comparison::new().compare(&own, &original).unwrap();
        assert!(report.passed(), "{report}");
        report.tensors[0].warnings.drain(..).map(|own| own.message).collect::<String>()
    };
    assert_eq!(warnings(64), "");
    assert!(warnings(6000).contains("little likeness"));
}

#[test]
fn two_roundings_do_not_look_like_compensation() {
    let ((_, values), noise) = (weights(38), normals(LEN, 39));
    let nearly = Vec::from_iter(values.iter().zip(&noise).map(|(x, n)| x * (1.0 + 0.002 * n)));
    let others = [quantise(&values, (DType::I8, 120.0, 128, DType::F32)), quantise(&nearly, INT8)];
    for (other, method) in
        others.iter().flat_map(|own| [(own, Method::Unknown), (own, Method::MayCompensate)])
    {
        let with_noise = |size: f64| {
            let own =
                changed(&values, INT8, |k, x| if k / 32 == 99 { x + size * noise[k] } else { x });
            passes(&Quantised { method, ..own }, other)
        };
        assert!(with_noise(0.0) && !with_noise(3.0), "{method:?}");
    }
    let gptq = changed(&values, INT4, |k, x| x + 0.4 * noise[k]);
    assert!(passes(&Quantised { method: Method::MayCompensate, ..gptq }, &quantise(&values, INT4)));
}
