//! Strided, blocked, packed and misaligned views, and indices beyond 32 bits.

use tensorcmp::{DType, TensorView, ViewBuilder};

use crate::{
    harness::{Caller, assert_same_summary, check_views, stand_in},
    support::{Tensor, normals, under},
};

/// Compares the same description of the same bytes on both sides of the bus.
fn check_layout(
    caller: &Caller,
    stored: &Tensor,
    shape: &[usize],
    describe: impl for<'a, 's> Fn(ViewBuilder<'a, 's>) -> ViewBuilder<'a, 's>,
) {
    let buffer = caller.upload(&stored.bytes);
    let on_host =
        describe(TensorView::builder(&stored.bytes, stored.dtype, shape)).build().unwrap();
    let on_device = describe(buffer.builder(stored.dtype, shape)).build().unwrap();
    let codes = |view: &TensorView| view.chunks().flat_map(Result::unwrap).collect::<Vec<_>>();
    assert!(codes(&on_device) == codes(&on_host), "{on_host:?}");

    let mut dense = Tensor::from_bytes(stored.dtype, codes(&on_host)).reshaped(shape);
    let last = dense.bytes.len() - 1;
    dense.bytes[last] ^= 1;
    let other = caller.upload(&dense.bytes);
    let (other, host_other) = (other.view(&dense), tensorcmp::AsTensor::as_tensor(&dense).unwrap());
    let comparison = under("exact:equal_nan=true");
    assert!(
        check_views(&comparison, [&on_device, &other], [&on_host, &host_other], "layout").is_some()
    );
    // With one side on the host, the CPU compares them, unless that side is one number.
    let mixed = comparison.compare(&on_device, &dense).unwrap();
    assert_eq!(mixed.tensors[0].device, Some(if shape.is_empty() { "cuda:0" } else { "cpu" }));
    assert_same_summary(&mixed, &comparison.compare(&on_host, &dense).unwrap(), "mixed");
}

#[test]
fn any_view_reads_as_on_the_cpu() {
    let (caller, mut random) = (Caller::new(), fastrand::Rng::with_seed(4));
    for dtype in [DType::I8, DType::Bf16, DType::F32, DType::F64, DType::C64, DType::C128] {
        let stored = Tensor::random_bits(dtype, 2 * 16 * 3 * 2, &mut random);
        check_layout(&caller, &stored, &[12, 16], |view| view.layout("ba"));
        check_layout(&caller, &stored, &[2, 13, 3, 2], |view| view.layout("nChw8c"));
        check_layout(&caller, &stored, &[5, 3, 7], |view| view.strides(191, &[-40, 0, -2]));
        check_layout(&caller, &stored, &[191], |view| view.strides(1, &[1]));
        check_layout(&caller, &stored, &[9], |view| view.byte_strides(3, &[19]));
        check_layout(&caller, &stored, &[192], |view| view.big_endian(true));
        check_layout(&caller, &stored, &[], |view| view.strides(191, &[]));
        if dtype != DType::I8 {
            check_layout(&caller, &stored, &[192], |view| view.negated(true));
            check_layout(&caller, &stored, &[192], |view| view.conjugated(true));
        }
    }
    for dtype in [DType::U1, DType::I2, DType::F4E2M1, DType::F6E3M2] {
        let stored = Tensor::random_bits(dtype, 24 * dtype.bits(), &mut random);
        check_layout(&caller, &stored, &[192], |view| view.packed(true));
        check_layout(&caller, &stored, &[16, 12], |view| view.packed(true).layout("ba"));
        check_layout(&caller, &stored, &[63], |view| view.packed(true).strides(191, &[-3]));
        check_layout(&caller, &stored, &[4, 6], |view| {
            view.packed(true).lanes(2).strides(2, &[2, 16])
        });
    }
}

#[test]
fn a_misaligned_slice_leaves_the_fast_path() {
    let stored = Tensor::from_values(DType::Bf16, normals(301, 5));
    check_layout(&Caller::specialising(), &stored, &[300], |view| view.strides(1, &[1]));
}

#[test]
fn a_constant_on_the_host_is_compared_on_the_device() {
    let caller = Caller::new();
    let expected = Tensor::from_values(DType::F32, normals(300, 6));
    let buffer = caller.upload(&expected.bytes);
    let half = 0.5_f64.to_le_bytes();
    let constant = TensorView::builder(&half, DType::F64, &[300]).strides(0, &[0]).build().unwrap();
    let on_host = tensorcmp::AsTensor::as_tensor(&expected).unwrap();
    let sides = [&constant, &buffer.view(&expected)];
    assert!(
        check_views(&under("allclose:atol=1"), sides, [&constant, &on_host], "constant").is_some()
    );
}

/// Only the last tile is run, as the stand-in would take an hour over all of them.
#[test]
fn a_mismatch_beyond_four_billion_elements_is_seen() {
    let (caller, len) = (Caller::new(), (1 << 32) + (1 << 20) + 5);
    let (actual, expected) = (caller.allocate(len), caller.allocate(len));
    let answer = caller.upload(&[9]);
    let sides =
        [&actual, &expected].map(|side| side.builder(DType::F8E4M3Fn, &[len]).build().unwrap());
    stand_in().run_last_blocks(Some(1));
    let verdict = || {
        answer.receive_verdict(sides.each_ref(), "allclose:atol=0.5").unwrap();
        answer.first_byte()
    };
    assert_eq!(verdict(), 1);
    // One is in a whole group, and one in the tail.
    for index in [len - 4000, len - 1] {
        actual.write(index as u64, &[0x38]);
        assert_eq!(verdict(), 0);
        assert_eq!(sides[0].get(&[index]).unwrap().real(), 1.0);
        actual.write(index as u64, &[0]);
    }
}

/// From this size on, the tiles of a verdict share a byte by which they stop each other.
#[test]
fn a_lone_mismatch_survives_the_shared_stop() {
    let (caller, len) = (Caller::new(), 1 << 24);
    let buffers = [(); 2].map(|()| caller.allocate(len));
    buffers[0].write(len as u64 / 3, &[0]);
    let [a, e] = buffers.each_ref().map(|x| x.builder(DType::F8E4M3Fn, &[len]).build().unwrap());
    assert_eq!(under("allclose:atol=0.5").allclose(a, e), Ok(false));
    assert_eq!(stand_in().take_fault(), None);
}
