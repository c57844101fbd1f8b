//! PyTorch's rarer files, libtorch's, and the accounting of zip archives.

use tensorcmp::Report;

use super::*;

fn bytes_of(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let places: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(old)).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at..][..old.len()].copy_from_slice(new));
    bytes
}

fn compare(actual: &[u8], expected: &[u8]) -> Report {
    let folder = TempDir::new().unwrap();
    let [actual, expected] = [("actual", actual), ("expected", expected)].map(|(name, bytes)| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        TensorFile::open(folder.path().join(name), &Hints::default()).unwrap()
    });
    let exact = Comparison::new().criterion("exact").unwrap();
    exact.compare_named(&actual.tensors().unwrap(), &expected.tensors().unwrap()).unwrap()
}

fn not_compared(report: &Report) -> Vec<&str> {
    report.not_compared.iter().map(|left_out| &left_out.name[..]).collect()
}

#[test]
fn each_file_holds_the_values() {
    let types = ["bfloat16 bf16", "complex32 c64", "float6 f6e3m2"];
    for (name, expected) in [
        ("cpp_tensor", &["0 f32"][..]),
        ("cpp_vector", &["0 f32", "1 bf16"]),
        ("cpp_module", &["fc.weight f32", "mean f64"]),
        ("types_protocol_1", &types),
        ("types_protocol_1_legacy", &types),
    ] {
        let named =
            |name: &str, view: &TensorView| format!("{name} {}", holds_the_values(name, view));
        let found = read(&fixture(&format!("torch/{name}.pt")), &Hints::default(), named);
        assert_eq!(found.unwrap(), expected);
    }
}

#[test]
fn a_lone_tensor_from_cpp_takes_its_files_name_in_a_folder() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("out.pt"), bytes_of("torch/cpp_tensor.pt")).unwrap();
    assert_eq!(read(folder.path(), &Hints::default(), |name, _| name == "out"), Ok(vec![true]));
}

#[test]
fn bookkeeping_is_neither_compared_nor_listed() {
    let file = bytes_of("torch/types_protocol_1.pt");
    let name = b"serialization_id";
    let at = file.windows(name.len()).position(|window| window == name).unwrap();
    let digits =
        at + file[at..].windows(40).position(|x| x.iter().all(u8::is_ascii_digit)).unwrap();
    let other = replaced(&file, &file[digits..][..40], &[b'7'; 40]);
    let report = compare(&replaced(&other, b"types_protocol_1/", b"under_other_name/"), &file);
    assert!(report.passed() && report.not_compared.is_empty(), "{report}");
}

#[test]
fn a_member_that_no_reader_takes_is_unknown() {
    for (old, new) in [(&b"zip/version"[..], &b"zip/results"[..]), (b"zip/version", b"zip/data/77")]
    {
        let file = replaced(&bytes_of("zip.pt"), old, new);
        let (same, name) = (compare(&file, &file), str::from_utf8(&new[4..]).unwrap());
        assert!(same.passed() && not_compared(&same).contains(&name), "{same}");
        for other in [bytes_of("zip.pt"), replaced(&file, b"3\nPK", b"4\nPK")] {
            let report = compare(&file, &other);
            assert!(!report.passed() && report.to_string().contains("--ignore"), "{report}");
        }
    }
}

#[test]
fn bytes_after_an_archive_are_unknown() {
    for name in ["zip.pt", "stored.npz"] {
        let longer = [&bytes_of(name)[..], b"0.5"].concat();
        assert_refused(name, &longer, &Hints::default(), "3 bytes from byte");
    }
}

#[test]
fn names_must_be_utf8() {
    for (name, old, new) in [
        ("stored.npz", &b"c.npy"[..], &b"\xff.npy"[..]),
        ("zip.pt", b"view", b"vie\xff"),
        ("legacy.pt", b"view", b"vie\xfe"),
    ] {
        assert_refused(name, &replaced(&bytes_of(name), old, new), &Hints::default(), "not UTF-8");
    }
}

#[test]
fn what_no_tensor_views_is_listed() {
    for name in ["zip.pt", "legacy.pt"] {
        let report = compare(&bytes_of(name), &bytes_of(name));
        assert!(report.passed() && not_compared(&report) == ["view (storage)"], "{report}");
    }
}
