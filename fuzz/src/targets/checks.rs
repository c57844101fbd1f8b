//! What must hold of every input that is opened, whatever its format.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use tensorcmp::{Comparison, Error, NamedTensors, Report, TensorView, Value};
use tensorcmp_io::{Hints, TensorFile};

/// A small file may stand for billions of elements, which would leave no time for other inputs.
const MOST_ELEMENTS: usize = 1 << 12;

/// A path in this thread's own folder.
pub(super) fn scratch(name: &str) -> PathBuf {
    thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());
    FOLDER.with(|folder| folder.path().join(name))
}

/// As [`open`], for these bytes under this name.
pub(super) fn read(
    name: &str,
    bytes: &[u8],
    hints: &Hints,
    check: impl FnOnce(&NamedTensors),
) -> bool {
    let path = scratch(name);
    fs::write(&path, bytes).unwrap();
    let is_accepted = open(&path, hints, check);
    // Overwriting a file would wait for the disk.
    fs::remove_file(path).unwrap();
    is_accepted
}

/// Checks what any input must do, and then `check` if it opens. Returns whether a tensor was read.
pub(super) fn open(path: &Path, hints: &Hints, check: impl FnOnce(&NamedTensors)) -> bool {
    // It may be a file beside the input, which that refers to.
    let folder = path.parent().unwrap().to_string_lossy();
    let names_the_file =
        |error: &Error| assert!(error.to_string().contains(&*folder), "no file in: {error}");
    let Ok(file) = TensorFile::open(path, hints).inspect_err(names_the_file) else { return false };
    let Ok(tensors) = file.tensors().inspect_err(names_the_file) else { return false };
    tensors.unreadable().for_each(|(_, error)| names_the_file(error));
    if tensors.iter().map(|(_, view)| view.len()).sum::<usize>() <= MOST_ELEMENTS {
        agrees_with_its_copy(&tensors);
        check(&tensors);
    }
    tensors.iter().next().is_some()
}

pub(super) fn codes(view: &TensorView) -> Vec<u8> {
    view.chunks().flat_map(Result::unwrap).collect()
}

/// Each element in row-major order, found by its coordinates.
pub(super) fn values(view: &TensorView) -> impl Iterator<Item = Value> {
    let mut index = view.shape().to_vec();
    (0..view.len()).map(move |mut flat| {
        for (coordinate, extent) in index.iter_mut().zip(view.shape()).rev() {
            (*coordinate, flat) = (flat % extent, flat / extent);
        }
        view.get(&index).unwrap()
    })
}

/// The scan, the copy and the lookup each find the elements in their own way.
fn agrees_with_its_copy(tensors: &NamedTensors) {
    let comparison = Comparison::new().threads(1).criterion("exact:bits=true").unwrap();
    let inspection = comparison.inspect(tensors).unwrap();
    for (name, error) in tensors.unreadable() {
        let is_listed = inspection.not_compared.iter().any(|left_out| left_out.name == name);
        assert!(inspection.errors.contains(error) || is_listed, "{name}: {error}");
    }
    assert_is_printable(&inspection.to_string());

    let bytes: Vec<_> = tensors.iter().map(|(_, view)| codes(view)).collect();
    let mut copies = NamedTensors::new("copy");
    for (((name, view), bytes), summary) in tensors.iter().zip(&bytes).zip(&inspection.tensors) {
        let copy = TensorView::builder(bytes, view.dtype(), view.shape()).build().unwrap();
        let is_nan = |value: &Value| match *value {
            Value::Complex(re, im) => re.is_nan() || im.is_nan(),
            _ => value.real().is_nan(),
        };
        let (mut nan, elements) = (0, view.len() as u64);
        for (own, copied) in values(view).zip(values(&copy)) {
            assert!(own == copied || is_nan(&own) && is_nan(&copied), "{name}: {own}, {copied}");
            nan += u64::from(is_nan(&own));
        }
        assert_eq!((&summary.name[..], summary.elements, summary.nan), (name, elements, nan));
        copies.insert(name, copy).unwrap();
    }
    match comparison.compare_named(tensors, &copies) {
        Ok(report) => {
            assert_eq!(report.summary.identical, bytes.len() as u64, "{report}");
            // The copy's format has no place for a checkpoint's plain numbers, readable or not.
            let is_excused =
                |name| report.not_compared.iter().any(|left_out| left_out.name == name);
            let is_whole = tensors.unreadable().all(|(name, _)| is_excused(name));
            assert_eq!(report.passed(), is_whole, "{report}");
            assert_is_well_formed(&report);
            // The default criteria look at the shape too. A quantised format's needs a finite value.
            let mut summaries = inspection.tensors.iter();
            if report.passed() && summaries.all(|own| own.nan == 0 && own.inf < own.elements.max(1))
            {
                assert_eq!(Comparison::new().threads(1).allclose_named(tensors, &copies), Ok(true));
            }
        }
        Err(error) => assert!(bytes.is_empty(), "{error}"),
    }
}

pub(super) fn assert_is_well_formed(report: &Report) {
    assert_is_printable(&report.to_string());
    serde_json::from_str::<serde_json::Value>(&report.to_json()).unwrap();
}

/// No input may steer the terminal.
fn assert_is_printable(text: &str) {
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
}
