//! The criterion `quantized`, on tensors that are simply rounded.

use super::*;

fn with_larger_scales(values: &[f64], factor: f64) -> Quantised {
    let mut coarse = quantise_with(values, INT4, |x| x / factor);
    let scales = coarse.scales.values().into_iter().map(|scale| factor * scale);
    coarse.scales = Tensor::from_values(DType::F32, scales).reshaped(&coarse.scales.shape);
    coarse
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

/// Clipping shrinks values, which from the other side would look like compensation.
#[test]
fn the_order_of_the_sides_changes_no_verdict() {
    let mut values = weights(2).1;
    let owns =
        ALL.map(|scheme| changed(&values, scheme, |_, x| x.clamp(-0.8 * scheme.1, scheme.1)));
    values[7] += 0.3;
    let original = Tensor::from_values(DType::Bf16, values).reshaped(&SHAPE);
    for own in &owns {
        let [forwards, backwards] = [judge(own, &original), judge(&original, own)];
        assert_eq!([forwards.verdict, backwards.verdict], [Verdict::Fail; 2]);
        assert_eq!(forwards.criteria[0].figures, backwards.criteria[0].figures);
    }
}

#[test]
fn values_too_small_to_square_in_f32_are_not_lost_unseen() {
    let original = Tensor::from_values(DType::F32, normals(LEN, 1).iter().map(|x| 1e-24 * x));
    let (codes, scale) = (Tensor::from_codes(DType::F8E4M3Fn, [0; LEN]), 1.0_f32);
    let own = TensorView::quantized(codes.as_tensor().unwrap(), scale.as_tensor().unwrap());
    assert!(!passes(&own.build().unwrap(), &original));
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
fn so_are_those_of_bytes_levels_and_reordered_groups() {
    let shape @ [rows, columns] = [24, 1440];
    let (mut random, original) = (fastrand::Rng::with_seed(1), normals(rows * columns, 35));
    let original = Tensor::from_values(DType::F32, original).reshaped(&shape);
    for (block, levels, is_reordered) in [
        (48, 0, false),
        (48, 16, false),
        (48, 200, false),
        (48, 0, true),
        (16, 0, true),
        (24, 16, true),
    ] {
        let (counts, top) = ([rows, columns / block], levels.max(16));
        let mut groups = Vec::from_iter((0..columns).map(|k| (k / block) as u32));
        if is_reordered {
            random.shuffle(&mut groups);
        }
        // The third block of each row is empty.
        let code =
            |k: usize| if groups[k % columns] == 2 { 8.0 } else { f64::from(random.u8(..top)) };
        let codes = Tensor::from_values(DType::U8, (0..rows * columns).map(code)).reshaped(&shape);
        let scales =
            Tensor::from_values(DType::F32, normals(rows * counts[1], 36)).reshaped(&counts);
        let builder =
            TensorView::quantized(codes.as_tensor().unwrap(), scales.as_tensor().unwrap());
        let builder = match levels {
            0 => builder.zero(8.0),
            _ => builder.levels(&Vec::from_iter((0..levels).map(|k| f32::from(k).powi(2) / 99.0))),
        };
        let own = builder.block(&[block]).groups(groups).build().unwrap();
        let whole = Piece { origin: vec![0, 0], tensor: own.clone() };
        let joined = TensorView::tiled(vec![whole], DType::F32, &shape).unwrap();
        let reports = [judge(&own, &original), judge(&joined, &original)];
        for key in ["rms_steps", "max_block_steps", "failed_blocks"] {
            assert_eq!(figure(&reports[0], key), figure(&reports[1], key), "{block}, {levels}");
        }
        assert_eq!(reports[0].metrics, reports[1].metrics, "{block}, {levels}");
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
    let coarse = with_larger_scales(&values, 32.0);
    assert!(!passes(&coarse, &original));
}

#[test]
fn scales_that_are_a_few_times_too_large_get_a_warning() {
    let (original, values) = weights(4);
    let coarse = with_larger_scales(&values, 4.0);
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
fn each_offered_bound_passes_and_a_given_criterion_wins() {
    let (original, values) = weights(11);
    for round in [f64::floor, |x| x + 2.0] {
        let own = quantise_with(&values, INT8, round);
        let [tightest] = &judge(&own, &original).criteria[0].tightest[..] else { panic!() };
        assert_eq!(tensorcmp::allclose(&own, &original, tightest), Ok(true), "{tightest}");
    }
    assert_eq!(tensorcmp::allclose(quantise(&values, INT8), &original, "auto"), Ok(false));
}
