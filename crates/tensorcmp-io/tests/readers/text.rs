//! Text: ordinary variations read like the clean file, and ambiguous ones name their cause.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tensorcmp::Report;
use tensorcmp_io::unstable::with_interrupt;

use super::*;

/// Under `exact`. `name` is that of both files.
pub(super) fn compare(name: &str, actual: &str, expected: &str) -> Result<Report, Error> {
    compare_files([(name, actual), (name, expected)])
}

fn compare_files(files: [(&str, &str); 2]) -> Result<Report, Error> {
    thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());
    let [actual, expected] = files.map(|(name, text)| {
        let path = FOLDER.with(|folder| folder.path().join(name));
        fs::write(&path, text).unwrap();
        let file = TensorFile::open(&path, &Hints::default());
        fs::remove_file(path).unwrap();
        file
    });
    let exact = Comparison::new().threads(1).criterion("exact:equal_nan=true")?;
    exact.compare_named(&actual?.tensors()?, &expected?.tensors()?)
}

pub(super) fn passes(name: &str, actual: &str, expected: &str) -> bool {
    compare(name, actual, expected).is_ok_and(|report| report.passed())
}

pub(super) fn not_compared(report: &Report) -> Vec<&str> {
    assert!(report.passed(), "{report}");
    report.not_compared.iter().map(|left_out| &*left_out.name).collect()
}

/// Reads the file to its end, and then stops it at each of a few places.
pub(super) fn assert_looks_for_interrupts(name: &str, text: &str) {
    let looks = |most: usize| {
        let count = Arc::new(AtomicUsize::new(0));
        let counter = count.clone();
        let hints = with_interrupt(Hints::default(), move || counter.fetch_add(1, Relaxed) >= most);
        let code = read_bytes(name, text.as_bytes(), &hints, |_, _| ()).err().map(|e| e.code());
        (count.load(Relaxed), code == Some(ErrorCode::Interrupted))
    };
    // Decoding and opening look so often in any case.
    let (all, early) = (looks(usize::MAX).0, (text.len() >> 18) + 3);
    assert!(all >= early + (text.len() >> 20), "{all} looks in {}", &text[..20]);
    assert!([early, (early + all) / 2, all - 1].into_iter().all(|most| looks(most).1));
}

