//! NumPy's archives, PyTorch, GGUF and ONNX, against each library's own reading.

use super::*;

fn open(name: &str) -> TensorFile {
    TensorFile::open(fixture(name), &Hints::default()).unwrap()
}

fn names_of_the_values(name: &str) -> Vec<String> {
    let named = |name: &str, view: &TensorView| format!("{name} {}", holds_the_values(name, view));
    read(&fixture(name), &Hints::default(), named).unwrap()
}

fn bytes_with(name: &str, old: &[u8], new: &[u8]) -> Vec<u8> {
    let bytes = std::fs::read(fixture(name)).unwrap();
    let at = bytes.windows(old.len()).rposition(|window| window == old).unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

#[test]
fn each_container_holds_the_values() {
    let state = ["list[0] bf16", "numpy f32", "view f32"];
    assert_eq!(names_of_the_values("zip.pt"), state);
    assert_eq!(names_of_the_values("legacy.pt"), state);
    assert_eq!(names_of_the_values("stored.npz"), ["c f32", "fortran f64"]);
    assert_eq!(names_of_the_values("deflated.npz"), ["c f32", "fortran f64"]);
    assert_eq!(names_of_the_values("tensor.pb"), ["logits f32"]);
    assert_eq!(names_of_the_values("optional.pb"), ["optional f32"]);
    assert_eq!(names_of_the_values("sequence.pb"), ["[0][0] f32", "[0][1] f32", "[1][0] f32"]);
    let nodes = read(&fixture("nodes.onnx"), &Hints::default(), |name, _| name.to_owned());
    assert_eq!(nodes.unwrap(), ["c", "k", "own/f/c", "y/fs", "y/ts[0]"]);
    let plain = ["bfloat16 bf16", "float16 f16", "float32 f32", "float64 f64"];
    assert_eq!(names_of_the_values("split-00001-of-00002.gguf"), plain);
    assert_eq!(names_of_the_values("big_endian.gguf"), plain[1..]);
}

#[test]
fn the_content_tells_the_format() {
    for name in ["zip.pt", "legacy.pt", "deflated.npz", "tensor.pb", "big_endian.gguf"] {
        let bytes = std::fs::read(fixture(name)).unwrap();
        for disguise in ["x", "x.bin", "x.npy", "x.txt"] {
            let found = read_bytes(disguise, &bytes, &Hints::default(), holds_the_values);
            assert!(!found.unwrap().is_empty());
        }
    }
}

#[test]
fn every_quantised_format_to_the_last_bit_and_every_onnx_type() {
    for (name, expected, criterion, count) in [
        ("quantised.gguf", "quantised.expected.npz", "exact:bits=true", 23),
        ("types.onnx", "types.expected.npz", "exact", 3 * 27 + 2),
    ] {
        let (ours, theirs) = (open(name), open(expected));
        let (ours, theirs) = (ours.tensors().unwrap(), theirs.tensors().unwrap());
        let comparison = Comparison::new().criterion(criterion).unwrap();
        let report = comparison.compare_named(&ours, &theirs).unwrap();
        assert!(report.passed() && report.tensors.len() == count, "{report}");
        // One element at a time takes part of a block.
        for ((_, ours), (_, theirs)) in ours.iter().zip(theirs.iter()) {
            let last = [1, ours.shape()[1] - 1];
            assert_eq!(ours.get(&last).map(Value::real), theirs.get(&last).map(Value::real));
        }
    }
}

#[test]
fn a_quantised_tensor_is_judged_by_its_steps() {
    let (ours, theirs) = (open("quantised.gguf"), open("quantised.expected.npz"));
    let theirs = theirs.tensors().unwrap();
    let scaled: Vec<_> = (0..512)
        .map(|k| 1.05 * theirs.get("Q8_0").unwrap().get(&[k / 256, k % 256]).unwrap().real())
        .collect();
    let mut expected = NamedTensors::new("scaled");
    expected.insert("Q8_0", TensorView::from_slice(&scaled, &[2, 256]).unwrap()).unwrap();
    let report = Comparison::new().compare_named(&ours.tensors().unwrap(), &expected).unwrap();
    let tensor = report.tensors.iter().find(|tensor| tensor.name == "Q8_0").unwrap();
    assert!(!tensor.criteria[0].passed && tensor.criteria[0].name == "quantized", "{report}");
}

#[test]
fn faults_of_archives() {
    let member = |packed: u32, len: u32| [packed.to_le_bytes(), len.to_le_bytes()].concat();
    let faults = [
        (bytes_with("stored.npz", &8_f32.to_le_bytes(), &[0; 4]), "CRC"),
        (bytes_with("stored.npz", &member(152, 152), &member(152, 153)), "cannot expand"),
        (bytes_with("stored.npz", &member(152, 152), &member(252, 252)), "overlap"),
        (bytes_with("stored.npz", &[2, 0, 2, 0], &[1, 0, 1, 0]), "does not hold its 1 members"),
        (bytes_with("deflated.npz", &[176, 0, 0, 0, 11], &[0, 0, 0, 1, 11]), "cannot expand"),
        (bytes_with("deflated.npz", &[176, 0, 0, 0, 11], &[0, 1, 0, 0, 11]), "bytes follow"),
    ];
    for (bytes, cause) in faults {
        assert_refused("bad.npz", &bytes, &Hints::default(), cause);
    }
}

#[test]
fn an_archive_of_two_kinds_is_refused() {
    for (old, new) in [(&b"zip/version"[..], b"zip/abc.npy"), (b"zip/version", b"ab/data.pkl")] {
        assert_refused("x.pt", &bytes_with("zip.pt", old, new), &Hints::default(), "also holds");
    }
}

fn onnx_field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let len = [0, 7, 14].map(|shift| (bytes.len() >> shift) as u8 | 128);
    [&[number << 3 | 2][..], &len, &[(bytes.len() >> 21) as u8], bytes].concat()
}

