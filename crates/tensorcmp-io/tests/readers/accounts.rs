//! What becomes of all that is in two inputs besides their tensors.

use tensorcmp::{Report, Rules, Verdict};

use super::{folders::*, *};

type Files<'a> = &'a [(&'a str, &'a str)];

const INPUT: (&str, &str) = ("input.npy", "version1.npy");
const MODEL: (&str, &str) = ("model.safetensors", "w=a");

fn compare_paths(paths: [&Path; 2], hints: &Hints, rules: Rules) -> Report {
    let compare = || {
        let [actual, expected] = paths.map(|path| TensorFile::open(path, hints));
        let (actual, expected) = (actual?, expected?);
        let (a, e, comparison) = (actual.tensors()?, expected.tensors()?, Comparison::new());
        let comparison = comparison.rules(rules);
        let report = comparison.compare_named(&a, &e)?;
        let verdict = report.error.clone().map_or(Ok(report.passed()), Err);
        assert_eq!(comparison.allclose_named(&a, &e), verdict);
        Ok::<_, Error>(report)
    };
    compare().unwrap_or_else(Report::from)
}

fn compare(actual: Files, expected: Files) -> Report {
    let folders = [actual, expected].map(folder);
    compare_paths(folders.each_ref().map(TempDir::path), &Hints::default(), Rules::new())
}

