//! Every item that has been released, checked by compiling. Add to it; never change or remove one.

use std::{fmt::Debug, path::Path};

use tensorcmp::{DType, NamedTensors, Result, TensorView};
use tensorcmp_io::{Hints, Recorder, TensorFile, save_snapshot};

const _: fn(&TensorFile) -> Result<NamedTensors<'_>> = TensorFile::tensors;
const _: fn(&mut Recorder, &str, &TensorView) -> Result<()> = Recorder::record;
const _: fn(&mut Recorder, &str, &str) = Recorder::record_gap;
const _: fn(Recorder) -> Result<()> = Recorder::finish;

fn _paths(path: impl AsRef<Path> + Copy, hints: &Hints, tensors: &NamedTensors) {
    let _: Result<TensorFile> = TensorFile::open(path, hints);
    let _: Result<Recorder> = Recorder::create(path);
    let _: Result<()> = save_snapshot(path, tensors);
}

fn _fields(hints: Hints) -> (Option<DType>, Option<Vec<usize>>, Option<String>) {
    (hints.dtype, hints.shape, hints.layout)
}

fn _traits(hints: Hints, file: TensorFile, recorder: Recorder) {
    fn check(
        _: impl Clone + Debug + Default + Send + Sync,
        _: impl Debug + Send + Sync,
        _: impl Send,
    ) {
    }
    check(hints, file, recorder);
}
