//! The command, run as a user runs it.

mod extras;
mod reports;
mod setup;
mod surface;

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use tempfile::TempDir;

struct Folder(TempDir);

struct Run {
    code: i32,
    out: String,
    err: String,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tensorcmp"));
    command.current_dir(folder).args(line.split_whitespace());
    command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR").env_remove("TENSORCMP_TIER");
    command
}

fn run(mut command: Command) -> Run {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), out, err }
}

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|x| x.to_le_bytes()).collect()
}

impl Folder {
    /// The `.npy` files hold [[1, 2, 4], [0.5, 0.25, 8]], and `same.bin` holds that too.
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (from, to) in
            [("version1.npy", "f32.npy"), ("bfloat16.npy", "void.npy"), ("empty.npy", "empty.npy")]
        {
            std::fs::copy(
                root().join("crates/tensorcmp-io/tests/fixtures").join(from),
                folder.0.path().join(to),
            )
            .unwrap();
        }
        folder.write("same.bin", &bytes(&[1.0, 2.0, 4.0, 0.5, 0.25, 8.0]));
        folder.write("columns.bin", &bytes(&[1.0, 0.5, 2.0, 0.25, 4.0, 8.0]));
        folder.save("a.safetensors", &[("x", &[1.0, 2.5]), ("y", &[f32::NAN])]);
        folder.save("e.safetensors", &[("x", &[1.0, 2.0]), ("y", &[f32::NAN])]);
        folder.save("x.safetensors", &[("x", &[1.0, 2.0])]);
        folder
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn save(&self, name: &str, tensors: &[(&str, &[f32])]) {
        let data: Vec<_> = tensors.iter().map(|(name, values)| (*name, bytes(values))).collect();
        let views = data.iter().map(|(name, bytes)| {
            (*name, TensorView::new(Dtype::F32, vec![bytes.len() / 4], bytes).unwrap())
        });
        self.write(name, &safetensors::serialize(views, None).unwrap());
    }

    fn run(&self, line: &str) -> Run {
        run(command(self.0.path(), line))
    }

    /// The JSON, once the text and quiet forms have given the same exit code.
    #[track_caller]
    fn expect(&self, code: i32, line: &str) -> Value {
        let [text, quiet, json] =
            ["", "-q", "--json"].map(|flag| self.run(&format!("{line} {flag}")));
        assert_eq!(
            [text.code, quiet.code, json.code],
            [code; 3],
            "{line}\n{}{}",
            text.out,
            text.err
        );
        assert_eq!((&quiet.out[..], &json.err[..], text.err.is_empty()), ("", "", code != 2));
        let report: Value = serde_json::from_str(&json.out).unwrap();
        assert_eq!(report["verdict"], ["pass", "fail", "error"][code as usize]);
        report
    }

    #[track_caller]
    fn refuses(&self, line: &str, code: &str, cause: &str) {
        let error = self.expect(2, line)["error"].take();
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(cause),
            "{error}"
        );
        assert!(self.run(line).err.contains(cause));
    }
}

/// Whatever a released version of the JSON had must still be there.
#[test]
fn json_keeps_every_key_of_schema_1() {
    fn assert_contains(now: &Value, stored: &Value, path: &str) {
        match stored {
            Value::Object(keys) => keys
                .iter()
                .for_each(|(key, stored)| assert_contains(now.get(key).expect(key), stored, key)),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(k, stored)| assert_contains(&now[k], stored, path)),
            Value::Number(x) => assert!(
                (now.as_f64().unwrap() - x.as_f64().unwrap()).abs()
                    <= 1e-6 * x.as_f64().unwrap().abs(),
                "{path}"
            ),
            _ if path == "message" => assert!(now.is_string()),
            _ => assert_eq!(now, stored, "{path}"),
        }
    }
    let folder = Folder::new();
    folder.save(
        "a.safetensors",
        &[
            ("differs", &[1.0, 2.5, 0.0]),
            ("empty", &[]),
            ("extra", &[1.0]),
            ("longer", &[1.0, 2.0]),
        ],
    );
    folder.save(
        "e.safetensors",
        &[("differs", &[1.0, 2.0, 3.0]), ("empty", &[]), ("longer", &[1.0]), ("missing", &[1.0])],
    );
    let now = folder
        .expect(1, "a.safetensors e.safetensors -c allclose:atol=0.1 -c xla -c onednn -c migraphx");
    assert_contains(
        &now,
        &serde_json::from_str(include_str!("../report-schema-1.json")).unwrap(),
        "",
    );
}

