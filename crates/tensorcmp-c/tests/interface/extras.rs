//! Masks, tolerances for each element, updates, `precision` and `allow`, on the host.

use std::{
    ffi::CStr,
    mem::offset_of,
    ptr::{null, null_mut},
};

use tensorcmp_c::*;

use crate::caller::*;

const EXPECTED: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
static SHAPE: [i64; 2] = [2, 3];

/// It must not be an error.
#[track_caller]
fn passes_with(actual: [f32; 6], criteria: Option<&CStr>, options: Options) -> bool {
    let outcome = run(&floats(&actual, &SHAPE), &floats(&EXPECTED, &SHAPE), criteria, &options);
    assert_eq!(last_error().1, "");
    outcome.passed
}

#[test]
fn a_mask_selects_leading_axes() {
    let padded = [f32::NAN, 9.0, 9.0, 4.0, 5.0, 6.0];
    let (flags, integers) = ([false, true], [0_i64, 0, 0, 1, 1, 1]);
    for mask in [tensor(flags.as_ptr(), c"bool", &[2]), tensor(integers.as_ptr(), c"i64", &SHAPE)] {
        let masked = Options { r#where: &mask, ..options() };
        assert!(passes_with(padded, None, masked));
        assert!(!passes_with([1.0, 2.0, 3.0, 4.0, 5.0, 7.0], None, masked));
        // A program that was built against the first release has no such field.
        let struct_size = offset_of!(Options, r#where);
        assert!(!passes_with(padded, None, Options { struct_size, ..masked }));
    }
}

#[test]
fn tolerances_broadcast_along_trailing_axes() {
    let options = Options { atol: &floats(&[0.0, 0.0, 0.5], &[3]), ..options() };
    assert!(passes_with([1.0, 2.0, 3.5, 4.0, 5.0, 5.5], None, options));
    assert!(!passes_with([1.0, 2.5, 3.0, 4.0, 5.0, 6.0], None, options));
    assert!(passes_with([1.0, 2.5, 3.0, 4.0, 5.0, 6.0], Some(c"allclose:rtol=0.25"), options));
}

#[test]
fn an_update_that_does_nothing_fails_beside_before() {
    let before = EXPECTED.map(|x| x * 1.000_01);
    let update = Options { before: &floats(&before, &SHAPE), ..options() };
    assert!(passes_with(before, None, options()));
    assert!(!passes_with(before, None, update));
    assert!(passes_with(EXPECTED, None, update));
}

#[test]
fn precision_and_allow_loosen_the_default() {
    let (rounded, stray) = (EXPECTED.map(|x| x * 1.0005), [1.0, 2.0, 3.0, 4.0, 5.0, 7.0]);
    assert!(!passes_with(rounded, None, options()));
    assert!(passes_with(rounded, None, Options { precision: c"tf32".as_ptr(), ..options() }));
    assert!(passes_with(stray, Some(c"exact"), Options { allow: 0.2, ..options() }));
    assert!(!passes_with(stray, Some(c"exact"), Options { allow: 0.1, ..options() }));
}

#[test]
fn compared_and_margin_are_read_by_pointer() {
    let (actual, flags) = ([9.0, 9.0, 9.0, 4.0, 5.0, 6.5], [false, true]);
    let options = Options { r#where: &tensor(flags.as_ptr(), c"bool", &[2]), ..options() };
    let (actual, expected) = (floats(&actual, &SHAPE), floats(&EXPECTED, &SHAPE));
    let (criteria, mut report) = (c"allclose:atol=2;allclose:atol=0.25".as_ptr(), null_mut());
    assert!(!unsafe { tensorcmp_compare(&actual, &expected, criteria, &options, &mut report) });
    let pointers =
        [c"/tensors/0/compared", c"/tensors/0/criteria/0/margin", c"/tensors/0/criteria/1/margin"];
    let numbers = pointers.map(|pointer| {
        let mut number = 0.0;
        assert!(unsafe { tensorcmp_report_number(report, pointer.as_ptr(), &mut number) });
        number
    });
    assert_eq!(numbers, [3.0, 0.25, 2.0]);
    unsafe { tensorcmp_report_free(report) };
}

#[test]
fn extras_that_do_not_fit_are_errors() {
    const USAGE: i32 = TENSORCMP_ERROR_USAGE;
    const CRITERION: i32 = TENSORCMP_ERROR_INVALID_CRITERION;
    let (values, plain) = (EXPECTED, options());
    let (good, flat) = (floats(&values, &SHAPE), floats(&EXPECTED, &[6]));
    let flags = [true; 3];
    let by_column = tensor(flags.as_ptr(), c"bool", &[3]);
    let (negative, nan) = (floats(&[-1.0], &[1]), floats(&[f32::NAN], &[1]));
    for (options, code, part) in [
        (Options { r#where: &by_column, ..plain }, TENSORCMP_ERROR_SHAPE_MISMATCH, "[3]"),
        (Options { r#where: &good, ..plain }, TENSORCMP_ERROR_UNSUPPORTED_DTYPE, "f32"),
        (Options { atol: &negative, ..plain }, USAGE, "negative"),
        (Options { atol: &nan, ..plain }, USAGE, "NaN"),
        (Options { before: &flat, ..plain }, TENSORCMP_ERROR_SHAPE_MISMATCH, "[6]"),
        (Options { precision: c"tf23".as_ptr(), ..plain }, TENSORCMP_ERROR_UNKNOWN_DTYPE, "tf23"),
        (Options { allow: 1.5, ..plain }, CRITERION, "allow"),
        (Options { allow: f64::NAN, ..plain }, CRITERION, "allow"),
    ] {
        assert!(!run(&good, &floats(&EXPECTED, &SHAPE), None, &options).passed);
        assert_last_error(code, part);
    }
    let lenient = Options { allow: 0.5, ..plain };
    assert!(!unsafe { tensorcmp_allclose(&good, &good, c"xla".as_ptr(), &lenient) });
    assert_last_error(USAGE, "xla has no allow");
    assert!(unsafe { tensorcmp_allclose(&good, &good, c"xla".as_ptr(), null()) });
}

#[test]
fn codes_with_scales_stand_for_their_values() {
    let (codes, zeros) = ([12_u8, 14, 16, 4, 5, 6], [10_u8, 0]);
    let (scales, zeros) = (floats(&[0.25, 0.5], &[2]), tensor(zeros.as_ptr(), c"u8", &[2]));
    let scaled = Tensor {
        scales: &scales,
        zero_points: &zeros,
        block: [1, 3].as_ptr(),
        global_scale: 2.0,
        ..tensor(codes.as_ptr(), c"u8", &SHAPE)
    };
    assert!(passes(&scaled, &floats(&EXPECTED, &SHAPE), c"exact"));
    let outcome = run(&scaled, &floats(&[1.1, 1.8, 3.0, 4.4, 4.6, 6.0], &SHAPE), None, null());
    assert!(outcome.passed && outcome.json["tensors"][0]["criteria"][0]["name"] == "quantized");
    for (wrong, code, cause) in [
        (Tensor { scales: null(), ..scaled }, TENSORCMP_ERROR_USAGE, "scales is NULL"),
        (Tensor { scales: &scaled, ..scaled }, TENSORCMP_ERROR_USAGE, "quantised in turn"),
        (Tensor { swizzled: 1, ..scaled }, TENSORCMP_ERROR_INVALID_LAYOUT, "128x4"),
    ] {
        assert!(!run(&wrong, &scaled, None, null()).passed);
        assert_last_error(code, cause);
    }
}
