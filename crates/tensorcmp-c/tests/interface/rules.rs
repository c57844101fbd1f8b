//! `tensorcmp/rules.hpp` on the host, as it is installed.

use std::{collections::BTreeSet, fmt::Write, fs, process::Command};

use tensorcmp::{DType, Detail, isclose};

use crate::{
    cases::{CRITERIA, Case},
    support::{Tensor, is_complex, normals, under},
    toolchain::{Prefix, output, succeed},
};

const INCLUDE: &str = "#include <tensorcmp/rules.hpp>\n";

/// The input of `rules.cpp`, and the right answer to each line.
#[derive(Default)]
struct Questions {
    input: String,
    answers: Vec<(String, String)>,
}

impl Questions {
    /// `None` is for types that the criterion refuses.
    fn add(&mut self, criterion: &str, sides: [&Tensor; 2], close: Option<&[bool]>) {
        let title = format!("{criterion} {} {}", sides[0].dtype, sides[1].dtype);
        let [a, e] =
            sides.map(|side| String::from_iter(side.bytes.iter().map(|x| format!("{x:02x}"))));
        writeln!(self.input, "{title} {a} {e}").unwrap();
        let digits = |close: &[bool]| close.iter().map(|&x| if x { '1' } else { '0' }).collect();
        self.answers.push((title, close.map_or("unsupported".into(), digits)));
    }

    fn add_the_vectors(&mut self) {
        for file in ["cutlass", "migraphx", "numpy", "onednn", "paddle", "torch", "xla"] {
            let before = self.answers.len();
            for Case { mut criterion, actual, expected, close, .. } in Case::all(file) {
                if file == "torch" {
                    let comparison = under(&criterion).detail(Detail::Metrics);
                    let report = comparison.compare(&actual, &expected).unwrap();
                    criterion.clone_from(&report.tensors[0].criteria[0].spec);
                }
                let takes_types = actual.dtype == expected.dtype || file == "onednn";
                if let Some(close) = close.filter(|close| takes_types && !close.is_empty()) {
                    self.add(&criterion, [&actual, &expected], Some(&close));
                }
            }
            assert!(self.answers.len() > before + 50, "{file}");
        }
    }

    /// Every element rule on every type, against the library.
    fn add_random_elements(&mut self) {
        let is_an_element_rule = |criterion: &&&str| {
            !["auto", "metric", "norm="].iter().any(|word| criterion.contains(word))
                && **criterion != "torch"
        };
        let refused = [
            "allclose:rtol=nan",
            "allclose:atol=inf",
            "allclose:rtol=1,atol=-1e-9",
            "torch:rtol=1,atol=-1e-9",
        ];
        for &criterion in CRITERIA.iter().filter(is_an_element_rule).chain(&refused) {
            for &dtype in DType::ALL {
                let wide = match criterion.split(':').next().unwrap() {
                    "allclose" | "exact" | "ulp" => Some(DType::F64),
                    "onednn" => Some(DType::F32),
                    _ => None,
                };
                for other in wide.into_iter().chain([dtype]) {
                    let [actual, expected] = &near_and_far(dtype, other);
                    let with_defaults = criterion.split(':').next().unwrap();
                    let takes_types = isclose(actual, expected, with_defaults).is_ok();
                    let close =
                        isclose(actual, expected, criterion).unwrap_or(vec![false; actual.len()]);
                    self.add(criterion, [actual, expected], takes_types.then_some(&close));
                }
            }
        }
    }
}