#[test]
fn tolerance_flags_set_the_one_criterion() {
    let folder = Folder::new();
    let spec = |code, flags| {
        folder.expect(code, &format!("a.safetensors e.safetensors {flags}"))["tensors"][0]["criteria"][0]["spec"].take()
    };
    assert_eq!(spec(1, "--equal-nan"), "auto:rtol=5e-5,scale=1,equal_nan=true,adaptive=true");
    assert_eq!(spec(1, "--atol 0.5"), "allclose:rtol=0,atol=0.5");
    assert_eq!(spec(0, "--atol 0.5 --equal-nan"), "allclose:rtol=0,atol=0.5,equal_nan=true");
    assert_eq!(
        spec(0, "-c numpy:atol=-1e-3 --rtol 0.3 --equal-nan"),
        "numpy:rtol=0.3,atol=-0.001,equal_nan=true"
    );
    assert_eq!(
        spec(0, "-c torch --rtol 1 --atol 0 --equal-nan --threads 1 --tier scalar"),
        "torch:rtol=1,atol=0,equal_nan=true"
    );
}

#[test]
fn misuse_is_exit_2_with_the_cause() {
    let folder = Folder::new();
    let refuses = |flags: &str, code, cause| {
        folder.refuses(&format!("a.safetensors e.safetensors {flags}"), code, cause)
    };
    refuses("-c xla --rtol 1", "usage", "xla has no rtol, only tolerance, verbose");
    refuses("-c auto --atol 1", "usage", "auto has no atol");
    refuses("-c numpy -c torch --equal-nan", "usage", "needs just one criterion");
    refuses("--atol -1e-3", "invalid_criterion", "not negative");
    refuses("-c cutlas", "invalid_criterion", r#"did you mean "cutlass"?"#);
    refuses("-c onednn:treshold=1", "invalid_criterion", r#"did you mean "threshold"?"#);
    refuses(
        "--dtype flaot32",
        "unknown_dtype",
        r#"a.safetensors: unknown element type "flaot32"; did you mean "float32"?"#,
    );
    refuses("--tier avx3", "usage", r#"did you mean "avx2"?"#);
    refuses("--strcit", "usage", "--strict");
    refuses("--threads many", "usage", "--threads");
    folder.refuses("a.safetensors", "usage", "EXPECTED");
}

#[test]
fn bad_files_are_exit_2_with_their_name() {
    let folder = Folder::new();
    let whole = std::fs::read(folder.0.path().join("e.safetensors")).unwrap();
    folder.write("cut.safetensors", &whole[..whole.len() - 1]);
    folder.save("none.safetensors", &[]);
    folder.refuses(
        "a.safetensors cut.safetensors",
        "invalid_file",
        "cut.safetensors: the file is truncated",
    );
    folder.refuses("absent.npy f32.npy", "io", "absent.npy: cannot be read");
    folder.refuses("none.safetensors none.safetensors", "nothing_to_compare", "none.safetensors");
    folder.refuses(
        "void.npy f32.npy --dtype bf16 -c paddle",
        "unsupported_dtype",
        r#"void.npy against f32.npy: tensor "void": criterion paddle"#,
    );
}

#[test]
fn data_that_does_not_say_is_described_by_flags() {
    let folder = Folder::new();
    folder.refuses("void.npy f32.npy", "missing_dtype", "pass --dtype or --actual-dtype");
    folder.refuses("f32.npy same.bin", "missing_dtype", "pass --dtype or --expected-dtype");
    assert_eq!(
        folder.expect(0, "void.npy f32.npy --dtype bfloat16")["tensors"][0]["actual_dtype"],
        "bf16"
    );
    folder.expect(0, "same.bin f32.npy --dtype f32 --shape 2,3");
    folder.expect(
        0,
        "void.npy columns.bin --dtype f32 --actual-dtype bf16 --shape [2,3] --expected-layout ba",
    );
    folder.expect(1, "same.bin columns.bin --dtype f32 --shape 2x3");
    assert_eq!(
        folder.expect(1, "same.bin f32.npy --dtype f32")["tensors"][0]["verdict"],
        "shape_mismatch"
    );
    folder.refuses(
        "same.bin f32.npy --dtype f32 --shape 4294967296,4294967296",
        "invalid_layout",
        "overflows",
    );
    folder.refuses(
        "same.bin f32.npy --dtype f32 --shape 2,,3",
        "invalid_layout",
        "same.bin: shape",
    );
}

#[test]
fn a_flag_is_never_ignored_in_silence() {
    let folder = Folder::new();
    folder.expect(0, "f32.npy f32.npy --dtype f32 --shape 2,3");
    folder.refuses("f32.npy f32.npy third.npy", "usage", "a comparison takes two paths");
    folder.refuses("f32.npy f32.npy --dtype i32", "usage", "f32.npy: it states its own dtype");
    folder.refuses(
        "same.bin f32.npy --dtype f32 --shape 2,3 --expected-layout ba",
        "usage",
        "--expected-layout ba does not apply",
    );
}

#[test]
fn unpaired_names_fail() {
    let folder = Folder::new();
    assert_eq!(folder.expect(1, "x.safetensors e.safetensors")["tensors"][1]["verdict"], "missing");
    assert_eq!(
        folder.expect(1, "e.safetensors x.safetensors")["tensors"][1]["verdict"],
        "unexpected"
    );
    assert!(
        folder
            .run("x.safetensors e.safetensors")
            .out
            .contains("unpaired  y  missing from x.safetensors")
    );
}

#[test]
fn strict_makes_a_warning_fail() {
    let folder = Folder::new();
    assert_eq!(
        folder.expect(0, "empty.npy empty.npy")["tensors"][0]["warnings"][0]["code"],
        "empty"
    );
    folder.expect(1, "empty.npy empty.npy --strict");
    folder.expect(0, "same.bin f32.npy --dtype f32 --shape 2,3 --strict");
    let itself = folder.expect(1, "f32.npy ./f32.npy --strict");
    assert_eq!(itself["tensors"][0]["warnings"][0]["code"], "same_buffer");
    let own =
        folder.expect(1, "f32.npy same.bin --dtype f32 --shape 2,3 --baseline f32.npy --strict");
    assert_eq!(own["tensors"][0]["warnings"][0]["code"], "same_buffer");
}

#[test]
fn colour_only_when_it_is_wanted() {
    let folder = Folder::new();
    assert!(!folder.run("a.safetensors e.safetensors").out.contains('\x1b'));
    let mut forced = command(folder.0.path(), "a.safetensors e.safetensors");
    forced.env("CLICOLOR_FORCE", "1");
    assert!(run(forced).out.contains("\x1b[31mFAIL"));
}

#[test]
fn a_closed_pipe_keeps_the_exit_code() {
    let folder = Folder::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut piped = command(folder.0.path(), "a.safetensors e.safetensors");
    piped.stdout(Stdio::from(writer));
    let run = run(piped);
    assert_eq!((run.code, &run.err[..]), (1, ""));
}

#[test]
fn inspect() {
    let folder = Folder::new();
    let table = "\
name  type  shape  min  max  NaN  Inf  zeros
x     f32   [2]    1    2.5  0    0    0
y     f32   [1]    -    -    1    0    0
";
    assert_eq!(folder.run("inspect a.safetensors").out, table);
    let report: Value =
        serde_json::from_str(&folder.run("inspect void.npy --dtype bf16 --json").out).unwrap();
    let tensor = json!({"name": "void", "dtype": "bf16", "shape": [2, 3], "elements": 6, "min": 0.25, "max": 8.0, "nan": 0, "inf": 0, "zeros": 0});
    assert_eq!(report, json!({"schema": 1, "tensors": [tensor]}));
    let refused = folder.run("inspect void.npy");
    assert!(refused.code == 2 && refused.err.ends_with("pass --dtype\n"));
}

#[test]
fn criteria_lists_what_the_manual_describes() {
    let folder = Folder::new();
    let (text, manual) = (
        folder.run("criteria").out,
        std::fs::read_to_string(root().join("docs/criteria.md")).unwrap(),
    );
    let listed: Value = serde_json::from_str(&folder.run("criteria --json").out).unwrap();
    assert_eq!(listed["criteria"].as_array().unwrap().len(), tensorcmp::Criterion::all().count());
    for criterion in listed["criteria"].as_array().unwrap() {
        let name = criterion["name"].as_str().unwrap();
        assert!(
            text.contains(&format!("\n{name}\n  ")) && manual.contains(&format!("## `{name}`")),
            "{name}"
        );
    }
    assert!(
        text.contains("|a - e| / (max(|a|, |e|) + 1) <= tolerance")
            && text.contains("tolerance=0.1")
    );
}

#[test]
fn flags_and_a_rules_file_choose_and_pair_tensors() {
    let folder = Folder::new();
    folder.save("m.safetensors", &[("model.x", &[1.0, 2.0]), ("model.y", &[3.0])]);
    let hint = &folder.expect(1, "m.safetensors e.safetensors")["suggestions"][0];
    assert!(hint["message"].as_str().unwrap().contains(r"--rename '^model\.='"));
    let renamed = r"m.safetensors e.safetensors --rename ^model\.=";
    assert_eq!(folder.expect(1, renamed)["summary"]["different"], 1);
    assert_eq!(folder.expect(0, &format!("{renamed} --only x"))["summary"]["ignored"], 1);
    folder.expect(0, &format!("{renamed} --ignore y"));

    folder.write("rules.toml", include_bytes!("../rules-1.toml"));
    let report = folder.expect(0, "m.safetensors a.safetensors --config rules.toml");
    assert_eq!(report["tensors"][0]["criteria"][0]["origin"], "the rule for x, z");

    folder.write("bad.toml", b"version = 1\nignroe = 'x'");
    let refuses = |flags, code, cause| folder.refuses(&format!("{renamed} {flags}"), code, cause);
    refuses("--only z", "nothing_to_compare", r#"a tensor that matches "z""#);
    refuses("--rename x", "usage", "is not REGEX=NEW");
    refuses("--config bad.toml", "usage", "bad.toml: line 2: unknown field");
    refuses("--config absent.toml", "io", "absent.toml: cannot be read");
}

#[test]
fn a_baseline_becomes_the_default_criterion() {
    let folder = Folder::new();
    folder.save("b.safetensors", &[("x", &[1.0, 2.3]), ("y", &[f32::NAN])]);
    let three = "a.safetensors e.safetensors --baseline b.safetensors";
    let report = folder.expect(0, &format!("{three} --equal-nan"));
    assert_eq!(report["tensors"][0]["criteria"][0]["params"]["factor"], 2.0);
    assert!(folder.run(&format!("{three} --only x")).out.contains("would see rel_l2 above 0.27"));
    folder.expect(1, &format!("{three} --only x -c baseline:factor=1.5"));
    folder.expect(0, "same.bin f32.npy --baseline same.bin --dtype f32 --shape 2,3");
    folder.refuses(&format!("{three} -c exact"), "usage", "no criterion that uses it");
    folder.refuses("f32.npy f32.npy -c baseline", "usage", "needs a baseline");
}

#[test]
fn a_junit_file_is_written_whatever_the_outcome_and_never_over_an_input() {
    let folder = Folder::new();
    let written = |code, files| {
        folder.expect(code, &format!("{files} --junit out.xml"));
        std::fs::read_to_string(folder.0.path().join("out.xml")).unwrap()
    };
    assert!(written(0, "f32.npy f32.npy").contains(r#"tests="1" failures="0" errors="0""#));
    assert!(written(1, "x.safetensors e.safetensors").contains(r#"<failure type="missing""#));
    assert!(written(2, "absent.npy f32.npy").contains(r#"<error message="absent.npy: "#));
    folder.refuses("f32.npy void.npy --junit ./void.npy", "usage", "it is an input");
    folder.refuses("f32.npy f32.npy --junit no/out.xml", "io", "no/out.xml: cannot be written");
}

/// With `--junit`, every tensor's report is kept.
#[test]
fn the_text_for_very_many_tensors_lacks_nothing() {
    let folder = Folder::new();
    let save = |file: &str, changes: &[(usize, [f32; 2])]| {
        let own =
            |k: usize| changes.iter().find(|(place, _)| *place == k).map_or([1.0, 2.0], |x| x.1);
        let all = Vec::from_iter((0..5000).map(|k| (format!("h.{k}"), own(k))));
        folder.save(file, &Vec::from_iter(all.iter().map(|(name, own)| (&name[..], &own[..]))));
    };
    save("plain.safetensors", &[]);
    save("copy.safetensors", &[]);
    save(
        "close.safetensors",
        &[(7, [1.000_001, 2.0]), (3000, [1.000_01, 2.0]), (4999, [1.000_002, 2.0])],
    );
    save("wrong.safetensors", &[(7, [1.000_001, 2.0]), (2048, [1.5, 2.0]), (4500, [2.0, 4.0])]);
    save("odd.safetensors", &[(100, [8.0, 16.0]), (2500, [0.0; 2])]);
    save("odd-copy.safetensors", &[(100, [8.0, 16.0]), (2500, [0.0; 2])]);
    for (actual, expected, shown) in [
        ("copy", "plain", "5,000 identical"),
        ("close", "plain", "furthest  h.3000"),
        ("wrong", "plain", "FAIL h.4500"),
        ("odd", "odd-copy", "h.2500"),
    ] {
        let line = format!("{actual}.safetensors {expected}.safetensors");
        let [text, whole] =
            ["", "--junit report.xml"].map(|flag| folder.run(&format!("{line} {flag}")));
        assert_eq!((text.code, &text.out), (whole.code, &whole.out));
        assert!(text.out.contains(shown), "{}", text.out);
    }
}
