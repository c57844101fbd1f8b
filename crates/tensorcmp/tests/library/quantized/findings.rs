//! What reports say of quantised tensors.

use tensorcmp::{
    NamedTensors,
    unstable::{self, Goal, Hooks, Inputs, Options, Outcome},
};

use super::*;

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
fn a_report_for_text_alone_lacks_nothing_that_the_text_shows() {
    let (original, values) = weights(37);
    let sound = quantise(&values, INT4);
    let [bad, worse] = [1.3, 2.0].map(|factor| changed(&values, INT4, |_, x| x / factor));
    for sides in [&[&sound][..], &[&bad], &[&sound, &sound], &[&sound, &bad, &worse, &bad]] {
        let (mut actual, mut expected) = (NamedTensors::new("a"), NamedTensors::new("e"));
        for (k, own) in sides.iter().enumerate() {
            actual.insert(k.to_string(), own.as_tensor().unwrap()).unwrap();
            expected.insert(k.to_string(), original.as_tensor().unwrap()).unwrap();
        }
        let [brief, whole] = [true, false].map(|is_for_text| {
            let options = Options { is_for_text, ..Options::default() };
            let inputs = Inputs::Named(Operands::of(&actual, &expected));
            match unstable::run(&options, &Hooks::default(), inputs, Goal::Report) {
                Ok(Outcome::Report(report)) => report,
                _ => panic!("no report"),
            }
        });
        assert_eq!(brief.to_string(), whole.to_string());
        assert_eq!(brief.to_string().contains("max_ulp"), !whole.passed());
        assert!(whole.tensors.iter().all(|own| own.metrics.unwrap().max_ulp.is_some()));
    }
}
