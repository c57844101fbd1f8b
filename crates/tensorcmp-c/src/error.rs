//! The library's errors, and its panics, as each thread's last error.

use std::{
    cell::RefCell,
    ffi::{CString, c_char},
};

use tensorcmp::{Error, ErrorCode, Result, unstable::contain_panic};

use crate::foreign::c_text;

pub const TENSORCMP_ERROR_NONE: i32 = 0;
pub const TENSORCMP_ERROR_USAGE: i32 = 1;
pub const TENSORCMP_ERROR_INVALID_CRITERION: i32 = 2;
pub const TENSORCMP_ERROR_UNKNOWN_DTYPE: i32 = 3;
pub const TENSORCMP_ERROR_UNSUPPORTED_DTYPE: i32 = 4;
pub const TENSORCMP_ERROR_INVALID_LAYOUT: i32 = 5;
pub const TENSORCMP_ERROR_SHAPE_MISMATCH: i32 = 6;
pub const TENSORCMP_ERROR_DEVICE: i32 = 7;
pub const TENSORCMP_ERROR_INTERNAL: i32 = 8;

thread_local!(static LAST: RefCell<Option<(i32, CString)>> = const { RefCell::new(None) });

/// Runs a comparison, and makes its outcome the thread's last.
pub(crate) fn recorded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // Only afterwards, since the caller's check may make comparisons of its own.
    recorded_if_failed(work).inspect(|_| set(None))
}

/// As [`recorded`], but success leaves the last error as it was.
pub(crate) fn recorded_if_failed<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    contain_panic(work).inspect_err(|error| set(Some((status(error), c_text(error.to_string())))))
}

fn set(last: Option<(i32, CString)>) {
    // This fails only while the thread is exiting.
    let _ = LAST.try_with(|slot| slot.replace(last));
}

fn status(error: &Error) -> i32 {
    match error.code() {
        ErrorCode::Usage => TENSORCMP_ERROR_USAGE,
        ErrorCode::InvalidCriterion => TENSORCMP_ERROR_INVALID_CRITERION,
        ErrorCode::UnknownDtype => TENSORCMP_ERROR_UNKNOWN_DTYPE,
        ErrorCode::UnsupportedDtype => TENSORCMP_ERROR_UNSUPPORTED_DTYPE,
        ErrorCode::InvalidLayout => TENSORCMP_ERROR_INVALID_LAYOUT,
        ErrorCode::ShapeMismatch => TENSORCMP_ERROR_SHAPE_MISMATCH,
        ErrorCode::Device => TENSORCMP_ERROR_DEVICE,
        // The rest come from files and interruptions, which C does not have.
        _ => TENSORCMP_ERROR_INTERNAL,
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tensorcmp_last_error() -> i32 {
    let code = LAST.try_with(|last| last.borrow().as_ref().map(|&(code, _)| code));
    code.ok().flatten().unwrap_or(TENSORCMP_ERROR_NONE)
}

#[unsafe(no_mangle)]
pub extern "C" fn tensorcmp_last_error_message() -> *const c_char {
    let message = LAST.try_with(|last| last.borrow().as_ref().map(|(_, text)| text.as_ptr()));
    message.ok().flatten().unwrap_or(c"".as_ptr())
}
