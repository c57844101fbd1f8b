//! Reading the caller's pointers. Each must be null, misaligned, or valid as the header says.

use std::{
    ffi::{CStr, CString, c_char},
    mem::MaybeUninit,
    slice,
};

use tensorcmp::{Error, ErrorCode, Result};

/// No struct will grow to this, so a larger `struct_size` was never set.
const LARGEST_STRUCT: usize = 1024;

pub(crate) fn misuse(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Usage, message)
}

pub(crate) fn check_pointer<T>(pointer: *const T, name: &str) -> Result<()> {
    if pointer.is_null() {
        return Err(misuse(format!("{name} is NULL")));
    }
    if !pointer.is_aligned() {
        return Err(misuse(format!("{name} is not aligned to {} bytes", align_of::<T>())));
    }
    Ok(())
}

pub(crate) fn flag(value: i64, name: &str) -> Result<bool> {
    match value {
        0 | 1 => Ok(value == 1),
        _ => Err(misuse(format!("{name} must be 0 or 1, but is {value}"))),
    }
}

pub(crate) unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: it is a C string, if it is not null.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.map(CStr::to_str).transpose().map_err(|_| misuse(format!("{name} is not UTF-8")))
}

pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    unsafe { optional_text(text, name) }?.ok_or_else(|| misuse(format!("{name} is NULL")))
}

/// Reports and messages escape control characters, so they have no zero byte.
pub(crate) fn c_text(text: String) -> CString {
    CString::new(text).unwrap_or_default()
}

/// A struct that starts with its `struct_size`, and may be from an older or a newer header.
///
/// # Safety
///
/// It must have no padding, and any bytes must be a value of it.
pub(crate) unsafe trait Growing: Sized {
    /// The size of the fields that no caller can do without.
    const LEAST_SIZE: usize;

    unsafe fn read(pointer: *const Self, name: &str) -> Result<Self> {
        check_pointer(pointer, name)?;
        // SAFETY: every version has this field.
        let size = unsafe { pointer.cast::<usize>().read() };
        if !(Self::LEAST_SIZE..=LARGEST_STRUCT).contains(&size) || !size.is_multiple_of(8) {
            return Err(misuse(format!("{name}: struct_size is {size}; set it to the sizeof")));
        }
        // SAFETY: the caller's struct has that many bytes.
        let bytes = unsafe { slice::from_raw_parts(pointer.cast::<u8>(), size) };
        let (known, newer) = bytes.split_at(size.min(size_of::<Self>()));
        if newer.iter().any(|&byte| byte != 0) {
            let version = env!("CARGO_PKG_VERSION");
            return Err(misuse(format!(
                "{name} sets a field that tensorcmp {version} does not know"
            )));
        }
        let mut ours = MaybeUninit::<Self>::zeroed();
        // SAFETY: the known bytes fit, and with zeros after them they are a value.
        unsafe {
            ours.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
            Ok(ours.assume_init())
        }
    }
}
