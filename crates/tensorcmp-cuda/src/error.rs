//! The error for all that goes wrong with a device.

use tensorcmp::{Error, ErrorCode};

pub(crate) fn device_error(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Device, message)
}
