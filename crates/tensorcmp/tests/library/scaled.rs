//! Codes with scales, read as the values that they stand for.

use tensorcmp::{AsTensor, DType, TensorView, unstable::ViewExt};

use crate::support::{Tensor, passes};

fn singles(view: &TensorView) -> Vec<f32> {
    let bytes = Vec::from_iter(view.chunks().flat_map(Result::unwrap));
    bytes.as_chunks().0.iter().map(|&code| f32::from_le_bytes(code)).collect()
}

fn coordinates(shape: &[usize], index: usize) -> Vec<usize> {
    (0..shape.len()).map(|k| index / shape[k + 1..].iter().product::<usize>() % shape[k]).collect()
}

/// Read in ranges and one by one, as bits so that NaN is like itself.
#[track_caller]
fn assert_reads_as(view: &TensorView, wanted: &[f32], context: &str) {
    let bits = |x: f32| if x.is_nan() { u32::MAX } else { x.to_bits() };
    let each =
        (0..view.len()).map(|k| view.get(&coordinates(view.shape(), k)).unwrap().real() as f32);
    for own in [singles(view), each.collect()] {
        assert!(own.into_iter().map(bits).eq(wanted.iter().copied().map(bits)), "{context}");
    }
}

#[test]
fn every_kind_of_block_reads_as_its_definition() {
    use DType::*;
    let mut random = fastrand::Rng::with_seed(1);
    let cuts: [(&[usize], &[usize]); 10] = [
        (&[5, 96], &[1, 32]),
        (&[5, 100], &[1, 32]),
        (&[37, 70], &[16, 24]),
        (&[9, 50], &[1, 50]),
        (&[9, 50], &[9, 1]),
        (&[9, 50], &[4, 1]),
        (&[4, 3, 3, 3], &[1, 3, 3, 3]),
        (&[2, 7, 5], &[2, 1, 5]),
        (&[3, 10, 40], &[1, 4, 16]),
        (&[4500], &[4500]),
    ];
    let types =
        [(I8, F32), (U4, F16), (I4, Bf16), (F4E2M1, F8E8M0), (F8E4M3Fn, F32), (F8E5M2, F8E4M3Fn)];
    for ((shape, block), (code_type, scale_type)) in
        cuts.into_iter().flat_map(|x| types.map(|y| (x, y)))
    {
        let counts = Vec::from_iter(shape.iter().zip(block).map(|(n, size)| n.div_ceil(*size)));
        let mut draw = |dtype, shape: &[usize]| {
            Tensor::random_bits(dtype, shape.iter().product(), &mut random).reshaped(shape)
        };
        let parts = [draw(code_type, shape), draw(scale_type, &counts), draw(U4, &counts)];
        let [codes, scales, zeros] = parts.each_ref().map(Tensor::values);
        let value = |index: usize| {
            let places = coordinates(shape, index).into_iter().zip(block).zip(&counts);
            let own = places.fold(0, |own, ((at, size), count)| own * count + at / size);
            (codes[index] as f32 - zeros[own] as f32) * ((scales[own] * 0.3) as f32 + 0.0)
        };
        let wanted = Vec::from_iter((0..codes.len()).map(value));
        let [codes, scales, zeros] = parts.each_ref().map(|part| part.as_tensor().unwrap());
        let builder = TensorView::quantized(codes, scales).zero_points(zeros).global_scale(0.3);
        let view = builder.block(block).build().unwrap();
        let (own, context) = (singles(&view), format!("{shape:?} {block:?} {code_type}"));
        let is_same = |(x, y): (&f32, &f32)| x == y || x.is_nan() && y.is_nan();
        assert!(own.iter().zip(&wanted).all(is_same), "{context}");
        assert_reads_as(&view, &own, &context);
        let steps = view.steps().unwrap();
        assert_reads_as(&steps, &singles(&steps), &context);
    }
}

