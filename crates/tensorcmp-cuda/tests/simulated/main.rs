//! The shipped host code and NVRTC's real PTX, on the stand-in for the driver, against the CPU.
//! `TENSORCMP_NVRTC` must name `libnvrtc.so.13`, unless it is installed system-wide.

#[path = "../../../tensorcmp/tests/library/cases.rs"]
mod cases;
#[path = "../../../tensorcmp/tests/library/support.rs"]
#[allow(dead_code, reason = "the library's own tests use the rest")]
mod support;

mod conformance;
mod failures;
mod harness;
mod layouts;
mod lines;
mod lists;
mod loads;
mod operands;
mod planted;
mod rerun;
mod rocm;
mod scaled;
mod streams;
mod summaries;
mod surface;
mod types;
mod variants;