fn described(text: &str) -> String {
    let describe = |_: &str, view: &TensorView| format!("{} {:?}", view.dtype(), view.shape());
    read_bytes("x.txt", text.as_bytes(), &Hints::default(), describe).unwrap().join(", ")
}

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
        "1\t2\t4\n0.5 0.25 8\n",
        "1 2\t4\n0.5\t0.25\t8\n",
        "#####\n## Run 3\n#I/O test\n### 2024 ###\n1 2 4 ## first\n0.5 0.25 8\n#####\n",
        "Run 3, layer norm\n1,2,4\n0.5,0.25,8\n",
        "Run 3, layer norm\n\"1\",2,4\n\"0.5\",0.25,8\n",
        "[1] results\n1 2 4\n0.5 0.25 8\n",
        "Layer output\n1 2 4\n0.5 0.25 8\n",
        "[INFO] start\n1 2 4\n0.5 0.25 8\n",
        "Unnamed: 0,a,b,c\n0,1,2,4\n1,0.5,0.25,8\n",
        "\"a\" \"b\" \"c\"\n\"1\" 1 2 4\n\"2\" 0.5 0.25 8\n",
        "\"a\",\"b\",\"c\"\n\"7\",1,2,4\n\"9\",0.5,0.25,8\n",
        "a\tb\tc\n1\t1\t2\t4\n2\t0.5\t0.25\t8\n",
        "V1 V2 V3\n1 1 2 4\n2 0.5 0.25 8\n",
        "a b c\nx 1 2 4\ny 0.5 0.25 8\n",
        "[\n  [1, 2, 4],\r\n  [0.5, 0.25, 8]\n]",
        "[1, 2, 4]\n[0.5, 0.25, 8] # second\n",
        "[(1, 2, 4), (0.5, 0.25, 8)]",
        "out: [[1. 2. 4.]\n [0.5 0.25 8.]]",
        "y = tensor([[1., 2., 4.], [.5, .25, 8.]], device='cuda:0')",
        "layer 3 array([[1, 2, 4], [0.5, 0.25, 8]])",
        ",a,b,c,\n0,1,2,4,\n1,0.5,0.25,8,\n",
        "tf.Tensor(\n[[1. 2. 4.]\n [0.5 0.25 8.]], shape=(2, 3), dtype=float32)",
        "2x3xf32=[1 2 4][0.5 0.25 8]",
        "2x3xbf16=1,2,4,0.5,0.25,8",
        "EXEC @main\nresult[0]: hal.buffer_view\n2x3xf8E4M3FN=[1 2 4][0.5 0.25 8]\n",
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
    let plain = |text: &str| values(text, &Hints::default());
    let reals = |text: &str| plain(text).1.into_iter().map(Value::real).collect::<Vec<_>>();
    let nans = reals("nan -nan NaN -nan(ind) nan(0x1) 1.#QNAN0 -1.#IND00 NaNQ");
    assert!(nans.len() == 8 && nans.iter().all(|x| x.is_nan()));
    assert_eq!(reals("inf +INF Infinity 1.#INF00 ∞"), [f64::INFINITY; 5]);
    assert_eq!(reals("-inf\n-1.#INF\n−∞"), [f64::NEG_INFINITY; 3]);
    let ends = reals("0x1.fffffffffffffp+1023 -0x0.0000000000001p-1022 0x1.00000000000008001p0");
    assert_eq!(ends, [f64::MAX, -5e-324, 1_f64.next_up()]);
    assert_eq!(reals("–3.5\n—1e–2\n1.#J"), [-3.5, -0.01, f64::INFINITY]);
    assert_eq!(reals(&format!("{0} {0:.0}", 1e300)), [1e300; 2]);
    assert_eq!(reals("######\n# Run\n######\n0.5\n"), [0.5]);
    assert_eq!(reals("Loss report\n\"\"\n0.5\n"), [0.5]);
    assert_eq!(reals("Results\nRun 3\n0.5\n"), [0.5]);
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
        ("1.5\n#N/D\n2.5\n", r##"line 2: "#N/D" stands for a missing value"##),
        ("1.5;#Н/Д\n", "missing value"),
        ("1.5 2.5\n#¡VALOR! 2.5\n", "missing value"),
        ("1.5,#Num!\n", "missing value"),
        ("1.5,#####\n2.5,#####\n", r######""#####" stands"######),
        ("1.5 #####\n", "missing value"),
        ("1.5 2.5\n##### 3.5\n", "missing value"),
        ("1.5\n#####\n", "line 2"),
        ("#####\n1.5\n", "line 1"),
        ("2.50\n-1.#J\n", "an infinity or a NaN, rounded"),
        ("2.500 1.#IO\n", "an infinity or a NaN, rounded"),
        ("\"\"\n1.5\n2.5\n", "only empty cells"),
        ("1.5\n2.5\n\"\"\n", "line 3: it has only empty cells"),
        ("$1 $2\n3 4\n", "if this is a title"),
        ("  0   1\n1.5 2.5\n", "a header of column numbers"),
        ("1\t2\n3 4 5\n", "it has 3 values"),
        ("1000000000000000000000000000000000000000001", "an integer that no element type holds"),
        ("tensor(1.0)\n2\n3\n", r#"line 2: "2" is where the end"#),
        ("array([0, 1, ..., 8, 9], shape=(10,))", "cut short"),
        ("[[0 1]\n ...\n [8 9]]", "line 2: \"...\" shows that the text is cut short"),
        ("tensor([[0, 1],\n [2, 3", "cut short"),
        ("2x2xf32=[1 2][...]", "cut short"),
        ("2x2xf32=[1 2][3]", "cut short"),
        ("2xf32=1 2 3", "where the end"),
        ("[[1, 2], [3]]", "differ in length or depth"),
        ("[1, [2]]", "differ in length or depth"),
        ("[1,5 2,5]", "the separator that the list began with"),
        ("[1, None]", "missing value"),
        ("array([1, 2], shape=(3,))", "states the shape [3]"),
        ("array([300], dtype=int8)", "i8 cannot hold"),
        ("array([1], dtype=object)", "object"),
        ("tensor([1.], size=(1,), scale=0.5)", r#"has "scale""#),
        ("[tensor(1.), tensor(2., dtype=torch.float16)]", "differ in element type"),
    ];
    for (text, cause) in faults {
        assert_refused("bad.csv", text.as_bytes(), &Hints::default(), cause);
    }
    assert_refused("bad.txt", b"\xff\xfe1\0 \x002\x003", &Hints::default(), "truncated");
}

#[test]
fn what_numpy_torch_jax_and_pandas_print() {
    let all = fs::read_to_string(fixture("printed.txt")).unwrap();
    let cases: Vec<_> = all.split('~').filter_map(|case| case.split_once('\n')).collect();
    assert!(cases.len() > 20);
    for (dtype, text) in cases {
        let found = read_bytes("x.txt", text.as_bytes(), &Hints::default(), holds_the_values);
        assert_eq!(found, Ok(vec![dtype.parse().unwrap()]), "{text}");
    }
}

#[test]
fn printed_arrays_keep_their_shape_and_type() {
    for (text, description) in [
        ("tensor(1.)", "f32 []"),
        ("tensor(3)", "i64 []"),
        ("tensor(0.5, grad_fn=<MeanBackward0>)\ntensor(0.25)", "f32 [2]"),
        ("np.float16(1.5)", "f16 []"),
        ("np.True_", "bool []"),
        ("Array(1, dtype=int32, weak_type=True)", "i32 []"),
        ("[ True False]", "bool [2]"),
        ("[[1.5]]", "f64 [1, 1]"),
        ("[]", "f64 [0]"),
        ("[[], []]", "f64 [2, 0]"),
        ("array([], shape=(0, 3), dtype=float32)", "f32 [0, 3]"),
        ("tensor([], size=(2, 0), dtype=torch.int64)", "i64 [2, 0]"),
        ("[[[1]\n  [2]]\n\n [[3]\n  [4]]]", "i64 [2, 2, 1]"),
        ("f32=1.5", "f32 []"),
        ("2x1x2xui8=[[1 2]][[3 4]]", "u8 [2, 1, 2]"),
        ("result[0]: hal.buffer_view\n2xi1=1 0\nresult[1]: si32=7\n", "bool [2], i32 []"),
    ] {
        assert_eq!(described(text), description, "{text}");
    }
    let complex = values("[ 1.  +2.j   -1.5-10.25j]", &Hints::default()).1;
    assert_eq!(complex, [Value::Complex(1.0, 2.0), Value::Complex(-1.5, -10.25)]);
}

#[test]
fn a_line_that_could_be_data_is_never_a_title() {
    let lines = "loss = 0.@~loss=@~step: @~loss 0.@~loss 0,@~took 1.@ms~eps 1e-@~–3.@~$@~(@, 3)~\
        ids [@]~y is tensor(@)~Run 3: @~bits 0x3f@f";
    for line in lines.split('~') {
        for rest in ["1 2 3\n4 5 6\n", "a,b,c\n1,2,3\n", ",a,b\n0,1,2\n", "array([[1, 2]])"] {
            let [five, nine] = ["5", "9"].map(|x| format!("{}\n{rest}", line.replace('@', x)));
            assert!(!passes("x.txt", &five, &nine) && !passes("x.txt", &five, rest), "{five}");
        }
    }
    let text = "loss = 0.5\n1 2 3\n";
    assert!(passes("x.txt", text, &format!("Run 3\n\n{text}")));
    assert!(!passes("x.txt", "tensor(1.0)", "tensor(2.0)"));
    for text in [text, "[3]\n1 2 3", "value range: [0, 4)\n1 2 3"] {
        let report = against_json(text, "[1, 2, 3]");
        assert_eq!(not_compared(&report), ["(values in titles)"], "{text}");
    }
    let report = against_json("shape: [3]\n[1 2 3]", "[1, 2, 3]");
    assert_eq!(not_compared(&report), ["(numbers in titles)"]);
}

fn against_json(text: &str, json: &str) -> Report {
    compare_files([("x.txt", text), ("x.json", json)]).unwrap()
}

#[test]
fn a_log_that_ends_in_an_array_is_still_a_log() {
    let folder = TempDir::new().unwrap();
    for (name, text) in
        [("a.log", "loss = 0.5\ntensor(1.)"), ("b.log", r#"{"time": 3}"#), ("c.log", "[1, 2]")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let names = read(folder.path(), &Hints::default(), |name, _| name.to_owned());
    assert_eq!(names.unwrap(), ["c"]);
}

#[test]
fn numbers_that_are_passed_over_are_listed() {
    let comments = "# step 1\n".repeat(1000);
    for (text, listed) in [
        ("1 2\n", &[][..]),
        ("Results\n# none\nx1,x_2\n1,2\n", &[]),
        ("Run 3, layer norm\nDate: 2024-01-05 12:30\n1 2\n", &["line 1", "line 2"]),
        ("Report: 2024 results, v1.2.3\nx[0],x[1]\n1,2\n", &["line 1", "line 2"]),
        ("% 7\n1 2 // 3\n\n# 4\n", &["line 1", "line 2", "line 4"]),
        (",0,1\n0,1,2\n", &["column 1", "line 1"]),
        (",a,b\nx,1,2\n", &[]),
        ("Run 3\n[1, 2] # 3\n", &["line 1", "line 2"]),
        ("1,2,\n,,\n", &["(empty cells)"]),
        (
            &format!("{comments}1 2"),
            &["line 1", "line 2", "line 3", "line 4", "line 5", "lines 6 to 1000"],
        ),
    ] {
        assert_eq!(not_compared(&compare("x.txt", text, "1 2").unwrap()), listed, "{text}");
    }
}

#[test]
fn empty_cells_must_be_in_the_same_places() {
    for (one, other) in [
        (",\n1.5,2.5\n", "1.5,2.5\n,\n"),
        ("\t\n1.5\t2.5\n", "1.5\t2.5\n\t\n"),
        (",1.5\n,2.5\n", "1.5,\n2.5,\n"),
        ("1\t\t2\n3\t\t4\n", "1\t2\t\n3\t4\t\n"),
        ("1\t\t2\n3\t\t4\n", "\t1\t2\n\t3\t4\n"),
    ] {
        assert!(passes("x.csv", one, one) && passes("x.csv", other, other), "{one}");
        assert!(!passes("x.csv", one, other), "{one}");
    }
}

#[test]
fn a_changed_digit_fails_unless_its_place_is_listed() {
    let texts = [
        "Run 3\nlr = 0.25\n,0,1\n# 7\n10,1.5,2\n11,3,4e1 # 8\n",
        "a;b\n1,5;2\n3;4,25\n",
        "step 12\nout: array([[1.5, 2. ],\n  [3. , 4. ]], shape=(2, 2))",
        "result[0]: hal.buffer_view\n2x2xi8=[1 2][3 4]\n",
    ];
    for text in texts {
        for (at, digit) in text.match_indices(char::is_numeric) {
            let other = (digit.parse::<u8>().unwrap() + 1) % 10;
            let changed = format!("{}{other}{}", &text[..at], &text[at + 1..]);
            let Ok(report) = compare("x.txt", &changed, text) else { continue };
            let (line, start) = text[..=at].lines().enumerate().last().unwrap();
            let is_listed = |name: &&str| {
                *name == format!("line {}", line + 1) || *name == "column 1" && !start.contains(',')
            };
            assert!(!report.passed() || not_compared(&report).iter().any(is_listed), "{changed}");
        }
    }
}

#[test]
fn long_text_can_be_interrupted_anywhere() {
    for (start, unit, end) in [
        ("", "1.000000000000000000e+00 ", ""),
        ("[", "1.000000000000000000e+00,\n", "]"),
        ("1\n", "# comment\n", ""),
        ("1", " ", "2"),
        ("", "x", ""),
    ] {
        let text = format!("{start}{}{end}", unit.repeat((3 << 20) / unit.len()));
        assert_looks_for_interrupts("x.txt", &text);
    }
}
