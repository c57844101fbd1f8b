//! Folders, shards, and the paths that files give for other files.

use std::fs;

use super::*;

/// A folder with these files. A text that names a fixture stands for its bytes, `w=` for a
/// safetensors file with those tensors, and `->` for a link.
pub(super) fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for &(name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if let Some(names) = text.strip_prefix("w=") {
            let tensor = |name| (name, Stored::new(Dtype::U8, vec![1], &[7]).unwrap());
            fs::write(path, safetensors::serialize(names.split(',').map(tensor), None).unwrap())
        } else if let Some(_target) = text.strip_prefix("->") {
            #[cfg(unix)]
            std::os::unix::fs::symlink(_target, path).unwrap();
            Ok(())
        } else {
            let is_fixture = fixture(text).is_file();
            fs::write(path, if is_fixture { fs::read(fixture(text)).unwrap() } else { text.into() })
        }
        .unwrap();
    }
    folder
}

/// The names, and then `name: cause` for those that cannot be read; or the error.
fn listing(path: impl AsRef<Path>) -> String {
    let list = |file: TensorFile| {
        let tensors = file.tensors()?;
        let unreadable = tensors.unreadable().map(|(name, error)| format!("{name}: {error}"));
        let all: Vec<_> = tensors.iter().map(|(name, _)| name.into()).chain(unreadable).collect();
        Ok(all.join(" "))
    };
    let listed = TensorFile::open(path, &Hints::default()).and_then(list);
    listed.unwrap_or_else(|error| error.to_string())
}

#[track_caller]
pub(super) fn assert_has(listing: String, parts: &[&str]) {
    assert!(parts.iter().all(|part| listing.contains(part)), "{listing}");
}

pub(super) const INDEX: (&str, &str) = (
    "model.safetensors.index.json",
    r#"{"metadata": {}, "weight_map": {"a": "model-00001-of-00002.safetensors",
        "b": "model-00002-of-00002.safetensors"}}"#,
);
pub(super) const FIRST: (&str, &str) = ("model-00001-of-00002.safetensors", "w=a");
pub(super) const SECOND: (&str, &str) = ("model-00002-of-00002.safetensors", "w=b");
pub(super) const CONFIG: (&str, &str) = ("config.json", "{}");

