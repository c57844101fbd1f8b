//! A C caller, written in Rust.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr,
};

use serde_json::Value as Json;
use tensorcmp_c::*;

pub(crate) fn tensor<T>(data: *const T, dtype: &'static CStr, shape: &[i64]) -> Tensor {
    Tensor {
        struct_size: size_of::<Tensor>(),
        data: data.cast(),
        dtype: dtype.as_ptr(),
        rank: shape.len() as i64,
        shape: shape.as_ptr(),
        ..Tensor::default()
    }
}

pub(crate) fn floats(data: &[f32], shape: &[i64]) -> Tensor {
    tensor(data.as_ptr(), c"f32", shape)
}

pub(crate) fn options() -> Options {
    Options { struct_size: size_of::<Options>(), ..Options::default() }
}

/// As `dlpack.h` has it.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct DlTensor {
    pub data: *const c_void,
    pub device: [i32; 2],
    pub ndim: i32,
    pub code_and_bits: [u8; 2],
    pub lanes: u16,
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

impl DlTensor {
    pub(crate) fn floats(data: *const f32, shape: &[i64]) -> Self {
        Self {
            data: data.cast(),
            device: [1, 0],
            ndim: shape.len() as i32,
            code_and_bits: [2, 32],
            lanes: 1,
            shape: shape.as_ptr(),
            strides: ptr::null(),
            byte_offset: 0,
        }
    }

    pub(crate) fn tensor(&self) -> Tensor {
        let dlpack = ptr::from_ref(self).cast();
        Tensor { struct_size: size_of::<Tensor>(), dlpack, ..Tensor::default() }
    }
}

pub(crate) fn string(text: *const c_char) -> String {
    unsafe { CStr::from_ptr(text) }.to_str().unwrap().into()
}

pub(crate) fn last_error() -> (i32, String) {
    (tensorcmp_last_error(), string(tensorcmp_last_error_message()))
}

#[track_caller]
pub(crate) fn assert_last_error(code: i32, part: &str) {
    let (found, message) = last_error();
    assert!(found == code && message.contains(part), "not {code} {part:?} but {found} {message:?}");
}

pub(crate) struct Outcome {
    pub passed: bool,
    pub text: String,
    pub json: Json,
}

/// Runs all three functions, which must agree with each other, with the report and with the last error.
#[track_caller]
pub(crate) fn run(
    actual: *const Tensor,
    expected: *const Tensor,
    criteria: Option<&CStr>,
    options: *const Options,
) -> Outcome {
    let (criteria, mut report) = (criteria.map_or(ptr::null(), CStr::as_ptr), ptr::null_mut());
    let passed = unsafe { tensorcmp_allclose(actual, expected, criteria, options) };
    let error = last_error();
    assert_eq!(
        unsafe { tensorcmp_compare(actual, expected, criteria, options, &mut report) },
        passed
    );
    let text = string(unsafe { tensorcmp_report_text(report) });
    let json: Json = string(unsafe { tensorcmp_report_json(report) }).parse().unwrap();
    unsafe { tensorcmp_report_free(report) };
    assert_eq!(last_error(), error);
    assert_eq!(
        unsafe { tensorcmp_verify(actual, expected, criteria, options, &mut report) },
        passed
    );
    assert_eq!(last_error(), error);
    let objection = (!report.is_null()).then(|| string(unsafe { tensorcmp_report_text(report) }));
    unsafe { tensorcmp_report_free(report) };
    let is_plain_pass = passed && json["tensors"][0]["warnings"][0].is_null();
    assert_eq!(objection.as_ref(), (!is_plain_pass).then_some(&text));
    let verdict = match error {
        (TENSORCMP_ERROR_NONE, _) if passed => "pass",
        (TENSORCMP_ERROR_NONE, _) => "fail",
        _ => "error",
    };
    assert_eq!(json["verdict"], verdict);
    assert_eq!(json["error"]["message"].as_str().unwrap_or_default(), error.1);
    assert!(!passed || verdict == "pass");
    Outcome { passed, text, json }
}

/// It must not be an error.
#[track_caller]
pub(crate) fn passes(actual: &Tensor, expected: &Tensor, criteria: &CStr) -> bool {
    let passed = run(actual, expected, Some(criteria), ptr::null()).passed;
    assert_eq!(last_error(), (TENSORCMP_ERROR_NONE, String::new()));
    passed
}
