//! However the elements are stored, the report is that of their row-major copy.

use tensorcmp::{AsTensor, DType, ErrorCode, TensorView, Tier, Value};

use crate::support::{Tensor, assert_same, is_complex, normals, recorded, under};

#[test]
fn tags_place_elements_as_onednn_does() {
    for case in recorded("layouts") {
        let shape: Vec<usize> = serde_json::from_value(case["shape"].clone()).unwrap();
        let memory: Vec<f64> = serde_json::from_value(case["memory"].clone()).unwrap();
        let len: usize = shape.iter().product();
        // Padding is never compared, whatever it holds.
        let stored = Tensor::from_values(
            DType::F32,
            memory.iter().map(|&x| if x == 0.0 { f64::NAN } else { x }),
        );
        let view = TensorView::builder(&stored.bytes, DType::F32, &shape)
            .layout(case["tag"].as_str().unwrap())
            .build()
            .unwrap();
        let expected =
            Tensor::from_values(DType::I32, (1..=len).map(|k| k as f64)).reshaped(&shape);
        for tier in Tier::available() {
            assert_eq!(
                under("exact").tier(tier).allclose(&view, &expected),
                Ok(true),
                "{}",
                case["id"]
            );
        }
    }
}

#[test]
fn blocked_offsets() {
    let ramp: Vec<u8> = (0..2048_i32).flat_map(i32::to_le_bytes).collect();
    let offset = |tag, shape: &[usize], slots: usize, index: &[usize]| {
        TensorView::builder(&ramp[..4 * slots], DType::I32, shape)
            .layout(tag)
            .build()
            .unwrap()
            .get(index)
    };
    assert_eq!(offset("nChw8c", &[1, 11, 2, 3], 96, &[0, 9, 1, 2]), Some(Value::Int(89)));
    assert_eq!(
        offset("OIhw4i16o4i", &[20, 18, 1, 2], 2048, &[17, 6, 0, 1]),
        Some(Value::Int(1350))
    );
    assert_eq!(offset("ABcd16b16a", &[20, 18, 1, 2], 2048, &[17, 6, 0, 1]), Some(Value::Int(1377)));
    assert_eq!(offset("x", &[5], 5, &[3]), Some(Value::Int(3)));
    assert_eq!(offset("abx", &[], 1, &[]), Some(Value::Int(0)));
}

#[test]
fn malformed_tags_are_refused() {
    let causes = [
        ("any", "names no layout"),
        ("abc", "3 dimensions"),
        ("ac", "do not run from a"),
        ("aa", "do not run from a"),
        ("aB", "has no block"),
        ("ab4b", "no upper-case letter"),
        ("aB0b", "not a positive size"),
        ("aB4B", "not a positive size"),
        ("A4ab", "before the first block"),
        ("aB4", "end in a letter"),
        ("aé", "end in a letter"),
        ("axx", "x may appear once"),
        ("ncx", "from a to l"),
        ("aB99999999999b99999999999b", "overflows"),
        ("aB8b", "takes 16 bytes"),
    ];
    for (tag, cause) in causes {
        let error =
            TensorView::builder(&[0; 6], DType::U8, &[2, 3]).layout(tag).build().unwrap_err();
        assert!(
            error.code() == ErrorCode::InvalidLayout && error.to_string().contains(cause),
            "{tag}: {error}"
        );
    }
}

#[test]
fn views_stay_inside_their_bytes() {
    let strided = |first, strides: &[isize]| {
        TensorView::builder(&[0; 24], DType::F32, &[2, 3]).strides(first, strides).build().is_ok()
    };
    assert!(strided(0, &[3, 1]) && strided(5, &[-3, -1]) && strided(5, &[0, 0]));
    assert!(
        !strided(1, &[3, 1]) && !strided(4, &[-3, -1]) && !strided(6, &[0, 0]) && !strided(0, &[1])
    );
    assert!(
        !strided(0, &[isize::MAX, 1])
            && !strided(0, &[isize::MIN, 1])
            && !strided(usize::MAX, &[0, 0])
    );
    for shape in [&[usize::MAX, 2][..], &[1 << 32, 1 << 32], &[1 << 61], &[0, 1 << 40, 1 << 40]] {
        let error = TensorView::builder(&[], DType::F64, shape).build().unwrap_err();
        assert!(error.to_string().contains("overflows"), "{error}");
    }
}

/// A row-major tensor scattered into new storage.
struct Stored {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
    misalignment: usize,
    first: usize,
    strides: Vec<isize>,
    packed: bool,
    big_endian: bool,
}