#[test]
fn swizzled_scales_are_tiles_of_128_by_4_with_padding() {
    for (batch, rows, columns) in [(1, 128, 4), (1, 200, 6), (2, 130, 3)] {
        // Each scale is its own place, as the tiles are written one after another.
        let (mut places, mut next) = (vec![0.0; batch * rows * columns], 0.0_f32);
        for (matrix, top, left) in (0..batch).flat_map(|matrix| {
            let lefts = move |top| (0..columns).step_by(4).map(move |left| (matrix, top, left));
            (0..rows).step_by(128).flat_map(lefts)
        }) {
            for (row, column) in (0..512).map(|k| (top + k / 16 + k / 4 % 4 * 32, left + k % 4)) {
                if row < rows && column < columns {
                    places[(matrix * rows + row) * columns + column] = next;
                }
                next += 1.0;
            }
        }
        let (ones, scales) =
            (vec![1_i8; 2 * places.len()], Vec::from_iter((0..next as u16).map(f32::from)));
        let codes = TensorView::from_slice(&ones, &[batch, rows, 2 * columns]).unwrap();
        let builder = TensorView::quantized(codes, scales.as_tensor().unwrap());
        let view = builder.block(&[2]).swizzled(true).build().unwrap();
        assert_reads_as(&view, &Vec::from_iter(places.iter().flat_map(|&x| [x, x])), "swizzled");
    }
}

#[test]
fn a_step_reaches_to_the_next_value_and_an_empty_block_has_none() {
    let codes = Tensor::from_values(DType::F4E2M1, [0.0, 1.5, 2.0, -6.0, 0.0, 0.0, -0.0, 0.0]);
    let steps = |scales: [f32; 2]| {
        let view = TensorView::quantized(codes.as_tensor().unwrap(), scales.as_tensor().unwrap());
        singles(&view.build().unwrap().steps().unwrap())
    };
    assert_eq!(steps([3.0, 1.0]), [1.5, 1.5, 3.0, 6.0, 0.0, 0.0, 0.0, 0.0]);
    // Under a power of two, the largest code stands for all up to 8.
    assert_eq!(steps([2.0, 1.0])[..4], [1.0, 1.0, 2.0, 8.0]);

    // Only the second column is empty, and no row shows that by itself.
    let codes = TensorView::from_slice(&[7_u8, 7, 7, 7, 8, 7], &[3, 2]).unwrap();
    let builder =
        TensorView::quantized(codes, TensorView::from_slice(&[2.0_f32, 1.0], &[1, 2]).unwrap());
    let view = builder.zero_points(7_u8.as_tensor().unwrap()).build().unwrap();
    assert_eq!(singles(&view.steps().unwrap()), [2.0, 0.0, 2.0, 0.0, 2.0, 0.0]);
}

#[test]
fn packed_and_transposed_codes_are_read_in_place() {
    let codes =
        TensorView::builder(&[0x21, 0x43], DType::F4E2M1, &[2, 2]).packed(true).layout("ba");
    let scales = TensorView::from_slice(&[2.0_f32, 4.0], &[2]).unwrap();
    let view =
        TensorView::quantized(codes.build().unwrap(), scales).block(&[1, 2]).build().unwrap();
    assert!(passes(
        view,
        TensorView::from_slice(&[1.0_f32, 3.0, 4.0, 8.0], &[2, 2]).unwrap(),
        "exact"
    ));
}

#[test]
fn parts_that_do_not_fit_are_refused_with_the_shape_that_would() {
    let zeros = |dtype: DType, shape: &[usize]| {
        Tensor::from_bytes(dtype, vec![0; shape.iter().product::<usize>() * dtype.size()])
            .reshaped(shape)
    };
    let codes = zeros(DType::I8, &[4, 70]);
    let refusal = |scales: Tensor, block: Option<&[usize]>, swizzled| {
        let builder =
            TensorView::quantized(codes.as_tensor().unwrap(), scales.as_tensor().unwrap());
        let builder = block.map_or(builder.clone(), |block| builder.block(block));
        builder.swizzled(swizzled).build().unwrap_err().to_string()
    };
    let floats = |shape| zeros(DType::F32, shape);
    for (message, cause) in [
        (
            refusal(floats(&[3, 4]), Some(&[1, 32]), false),
            "need scales of shape [4, 3], not [3, 4]",
        ),
        (refusal(floats(&[4, 2]), Some(&[32]), false), "need scales of shape [4, 3], not [4, 2]"),
        (refusal(floats(&[4, 3]), None, false), "give the block's shape"),
        (refusal(floats(&[4, 3]), Some(&[1, 32]), true), "take 512 elements in the 128x4 order"),
        (refusal(floats(&[4, 3]), Some(&[0, 32]), false), "cannot be cut into blocks of [0, 32]"),
        (refusal(zeros(DType::U8, &[4, 3]), Some(&[32]), false), "scales must be floats, not u8"),
    ] {
        assert!(message.contains(cause), "{message}");
    }
}
