//! Device memory and streams, on the stand-in for the driver. It runs no work until something
//! waits for it, and its fresh memory is all of one value, so a missed wait gives a wrong answer.

use std::{
    ffi::CStr,
    ptr::{self, null, null_mut},
};

use cudarc::driver::sys;
use tensorcmp_c::*;

use crate::caller::*;

const RIGHT: [f32; 4] = [1.0, 2.0, 3.0, 4.0];
const WRONG: [f32; 4] = [1.0, 2.0, 3.0, 5.0];
static SHAPE: [i64; 2] = [2, 2];

/// A stream that is ordered with no other.
struct Stream {
    raw: sys::CUstream,
    device: i32,
}

impl Stream {
    fn on(device: i32) -> Self {
        cuda_stand_in::install_with_cache(concat!(env!("CARGO_TARGET_TMPDIR"), "/kernels"));
        let (mut context, mut raw) = (null_mut(), null_mut());
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        unsafe {
            sys::cuInit(0).result().unwrap();
            sys::cuDevicePrimaryCtxRetain(&mut context, device).result().unwrap();
            sys::cuCtxSetCurrent(context).result().unwrap();
            sys::cuStreamCreate(&mut raw, flags).result().unwrap();
        }
        Self { raw, device }
    }

    /// The copy is only enqueued.
    fn upload<T>(&self, elements: &[T]) -> *mut T {
        let (mut address, size) = (0, size_of_val(elements));
        unsafe {
            sys::cuMemAlloc_v2(&mut address, size).result().unwrap();
            sys::cuMemcpyHtoDAsync_v2(address, elements.as_ptr().cast(), size, self.raw)
                .result()
                .unwrap();
        }
        ptr::without_provenance_mut(address as usize)
    }

    fn tensor(&self, values: &[f32]) -> Tensor {
        Tensor {
            device_type: TENSORCMP_DEVICE_CUDA,
            device_id: self.device,
            stream: self.raw.cast(),
            ..tensor(self.upload(values), c"f32", &SHAPE)
        }
    }

    fn download(&self, address: *mut bool) -> u8 {
        let (mut byte, address) = (7_u8, address.addr() as u64);
        unsafe { sys::cuMemcpyDtoHAsync_v2((&raw mut byte).cast(), address, 1, self.raw) }
            .result()
            .unwrap();
        byte
    }
}

#[test]
fn each_side_is_read_after_the_work_of_its_own_stream() {
    let (first, second) = (Stream::on(1), Stream::on(1));
    assert!(passes(&first.tensor(&RIGHT), &second.tensor(&RIGHT), c"xla"));
    let Outcome { json, .. } =
        run(&first.tensor(&WRONG), &second.tensor(&RIGHT), Some(c"xla"), null());
    assert_eq!(json["tensors"][0]["device"], "cuda:1");
    assert_eq!(json["tensors"][0]["worst"][0]["index"], serde_json::json!([1, 1]));
}

#[test]
fn a_device_buffer_against_one_on_the_host() {
    let stream = Stream::on(0);
    assert!(passes(&stream.tensor(&RIGHT), &floats(&RIGHT, &SHAPE), c"exact"));
    assert!(!passes(&floats(&RIGHT, &SHAPE), &stream.tensor(&WRONG), c"exact"));
}

