//! `tensorcmp_report`: a report, and the text that has been lent out from it.

use std::{
    collections::HashMap,
    ffi::{CString, c_char},
    ptr,
    sync::{Mutex, OnceLock, PoisonError},
};

use serde_json::Value as Json;
use tensorcmp::Result;

use crate::{
    error::recorded_if_failed,
    foreign::{c_text, check_pointer, misuse, text},
    tensorcmp_last_error_message,
};

pub struct Report {
    inner: tensorcmp::Report,
    text: OnceLock<CString>,
    json: OnceLock<CString>,
    tree: OnceLock<Json>,
    /// By JSON pointer.
    strings: Mutex<HashMap<String, CString>>,
}

impl Report {
    pub(crate) fn leak(inner: tensorcmp::Report) -> *mut Self {
        let (text, json, tree, strings) = Default::default();
        Box::into_raw(Box::new(Self { inner, text, json, tree, strings }))
    }

    fn at(&self, pointer: &str) -> Result<Option<&Json>> {
        if !pointer.starts_with('/') {
            return Err(misuse(format!("a JSON pointer starts with '/', unlike {pointer:?}")));
        }
        let parse = || serde_json::from_str(&self.inner.to_json()).expect("we wrote this JSON");
        Ok(self.tree.get_or_init(parse).pointer(pointer))
    }
}

/// `None` after an error.
unsafe fn with<T>(report: *const Report, read: impl FnOnce(&Report) -> Result<T>) -> Option<T> {
    // SAFETY: a handle that passes the check is one that we made.
    recorded_if_failed(|| check_pointer(report, "report").and_then(|()| read(unsafe { &*report })))
        .ok()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_report_text(report: *const Report) -> *const c_char {
    let read =
        |report: &Report| Ok(report.text.get_or_init(|| c_text(report.inner.to_string())).as_ptr());
    // SAFETY: the caller's promise.
    unsafe { with(report, read) }.unwrap_or_else(|| tensorcmp_last_error_message())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_report_json(report: *const Report) -> *const c_char {
    let read =
        |report: &Report| Ok(report.json.get_or_init(|| c_text(report.inner.to_json())).as_ptr());
    // SAFETY: the caller's promise.
    unsafe { with(report, read) }.unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_report_number(
    report: *const Report,
    pointer: *const c_char,
    number: *mut f64,
) -> bool {
    if recorded_if_failed(|| check_pointer(number, "number")).is_err() {
        return false;
    }
    let as_number = |json: &Json| match json {
        Json::Bool(flag) => Some(f64::from(*flag)),
        Json::String(text) if ["nan", "inf", "-inf"].contains(&&text[..]) => text.parse().ok(),
        _ => json.as_f64(),
    };
    // SAFETY: the caller's promise, and `number` was checked.
    unsafe {
        let read = |report: &Report| Ok(report.at(text(pointer, "pointer")?)?.and_then(as_number));
        let found = with(report, read).flatten();
        number.write(found.unwrap_or(f64::NAN));
        found.is_some()
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_report_string(
    report: *const Report,
    pointer: *const c_char,
) -> *const c_char {
    let read = |report: &Report| {
        // SAFETY: the caller's promise.
        let pointer = unsafe { text(pointer, "pointer") }?;
        Ok(report.at(pointer)?.and_then(Json::as_str).map(|found| {
            let mut strings = report.strings.lock().unwrap_or_else(PoisonError::into_inner);
            strings.entry(pointer.into()).or_insert_with(|| c_text(found.into())).as_ptr()
        }))
    };
    // SAFETY: the caller's promise.
    unsafe { with(report, read) }.flatten().unwrap_or(ptr::null())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensorcmp_report_free(report: *mut Report) {
    if !report.is_null() && recorded_if_failed(|| check_pointer(report, "report")).is_ok() {
        // SAFETY: it came from `Report::leak`, and the caller is done with it.
        drop(unsafe { Box::from_raw(report) });
    }
}
