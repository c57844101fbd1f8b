//! The C interface. `include/tensorcmp.h` documents it, and says what each caller owes.
//!
//! Every pointer is read through `foreign`, and every function that can fail runs inside `error`.
#![expect(unsafe_code)]
#![expect(missing_docs, clippy::missing_safety_doc, reason = "the header has both")]

mod compare;
mod error;
mod foreign;
mod options;
mod report;
mod tensor;

use std::ffi::c_char;

pub use compare::*;
pub use error::*;
pub use options::*;
pub use report::*;
pub use tensor::*;

#[unsafe(no_mangle)]
pub extern "C" fn tensorcmp_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
