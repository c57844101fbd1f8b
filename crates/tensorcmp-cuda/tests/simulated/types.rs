//! Every element type, alone and in mixed pairs.

use tensorcmp::DType;

use crate::{
    cases::CRITERIA,
    harness::{Caller, check},
    support::{Tensor, is_complex, normal},
};

/// Random bits, then values that are near each other at any magnitude.
fn awkward_pair(dtypes: [DType; 2], random: &mut fastrand::Rng) -> [Tensor; 2] {
    let mut near = [(); 24].map(|()| {
        let x = normal(random) * 2_f64.powi([0, 0, 3, random.i32(-30..64)][random.usize(..4)]);
        [x * (1.0 + [0.0, 1e-7, 1e-3, 0.125][random.usize(..4)]), x]
    });
    near[..2].copy_from_slice(&[[0.0, 0.0], [0.5, 0.0]]);
    [0, 1].map(|side| {
        let dtype = dtypes[side];
        let parts = |pair: &[f64; 2]| vec![pair[side]; if is_complex(dtype) { 2 } else { 1 }];
        let mut bytes = Tensor::random_bits(dtype, 7, random).bytes;
        bytes.extend(Tensor::from_values(dtype, near.iter().flat_map(parts)).bytes);
        Tensor::from_bytes(dtype, bytes)
    })
}

#[test]
fn every_type_under_every_criterion() {
    let (caller, mut random) = (Caller::new(), fastrand::Rng::with_seed(1));
    for &dtype in DType::ALL {
        let checked = CRITERIA.iter().filter_map(|criterion| {
            let [actual, expected] = awkward_pair([dtype; 2], &mut random);
            check(&caller, &actual, &expected, criterion)
        });
        assert!(checked.count() >= 14, "{dtype}");
    }
}

#[test]
fn every_pair_of_types() {
    let (caller, mut random) = (Caller::new(), fastrand::Rng::with_seed(2));
    for (&actual, &expected) in
        DType::ALL.iter().flat_map(|a| DType::ALL.iter().map(move |e| (a, e)))
    {
        let [actual, expected] = awkward_pair([actual, expected], &mut random);
        // Most upstream criteria refuse a mixed pair, and ours never do.
        while check(&caller, &actual, &expected, random.choice(CRITERIA).unwrap()).is_none() {}
    }
}

#[test]
fn every_code_of_a_byte_decodes_as_on_the_cpu() {
    let caller = Caller::new();
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.size() == 1) {
        let codes = Tensor::from_codes(dtype, 0..256);
        let values = Tensor::from_values(DType::F64, codes.values());
        assert!(check(&caller, &codes, &values, "exact:equal_nan=true").unwrap().passed());
    }
}

/// Each code fills a group, so that the fast path decodes it, and measures it against a neighbour.
#[test]
fn the_fast_path_decodes_and_counts_steps_as_the_cpu_does() {
    use DType::*;
    let (caller, mut random) = (Caller::specialising(), fastrand::Rng::with_seed(3));
    let pairs = [
        [F8E4M3Fn, F8E4M3Fn],
        [F8E5M2Fnuz, Bf16],
        [F4E2M1, F16],
        [F16, F32],
        [Bf16, F32],
        [Tf32, F32],
        [F32, Bf16],
    ];
    for [dtype, reference] in pairs {
        for _ in 0..100 {
            let actual = Tensor::random_bits(dtype, 1, &mut random).tiled(16);
            let nearby = actual.values()[0] * [1.0, 1.003, 0.8, -1.3][random.usize(..4)];
            let expected = Tensor::from_values(reference, [nearby; 16]);
            assert!(check(&caller, &actual, &expected, "allclose:rtol=2,atol=0.01").is_some());
        }
    }
}
