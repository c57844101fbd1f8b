//! The C functions, the header that declares them, and the header of element rules. These need a C
//! and a C++ compiler. `scripts/test-c` tests the C++ header and the installed package.
#![expect(unsafe_code)]
#![expect(clippy::undocumented_unsafe_blocks, reason = "each is a call as the header describes it")]

#[path = "../../../tensorcmp/tests/library/cases.rs"]
#[allow(dead_code, reason = "the library's own tests use the rest")]
mod cases;
#[path = "../../../tensorcmp/tests/library/support.rs"]
#[allow(dead_code, reason = "the library's own tests use the rest")]
mod support;

mod arguments;
mod caller;
mod comparisons;
mod cuda;
mod extras;
mod header;
mod rules;
mod toolchain;
