//! Text: ordinary variations read like the clean file, and ambiguous ones name their cause.

use super::*;

fn values(text: &str, hints: &Hints) -> (DType, Vec<Value>) {
    let all = |_: &str, view: &TensorView| {
        (view.dtype(), (0..view.len()).map(|k| view.get(&[k]).unwrap()).collect())
    };
    read_bytes("x.txt", text.as_bytes(), hints, all).unwrap().remove(0)
}

#[test]
fn ordinary_variations() {
    let clean = "1 2 4\n0.5 0.25 8\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{clean}").encode_utf16().flat_map(unit).collect()
    };
    let texts = [
        clean,
        "1.000000000000000000e+00 2.0E0 4.\n5e-1 .25 +8",
        "\u{feff}1,2,4\r\n0.5,0.25,8\r\n",
        "1;2;4\r0.5;0.25;8\r\x1a",
        "  1\t2\t4\n\n \n  0.5\t0.25\t8\t\n",
        "\t1\t\t2\t\t4\n\t0.5\t\t0.25\t\t8\n",
        "1, 2, 4,\n0.5,\t0.25 , 8,\n",
        "# 2 3\n% b\n// 4\n1 2 4 # first, 1\n#INFO\n0.5 0.25 8// second\n",
        "2024-01-05 2x3\n1 2 4\n0.5 0.25 8\n",
        "Layer 3 output\n1 2 4\n0.5 0.25 8\n",
        "Results, 2024,\n,,\n\"x, m\",y2,z\n1,2,4\n0.5,0.25,8\n,,\n",
        "sep=;\na;b;c\n1;2;4\n0,5;0,25;8\n",
        "1,0 2,0 4,0\n0,5 0,25 8,0\n",
        "\"1\",\"2\",\"4\"\n\"0,5\",\"0,25\",\"8\"\n",
        ",a,b,c\n,1,2,4\n,0.5,0.25,8\n",
        ",0,1,2\n0,1.0,2.0,4.0\n1,0.5,0.25,8.0\n",
        "\"\",\"a\",\"b\",\"c\"\n\"one\",1,2,4\n\"two\",0.5,0.25,8\n",
        "0x1p+0 0X1P1 0x8p-1\n0x1p-1 0x0.4p0 0x1.0000000000000p+3\n",
        "1.0D+00 2d0 0.4D1\n0.5 0.25 8\n",
        " (1e+00+0e+00j)  (2+0j) (4-0j)\n(0.5+0j) 0.25 8\n",
    ];
    let encoded =
        [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), b"\xe9t\xe9\n1 2 4\n.5 .25 8".into()];
    for bytes in texts.map(Vec::from).into_iter().chain(encoded) {
        let found = read_bytes("x", &bytes, &Hints::default(), holds_the_values);
        assert!(found.is_ok(), "{}: {found:?}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn spellings_and_types() {
    let plain = |text| values(text, &Hints::default());
    let reals = |text| plain(text).1.into_iter().map(Value::real).collect::<Vec<_>>();
    let nans = reals("nan -nan NaN -nan(ind) nan(0x1) 1.#QNAN0 -1.#IND00 NaNQ");
    assert!(nans.len() == 8 && nans.iter().all(|x| x.is_nan()));
    assert_eq!(reals("inf +INF Infinity 1.#INF00 ∞"), [f64::INFINITY; 5]);
    assert_eq!(reals("-inf\n-1.#INF\n−∞"), [f64::NEG_INFINITY; 3]);
    let ends = reals("0x1.fffffffffffffp+1023 -0x0.0000000000001p-1022 0x1.00000000000008001p0");
    assert_eq!(ends, [f64::MAX, -5e-324, 1_f64.next_up()]);
    assert_eq!(reals("1,234.5;−2"), [1234.5, -2.0]);
    assert_eq!(reals("1.234,5;1,234"), [1234.5, 1.234]);
    assert_eq!(reals("Run 3\n0.5\n"), [0.5]);
    assert_eq!(reals("1,05\n2,5\n"), [1.05, 2.5]);
    assert_eq!(
        plain("9007199254740993 TRUE"),
        (DType::I64, [(1 << 53) + 1, 1].map(Value::Int).into())
    );
    assert_eq!(plain("18446744073709551615"), (DType::U64, vec![Value::Int(u64::MAX.into())]));
    assert_eq!(plain("(1e-3-2e+1j) 3j").1, [Value::Complex(1e-3, -20.0), Value::Complex(0.0, 3.0)]);
}

#[test]
fn hints_give_the_type_and_settle_the_shape() {
    let rounded = |text, dtype| values(text, &hints(Some(dtype), None, None)).1;
    assert_eq!(rounded("0.1", DType::F32), [Value::Real(0.1_f32.into())]);
    let halves = [2048.0, 2052.0, 65504.0, -65504.0, f64::INFINITY, 0.0].map(Value::Real);
    assert_eq!(rounded("2049 2051 65519 -65519 inf 1e-9", DType::F16), halves);
    assert_eq!(rounded("-8 7.0", DType::I4), [-8, 7].map(Value::Int));
    for (text, dtype) in [
        ("65520", DType::F16),
        ("1e39", DType::F32),
        ("8", DType::I4),
        ("0.5", DType::I32),
        ("inf", DType::F8E4M3Fn),
    ] {
        assert_refused("x.txt", text.as_bytes(), &hints(Some(dtype), None, None), "cannot hold");
    }
    let shaped = |shape| hints(None, Some(shape), None);
    assert!(read_bytes("x.txt", b"1 2 4 0.5\n0.25 8", &shaped(&[2, 3]), holds_the_values).is_ok());
    assert_eq!(values("1,5\n2,5", &shaped(&[2])).1, [1.5, 2.5].map(Value::Real));
    assert_eq!(values("1,5\n2,5", &shaped(&[4])).1, [1, 5, 2, 5].map(Value::Int));
    assert_eq!(values("0,1\n0.5,1.5", &shaped(&[2])).1, [0.5, 1.5].map(Value::Real));
    assert_eq!(values("0\n0.5\n1.5", &shaped(&[2])).1, [0.5, 1.5].map(Value::Real));
    assert!(
        read_bytes("x.txt", b"1,2,4\n,,\n0.5,0.25,8", &shaped(&[2, 3]), holds_the_values).is_ok()
    );
    assert_refused("x.txt", b"1 2 3", &shaped(&[2, 2]), "it has 3 values");
}

#[test]
fn doubtful_text_names_its_line_and_cause() {
    let faults = [
        ("1 2\n3\n", "line 2: it has 1 values, but the rows above have 2"),
        ("1,x,3\n4,5,6\n", r#"line 1: "x" is not a number"#),
        ("x: 0.5\n2.0\n", "if this is a title"),
        ("1.0x\n2.0\n", r#"line 1: "1.0x" is not a number"#),
        ("NA,NA,3\n4,5,6\n", "missing value"),
        ("1,2,3\n#N/A,5,6\n", r##"line 2: "#N/A" stands for a missing value"##),
        ("1\n#DIV/0!\n", "missing value"),
        ("1,,3\n", "a cell is empty"),
        ("1\t\t3\n", "a cell is empty"),
        ("1\t\t3\n\t5\t6\n", "a cell is empty"),
        (",2,3\n4,5,6\n", "line 1: a cell is empty"),
        ("a,b,c\n1,2,\n4,5,\n", "line 2: a cell is empty"),
        ("1,2,3\nTotal,2,3\n", r#""Total" is not a number"#),
        ("a,1,2\nb,3,4\n", "is not a number"),
        ("1,5\n2,5\n", "two integers, or one number with a decimal comma"),
        ("1\n2,5\n", "two integers, or one number with a decimal comma"),
        ("1,234;5,678\n", "could be decimal, or mark thousands"),
        ("1,000\n2,500\n", "could be decimal, or mark thousands"),
        ("1,500,2,050\n", r#""2,050" is ambiguous"#),
        ("1.5;2,5\n", "has a decimal point"),
        ("0,1,2\n0.5,1.5,2.5\n", "a header of column numbers"),
        ("0x3f800000\n", "an integer or a float's bits"),
        ("1\n1e999\n", "too large for f64"),
        ("1e999 6\n4\n", r#"line 1: "1e999" is too large"#),
        ("NA 2\n3 4 5\n", r#"line 1: "NA" stands for a missing value"#),
        ("1 2 ... 9\n", "left out"),
        ("-1 18446744073709551615", "no element type holds"),
        ("a,b\n1.5,2.5\n,\n3.5,4.5\n", "line 4: the row above has only empty cells"),
        ("a\n\"\"\n1.5\n", "only empty cells"),
        ("Output tensor values: 9.5 9.5\n3.5 4.5\n", "if this is a title"),
        ("x=1.5\n2.5\n", "if this is a title"),
        ("result is 1.5\n2.5\n", "if this is a title"),
        ("out: 7\n8\n", "if this is a title"),
        ("0.5-1.5\n0.5 1.5\n", "if this is a title"),
        ("x=1.5 y=2.5e-3\n1.5 2.5\n", "if this is a title"),
        ("q,1.5\nk,2.5\n5.5\n", "if this is a title"),
        ("q: 1.5 2.5\nattention out\n5.5 6.5\n", "if this is a title"),
        ("********\n1.5\n", "if this is a title"),
        ("1.5,2.5\n#####,9.5\n", "line 2"),
        ("1.5;2.5\n#WERT!;9.5\n", "line 2"),
        ("9007199254740993 1.5", "no element type holds"),
        ("9007199254740993 1j", "no element type holds"),
        ("# nothing\n", "no row of numbers"),
    ];
    for (text, cause) in faults {
        assert_refused("bad.csv", text.as_bytes(), &Hints::default(), cause);
    }
    assert_refused("bad.txt", b"\xff\xfe1\0 \x002\x003", &Hints::default(), "truncated");
}
