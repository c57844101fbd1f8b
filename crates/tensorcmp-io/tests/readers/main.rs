//! Files from the formats' real writers, and the same files damaged.

mod accounts;
mod checkpoints;
mod folders;
mod fuzzing;
mod json;
mod models;
mod pickles;
mod stores;
mod surface;
mod text;
mod torch;

use std::path::{Path, PathBuf};

use safetensors::{Dtype, tensor::TensorView as Stored};
use tempfile::TempDir;
use tensorcmp::{
    Comparison, DType, Error, ErrorCode, NamedTensors, TensorView, Value, assert_close,
};
use tensorcmp_io::{Hints, TensorFile, save_snapshot};

const VALUES: [f64; 6] = [1.0, 2.0, 4.0, 0.5, 0.25, 8.0];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn hints(dtype: Option<DType>, shape: Option<&[usize]>, layout: Option<&str>) -> Hints {
    let mut hints = Hints::default();
    (hints.dtype, hints.shape, hints.layout) =
        (dtype, shape.map(Vec::from), layout.map(String::from));
    hints
}

/// Hands the file's tensors to `check`, if all of them can be read.
fn read<T>(
    path: &Path,
    hints: &Hints,
    check: impl Fn(&str, &TensorView) -> T,
) -> Result<Vec<T>, Error> {
    let file = TensorFile::open(path, hints)?;
    let tensors = file.tensors()?;
    tensors.unreadable().next().map_or(Ok(()), |(_, error)| Err(error.clone()))?;
    Ok(tensors.iter().map(|(name, view)| check(name, view)).collect())
}

fn read_bytes<T>(
    name: &str,
    bytes: &[u8],
    hints: &Hints,
    check: impl Fn(&str, &TensorView) -> T,
) -> Result<Vec<T>, Error> {
    // Making and removing a folder for each of thousands of files would wait for the disk.
    thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());
    let path = FOLDER.with(|folder| folder.path().join(name));
    std::fs::write(&path, bytes).unwrap();
    let found = read(&path, hints, check);
    std::fs::remove_file(path).unwrap();
    found
}

fn holds_the_values(_: &str, view: &TensorView) -> DType {
    assert_close!(view, TensorView::from_slice(&VALUES, &[2, 3]).unwrap(), "exact");
    view.dtype()
}

#[track_caller]
fn assert_refused(name: &str, bytes: &[u8], hints: &Hints, cause: &str) {
    let message = read_bytes(name, bytes, hints, |_, _| ()).unwrap_err().to_string();
    assert!(message.contains(name) && message.contains(cause), "{message}");
}

fn npy(header: &str, data_len: usize) -> Vec<u8> {
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        &vec![0; data_len],
    ]
    .concat()
}

fn safetensors(header: &str, data_len: usize) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), &vec![0; data_len]].concat()
}

#[test]
fn npy_in_every_version_order_and_endianness() {
    let files = [
        ("version1", None, DType::F32),
        ("version2", None, DType::F32),
        ("version3", Some(DType::I8), DType::F32),
        ("fortran", None, DType::F64),
        ("big_endian", None, DType::F16),
        ("big_endian_fortran_complex", None, DType::C64),
        ("float8_e5m2", None, DType::F8E5M2),
        ("bfloat16", Some(DType::Bf16), DType::Bf16),
        ("float8_e4m3fn", Some(DType::F8E4M3Fn), DType::F8E4M3Fn),
        ("float6_e3m2fn", Some(DType::F6E3M2), DType::F6E3M2),
    ];
    for (name, hint, dtype) in files {
        let path = fixture(&format!("{name}.npy"));
        assert_eq!(
            read(&path, &hints(hint, None, None), holds_the_values),
            Ok(vec![dtype]),
            "{name}"
        );
    }
    let describe =
        |name: &str, view: &TensorView| (name.to_owned(), view.shape().to_vec(), view.get(&[]));
    let described = |name| read(&fixture(name), &Hints::default(), describe).unwrap().remove(0);
    assert_eq!(described("scalar.npy"), ("scalar".into(), vec![], Some(Value::Int(-7))));
    assert_eq!(described("empty.npy"), ("empty".into(), vec![0, 3], None));
}

