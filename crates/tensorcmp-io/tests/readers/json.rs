//! JSON: lists as tensors, objects as their names, and Polygraphy's files.

use std::fs;

use super::{
    text::{assert_looks_for_interrupts, compare, not_compared, passes},
    *,
};

fn describe(name: &str, view: &TensorView) -> String {
    format!("{name} {} {:?}", view.dtype(), view.shape())
}

fn described(name: &str, text: &str) -> String {
    read_bytes(name, text.as_bytes(), &Hints::default(), describe).unwrap().join(", ")
}

#[test]
fn a_list_is_one_tensor() {
    let text = "[[1, 2.0, 4e0],\r\n\t[0.5,0.25 , 8]]\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16] {
        let found = read_bytes("x.json", &bytes, &Hints::default(), holds_the_values);
        assert_eq!(found, Ok(vec![DType::F64]));
    }
    let hints = hints(Some(DType::F16), Some(&[2, 3]), None);
    let found = read_bytes("x.json", b"[1, 2, 4, 0.5, 0.25, 8]", &hints, holds_the_values);
    assert_eq!(found, Ok(vec![DType::F16]));

    let all = |_: &str, view: &TensorView| [0, 1, 2].map(|k| view.get(&[k]).unwrap());
    let three = |text: &str| read_bytes("x.json", text.as_bytes(), &Hints::default(), all).unwrap();
    let [nan, above, below] = three("[NaN, Infinity, -Infinity]")[0].map(Value::real);
    assert!(nan.is_nan() && above == f64::INFINITY && below == -above);
    let integers = [(1 << 60) + 7, u64::MAX.into(), 1].map(Value::Int);
    assert_eq!(three("[1152921504606846983, 18446744073709551615, true]"), [integers]);
}

#[test]
fn objects_name_their_values_as_python_does() {
    for (text, description) in [
        ("1.5", "x f64 []"),
        ("[]", "x f64 [0]"),
        ("[[1], [2, 3]]", "[0] i64 [1], [1] i64 [2]"),
        (r#"{"a": {"b": [true], "\u00e9": 1}, "c": {}}"#, "a.b bool [1], a.é i64 [], c f64 [0]"),
        (r#"{"a": [{"b": 0.5}, "x", null, [[]]]}"#, "a[0].b f64 [], a[3] f64 [1, 0]"),
        (r#"{"": [1, [2]]}"#, "[''][0] i64 [], [''][1] i64 [1]"),
    ] {
        assert_eq!(described("x.json", text), description);
    }
    assert_eq!(described("x.out", r#" {"a": [1, 2]}"#), "a i64 [2]");
    assert_eq!(described("x.jsonl", "[1, 2]\n[3, 4]\n"), "x i64 [2, 2]");
    assert_eq!(described("x.jsonl", "{\"a\": 1}\n{\"a\": 2}\n"), "[0].a i64 [], [1].a i64 []");
}

#[test]
fn strings_and_nulls_must_be_equal() {
    let with = |value: &str| format!(r#"{{"w": [1], "s": {value}}}"#);
    let values =
        [r#""0.5""#, r#""0.9""#, r#"["a", "b"]"#, r#"["ab"]"#, "null", "[null]", "[]", "1"];
    for (one, other) in values.iter().flat_map(|one| values.map(|other| (*one, other))) {
        assert_eq!(passes("x.json", &with(one), &with(other)), one == other, "{one} {other}");
    }
    assert!(passes("x.json", &with(r#""\u00e9\/\\""#), &with(r#""é/\\""#)));
    assert!(!passes("x.json", &with(r#""x""#), r#"{"w": [1]}"#));
    assert_eq!(not_compared(&compare("x", &with(r#""x""#), "1").unwrap()), ["s"]);
}

#[test]
fn faults_name_their_cause() {
    let (deep, long) = ("[".repeat(100_000), format!(r#"{{"{}": 1}}"#, "k".repeat(5000)));
    for (text, cause) in [
        ("{\"a\": 1,\n\"\\u0061\": 2}", r#"line 2: the key "a" is in its object twice"#),
        (r#"{"a.b": 1, "a": {"b": 2}}"#, r#"would be named "a.b""#),
        ("[0.5, 1152921504606846983]", "no element type holds"),
        ("[18446744073709551617]", "no element type holds"),
        ("[1000000000000000000000000000000000000000000]", "no element type holds"),
        ("[1e999]", "too large for f64"),
        ("[1, 2", "truncated"),
        (r#"{"a": "b"#, "truncated"),
        ("[1 2]", "where ',' should be"),
        ("[1, ]", "where a value should be"),
        ("[1, ...]", "cut short"),
        ("[1]\n[2]", "line 2: more follows"),
        (r#"{"\ud800": 1}"#, "not valid Unicode"),
        (&deep, "levels of nesting"),
        (&long, "bytes in a key"),
    ] {
        assert_refused("bad.json", text.as_bytes(), &Hints::default(), cause);
    }
    assert_refused("bad.json", b"{\"\xff\": 1}", &Hints::default(), "not valid Unicode");
}

#[test]
fn polygraphy_pairs_up_whatever_the_runner() {
    let text = |name| fs::read_to_string(fixture(&format!("polygraphy_{name}.json"))).unwrap();
    let (onnxrt, trt) = (text("onnxrt"), text("trt"));
    assert_eq!(described("x.json", &trt), "y f32 [2, 3], z f32 [2, 3]");
    assert_eq!(
        not_compared(&compare("x.json", &trt, &onnxrt).unwrap()),
        ["runner_name", "runtime"]
    );
    let swapped = onnxrt.replace("\"y\"", "\"@\"").replace("\"z\"", "\"y\"").replace('@', "z");
    assert!(!compare("x.json", &trt, &swapped).unwrap().passed());

    let named = |name: &str, view: &TensorView| (name.to_owned(), holds_the_values(name, view));
    let inputs = read(&fixture("polygraphy_inputs.json"), &Hints::default(), named);
    assert_eq!(inputs, Ok(vec![("x".into(), DType::F32)]));
    let first =
        |name: &str, view: &TensorView| format!("{name} {}", view.get(&[0, 0]).unwrap().real());
    let many = read(&fixture("polygraphy_many.json"), &Hints::default(), first).unwrap();
    assert_eq!(many, ["runner0[0].y 1", "runner0[1].y 2", "runner1[0].y 1", "runner1[1].y 3"]);

    for (start, cause) in [("k05!", "not in base64"), ("AAAA", r#"tensor "y": it does not start"#)]
    {
        assert_refused(
            "bad.json",
            onnxrt.replace("k05V", start).as_bytes(),
            &Hints::default(),
            cause,
        );
    }
}

#[test]
fn long_json_can_be_interrupted_anywhere() {
    let numbers = "0.123456789012345678, ".repeat(150_000);
    assert_looks_for_interrupts("x.json", &format!(r#"{{"a": [{numbers}1]}}"#));
}