fn left_out(report: &Report) -> String {
    report.not_compared.iter().map(|x| &x.name[..]).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_unknown_file_must_be_the_same_on_both_sides() {
    for name in ["z/c/0.0", "m.pdparams", "x.npy.zst", "out.data", "out.h5", "out.bin", ".out"] {
        for (one, other) in [("\x01\x02", "\x01\x03"), ("1 2\n3 x\n", "1 2\n4 x\n"), ("", "\x01")] {
            let same = compare(&[INPUT, (name, one)], &[INPUT, (name, one)]);
            assert!(same.passed() && left_out(&same) == name, "{same}");
            assert_has(same.to_string(), &["not compared", name]);
            for expected in [&[INPUT, (name, other)][..], &[INPUT]] {
                let folders = [&[INPUT, (name, one)][..], expected].map(folder);
                let paths = folders.each_ref().map(TempDir::path);
                let report = compare_paths(paths, &Hints::default(), Rules::new());
                assert_has(report.error.unwrap().to_string(), &[name, "--ignore"]);
                let rules = Rules::new().ignore(name).unwrap();
                assert!(compare_paths(paths, &Hints::default(), rules).passed());
            }
        }
    }
}

#[test]
fn known_kinds_may_differ_and_are_listed() {
    let names = ".git/ README.md kernel.cu run_config.json slurm-12.out stdout.txt train.log";
    let paths = names.replace(".git/", ".git/HEAD");
    let with = |text| paths.split(' ').map(|name| (name, text)).chain([INPUT]).collect::<Vec<_>>();
    for expected in [with("step 1 took 3 s\nstep 2 took 4 s\n"), vec![INPUT]] {
        let report = compare(&with("step 1 took 5 s\nstep 2 took 6 s\n"), &expected);
        assert!(report.passed(), "{report}");
        assert_eq!(left_out(&report), names);
    }
    let tables = compare(&[INPUT, ("out.log", "1 2\n")], &[INPUT, ("out.log", "1 3\n")]);
    assert_eq!(tables.verdict, Verdict::Fail);
}

#[cfg(unix)]
#[test]
fn a_file_that_cannot_be_opened_or_named_is_an_error() {
    use std::os::unix::ffi::OsStrExt;
    for name in ["out", "README.md", "x.log", "optimizer.pt", "onnx/model.onnx"] {
        let files = [CONFIG, MODEL, (name, "->nowhere")];
        assert_has(compare(&files, &files).error.unwrap().to_string(), &[name, "cannot be read"]);
    }
    let folders = [b"\xfe.txt", b"\xff.txt"].map(|name| {
        let folder = folder(&[INPUT]);
        std::fs::write(folder.path().join(std::ffi::OsStr::from_bytes(name)), "1").unwrap();
        folder
    });
    let report =
        compare_paths(folders.each_ref().map(TempDir::path), &Hints::default(), Rules::new());
    assert_has(report.error.unwrap().to_string(), &["not UTF-8"]);
}

#[test]
fn a_damaged_file_of_tensors_is_an_error_even_on_both_sides() {
    for file in [("out.npy", ""), ("out.safetensors", "version https://git-lfs.github.com/spec/v1")]
    {
        assert_eq!(compare(&[INPUT, file], &[INPUT, file]).verdict, Verdict::Error);
    }
}

#[test]
fn an_export_in_a_model_folder_counts_only_against_another_model_folder() {
    let by_products = [("checkpoint-500/model.safetensors", "w=c"), ("model.onnx", "types.onnx")];
    let whole = [&[CONFIG, MODEL, ("mmproj.gguf", "big_endian.gguf")][..], &by_products].concat();
    assert_eq!(compare(&whole, &[CONFIG, MODEL]).verdict, Verdict::Fail);
    let report = compare(&whole, &whole[..3]);
    assert!(report.passed() && report.tensors.len() == 4, "{report}");
    assert_has(left_out(&report), &by_products.map(|(name, _)| name));

    let folder = folder(&whole);
    let paths = [folder.path(), &folder.path().join(MODEL.0)];
    let report = compare_paths(paths, &Hints::default(), Rules::new());
    assert!(report.passed(), "{report}");
    assert_has(left_out(&report), &["mmproj/float32", "mmproj/tokens"]);
}

#[test]
fn a_model_folder_stands_for_its_weights_against_a_file() {
    let others = [
        ("eval_results.json", r#"{"loss": 0.5}"#),
        ("assets/logo.png", "\x01"),
        ("latest", "step5"),
    ];
    let folder = folder(&[&[CONFIG, MODEL][..], &others].concat());
    let paths = [folder.path(), &folder.path().join(MODEL.0)];
    let report = compare_paths(paths, &Hints::default(), Rules::new());
    assert!(report.passed(), "{report}");
    assert_has(left_out(&report), &others.map(|(name, _)| name));
    assert_eq!(compare(&[CONFIG, MODEL, others[0]], &[CONFIG, MODEL]).verdict, Verdict::Error);
}

#[test]
fn free_form_json_in_a_folder_is_unknown_unless_its_format_is_given() {
    let with = |text| [INPUT, ("m.json", text), ("l.json", "[1, 2]")];
    let same = compare(&with(r#"{"best": NaN}"#), &with(r#"{"best": NaN}"#));
    assert!(same.passed() && same.tensors.len() == 2, "{same}");
    let folders =
        [r#"{"loss": 0.5}"#, r#"{"loss": 0.500000000001}"#].map(|text| folder(&with(text)));
    let (paths, mut hints) = (folders.each_ref().map(TempDir::path), Hints::default());
    assert_has(
        compare_paths(paths, &hints, Rules::new()).error.unwrap().to_string(),
        &["m.json", "--format json"],
    );
    hints.format = Some("json".into());
    assert!(compare_paths(paths, &hints, Rules::new()).passed());
}

#[test]
fn only_the_counterpart_says_whether_a_format_has_a_place_for_something() {
    let (other, gguf) = (("x.gguf", "big_endian.gguf"), ("m.gguf", "big_endian.gguf"));
    let report = compare(&[other, gguf], &[other, ("m.safetensors", "w=float16")]);
    assert_has(left_out(&report), &["m/tokens"]);
    assert!(!left_out(&compare(&[other, gguf], &[other])).contains("m/tokens"));
}

#[test]
fn a_title_with_a_number_may_be_absent_but_not_different() {
    for title in ["Llama 3.1 output", "Infinity norm test", "the shape is [2,3]"] {
        let titled = format!("{title}\n1 2 3\n4 5 6\n");
        let report = compare(&[("x.txt", &titled)], &[("x.txt", "1 2 3\n4 5 6\n")]);
        assert!(report.passed() && !report.not_compared.is_empty(), "{report}");
    }
    let [one, other] = ["loss 0.5 at the end\n1\n", "loss 0.9 at the end\n1\n"];
    assert!(!compare(&[("x.txt", one)], &[("x.txt", other)]).passed());
}

#[test]
fn a_tensor_in_two_shards_must_be_the_same_in_both() {
    let (plain, doubled) = ([INDEX, FIRST, SECOND], folder(&[INDEX, FIRST, (SECOND.0, "w=a,b")]));
    let compare =
        || compare_paths([doubled.path(), folder(&plain).path()], &Hints::default(), Rules::new());
    assert!(compare().passed());
    let shard = doubled.path().join(SECOND.0);
    let mut bytes = std::fs::read(&shard).unwrap();
    let place_of_a = bytes.len() - 2;
    bytes[place_of_a] += 1;
    std::fs::write(shard, bytes).unwrap();
    assert_has(compare().error.unwrap().to_string(), &["\"a\"", "in two shards"]);
}

#[test]
fn bytes_that_a_reader_leaves_are_unknown() {
    let original = fixture("quantised.gguf");
    let folder = folder(&[]);
    let [padded, longer] =
        [("padded", [0; 4]), ("longer", [0, 0, 0x80, 0x3f])].map(|(name, end)| {
            let path = folder.path().join(name);
            std::fs::write(&path, [std::fs::read(&original).unwrap(), end.into()].concat())
                .unwrap();
            compare_paths([&path, &original], &Hints::default(), Rules::new())
        });
    assert!(padded.passed(), "{padded}");
    assert_has(longer.error.unwrap().to_string(), &["longer: ", "belong to nothing"]);
}

#[test]
fn a_given_format_settles_the_reading() {
    let folder = folder(&[("digits", "1 2\n"), ("x.npy", "version1.npy"), ("d/out.data", "1 2\n")]);
    let lens = |name: &str, format: &str| {
        let mut hints = hints(Some(DType::U8), None, None);
        hints.format = Some(format.into());
        read(&folder.path().join(name), &hints, |_, view| view.len()).map_err(|e| e.to_string())
    };
    assert_eq!([lens("digits", "raw"), lens("digits", "csv")], [Ok(vec![4]), Ok(vec![2])]);
    assert_eq!(lens("d", "raw"), Ok(vec![4]));
    assert!(lens("x.npy", "raw").unwrap()[0] > 128);
    assert_has(lens("x.npy", "gguf").unwrap_err(), &["x.npy", "does not start as a GGUF"]);
    assert_has(lens("x.npy", "ggfu").unwrap_err(), &["did you mean \"gguf\""]);
    assert_has(lens("d", "model").unwrap_err(), &["no model's weights"]);
}

#[test]
fn a_tensorflow_graph_is_named() {
    let node = [&b"\x0a\x50"[..], &[b'x'; 0x50], b"\x12\x05Const"].concat();
    let graph = [&[0x0a, node.len() as u8][..], &node].concat();
    let saved =
        [&[0x08, 1, 0x12, graph.len() as u8 + 2, 0x12, graph.len() as u8][..], &graph].concat();
    for bytes in [graph, saved] {
        assert_refused("frozen.pb", &bytes, &Hints::default(), "TensorFlow");
    }
}
