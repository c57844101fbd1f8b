//! `--where`, `--atol-from`, `--before`, `--precision` and `--allow`.

use safetensors::{Dtype, tensor::TensorView};
use serde_json::json;

use super::{Folder, bytes};

/// Actual's last element is 9, and not 8.
const LAST: &str = "last.bin f32.npy --dtype f32 --shape 2,3";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("last.bin", &bytes(&[1.0, 2.0, 4.0, 0.5, 0.25, 9.0]));
    folder
}

#[test]
fn a_mask_is_read_in_its_own_type_and_shape() {
    let folder = folder();
    folder.expect(1, LAST);
    for (name, content, compared) in [
        ("m.txt", &b"1 1 1\n1 0 0\n"[..], 4),
        ("m.txt", b"True True False\nTrue True False\n", 4),
        ("mask", b"True\nFalse\n", 3),
        ("m.csv", b"true,true,true\ntrue,true,false\n", 5),
        ("m.txt", b"1.000000000000000000e+00\n0.000000000000000000e+00\n", 3),
        ("m.txt", b"tensor([[ True,  True, False]])\n", 4),
        ("m.txt", b"1\n1\n1\n1\n1\n0\n", 5),
        ("m.json", b"[true, false]", 3),
        ("m.bin", &[1, 0], 3),
        ("m.bin", &[0, 1, 1, 1, 1, 0], 4),
    ] {
        folder.write(name, content);
        let report = folder.expect(0, &format!("{LAST} --where {name}"));
        assert_eq!(report["tensors"][0]["compared"], compared, "{}", content.escape_ascii());
    }
    folder.write("m.txt", b"0 1");
    let failure = folder.expect(1, &format!("{LAST} --where m.txt"));
    assert_eq!(failure["tensors"][0]["worst"][0]["index"], json!([1, 2]));

    folder.write("m.csv", b"1,1\n1,1\n1,0\n");
    folder.expect(0, "last.bin same.bin --dtype f32 --shape 3,2 --format raw --where m.csv");
}

