//! HDF5, Zarr, Paddle and torch's distributed checkpoints, from their real writers.

use std::{fs, path::Path};

use tempfile::TempDir;
use tensorcmp::{Comparison, DType, Report, TensorView, Verdict, assert_close};
use tensorcmp_io::{Hints, TensorFile};

use crate::{fixture, read};

/// Checks that each tensor holds what the fixtures' script says, and returns `NAME TYPE SHAPE` for each.
fn contents(path: &Path) -> Vec<String> {
    let check = |name: &str, view: &TensorView| {
        let is_filled = name.rsplit('/').next().unwrap().starts_with("fill");
        let value = |k: usize| if is_filled { 7.0 } else { (k % 100) as f64 };
        let values = Vec::from_iter((0..view.len()).map(value));
        assert_close!(view, TensorView::from_slice(&values, view.shape()).unwrap(), "exact");
        format!("{name} {} {:?}", view.dtype(), view.shape())
    };
    read(path, &Hints::default(), check).unwrap()
}

fn store(name: &str) -> std::path::PathBuf {
    fixture("stores").join(name)
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in from.read_dir().unwrap().map(|item| item.unwrap().path()) {
        let new = to.join(path.file_name().unwrap());
        match path.is_dir() {
            true => copy(&path, &new),
            false => fs::write(new, fs::read(path).unwrap()).unwrap(),
        }
    }
}