impl Stored {
    /// With the axes in a random order, some of them reversed or spread out.
    fn shuffled(tensor: &Tensor, random: &mut fastrand::Rng) -> Self {
        let mut order: Vec<usize> = (0..tensor.shape.len()).collect();
        random.shuffle(&mut order);
        let (mut strides, mut first, mut span) = (vec![0; order.len()], 0, 1);
        for axis in order {
            span =
                span * random.choice([1, 1, 1, 2]).unwrap() + random.choice([0, 0, 0, 1]).unwrap();
            let reversed = random.u8(..4) == 0;
            strides[axis] = if reversed { -(span as isize) } else { span as isize };
            first += if reversed { span * (tensor.shape[axis] - 1) } else { 0 };
            span *= tensor.shape[axis];
        }
        let (dtype, shape) = (tensor.dtype, tensor.shape.clone());
        let (packed, big_endian, misalignment) =
            (random.bool(), random.u8(..4) == 0, random.usize(..8));
        let bytes = vec![0xff; misalignment + span * dtype.size()];
        let mut stored =
            Self { dtype, shape, bytes, misalignment, first, strides, packed, big_endian };
        tensor
            .bytes
            .chunks(dtype.size())
            .enumerate()
            .for_each(|(flat, element)| stored.put(flat, element));
        stored
    }

    fn put(&mut self, mut flat: usize, element: &[u8]) {
        let mut position = self.first;
        for (&extent, stride) in self.shape.iter().zip(&self.strides).rev() {
            position = position.wrapping_add_signed((flat % extent) as isize * stride);
            flat /= extent;
        }
        let (bytes, bits) = (&mut self.bytes[self.misalignment..], self.dtype.bits());
        if self.packed && bits < 8 {
            let zeros = (0..bits).filter(|bit| element[0] >> bit & 1 == 0);
            return zeros
                .map(|bit| position * bits + bit)
                .for_each(|at| bytes[at / 8] &= !(1 << (at % 8)));
        }
        let slot = &mut bytes[position * element.len()..][..element.len()];
        slot.copy_from_slice(element);
        if self.big_endian {
            slot.chunks_mut(element.len() / if is_complex(self.dtype) { 2 } else { 1 })
                .for_each(<[u8]>::reverse);
        }
    }
}

impl AsTensor for Stored {
    fn as_tensor(&self) -> tensorcmp::Result<TensorView<'_>> {
        let builder =
            TensorView::builder(&self.bytes[self.misalignment..], self.dtype, &self.shape);
        builder
            .strides(self.first, &self.strides)
            .packed(self.packed)
            .big_endian(self.big_endian)
            .build()
    }
}

/// A pair that differs here and there.
fn noisy_pair(dtype: DType, shape: &[usize], random: &mut fastrand::Rng) -> (Tensor, Tensor) {
    let len = shape.iter().product();
    let expected = Tensor::from_values(dtype, normals(998, random.u64(..)).iter().map(|x| 3.0 * x))
        .tiled(len)
        .reshaped(shape);
    let mut actual = expected.clone();
    for _ in 0..len / 50 + 1 {
        let [from, to] = [(); 2].map(|()| random.usize(..len) * dtype.size());
        actual.bytes.copy_within(from..from + dtype.size(), to);
    }
    (actual, expected)
}

fn check_shuffled(dtype: DType, shape: &[usize], random: &mut fastrand::Rng) {
    let (actual, expected) = noisy_pair(dtype, shape, random);
    let (x, y) = (Stored::shuffled(&actual, random), Stored::shuffled(&expected, random));
    for criterion in ["auto", "xla", "migraphx"] {
        let Ok(reference) = under(criterion).compare(&actual, &expected) else { continue };
        let close = under(criterion).isclose(&actual, &expected);
        for tier in crate::support::vector_tiers() {
            let comparison = under(criterion).tier(tier);
            let context = format!(
                "{dtype} {shape:?} with strides {:?} and {:?} on {tier}",
                x.strides, y.strides
            );
            assert_same(&comparison.compare(&x, &y).unwrap(), &reference, &context);
            assert_same(&comparison.compare(&actual, &y).unwrap(), &reference, &context);
            assert!(comparison.isclose(&x, &expected) == close, "{context}");
        }
    }
}

#[test]
fn small_tensors_of_every_type_in_any_storage() {
    let mut random = fastrand::Rng::with_seed(4);
    for &dtype in DType::ALL {
        for _ in 0..12 {
            let shape: Vec<usize> = (0..random.usize(..5)).map(|_| random.usize(1..12)).collect();
            check_shuffled(dtype, &shape, &mut random);
        }
    }
}