#[test]
fn a_mask_that_does_not_fit_is_refused() {
    let folder = folder();
    let refuses = |content: &[u8], code, cause| {
        folder.write("m.txt", content);
        folder.refuses(&format!("{LAST} --where m.txt"), code, cause);
    };
    refuses(b"1 0 1", "shape_mismatch", "[3]");
    refuses(b"1\n2\n", "invalid_file", r#"m.txt: line 2: bool cannot hold "2""#);
    folder.refuses(&format!("{LAST} --where f32.npy"), "unsupported_dtype", "f32");
    folder.refuses(&format!("{LAST} --where absent.npy"), "usage", "absent.npy");

    folder.write("m.bin", &[1, 1, 1, 1, 1, 0]);
    let columns = "columns.bin f32.npy --dtype f32 --shape 2,3 --layout ba";
    folder.refuses(&format!("{columns} --where m.bin"), "shape_mismatch", "[6]");
}

#[test]
fn masks_go_by_name_or_to_all_that_they_fit() {
    let folder = Folder::new();
    let save = |file, last: f32, mask_name| {
        let (values, flags) = (bytes(&[1.0, last]), [1, 0]);
        let floats = TensorView::new(Dtype::F32, vec![2], &values).unwrap();
        let mut all = vec![(mask_name, TensorView::new(Dtype::BOOL, vec![2], &flags).unwrap())];
        all.extend(
            ["x", "y"].map(|name| (name, floats.clone())).into_iter().filter(|_| last > 0.0),
        );
        folder.write(file, &safetensors::serialize(all, None).unwrap());
    };
    save("a", 3.0, "valid");
    save("e", 2.0, "valid");
    save("any", 0.0, "mask");
    save("own", 0.0, "x");
    folder.expect(1, "a e");
    folder.expect(0, "a e --where valid");
    folder.expect(0, "a e --where any");
    assert_eq!(folder.expect(1, "a e --where own")["summary"]["different"], 1);
    folder.expect(0, "a e --where own --ignore y");
    folder.refuses("a e --where vaild", "usage", "vaild");
}

#[test]
fn tolerances_are_read_in_their_own_type_and_shape() {
    let folder = folder();
    folder.write("columns.txt", b"0 0 1.5");
    folder.write("tight.txt", b"1 1 1\n1 1 0.5\n");
    folder.write("all.bin", &[0.0, 0.0, 0.0, 0.0, 0.0, 1.0].map(f64::to_le_bytes).concat());
    let with = |flags| format!("{LAST} --atol-from {flags}");
    let report = folder.expect(0, &with("columns.txt"));
    assert_eq!(report["tensors"][0]["criteria"][0]["name"], "allclose");
    assert_eq!(folder.expect(1, &with("tight.txt"))["tensors"][0]["criteria"][0]["margin"], 2.0);
    folder.expect(0, &with("tight.txt --rtol 0.1"));
    folder.expect(0, &with("f32.npy"));
    folder.expect(0, &with("all.bin --atol-dtype f64"));

    folder.write("negative.txt", b"0 -1 0");
    folder.refuses(&with("negative.txt"), "usage", "negative");
    folder.refuses(&with("all.bin"), "missing_dtype", "pass --atol-dtype");
    folder.refuses(&with("f32.npy --atol-dtype f64"), "usage", "--atol-dtype f64 does not apply");
    folder.refuses(&with("columns.txt --atol 1"), "usage", "atol");
    folder.refuses(&with("columns.txt -c xla"), "usage", "no criterion");
    folder.refuses(&format!("{LAST} --atol-dtype f64"), "usage", "--atol-from");
}

#[test]
fn before_is_described_as_actual_is() {
    let folder = Folder::new();
    let before = bytes(&[1.0, 2.0, 4.0, 0.5, 0.25, 8.0].map(|x| x * 1.000_01));
    folder.write("before.bin", &before);
    folder.write("unchanged.bin", &before);
    let line =
        |actual, more| format!("{actual} f32.npy --actual-dtype f32 --actual-shape 2,3 {more}");
    folder.expect(0, &line("unchanged.bin", ""));
    folder.expect(1, &line("unchanged.bin", "--before before.bin"));
    folder.expect(0, &line("same.bin", "--before before.bin"));
    let itself = folder.expect(1, &line("before.bin", "--before ./before.bin"));
    assert!(itself["tensors"][0]["findings"][0]["message"].to_string().contains("same memory"));
}

#[test]
fn precision_and_allow_set_the_one_criterion() {
    let folder = folder();
    folder.save("rounded", &[("x", &[1.0005, 2.001])]);
    folder.expect(1, "rounded x.safetensors");
    folder.expect(0, "rounded x.safetensors --precision tf32");
    folder.expect(0, &format!("{LAST} -c exact --allow 0.2"));
    folder.expect(1, &format!("{LAST} -c exact --allow 0.1"));

    let refuses = |flags, code, cause| folder.refuses(&format!("{LAST} {flags}"), code, cause);
    refuses("--allow 5%", "invalid_criterion", "--allow must be a number");
    refuses("--allow -0.1", "invalid_criterion", "allow");
    refuses("--allow 0.1 -c xla", "usage", "xla has no allow");
    refuses("--precision tf23", "unknown_dtype", "--precision: unknown element type");
    refuses("--precision f32 -c exact", "usage", "exact has no precision");
    let listed = folder.run("criteria").out;
    assert!(listed.contains("\n    allow") && listed.contains("\n    precision"));
}

#[test]
fn a_rules_file_gives_each_name_its_own_mask_share_and_precision() {
    let folder = Folder::new();
    let save = |file, [last, gain]: [f32; 2]| {
        let (stray, rounded) = (bytes(&[1.0, last]), bytes(&[gain, 2.0 * gain]));
        let floats = |bytes| TensorView::new(Dtype::F32, vec![2], bytes).unwrap();
        let all = [
            ("valid", TensorView::new(Dtype::BOOL, vec![2], &[1, 0]).unwrap()),
            ("padded", floats(&stray)),
            ("codes", floats(&stray)),
            ("product", floats(&rounded)),
        ];
        folder.write(file, &safetensors::serialize(all, None).unwrap());
    };
    save("a", [3.0, 1.0005]);
    save("e", [2.0, 1.0]);
    let mut rules = String::from("version = 1\n");
    for (name, keys, different) in [
        ("padded", "where = 'valid'", 2),
        ("codes", "criterion = 'exact'\nallow = 0.5", 1),
        ("product", "precision = 'tf32'", 0),
    ] {
        rules += &format!("[[rule]]\nmatch = '{name}'\n{keys}\n");
        folder.write("rules.toml", rules.as_bytes());
        let report = folder.expect(i32::from(different > 0), "a e --config rules.toml");
        assert_eq!(report["summary"]["different"], different, "{name}");
    }
}

#[test]
fn indices_are_judged_by_their_scores() {
    let folder = folder();
    folder.write("scores.txt", b"0.5 0.25 0.25\n1 2 3\n");
    folder.write("expected.txt", b"0 1\n2 1\n");
    folder.write("tied.txt", b"2 0\n1 2\n");
    folder.write("wrong.txt", b"0 1\n2 0\n");
    folder.expect(0, "tied.txt expected.txt --scores scores.txt");
    folder.expect(1, "tied.txt expected.txt --scores scores.txt -c topk:ordered=true");
    let report = folder.expect(1, "wrong.txt expected.txt --scores scores.txt");
    assert_eq!(report["tensors"][0]["findings"][0]["code"], "wrong_choice");
    folder.refuses("tied.txt expected.txt --scores last.bin", "missing_dtype", "such as .npy");
}
