//! Each wrong argument is refused, and never passes. The tensors are otherwise equal.

use std::{
    ffi::CStr,
    mem::offset_of,
    ptr::{self, null, null_mut},
    thread,
};

use tensorcmp_c::*;

use crate::caller::*;

const USAGE: i32 = TENSORCMP_ERROR_USAGE;
const LAYOUT: i32 = TENSORCMP_ERROR_INVALID_LAYOUT;
const CRITERION: i32 = TENSORCMP_ERROR_INVALID_CRITERION;

static VALUES: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
static SHAPE: [i64; 2] = [2, 3];

fn good() -> Tensor {
    floats(&VALUES, &SHAPE)
}

fn list(entries: &'static [i64]) -> *const i64 {
    entries.as_ptr()
}

/// In each place that takes a tensor. An extra may be null.
#[track_caller]
fn assert_refused(wrong: *const Tensor, code: i32, part: &str) {
    let good = &good();
    let calls: [(_, *const Tensor, *const Tensor, _); _] = [
        ("actual", wrong, good, options()),
        ("expected", good, wrong, options()),
        ("baseline", good, good, Options { baseline: wrong, ..options() }),
        ("where", good, good, Options { r#where: wrong, ..options() }),
        ("atol", good, good, Options { atol: wrong, ..options() }),
        ("before", good, good, Options { before: wrong, ..options() }),
    ];
    for (side, actual, expected, options) in &calls[..if wrong.is_null() { 2 } else { 6 }] {
        assert!(!run(*actual, *expected, None, options).passed);
        assert_last_error(code, part);
        assert!(last_error().1.starts_with(side));
    }
}

#[test]
fn wrong_tensors() {
    let (good, cuda) = (good(), TENSORCMP_DEVICE_CUDA);
    assert_refused(null(), USAGE, "is NULL");
    assert_refused((&raw const good).wrapping_byte_add(4), USAGE, "not aligned to 8");
    let askew = SHAPE.as_ptr().wrapping_byte_add(1);
    for (wrong, code, part) in [
        (Tensor { data: null(), ..good }, USAGE, "data is NULL"),
        (Tensor { dtype: null(), ..good }, USAGE, "dtype is NULL"),
        (Tensor { dtype: c"\xff".as_ptr(), ..good }, USAGE, "dtype is not UTF-8"),
        (Tensor { dtype: c"bf61".as_ptr(), ..good }, TENSORCMP_ERROR_UNKNOWN_DTYPE, "\"bf16\"?"),
        (Tensor { rank: 0, ..good }, LAYOUT, "rank is 0"),
        (Tensor { rank: 0, bytes: 24, ..good }, LAYOUT, "takes 4 bytes"),
        (Tensor { dtype: c"i4".as_ptr(), ..good }, LAYOUT, "i4 may be packed or not"),
        (Tensor { dtype: c"float4_e2m1fn_x2".as_ptr(), bytes: 6, ..good }, LAYOUT, "two elements"),
        (Tensor { rank: -1, ..good }, LAYOUT, "but is -1"),
        (Tensor { rank: i64::MAX, ..good }, LAYOUT, "from 0 to 64"),
        (Tensor { shape: null(), ..good }, USAGE, "shape is NULL"),
        (Tensor { shape: askew, ..good }, USAGE, "shape is not aligned"),
        (Tensor { shape: list(&[-2, -3]), ..good }, LAYOUT, "negative extent"),
        (Tensor { shape: list(&[1 << 32, 1 << 32]), ..good }, LAYOUT, "overflows"),
        (Tensor { strides: askew, ..good }, USAGE, "strides is not aligned"),
        (Tensor { strides: list(&[i64::MAX, 1]), ..good }, LAYOUT, "reaches outside"),
        (Tensor { strides: list(&[3, i64::MIN]), ..good }, LAYOUT, "reaches outside"),
        (Tensor { strides: list(&[4, 1]), bytes: 24, ..good }, LAYOUT, "outside the 24 bytes"),
        (Tensor { strides: list(&[3, 1]), layout: c"ab".as_ptr(), ..good }, USAGE, "not both"),
        (Tensor { layout: c"nchw".as_ptr(), ..good }, LAYOUT, "layout \"nchw\""),
        (Tensor { layout: c"aB8b".as_ptr(), bytes: 24, ..good }, LAYOUT, "takes 64 bytes"),
        (Tensor { bytes: 6, ..good }, LAYOUT, "takes 24 bytes, but there are 6"),
        (Tensor { bytes: 48, ..good }, LAYOUT, "takes 24 bytes, but there are 48"),
        (Tensor { bytes: usize::MAX, ..good }, LAYOUT, "bytes is 18446744073709551615"),
        (Tensor { packed: -1, ..good }, USAGE, "packed must be 0 or 1"),
        (Tensor { device_type: 3, ..good }, USAGE, "device_type 3 is unknown"),
        (Tensor { device_id: 1, ..good }, USAGE, "needs the device_type"),
        (Tensor { stream: ptr::dangling_mut(), ..good }, USAGE, "needs the device_type"),
        (Tensor { device_type: cuda, device_id: -1, ..good }, USAGE, "device_id is -1"),
    ] {
        assert_refused(&wrong, code, part);
    }
}

#[test]
fn wrong_dltensors() {
    let right = DlTensor::floats(VALUES.as_ptr(), &SHAPE);
    assert!(passes(&right.tensor(), &good(), c"exact"));
    assert_refused(&Tensor { packed: 1, ..right.tensor() }, USAGE, "no other field");
    let dlpack = right.tensor().dlpack.wrapping_byte_add(2);
    assert_refused(&Tensor { dlpack, ..right.tensor() }, USAGE, "dlpack is not aligned");
    let (askew, unsupported) =
        (SHAPE.as_ptr().wrapping_byte_add(1), TENSORCMP_ERROR_UNSUPPORTED_DTYPE);
    for (wrong, code, part) in [
        (DlTensor { data: null(), ..right }, USAGE, "no data"),
        (DlTensor { device: [8, 0], ..right }, USAGE, "kind of device"),
        (DlTensor { device: [2, -1], ..right }, USAGE, "kind of device"),
        (DlTensor { code_and_bits: [2, 24], ..right }, unsupported, "code 2 with 24 bits"),
        (DlTensor { lanes: 0, ..right }, unsupported, "not supported"),
        (DlTensor { ndim: -1, ..right }, LAYOUT, "malformed"),
        (DlTensor { ndim: i32::MAX, ..right }, LAYOUT, "malformed"),
        (DlTensor { shape: null(), ..right }, LAYOUT, "malformed"),
        (DlTensor { shape: askew, ..right }, LAYOUT, "malformed"),
        (DlTensor { strides: askew, ..right }, LAYOUT, "malformed"),
        (DlTensor { shape: list(&[2, -3]), ..right }, LAYOUT, "malformed"),
        (DlTensor { shape: list(&[i64::MAX, i64::MAX]), ..right }, LAYOUT, "overflows"),
        (DlTensor { byte_offset: u64::MAX - 3, ..right }, LAYOUT, "malformed"),
    ] {
        assert_refused(&wrong.tensor(), code, part);
    }
}

#[test]
fn wrong_options_and_criteria() {
    extern "C" fn accept(_: *const OnednnElement, _: *mut std::ffi::c_void) -> bool {
        true
    }
    let (good, plain, flat) = (good(), options(), floats(&VALUES, &[6]));
    let assert_refused = |criteria: Option<&CStr>, options: *const Options, code, part| {
        assert!(!run(&good, &good, criteria, options).passed);
        assert_last_error(code, part);
    };
    assert_refused(None, (&raw const plain).wrapping_byte_add(1), USAGE, "options is not aligned");
    for (options, code, part) in [
        (Options { threads: -1, ..plain }, USAGE, "threads is -1"),
        (Options { strict: 2, ..plain }, USAGE, "strict must be 0 or 1"),
        (Options { name: c"\xff".as_ptr(), ..plain }, USAGE, "name is not UTF-8"),
        (Options { check: Some(accept), ..plain }, USAGE, "needs the criterion onednn"),
        (Options { baseline: &flat, ..plain }, TENSORCMP_ERROR_SHAPE_MISMATCH, "baseline is [6]"),
    ] {
        assert_refused(None, &options, code, part);
    }
    let named = Options { name: c"dst".as_ptr(), ..plain };
    for (criteria, code, part) in [
        (c"", CRITERION, "unknown criterion \"\""),
        (c"exact;", CRITERION, "unknown criterion \"\""),
        (c"xal", CRITERION, "tensor \"dst\": unknown criterion \"xal\"; did you mean \"xla\"?"),
        (c"allclose:atol=-1", CRITERION, "not negative"),
        (c"exact\xff", USAGE, "criteria is not UTF-8"),
        (c"baseline", USAGE, "needs a baseline"),
    ] {
        assert_refused(Some(criteria), &named, code, part);
    }
    let integers = tensor(VALUES.as_ptr(), c"i32", &SHAPE);
    assert!(!run(&integers, &good, Some(c"xla"), null()).passed);
    assert_last_error(TENSORCMP_ERROR_UNSUPPORTED_DTYPE, "i32");
}

#[test]
fn wrong_reports() {
    let (good, mut report, mut number) = (good(), null_mut::<Report>(), 0.0);
    let compare = |report| unsafe { tensorcmp_compare(&good, &good, null(), null(), report) };
    assert!(!compare(null_mut()));
    assert_last_error(USAGE, "report is NULL");
    assert!(!compare((&raw mut report).wrapping_byte_add(1)));
    assert_last_error(USAGE, "report is not aligned");
    assert!(compare(&raw mut report));
    unsafe {
        for (wrong, part) in [(null_mut(), "is NULL"), (report.wrapping_byte_add(1), "not aligned")]
        {
            assert!(string(tensorcmp_report_text(wrong)).contains(part));
            assert_eq!(string(tensorcmp_report_json(wrong)), "");
            assert!(tensorcmp_report_string(wrong, c"/verdict".as_ptr()).is_null());
            assert!(!tensorcmp_report_number(wrong, c"/schema".as_ptr(), &mut number));
            tensorcmp_report_free(wrong);
            assert_last_error(USAGE, part);
        }
        assert!(!tensorcmp_report_number(report, c"/schema".as_ptr(), null_mut()));
        assert_last_error(USAGE, "number is NULL");
        assert!(!tensorcmp_report_number(report, null(), &mut number) && number.is_nan());
        assert_last_error(USAGE, "pointer is NULL");
        assert!(tensorcmp_report_string(report, c"verdict".as_ptr()).is_null());
        assert_last_error(USAGE, "starts with '/'");
        tensorcmp_report_free(report);
    }
}

#[test]
fn a_struct_size_that_was_never_set() {
    for struct_size in [0, size_of::<usize>(), size_of::<Tensor>() - 1, 1 << 20, usize::MAX] {
        assert_refused(&Tensor { struct_size, ..good() }, USAGE, "struct_size");
        assert!(!run(&good(), &good(), None, &Options { struct_size, ..options() }).passed);
        assert_last_error(USAGE, "options: struct_size");
    }
}

#[test]
fn an_older_struct_is_read_only_to_its_end() {
    let struct_size = offset_of!(Tensor, packed);
    let older = Tensor { struct_size, packed: 7, device_type: 7, ..good() };
    assert!(passes(&older, &good(), c"exact"));
    assert_refused(&Tensor { bytes: 1, ..older }, LAYOUT, "there are 1");

    let (struct_size, name) = (offset_of!(Options, threads), c"dst".as_ptr());
    let older = Options { struct_size, name, threads: -1, ..options() };
    assert!(run(&good(), &good(), None, &older).text.starts_with("PASS dst"));
}

#[test]
fn a_newer_struct_may_not_use_its_new_fields() {
    #[repr(C)]
    struct Newer<T>(T, [u64; 2]);
    for (added, is_accepted) in [([0, 0], true), ([0, 1 << 63], false)] {
        let tensor = Newer(Tensor { struct_size: size_of::<Newer<Tensor>>(), ..good() }, added);
        let options =
            Newer(Options { struct_size: size_of::<Newer<Options>>(), ..options() }, added);
        for (tensor, options) in
            [((&raw const tensor).cast(), null()), (&good() as _, (&raw const options).cast())]
        {
            assert_eq!(run(tensor, &good(), None, options).passed, is_accepted);
            assert_eq!(last_error().1.contains("does not know"), !is_accepted);
        }
    }
}

#[test]
fn an_error_belongs_to_its_thread_until_its_next_comparison() {
    assert!(!run(null(), null(), None, null()).passed);
    thread::spawn(|| assert!(passes(&good(), &good(), c"exact"))).join().unwrap();
    assert_last_error(USAGE, "actual is NULL");
    assert!(passes(&good(), &good(), c"exact"));
}

#[test]
fn a_panic_becomes_an_error() {
    let error = tensorcmp::unstable::contain_panic::<()>(|| panic!("planted")).unwrap_err();
    assert_eq!(error.code(), tensorcmp::ErrorCode::Internal);
    assert_eq!(error.to_string(), "a bug in tensorcmp: planted");
}