#[test]
fn npy_headers_from_other_writers() {
    for header in [
        r#"{"shape":(2,3,),"fortran_order":False,"descr":"=u1"}"#,
        "{'descr': 'u1', 'fortran_order': True, 'shape': (2L, 3L)}\n",
    ] {
        let shapes = read_bytes("x.bin", &npy(header, 6), &Hints::default(), |_, view| {
            view.shape().to_vec()
        });
        assert_eq!(shapes, Ok(vec![vec![2, 3]]));
    }
}

#[test]
fn void_npy_needs_a_type_of_its_size_and_takes_a_layout() {
    let path = fixture("bfloat16.npy");
    let open = |hints| read(&path, &hints, |_, view| view.get(&[0, 1]));
    assert_eq!(open(Hints::default()).unwrap_err().code(), ErrorCode::MissingDtype);
    assert!(
        open(hints(Some(DType::F32), None, None)).unwrap_err().to_string().contains("f32 takes 4")
    );
    assert_eq!(
        open(hints(Some(DType::Bf16), Some(&[3, 2]), Some("ba"))),
        Ok(vec![Some(Value::Real(0.5))])
    );
}

#[test]
fn bad_npy_files_name_their_fault() {
    let header = |descr: &str, shape: &str| {
        format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}")
    };
    let faults = [
        (npy(&header("<f4", "(3,)"), 11), "incomplete download: the data of f32 [3]"),
        (npy(&header("<f4", "(3,)"), 13), "1 bytes follow the array"),
        (npy(&header("<f4", "(4294967296, 4294967296)"), 0), "overflows"),
        (npy(&header("<f4", "(0, 4294967296, 4294967296)"), 0), "overflows"),
        (npy(&header("<f4", "(99999999999999999999,)"), 0), "overflows"),
        (npy(&header("<f4", "(-1,)"), 0), "expected an extent"),
        (npy(&header("<f4", &format!("({})", "1,".repeat(65))), 4), "over 64 dimensions"),
        (npy(&header("<f3", "()"), 3), r#"unknown NumPy type "f3"; did you mean"#),
        (npy(&header("|O", "()"), 8), "Python objects"),
        (npy("{'descr': '<f4', 'shape': ()}", 4), "no fortran_order"),
        (npy("{'shape': (), 'shape': (1,)}", 4), "shape is given twice"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "4294967295 bytes of header; the limit"),
        (b"\x93NUMPY\x04\x00".to_vec(), "version 4.0"),
        (b"1.0, 2.0".to_vec(), "does not start as a .npy file"),
        (std::fs::read(fixture("records.npy")).unwrap(), "records"),
        (std::fs::read(fixture("strings.npy")).unwrap(), "strings"),
    ];
    faults
        .iter()
        .for_each(|(bytes, cause)| assert_refused("bad.npy", bytes, &Hints::default(), cause));
}

#[test]
fn safetensors_from_python_under_any_name() {
    let bytes = std::fs::read(fixture("floats.safetensors")).unwrap();
    let dtypes =
        read_bytes("model.bin", &bytes, &hints(Some(DType::U8), None, None), holds_the_values);
    assert_eq!(dtypes, Ok(vec![DType::Bf16, DType::C64, DType::F16, DType::F32, DType::F64]));
}