fn onnx_model(graph: &[u8]) -> Vec<u8> {
    [&[8, 9][..], &onnx_field(7, graph)].concat()
}

#[test]
fn a_small_onnx_model_cannot_ask_for_endless_names_or_searches() {
    let branch = |graph: &[u8]| onnx_field(5, &onnx_field(6, graph));
    let node = [onnx_field(2, &[b'y'; 4000]), branch(&b"\x2a\0".repeat(500_000))].concat();
    assert_refused("x.onnx", &onnx_model(&onnx_field(1, &node)), &Hints::default(), "of names");

    // The node has no output to find, and looking for it at each branch would take an hour.
    let model = onnx_model(&onnx_field(1, &branch(b"\x12\0").repeat(500_000)));
    assert_eq!(read_bytes("x.onnx", &model, &Hints::default(), |_, _| ()), Ok(vec![]));
}

#[cfg(target_os = "linux")]
#[test]
fn external_data_is_opened_once_however_it_is_spelt() {
    let tensor = |k: usize| {
        let path = format!("{}once.data", "./".repeat(k));
        let place =
            onnx_field(13, &[onnx_field(1, b"location"), onnx_field(2, path.as_bytes())].concat());
        let name = onnx_field(8, k.to_string().as_bytes());
        onnx_field(5, &[&b"\x10\x02\x70\x01"[..], &name, &place].concat())
    };
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("x.onnx");
    std::fs::write(&path, onnx_model(&[0, 1, 2].map(tensor).concat())).unwrap();
    std::fs::write(folder.path().join("once.data"), [7; 1 << 15]).unwrap();
    let file = TensorFile::open(path, &Hints::default()).unwrap();
    assert_eq!(file.tensors().unwrap().iter().count(), 3);
    assert_eq!(std::fs::read_to_string("/proc/self/maps").unwrap().matches("once.data").count(), 1);
}

#[test]
fn faults_of_gguf() {
    let header = |tensors: u64, pairs: u64, rest: &[u8]| {
        [b"GGUF\x03\0\0\0", &tensors.to_le_bytes()[..], &pairs.to_le_bytes(), rest].concat()
    };
    let tensor = |rank: u32, extent: u64, kind: u32| {
        let (rank, extent, kind) = (rank.to_le_bytes(), extent.to_le_bytes(), kind.to_le_bytes());
        header(1, 0, &[b"\x01\0\0\0\0\0\0\0w", &rank[..], &extent, &kind, &[0; 80]].concat())
    };
    let nested =
        [&[0; 8], &[9, 0, 0, 0][..], &b"\x09\0\0\0\x01\0\0\0\0\0\0\0".repeat(200)].concat();
    let faults = [
        (header(1 << 40, 0, b""), "tensors; the limit is 1000000"),
        (header(0, 1 << 40, b""), "bytes of header or more; the limit"),
        (header(0, 1, &[0xff; 8]), "bytes of header or more; the limit"),
        (header(0, 1, &nested), "levels of nested arrays"),
        (tensor(65, 1, 0), "65 dimensions"),
        (tensor(1, u64::MAX, 0), "overflows"),
        (tensor(1, 1 << 20, 0), "truncated"),
        (tensor(1, 33, 8), "not whole Q8_0 blocks"),
        (tensor(1, 32, 99), r#"tensor "w": its GGUF type 99"#),
        (b"GGUF\x04\0\0\0".to_vec(), "version 4"),
    ];
    for (bytes, cause) in faults {
        assert_refused("bad.gguf", &bytes, &Hints::default(), cause);
    }
}

#[test]
fn truncated_gguf_and_onnx_are_named_so() {
    let folder = TempDir::new().unwrap();
    std::fs::copy(fixture("types.onnx.data"), folder.path().join("types.onnx.data")).unwrap();
    for name in ["quantised.gguf", "types.onnx"] {
        let (whole, path) = (std::fs::read(fixture(name)).unwrap(), folder.path().join(name));
        let read_all = |bytes: &[u8]| {
            std::fs::write(&path, bytes).unwrap();
            let found = read(&path, &Hints::default(), |_, view| view.chunks().count());
            // Writing over a file would wait for the disk.
            std::fs::remove_file(&path).unwrap();
            found
        };
        for len in (64..whole.len() - 64).step_by(61) {
            assert!(read_all(&whole[..len]).unwrap_err().to_string().contains("truncated"));
        }
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_is_cut_short_while_open_is_an_error() {
    const LEN: usize = 1 << 20;
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({LEN},)}}");
    let values = vec![0.1_f32; LEN];
    let whole = [npy(&header, 0), 0.1_f32.to_le_bytes().repeat(LEN)].concat();
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("cut.npy");
    // A cut inside the last page raises no signal.
    for len in [0, whole.len() / 2, whole.len() - 1] {
        std::fs::write(&path, &whole).unwrap();
        let file = TensorFile::open(&path, &Hints::default()).unwrap();
        let tensors = file.tensors().unwrap();
        let view = tensors.get("cut").unwrap();
        assert_eq!(Comparison::new().allclose(view, &values), Ok(true));
        std::fs::File::options().write(true).open(&path).unwrap().set_len(len as u64).unwrap();
        // The zeros that stand in for the lost pages must not agree with themselves.
        let error = Comparison::new().allclose(view, view).unwrap_err();
        assert!(error.to_string().contains("cut.npy: the file was cut short"), "{error}");
        assert_eq!(Comparison::new().compare(view, &values).unwrap_err().code(), ErrorCode::Io);
    }
}
