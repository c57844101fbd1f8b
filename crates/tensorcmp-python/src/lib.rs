//! `tensorcmp._native`: a thin binding. What is particular to a framework lives in Python.

mod comparison;
mod dlpack;
mod errors;
mod input;
mod recorder;
mod report;
mod tensor;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        comparison::Comparison, input::Input, recorder::Recorder, report::Report, tensor::Tensor,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command, and returns its exit code.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> PyResult<u8> {
        py.detach(|| crate::errors::contained(|| Ok(tensorcmp_cli::run(arguments))))
    }
}
