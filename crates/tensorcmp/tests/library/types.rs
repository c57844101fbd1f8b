//! Every code of every narrow type, against outside references.

use half::{bf16, f16};
use tensorcmp::{DType, TensorView};

use crate::support::{Tensor, hex_codes, passes, recorded, report};

fn assert_decodes_to(dtype: DType, singles: impl IntoIterator<Item = f32>) {
    let reference = Tensor::from_codes(DType::F32, singles.into_iter().map(|x| x.to_bits().into()));
    let codes = Tensor::from_codes(dtype, 0..reference.len() as u64);
    assert!(codes.len() >= 1 << dtype.bits().min(7));
    for (code, (ours, theirs)) in codes.values().into_iter().zip(reference.values()).enumerate() {
        assert!(
            ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(),
            "{dtype} {code:#x}: {ours}"
        );
    }
    assert!(passes(&codes, &reference, "exact:equal_nan=true"), "{dtype}");
}

#[test]
fn narrow_floats_decode_as_recorded() {
    for case in recorded("decode") {
        let singles = hex_codes(&case["f32"]).map(|bits| f32::from_bits(bits as u32));
        assert_decodes_to(case["dtype"].as_str().unwrap().parse().unwrap(), singles);
    }
}

#[test]
fn sixteen_bit_floats_decode_as_the_half_crate_does() {
    assert_decodes_to(DType::F16, (0..=u16::MAX).map(|code| f16::from_bits(code).to_f32()));
    assert_decodes_to(DType::Bf16, (0..=u16::MAX).map(|code| bf16::from_bits(code).to_f32()));
}

#[test]
fn rounding_agrees_with_the_half_crate() {
    let mut random = fastrand::Rng::with_seed(7);
    let ties = (0..=u32::from(u16::MAX))
        .flat_map(|code| [code << 16 | 0x8000, code << 16 | 0x1000, code << 16 | 0x3000]);
    let singles: Vec<f32> =
        ties.chain((0..100_000).map(|_| random.u32(..))).map(f32::from_bits).collect();
    let halves: Vec<f16> = singles.iter().copied().map(f16::from_f32).collect();
    let brains: Vec<bf16> = singles.iter().copied().map(bf16::from_f32).collect();
    assert!(
        passes(&halves, &singles, "ulp:equal_nan=true")
            && passes(&brains, &singles, "ulp:equal_nan=true")
    );
}

#[test]
fn rounding_happens_once() {
    // By way of f32 or f64, each of these would land on a tie and go down.
    assert!(passes(
        f16::from_f32(1.0 + 1.0 / 1024.0),
        1.0 + 2_f64.powi(-11) + 2_f64.powi(-40),
        "ulp"
    ));
    assert!(passes(2_f32.powi(60).next_up(), (1_i64 << 60) + (1 << 36) + 1, "ulp"));
}

#[test]
fn unused_bits_are_ignored() {
    let tensor = |dtype, codes: &[u64]| Tensor::from_codes(dtype, codes.iter().copied());
    assert_eq!(tensor(DType::I4, &[0xff, 0x08, 0x77]).values(), [-1.0, -8.0, 7.0]);
    assert_eq!(tensor(DType::F4E2M1, &[0xf7, 0x1f]).values(), [6.0, -6.0]);
    assert_eq!(tensor(DType::F8UE4M3, &[0xb8]).values(), [1.0]);
    assert_eq!(tensor(DType::Tf32, &[0x7f80_0001, 0x1fff]).values(), [f64::INFINITY, 0.0]);
    assert!(passes(tensor(DType::U2, &[0xfd]), tensor(DType::U2, &[0x01]), "exact:bits=true"));
    assert!(passes(tensor(DType::Bool, &[0xff]), [true], "exact"));
}

#[test]
fn packed_elements_go_low_bits_first() {
    let unpacks_to = |dtype, bytes: &[u8], values: &[f64]| {
        let view = TensorView::builder(bytes, dtype, &[values.len()]).packed(true).build().unwrap();
        report(view, values, "exact").mismatches == Some(0)
    };
    assert!(unpacks_to(DType::U1, &[0b0000_0110], &[0.0, 1.0, 1.0]));
    assert!(unpacks_to(DType::I2, &[0b1110_0100], &[0.0, 1.0, -2.0, -1.0]));
    assert!(unpacks_to(DType::F4E2M1, &[0xa1, 0x07], &[0.5, -1.0, 6.0]));
    assert!(unpacks_to(
        DType::F6E2M3,
        &[0b0000_1000, 0b1111_1010, 0b0000_0101],
        &[1.0, -1.0, 7.5, 0.125]
    ));
}

#[test]
fn names() {
    assert!(DType::ALL.iter().all(|dtype| dtype.to_string().parse() == Ok(*dtype)));
    let aliases = [
        ("float32", DType::F32),
        ("torch.bfloat16", DType::Bf16),
        ("float8_e4m3", DType::F8E4M3),
        ("float8_e8m0fnu", DType::F8E8M0),
        ("float4_e2m1fn_x2", DType::F4E2M1),
        ("complex64", DType::C64),
        ("uint4", DType::U4),
        ("torch.float", DType::F32),
        ("torch.cfloat", DType::C64),
        ("torch.int", DType::I32),
    ];
    aliases.into_iter().for_each(|(name, dtype)| assert_eq!(name.parse(), Ok(dtype)));
    for vague in ["float", "np.float", "int", "f4", "<f8", "<i8"] {
        assert!(vague.parse::<DType>().unwrap_err().to_string().contains("means different things"));
    }
    let error = "bflaot16".parse::<DType>().unwrap_err();
    assert_eq!(error.to_string(), r#"unknown element type "bflaot16"; did you mean "bfloat16"?"#);
}
