//! `tensorcmp._native`: a thin binding. What is particular to a framework lives in Python.

mod cluster;
mod criteria;
mod dlpack;
mod errors;
mod input;
mod operands;
mod options;
mod pieces;
mod recorder;
mod report;
mod run;
mod signals;
mod strided;
mod tensor;
mod worker;

#[pyo3::pymodule]
mod _native {
    use std::{ffi::OsString, path::PathBuf};

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        cluster::Link,
        criteria::{check_criteria, criterion_definitions},
        input::Input,
        options::Options,
        pieces::tensor_in_pieces,
        recorder::Recorder,
        report::Report,
        run::{Goal, run, run_briefly},
        tensor::Tensor,
        worker::Worker,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn look_for_nvrtc_in(folders: Vec<PathBuf>) {
        tensorcmp_cuda::unstable::look_for_nvrtc_in(folders);
    }

    /// Why an AMD GPU cannot do its own comparisons, if it cannot.
    #[pyfunction]
    fn rocm_fault(py: Python, ordinal: usize) -> PyResult<Option<String>> {
        py.detach(|| crate::errors::contained(|| Ok(tensorcmp_cuda::unstable::rocm_fault(ordinal))))
    }

    /// Raises if a snapshot may not replace what is at `path`.
    #[pyfunction]
    fn check_snapshot_path(path: PathBuf) -> PyResult<()> {
        crate::errors::contained(|| tensorcmp_io::unstable::check_snapshot_path(&path))
    }

    /// With no report, it only raises if the rules could not be saved there.
    #[pyfunction]
    fn save_config(path: PathBuf, report: Option<&Report>) -> PyResult<()> {
        crate::errors::contained(|| {
            let file = tensorcmp_io::unstable::RulesFile::claim(&path)?;
            report.map_or(Ok(()), |report| file.write(&report.0))
        })
    }

    /// The names that match any of the globs. It raises if a glob matches none.
    #[pyfunction]
    fn select(globs: Vec<String>, names: Vec<String>) -> PyResult<Vec<String>> {
        use tensorcmp::{Rules, unstable::RulesExt};
        let rules = || globs.iter().try_fold(Rules::new(), |rules, glob| rules.only(glob));
        crate::errors::contained(|| rules()?.select(names))
    }

    /// Runs the command, and returns its exit code.
    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> PyResult<u8> {
        py.detach(|| crate::errors::contained(|| Ok(tensorcmp_cli::run(arguments))))
    }
}
