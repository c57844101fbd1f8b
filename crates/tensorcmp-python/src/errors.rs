//! The library's errors, and its panics, as ordinary Python exceptions.

use pyo3::{
    exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyTypeError, PyValueError},
    prelude::*,
};
use tensorcmp::{Error, ErrorCode, unstable::contain_panic};

pyo3::import_exception!(tensorcmp._errors, FileError);

pub(crate) fn raise(error: Error) -> PyErr {
    match error.code() {
        ErrorCode::UnsupportedDtype => PyTypeError::new_err(error.to_string()),
        ErrorCode::Io => FileError::new_err(error.to_string()),
        ErrorCode::Device | ErrorCode::Internal => PyRuntimeError::new_err(error.to_string()),
        ErrorCode::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(error.to_string()),
    }
}

/// PyO3 would turn a panic into a `BaseException`, which ends a whole test run.
pub(crate) fn contained<T>(work: impl FnOnce() -> tensorcmp::Result<T>) -> PyResult<T> {
    contain_panic(work).map_err(raise)
}