#[test]
fn safetensors_of_every_narrow_type() {
    let codes = [0x38, 0xc4, 0x7a];
    let first_values = [
        (Dtype::F4, -0.0),
        (Dtype::F6_E2M3, -4.0),
        (Dtype::F6_E3M2, -8.0),
        (Dtype::F8_E4M3, 1.0),
        (Dtype::F8_E4M3FNUZ, 0.5),
        (Dtype::F8_E5M2, 0.5),
        (Dtype::F8_E5M2FNUZ, 0.25),
        (Dtype::F8_E8M0, 2_f64.powi(0x38 - 127)),
        (Dtype::BOOL, 1.0),
        (Dtype::I8, 56.0),
    ];
    for (dtype, first) in first_values {
        let stored = Stored::new(dtype, vec![24 / dtype.bitsize()], &codes).unwrap();
        let bytes = safetensors::serialize([("x", stored)], None).unwrap();
        let value = read_bytes("x.safetensors", &bytes, &Hints::default(), |_, view| {
            view.get(&[0]).unwrap().real()
        });
        assert_eq!(value, Ok(vec![first]), "{dtype}");
    }
}

#[test]
fn bad_safetensors_files_name_their_fault() {
    let entry = |dtype: &str, shape: &str, offsets: &str| {
        format!(r#""w":{{"dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}}}"#)
    };
    let file = |entries: &[String], len| safetensors(&format!("{{{}}}", entries.join(",")), len);
    let good = || entry("F32", "[2]", "[0,8]");
    let faults = [
        (file(&[good()], 7), r#"incomplete download: tensor "w" ends at byte"#),
        (file(&[good()], 9), "1 bytes follow the last tensor"),
        (file(&[good(), entry("F32", "[2]", "[8,16]")], 16), r#"two tensors are named "w""#),
        (file(&[good(), entry("F32", "[2]", "[4,12]")], 12), "should run on from 8"),
        (file(&[entry("F32", "[2]", "[0,18446744073709551615]")], 8), "truncated"),
        (
            file(&[entry("F32", "[3]", "[0,8]")], 8),
            r#"tensor "w": f32 [3] takes 12 bytes, but there are 8"#,
        ),
        (
            file(&[entry("F32", "[4294967296,4294967296]", "[0,0]")], 0),
            r#"tensor "w": shape [4294967296, 4294967296] overflows"#,
        ),
        (file(&[entry("F32", "[-2]", "[0,8]")], 8), r#"tensor "w": invalid value"#),
        (
            file(&[entry("BF61", "[4]", "[0,8]")], 8),
            r#"tensor "w": unknown element type "BF61"; did you mean "BF16"?"#,
        ),
        (
            [&u64::MAX.to_le_bytes()[..], b"{}"].concat(),
            "18446744073709551615 bytes of header; the limit is 100000000",
        ),
        (safetensors("{\"w\":", 0), "bad header"),
        (b"<html>Not found</html>".to_vec(), "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS pointer"),
        (vec![0; 64], "incomplete download"),
        ([&[2, 0, 0, 0, 0, 0, 0, 0], &b"[]"[..]].concat(), "not a safetensors file"),
        (Vec::new(), "the file is empty"),
    ];
    faults.iter().for_each(|(bytes, cause)| {
        assert_refused("bad.safetensors", bytes, &Hints::default(), cause)
    });
}

#[test]
fn raw_files() {
    let transposed: Vec<u8> =
        [0, 3, 1, 4, 2, 5].iter().flat_map(|&k| VALUES[k].to_le_bytes()).collect();
    let described = hints(Some(DType::F64), Some(&[2, 3]), Some("ba"));
    assert_eq!(
        read_bytes("x.bin", &transposed, &described, holds_the_values),
        Ok(vec![DType::F64])
    );

    let len = |bytes: &[u8], dtype, shape| {
        read_bytes("x", bytes, &hints(Some(dtype), shape, None), |_, view| view.len())
    };
    assert_eq!(len(&[0; 3], DType::F4E2M1, None), Ok(vec![6]));
    assert_eq!(len(&[0; 3], DType::F4E2M1, Some(&[5])), Ok(vec![5]));
    assert_eq!(len(&[], DType::F32, Some(&[0])), Ok(vec![0]));

    let as_f32 = |shape, layout| hints(Some(DType::F32), shape, layout);
    assert_refused("x.bin", &[0; 8], &Hints::default(), "does not say its element type");
    assert_refused("x.bin", &[0; 7], &as_f32(None, None), "7 bytes are not a whole number of f32");
    assert_refused("x.bin", &[0; 8], &as_f32(Some(&[3]), None), "takes 12 bytes, but there are 8");
    assert_refused("x.bin", &[0; 8], &as_f32(None, Some("a")), "a layout needs a shape");
    assert_refused("x.bin", &[], &as_f32(None, None), "the file is empty");
    assert_refused("x.npz", b"PK\x03\x04....", &as_f32(None, None), "truncated");
}

#[test]
fn every_truncation_is_refused() {
    let as_bf16 = hints(Some(DType::Bf16), None, None);
    for name in [
        "floats.safetensors",
        "big_endian_fortran_complex.npy",
        "version2.npy",
        "bfloat16.npy",
        "stored.npz",
        "deflated.npz",
        "zip.pt",
        "legacy.pt",
        "tensor.pb",
    ] {
        let whole = std::fs::read(fixture(name)).unwrap();
        (0..whole.len()).for_each(|len| assert_refused(name, &whole[..len], &as_bf16, ""));
    }
}

#[test]
fn a_snapshot_keeps_every_type_bit_for_bit() {
    let mut random = fastrand::Rng::with_seed(2);
    let bytes: Vec<u8> = (0..300 * 301 * 16).map(|_| random.u8(..)).collect();
    let mut tensors = NamedTensors::new("memory");
    for &dtype in DType::ALL {
        for shape in [&[][..], &[0, 2], &[3], &[301, 300]] {
            let len = shape.iter().product::<usize>() * dtype.size();
            let view =
                TensorView::builder(&bytes[..len], dtype, shape).layout("xba").build().unwrap();
            tensors.insert(format!("{dtype} {shape:?}"), view).unwrap();
        }
    }
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("all.safetensors");
    save_snapshot(&path, &tensors).unwrap();
    let file = TensorFile::open(&path, &Hints::default()).unwrap();
    let report = Comparison::new()
        .criterion("exact:bits=true")
        .unwrap()
        .compare_named(&file.tensors().unwrap(), &tensors)
        .unwrap();
    assert!(report.passed(), "{report}");
    let written = std::fs::read(&path).unwrap();
    assert_eq!(
        safetensors::SafeTensors::deserialize(&written).unwrap().len(),
        4 * DType::ALL.len()
    );

    // A write that fails leaves nothing behind.
    std::fs::create_dir(folder.path().join("taken")).unwrap();
    assert_eq!(
        save_snapshot(folder.path().join("taken"), &tensors).unwrap_err().code(),
        ErrorCode::Io
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    // Only a snapshot is replaced.
    save_snapshot(&path, &tensors).unwrap();
    std::fs::copy(fixture("floats.safetensors"), &path).unwrap();
    let error = save_snapshot(&path, &tensors).unwrap_err();
    assert!(error.to_string().contains("is not a snapshot"), "{error}");
    assert_eq!(
        std::fs::read(&path).unwrap(),
        std::fs::read(fixture("floats.safetensors")).unwrap()
    );
}

#[test]
fn snapshots_of_each_version() {
    let holds_its_values = |name: &str, view: &TensorView| {
        assert_close!(view, TensorView::from_slice(&[1, -2, 3, 4], &[2, 2]).unwrap(), "exact");
        name.parse() == Ok(view.dtype())
    };
    assert_eq!(
        read(&fixture("snapshot-1.safetensors"), &Hints::default(), holds_its_values),
        Ok(vec![true; 4])
    );
    let future = safetensors(r#"{"__metadata__":{"tensorcmp.snapshot":"2"}}"#, 0);
    assert_refused("new.safetensors", &future, &Hints::default(), "needs a later tensorcmp");
}

#[test]
fn two_saves_to_one_file_are_refused() {
    for name in ["legacy.pt", "zip.pt", "stored.npz"] {
        let twice = std::fs::read(fixture(name)).unwrap().repeat(2);
        assert_refused(name, &twice, &Hints::default(), "a second save");
    }
}