/// A copy of a folder, once `change` has had its way, against the original.
fn changed(name: &str, change: impl FnOnce(&Path)) -> tensorcmp::Result<Report> {
    let folder = TempDir::new().unwrap();
    copy(&store(name), folder.path());
    change(folder.path());
    let open = |path: &Path| TensorFile::open(path, &Hints::default());
    Comparison::new()
        .compare_named(&open(folder.path())?.tensors()?, &open(&store(name))?.tensors()?)
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn replace(path: &Path, old: &str, new: &str) {
    let text = String::from_iter(fs::read_to_string(path).unwrap().split_whitespace());
    assert!(text.contains(old), "{text}");
    fs::write(path, text.replace(old, new)).unwrap();
}

#[track_caller]
fn assert_error(report: tensorcmp::Result<Report>, cause: &str) {
    let error = report.map_or_else(|error| error, |report| report.error.unwrap()).to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn hdf5_in_both_generations_of_its_structures() {
    for name in ["old.h5", "new.h5"] {
        let expected = [
            "complex c64 [3]",
            "fill_all i16 [2, 3]",
            "fill_some f32 [2, 3]",
            "flags bool [2]",
            "grown f32 [5, 7]",
            "gzip f32 [5, 7]",
            "half f16 [3]",
            "layer/big_endian f64 [5, 7]",
            "layer/plain f32 [5, 7]",
            "scalar i64 []",
        ];
        assert_eq!(contents(&store(name)), expected, "{name}");
    }
}

#[test]
fn keras_weights_keep_their_types() {
    let expected = [
        "layers/dense/vars/0 f32 [4, 3]",
        "layers/dense/vars/1 f32 [3]",
        "layers/dense_1/vars/0 bf16 [3, 2]",
        "layers/dense_1/vars/1 bf16 [2]",
    ];
    assert_eq!(contents(&store("keras.weights.h5")), expected);
}

#[test]
fn what_an_hdf5_file_keeps_elsewhere_is_refused() {
    let file = TensorFile::open(store("refused.h5"), &Hints::default()).unwrap();
    let tensors = file.tensors().unwrap();
    assert!(tensors.unreadable().map(|(name, _)| name).eq(["outside", "records"]));
    assert_eq!(tensors.get("plain").unwrap().dtype(), DType::F32);
    let error = TensorFile::open(store("linked.h5"), &Hints::default()).unwrap_err();
    assert!(error.to_string().contains("a link to another file"), "{error}");
}

#[test]
fn a_truncated_hdf5_file_is_never_read_whole() {
    let (bytes, folder) = (fs::read(store("old.h5")).unwrap(), TempDir::new().unwrap());
    for len in (8..bytes.len() / 2).step_by(97) {
        let path = folder.path().join(format!("{len}.h5"));
        fs::write(&path, &bytes[..len]).unwrap();
        assert!(read(&path, &Hints::default(), |_, _| ()).is_err(), "{len}");
    }
}

#[test]
fn zarr_in_both_versions() {
    let shared = [
        "default f32 [5, 7]",
        "fill_all f16 [2, 3]",
        "fill_some i32 [2, 3]",
        "layer/plain f32 [5, 7]",
        "scalar f32 []",
    ];
    let versions = [
        ("version2.zarr", ["blosc f32 [1100]", "fortran f64 [5, 7]", "lz4 f32 [5, 7]"]),
        ("version3.zarr", ["blosc i16 [1104]", "sharded f32 [5, 7]", "transposed f32 [2, 3, 4]"]),
    ];
    for (name, own) in versions {
        let mut expected = [&shared[..], &own].concat();
        expected.sort_unstable();
        assert_eq!(contents(&store(name)), expected);
    }
    assert_eq!(contents(&store("version3.zarr/sharded")), ["sharded f32 [5, 7]"]);
}

#[test]
fn nothing_in_a_zarr_store_changes_unseen() {
    assert!(changed("version3.zarr", |_| ()).unwrap().passed());
    let lost =
        changed("version3.zarr", |root| fs::remove_file(root.join("default/c/1/0")).unwrap());
    assert_eq!(lost.unwrap().summary.different, 1);
    let scaled = changed("version3.zarr", |root| replace(&root.join("zarr.json"), "0.5", "0.25"));
    assert_eq!(scaled.unwrap().tensors.last().unwrap().verdict, Verdict::Fail);
    assert_error(
        changed("version3.zarr", |root| fs::write(root.join("default/c/1/9"), [1]).unwrap()),
        "only one input has it",
    );
    for (chunk, cause) in [
        ("sharded/c/0/0", "checksum"),
        ("default/c/0/0", "damaged"),
        ("layer/plain/c/0/0", "should have 84"),
    ] {
        assert_error(
            changed("version3.zarr", |root| {
                edit(&root.join(chunk), |bytes| bytes.truncate(bytes.len() - 1))
            }),
            cause,
        );
    }
}

#[test]
fn a_zarr_array_that_cannot_be_read_says_why() {
    let cases = [
        ("\"blosc\"", "\"bz2\"", "its codec \"bz2\" cannot be read"),
        ("\"filters\":null", "\"filters\":[{\"id\":\"delta\"}]", "its filter \"delta\""),
        ("\"shape\":[5,7]", "\"shape\":[5000000,7000]", "the limit is"),
        ("\"chunks\":[3,4]", "\"chunks\":[0,4]", "do not suit the shape"),
        ("\"zarr_format\":2", "\"zarr_format\":4", "only versions 2 and 3"),
    ];
    for (old, new, cause) in cases {
        assert_error(
            changed("version2.zarr", |root| replace(&root.join("default/.zarray"), old, new)),
            cause,
        );
    }
}

#[test]
fn paddle_state_dicts_and_nested_tensors() {
    let expected = ["bias f32 [7]", "narrow bf16 [3]", "weight f32 [5, 7]"];
    assert_eq!(contents(&store("model.pdparams")), expected);
    assert_eq!(contents(&store("nested.pdparams")), ["[0] f32 [5, 7]", "[1].inner f32 [7]"]);
    let call = b"\x80\x02}X\x01\0\0\0wcbuiltins\neval\nX\x01\0\0\x001\x85Rs.";
    crate::assert_refused("x.pdparams", call, &Hints::default(), "no code from a file is ever run");
}

#[test]
fn a_distributed_checkpoint_is_joined_from_its_parts() {
    let expected = [
        "model.columns f32 [5, 7]",
        "model.copies f32 [5, 7]",
        "model.narrow bf16 [7]",
        "model.rows f32 [5, 7]",
        "step i64 []",
    ];
    assert_eq!(contents(&store("checkpoint")), expected);
    assert!(changed("checkpoint", |_| ()).unwrap().passed());
    let second = |root: &Path| root.join("__1_0.distcp");
    assert_error(
        changed("checkpoint", |root| fs::remove_file(second(root)).unwrap()),
        "__1_0.distcp",
    );
    assert_error(
        changed("checkpoint", |root| edit(&second(root), |bytes| bytes.truncate(bytes.len() - 1))),
        "truncated",
    );
    assert_error(
        changed("checkpoint", |root| edit(&second(root), |bytes| bytes.push(1))),
        "belong to nothing",
    );
}