/// Pairs at distances of every size, and then arbitrary bits.
fn near_and_far(actual: DType, expected: DType) -> [Tensor; 2] {
    const LEN: usize = 64;
    let parts = |dtype| if is_complex(dtype) { 2 } else { 1 };
    let mut random = fastrand::Rng::with_seed(7);
    let values = normals(LEN, 3).into_iter().map(|x| 4.0 * x);
    let moved = values.clone().zip((0..32).cycle()).map(|(x, k)| x * (1.0 + 0.5_f64.powi(k)));
    let tensor = |dtype, values: Vec<f64>| {
        Tensor::from_values(
            dtype,
            values.iter().flat_map(|&x| [x, 0.0].into_iter().take(parts(dtype))),
        )
    };
    let mut sides = [tensor(actual, moved.collect()), tensor(expected, values.collect())];
    let arbitrary = Tensor::random_bits(actual, LEN, &mut random);
    // Beside a wider type, their own values show that each code is read rightly.
    let opposite = match actual == expected {
        true => Tensor::random_bits(actual, LEN, &mut random),
        false => tensor(expected, arbitrary.values()),
    };
    sides[0].bytes.extend(arbitrary.bytes);
    sides[1].bytes.extend(opposite.bytes);
    sides.map(|side| Tensor::from_bytes(side.dtype, side.bytes))
}

#[test]
fn the_verdicts_are_those_of_upstream_and_the_library_even_with_fma() {
    let prefix = Prefix::with_headers();
    let every_dtype = String::from_iter(DType::ALL.iter().map(|dtype| format!("X({dtype:?})")));
    let mut compiler = prefix.compiler("rules.cpp", include_str!("rules.cpp"));
    compiler.arg(format!("-DEVERY_DTYPE(X)={every_dtype}"));
    succeed(compiler.args([
        "-O1",
        "-fexpensive-optimizations",
        "-march=native",
        "-ffp-contract=fast",
        "-o",
        "rules",
    ]));

    let mut questions = Questions::default();
    questions.add_the_vectors();
    questions.add_random_elements();
    fs::write(prefix.path("input"), questions.input).unwrap();
    let input = fs::File::open(prefix.path("input")).unwrap();
    let output = succeed(Command::new(prefix.path("rules")).stdin(input));
    assert_eq!(output.lines().count(), questions.answers.len());
    for (ours, (title, right)) in output.lines().zip(&questions.answers) {
        assert_eq!(ours, right, "{title}");
    }
}

#[test]
fn no_macro_leaks_out_or_in() {
    let prefix = Prefix::with_headers();
    let macros = |source: &str| -> BTreeSet<String> {
        let definitions = succeed(prefix.compiler("macros.cpp", source).args(["-E", "-dM"]));
        definitions.lines().map(String::from).collect()
    };
    let ours =
        &macros(INCLUDE) - &macros("#include <cmath>\n#include <complex>\n#include <cstring>\n");
    assert!(
        !ours.is_empty() && ours.iter().all(|line| line.starts_with("#define TENSORCMP_")),
        "{ours:?}"
    );

    let source = format!(
        "#define FN 1\n#define INF 2\n#define IEEE 4\n{INCLUDE}\
         static_assert(FN + INF + IEEE == 7);\n\
         struct Type;\nint u8, Value, decode, equal, product, REAL_TYPE;\n\
         bool close = tensorcmp::rules::relatively_equal(1.0f, 1.1f, 0.05f, 0.01f);\n"
    );
    succeed(prefix.compiler("names.cpp", &source).arg("-fsyntax-only"));
}

#[test]
fn what_would_give_a_wrong_verdict_does_not_compile() {
    let prefix = Prefix::with_headers();
    let errors = |code: &str, flags: &[&str]| {
        let mut compiler = prefix.compiler("wrong.cpp", &format!("{INCLUDE}{code}"));
        output(compiler.arg("-fsyntax-only").args(flags)).unwrap_err()
    };
    assert!(errors("", &["-ffinite-math-only"]).contains("would pass NaNs"));
    let errors = errors(
        "struct Half { float value; };\n\
         template <> struct tensorcmp::Element<Half> : tensorcmp::dtype::F16 {};\n\
         bool size = tensorcmp::rules::Xla{}(Half{}, Half{});\n\
         bool type = tensorcmp::rules::Paddle{}(1u, 1u);\n",
        &[],
    );
    assert!(
        errors.contains("of another size") && errors.contains("Paddle has no verdict"),
        "{errors}"
    );
}