#[test]
fn each_extra_is_read_after_the_work_of_its_own_stream() {
    let (main, other) = (Stream::on(0), Stream::on(0));
    let verdict = |actual: &[f32], options: Options| {
        let json = run(&main.tensor(actual), &main.tensor(&RIGHT), None, &options).json;
        assert_eq!(json["tensors"][0]["device"], "cuda:0", "{json}");
        json["verdict"] == "pass"
    };
    for (last, is_masked) in [(true, false), (false, true)] {
        let data = other.upload(&[true, true, true, last]).cast();
        let mask = Tensor { data, dtype: c"bool".as_ptr(), ..other.tensor(&RIGHT) };
        assert_eq!(verdict(&WRONG, Options { r#where: &mask, ..options() }), is_masked);
    }
    for (last, is_enough) in [(0.5, false), (1.0, true)] {
        let atol = other.tensor(&[0.0, 0.0, 0.0, last]);
        assert_eq!(verdict(&WRONG, Options { atol: &atol, ..options() }), is_enough);
    }
    let before = RIGHT.map(|x| x * 1.000_01);
    for (actual, is_updated) in [(before, false), (RIGHT, true)] {
        let before = other.tensor(&before);
        assert_eq!(verdict(&actual, Options { before: &before, ..options() }), is_updated);
    }
    for (trusted, is_as_far) in [(before, false), (WRONG, true)] {
        let baseline = other.tensor(&trusted);
        assert_eq!(verdict(&WRONG, Options { baseline: &baseline, ..options() }), is_as_far);
    }
}

#[test]
fn a_mask_may_be_on_the_other_side_of_the_bus() {
    let (stream, rows) = (Stream::on(0), [true, false]);
    let on_host = tensor(rows.as_ptr(), c"bool", &[2]);
    let data = stream.upload(&rows).cast();
    let on_device = Tensor { data, dtype: on_host.dtype, rank: 1, ..stream.tensor(&RIGHT) };
    for (actual, expected, mask) in [
        (stream.tensor(&WRONG), stream.tensor(&RIGHT), on_host),
        (floats(&WRONG, &SHAPE), floats(&RIGHT, &SHAPE), on_device),
    ] {
        let json = run(&actual, &expected, None, &Options { r#where: &mask, ..options() }).json;
        assert!(json["verdict"] == "pass" && json["tensors"][0]["compared"] == 2, "{json}");
    }
}

#[test]
fn a_dltensor_on_the_device() {
    let (producer, other, by_column) = (Stream::on(0), Stream::on(0), [1, 2]);
    let expected = other.tensor(&RIGHT);
    for (last, verdict) in [(4.0, "pass"), (5.0, "fail")] {
        let on_host = DlTensor::floats(producer.upload(&[0.0, 1.0, 3.0, 2.0, last]), &SHAPE);
        let exported =
            DlTensor { device: [2, 0], strides: by_column.as_ptr(), byte_offset: 4, ..on_host };
        let actual = Tensor { stream: producer.raw.cast(), ..exported.tensor() };
        let Outcome { json, .. } = run(&actual, &expected, Some(c"exact"), null());
        assert_eq!([&json["verdict"], &json["tensors"][0]["device"]], [verdict, "cuda:0"]);
    }
}

#[test]
fn managed_memory_is_compared_on_the_device_that_has_it() {
    let stream = Stream::on(1);
    let exported = DlTensor { device: [13, 0], ..DlTensor::floats(stream.upload(&RIGHT), &SHAPE) };
    let actual = Tensor { stream: stream.raw.cast(), ..exported.tensor() };
    let Outcome { json, .. } = run(&actual, &stream.tensor(&RIGHT), Some(c"exact"), null());
    assert_eq!([&json["verdict"], &json["tensors"][0]["device"]], ["pass", "cuda:1"]);
}

#[test]
fn an_enqueued_comparison_does_not_wait() {
    let stream = Stream::on(0);
    let counters = || cuda_stand_in::install().counters();
    for (values, passed) in [(RIGHT, true), (WRONG, false)] {
        let (actual, expected) = (stream.tensor(&values), stream.tensor(&RIGHT));
        let (answer, before) = (stream.upload(&[!passed]), counters());
        assert!(unsafe {
            tensorcmp_enqueue_allclose(&actual, &expected, c"paddle".as_ptr(), answer)
        });
        assert_eq!(counters().synchronisations, before.synchronisations);
        assert_eq!(stream.download(answer), u8::from(passed));
    }
}

#[test]
fn what_cannot_be_enqueued() {
    let stream = Stream::on(0);
    let (good, answer) = (stream.tensor(&RIGHT), stream.upload(&[false]));
    let (host, flat) = (floats(&RIGHT, &SHAPE), Tensor { rank: 1, ..good });
    let assert_refused =
        |actual: *const Tensor, expected, criterion: Option<&CStr>, answer, code, part| {
            let criterion = criterion.map_or(null(), CStr::as_ptr);
            assert!(!unsafe { tensorcmp_enqueue_allclose(actual, expected, criterion, answer) });
            assert_last_error(code, part);
        };
    let (usage, paddle) = (TENSORCMP_ERROR_USAGE, Some(c"paddle"));
    assert_refused(null(), &good, paddle, answer, usage, "actual is NULL");
    assert_refused(&host, &good, paddle, answer, usage, "actual is not on a GPU");
    assert_refused(&good, &host, paddle, answer, usage, "on one device");
    assert_refused(&good, &good, None, answer, usage, "criterion is NULL");
    assert_refused(&good, &good, Some(c"exact;xla"), answer, usage, "just one criterion");
    assert_refused(
        &good,
        &good,
        Some(c"auto"),
        answer,
        TENSORCMP_ERROR_INVALID_CRITERION,
        "needs the host",
    );
    assert_refused(&good, &flat, paddle, answer, TENSORCMP_ERROR_SHAPE_MISMATCH, "[2, 2]");
    assert_refused(&good, &good, paddle, null_mut(), usage, "answer is NULL");
    assert_refused(&good, &good, paddle, &mut false, TENSORCMP_ERROR_DEVICE, "not CUDA memory");
    assert_eq!(stream.download(answer), 0);
}

#[test]
fn an_error_leaves_no_earlier_pass_as_the_answer() {
    let stream = Stream::on(0);
    let good = stream.tensor(&RIGHT);
    let too_long = Tensor { bytes: 1, ..good };
    for (expected, criterion) in
        [(null(), c"paddle"), (&raw const too_long, c"paddle"), (&raw const good, c"padle")]
    {
        let answer = stream.upload(&[true]);
        assert!(!unsafe {
            tensorcmp_enqueue_allclose(&good, expected, criterion.as_ptr(), answer)
        });
        assert_eq!(stream.download(answer), 0);
    }
}

#[test]
fn the_wrong_device_is_an_error() {
    let good = Stream::on(0).tensor(&RIGHT);
    let on_host = Tensor { data: RIGHT.as_ptr().cast(), ..good };
    for (wrong, part) in [(on_host, "not CUDA memory"), (Tensor { device_id: 9, ..good }, "9")] {
        assert!(!run(&wrong, &wrong, Some(c"exact"), null()).passed);
        assert_last_error(TENSORCMP_ERROR_DEVICE, part);
    }
}

/// No kernel knows these criteria, which must not make them pass.
#[test]
fn codes_logits_and_indices_on_a_device_are_judged_as_on_the_host() {
    let stream = Stream::on(0);
    let typed = |data: *mut i32| Tensor {
        data: data.cast(),
        dtype: c"i32".as_ptr(),
        ..stream.tensor(&RIGHT)
    };
    let scales = Tensor { rank: 1, ..stream.tensor(&[0.1, 0.2]) };
    let codes = typed(stream.upload(&[10, 20, 15, 20]));
    let scaled = Tensor { scales: &scales, block: [1, 2].as_ptr(), ..codes };
    for (expected, is_right) in [(RIGHT, true), (WRONG, false)] {
        assert_eq!(passes(&scaled, &stream.tensor(&expected), c"quantized"), is_right);
        for criterion in [c"quantized", c"logits"] {
            assert_eq!(
                passes(&stream.tensor(&RIGHT), &stream.tensor(&expected), criterion),
                is_right
            );
        }
    }
    let indices = |own: [i32; 2]| Tensor { rank: 1, ..typed(stream.upload(&own)) };
    let options = Options { scores: &stream.tensor(&[7.0, 7.0, 1.0, 2.0]), ..options() };
    for (actual, is_right) in [([1, 1], true), ([0, 0], false)] {
        assert_eq!(run(&indices(actual), &indices([0, 1]), None, &options).passed, is_right);
        assert_eq!(last_error().1, "");
    }
}