#[test]
fn a_model_folder_is_one_model() {
    let clutter = [
        ("merges.txt", "a b\n1 2\n"),
        ("training_args.bin", "zip.pt"),
        ("onnx/model.onnx", "types.onnx"),
        ("checkpoint-500/model.safetensors", "w=c"),
        ("model.fp16-00001-of-00002.safetensors", "w=c"),
        ("consolidated.00.pth", "zip.pt"),
        ("rng_state_0.pth", "zip.pt"),
        ("tf_model.h5", "\x01"),
    ];
    for weights in [
        &[INDEX, FIRST, SECOND][..],
        &[FIRST, SECOND],
        &[("model.safetensors", "w=a,b"), ("pytorch_model.bin", "zip.pt")],
    ] {
        assert_eq!(listing(folder(&[weights, &[CONFIG]].concat())), "a b");
        if weights.contains(&INDEX) {
            assert_eq!(listing(folder(weights)), "a b");
            assert_eq!(listing(folder(weights).path().join(INDEX.0)), "a b");
            assert_eq!(listing(folder(&[weights, &clutter, &[CONFIG]].concat())), "a b");
        }
    }
    let index = (INDEX.0, r#"{"weight_map": {"a": "x.safetensors", "b": "y.safetensors"}}"#);
    assert_eq!(
        listing(folder(&[index, ("x.safetensors", "w=a"), ("y.safetensors", "w=b")])),
        "a b"
    );
    let dense = ("2_Dense/model.safetensors", "w=c");
    assert_eq!(listing(folder(&[CONFIG, ("model.safetensors", "w=a"), dense])), "2_Dense/c a");
}

#[test]
fn no_file_of_tensors_is_passed_over_in_silence() {
    let (model, x) = (("model.safetensors", "w=a"), "version1.npy");
    let cases: [(&[(&str, &str)], &str); 14] = [
        (
            &[CONFIG, model, ("checkpoint/y.txt", "1\n"), ("checkpoint_1/y.txt", "1\n")],
            "a checkpoint/y checkpoint_1/y",
        ),
        (
            &[CONFIG, model, ("model_1.safetensors", "w=b"), ("model.2.safetensors", "w=c")],
            "a model.2/c model_1/b",
        ),
        (
            &[CONFIG, model, ("vocab_logits.npy", x), ("model.output.npy", x)],
            "a model.output vocab_logits",
        ),
        (
            &[CONFIG, model, ("model.out.safetensors", "w=b"), ("model.txt", "1 2\n")],
            "a model model.out/b",
        ),
        (
            &[CONFIG, ("run.inputs.safetensors", "w=a"), ("run.outputs.txt", "1 2\n")],
            "a run.outputs",
        ),
        (
            &[CONFIG, model, ("original_run/y.txt", "1\n"), ("runs/y.txt", "1\n")],
            "a original_run/y runs/y",
        ),
        (
            &[CONFIG, model, ("onnx/model.onnx", "types.onnx"), ("onnx/out/y.npy", x)],
            "a onnx/out/y",
        ),
        (&[CONFIG, ("inputs.safetensors", "w=a"), ("acts/l1.npy", x)], "a acts/l1"),
        (&[CONFIG, model, ("logits.txt", "1 2\n")], "a logits"),
        (&[CONFIG, model, ("value_head.safetensors", "w=b")], "a value_head/b"),
        (&[model, ("logits", x)], "a logits"),
        (&[model, ("out-of-sample.npy", x)], "model/a out-of-sample"),
        (&[CONFIG, ("rank0-of-2.npy", x), ("rank1-of-2.npy", x)], "rank0-of-2 rank1-of-2"),
        (
            &[FIRST, SECOND, ("model-00000-of-00002.safetensors", "w=c")],
            "a b model-00000-of-00002/c",
        ),
    ];
    for (files, names) in cases {
        assert_eq!(listing(folder(files)), names);
    }
    for name in ["out.npy.gz", "out.f32", "out.pkl", "out.h5", "out.dat", "out.dat.gz"] {
        let listing = listing(folder(&[("in.npy", x), (name, "\x01\x02\x03\x04")]));
        assert_has(listing, &["in out", &format!("{name}: it ")]);
    }
    assert_has(listing(folder(&[CONFIG, model, INDEX, FIRST, SECOND])), &["one of them is stale"]);
}

#[test]
fn other_folders_name_tensors_by_their_paths() {
    let files = [
        ("x.npy", "version1.npy"),
        ("model.safetensors", "w=a"),
        ("deep/er/y.csv", "1,2,3\n"),
        ("both.npz", "stored.npz"),
        ("both.txt", "1\n"),
        ("output_0.pb", "tensor.pb"),
        ("README.txt", "Dumps of run 3, for the record.\n"),
        ("run_config.json", r#"{"a": 1}"#),
        (".DS_Store", "\x01"),
        ("._x.npy", "\x01"),
        (".weight.npy", "version1.npy"),
        ("run.log", "12:00:01 step 1\n12:00:02 step 2\n"),
    ];
    let names = ".weight both.npz/c both.npz/fortran both.txt deep/er/y model/a output_0 x";
    assert_eq!(listing(folder(&files)), names);
    let mixed = folder(&[INDEX, FIRST, SECOND, ("x.npy", "version1.npy")]);
    assert_eq!(listing(mixed), "model.safetensors.index/a model.safetensors.index/b x");
    assert_eq!(listing(folder(&[("model.safetensors", "w=a"), ("sub/x.txt", "1")])), "a sub/x");
}

#[test]
fn a_bad_file_leaves_the_others_readable() {
    let files = [("a.npy", "version1.npy"), ("b.npy", ""), ("c.txt", "1 2\n3 x\n")];
    assert_has(listing(folder(&files)), &["a b: ", "the file is empty", "c.txt: line 2"]);
    let pointer = (SECOND.0, "version https://git-lfs.github.com/spec/v1\n");
    assert_has(listing(folder(&[INDEX, FIRST, pointer])), &["a b: ", SECOND.0, "Git LFS"]);
    assert_has(listing(folder(&[INDEX, FIRST])), &["a b: ", SECOND.0, "cannot be read"]);
    assert_has(listing(folder(&[INDEX, FIRST, (SECOND.0, "w=c")])), &["a c b: ", "is not in"]);
    assert_has(listing(folder(&[CONFIG, FIRST])), &[SECOND.0, "cannot be read"]);
    assert_has(listing(folder(&[CONFIG, SECOND])), &["first shard is missing"]);
    assert_has(listing(folder(&[(INDEX.0, &INDEX.1[..40])])), &["truncated"]);
    let twice = (INDEX.0, r#"{"weight_map": {"a": "x", "b": "./x"}}"#);
    assert_has(listing(folder(&[twice, ("x", "w=a,b")])), &["in two ways"]);
    assert_has(
        listing(folder(&[(INDEX.0, r#"{"weight_map": {"a": "i"}}"#), ("i", INDEX.1)])),
        &["an index"],
    );
}

#[test]
fn what_one_file_decodes_does_not_count_against_the_next() {
    let folder = folder(&[("b.pt", "legacy.pt")]);
    fs::write(folder.path().join("a.txt"), "1\n".repeat(200_000)).unwrap();
    assert_eq!(listing(folder), "a b/list[0] b/numpy b/view");
}

#[test]
fn more_small_files_than_the_heap_keeps() {
    let (folder, header) =
        (folder(&[]), "{'descr': 'u1', 'fortran_order': False, 'shape': (16000,)}");
    for k in 0..1600_usize {
        let bytes = [npy(header, 0), vec![k as u8; 16000]].concat();
        fs::write(folder.path().join(format!("{k}.npy")), bytes).unwrap();
    }
    let holds_its_number = |name: &str, view: &TensorView| {
        let number = Some(Value::Int(name.parse::<i128>().unwrap() % 256));
        view.get(&[0]) == number && view.get(&[15999]) == number
    };
    assert_eq!(read(folder.path(), &Hints::default(), holds_its_number), Ok(vec![true; 1600]));
}

#[cfg(unix)]
#[test]
fn paths_stay_in_their_folder() {
    let outside = folder(&[("secret", "w=a")]);
    let absolute = outside.path().join("secret").display().to_string();
    for shard in ["../secret", "sub/../../secret", &absolute, "link", "up/secret"] {
        let index = serde_json::json!({"weight_map": {"a": shard}}).to_string();
        let links = [("m/link", "->../secret"), ("m/up", "->..")];
        let all = folder(&[("secret", "w=a"), ("m/i.index.json", &index), links[0], links[1]]);
        assert_has(listing(all.path().join("m/i.index.json")), &["outside its folder"]);
    }
    let data = [("data", "types.onnx.data"), ("m/types.onnx.data", "->../data")];
    let all = folder(&[("m/types.onnx", "types.onnx"), data[0], data[1]]);
    assert_has(listing(all.path().join("m/types.onnx")), &["BOOL.raw", "outside its folder"]);
    assert_has(listing(folder(&[("a/loop", "->..")])), &["a link to a folder that holds it"]);

    let cache = folder(&[
        ("model/blobs/1", INDEX.1),
        ("model/blobs/2", "w=a"),
        ("model/blobs/3", "w=b"),
        (&format!("model/snapshots/main/{}", INDEX.0), "->../../blobs/1"),
        (&format!("model/snapshots/main/{}", FIRST.0), "->../../blobs/2"),
        (&format!("model/snapshots/main/{}", SECOND.0), "->../../blobs/3"),
    ]);
    assert_eq!(listing(cache.path().join("model/snapshots/main")), "a b");
}
