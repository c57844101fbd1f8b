//! `tensorcmp._native`: a thin binding. What is particular to a framework lives in Python.

mod cluster;
mod comparison;
mod dlpack;
mod errors;
mod input;
mod pieces;
mod recorder;
mod report;
mod signals;
mod tensor;

#[pyo3::pymodule]
mod _native {
    use std::{ffi::OsString, path::PathBuf};

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        cluster::{Link, Worker},
        comparison::Comparison,
        input::Input,
        recorder::Recorder,
        report::Report,
        tensor::Tensor,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn look_for_nvrtc_in(folders: Vec<PathBuf>) {
        tensorcmp_cuda::unstable::look_for_nvrtc_in(folders);
    }

    /// Raises if a snapshot may not replace what is at `path`.
    #[pyfunction]
    fn check_snapshot_path(path: PathBuf) -> PyResult<()> {
        crate::errors::contained(|| tensorcmp_io::unstable::check_snapshot_path(&path))
    }

    /// Runs the command, and returns its exit code.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> PyResult<u8> {
        py.detach(|| crate::errors::contained(|| Ok(tensorcmp_cli::run(arguments))))
    }
}