#[test]
fn large_tensors_in_any_storage() {
    use DType::{Bf16, C128, F4E2M1, F6E2M3, F8E5M2, F32, F64};
    let mut random = fastrand::Rng::with_seed(5);
    let shapes: [&[usize]; 6] =
        [&[300, 1100], &[3, 9000], &[9000, 3], &[5, 33, 17, 19], &[70, 64, 64], &[2, 130, 1025]];
    for (dtype, shape) in
        [F64, F32, Bf16, F8E5M2, F4E2M1, F6E2M3].into_iter().flat_map(|t| shapes.map(|s| (t, s)))
    {
        (0..2).for_each(|_| check_shuffled(dtype, shape, &mut random));
    }
    (0..4).for_each(|_| check_shuffled(C128, &[37, 1030], &mut random));
}

#[test]
fn a_large_blocked_tensor_with_padding() {
    let (shape, block) = ([2, 37, 40, 51], 16);
    let (actual, expected) = noisy_pair(DType::F16, &shape, &mut fastrand::Rng::with_seed(6));
    let (blocks, plane) = (shape[1].div_ceil(block), shape[2] * shape[3]);
    let mut blocked = vec![0xff; 2 * shape[0] * blocks * plane * block];
    for (flat, element) in actual.bytes.chunks(2).enumerate() {
        let (n, c, hw) = (flat / plane / shape[1], flat / plane % shape[1], flat % plane);
        blocked[2 * (((n * blocks + c / block) * plane + hw) * block + c % block)..][..2]
            .copy_from_slice(element);
    }
    let view = TensorView::builder(&blocked, DType::F16, &shape).layout("nChw16c").build().unwrap();
    let reference = under("onednn").compare(&actual, &expected).unwrap();
    assert!(!reference.passed());
    assert_same(&under("onednn").compare(&view, &expected).unwrap(), &reference, "nChw16c");
}

#[test]
fn zero_strides_repeat_and_byte_strides_skip() {
    let row = Tensor::from_values(DType::F32, (0..100).map(f64::from));
    let broadcast = |strides| {
        TensorView::builder(&row.bytes, DType::F32, &[100, 100])
            .strides(0, strides)
            .build()
            .unwrap()
    };
    let close = under("exact").isclose(broadcast(&[0, 1]), broadcast(&[1, 0])).unwrap();
    assert!(close.iter().enumerate().all(|(k, &close)| close == (k / 100 == k % 100)));

    let records: Vec<u8> = row.bytes.chunks(4).flat_map(|value| [&[9], value].concat()).collect();
    let field =
        TensorView::builder(&records, DType::F32, &[100]).byte_strides(1, &[5]).build().unwrap();
    assert_eq!(under("exact").allclose(field, &row), Ok(true));
}

#[test]
fn signs_that_are_not_stored() {
    let stored = Tensor::from_values(DType::C64, [1.0, 2.0]).tiled(64 * 70);
    for (negated, conjugated, parts) in
        [(true, false, [-1.0, -2.0]), (false, true, [1.0, -2.0]), (true, true, [-1.0, 2.0])]
    {
        let builder = TensorView::builder(&stored.bytes, DType::C64, &[64, 70]).layout("ba");
        let view = builder.negated(negated).conjugated(conjugated).build().unwrap();
        let expected = Tensor::from_values(DType::C64, parts).tiled(64 * 70).reshaped(&[64, 70]);
        assert_eq!(view.get(&[3, 4]), Some(Value::Complex(parts[0], parts[1])));
        assert_eq!(under("exact").allclose(&view, &expected), Ok(true));
        assert_eq!(view.chunks().flat_map(Result::unwrap).collect::<Vec<_>>(), expected.bytes);
    }
    assert!(TensorView::builder(&[1], DType::I8, &[1]).negated(true).build().is_err());
}

#[test]
fn runs_of_lanes() {
    let bytes = [0x10, 0x32, 0x54, 0x76];
    let codes = |shape: &[usize], strides: &[isize]| {
        let builder = TensorView::builder(&bytes, DType::U4, shape).packed(true).lanes(2);
        builder
            .byte_strides(0, strides)
            .build()
            .ok()
            .map(|view| view.chunks().flat_map(Result::unwrap).collect::<Vec<_>>())
    };
    assert_eq!(codes(&[2, 4], &[2, 1]), Some(vec![0, 1, 2, 3, 4, 5, 6, 7]));
    assert_eq!(codes(&[2, 4], &[1, 2]), Some(vec![0, 1, 4, 5, 2, 3, 6, 7]));
    assert_eq!((codes(&[3], &[1]), codes(&[6], &[2])), (None, None));
}
