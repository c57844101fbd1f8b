//! The text of criteria and of rules files. What is accepted is then used.

use tensorcmp::{Comparison, Criterion, NamedTensors, Report, Result, Rules, TensorView, Tier};

use super::{Target, checks::assert_is_well_formed, items, source, words};

const ACTUAL: [f32; 6] = [1.0, -0.0, 1e-40, 3e38, 0.51, 7.0];
const EXPECTED: [f32; 6] = [1.0, 0.0, 0.0, -3e38, 0.5, 7.000_001];

pub(super) const CRITERION: Target = Target {
    name: "criterion",
    run: |input| {
        let Ok(criterion) = String::from_utf8_lossy(input).parse::<Criterion>() else {
            return false;
        };
        let reread: Criterion = criterion.to_string().parse().unwrap();
        assert_eq!(format!("{reread:?}"), format!("{criterion:?}"));
        let Ok(comparison) = Comparison::new().threads(1).criterion(criterion) else {
            return false;
        };
        let (special, integers) = ([f64::NAN, f64::INFINITY, 1e-300], [[i8::MIN, 5], [i8::MAX, 6]]);
        let scalar = comparison.clone().tier(Tier::Scalar);
        macro_rules! judge {
            ($actual:expr, $expected:expr) => {{
                let report = comparison.compare($actual, $expected);
                assert_agree(&report, comparison.allclose($actual, $expected));
                assert_agree(&report, scalar.allclose($actual, $expected));
            }};
        }
        match input.len() % 4 {
            0 => judge!(special, special),
            1 => judge!(integers[0], integers[1]),
            2 => judge!(&ACTUAL[4..], &EXPECTED[4..]),
            _ => judge!(ACTUAL, EXPECTED),
        }
        true
    },
    seeds: || {
        let with_each_key = |criterion: Criterion| {
            let name = criterion.name();
            let texts = criterion.params().iter().map(|(key, _)| key).collect::<Vec<_>>();
            let texts = texts.into_iter().flat_map(move |key| {
                let values = if key == "precision" { ["bf16", "tf32"] } else { ["0.5", "true"] };
                values.map(|value| format!("{name}:{key}={value}"))
            });
            texts.chain([criterion.to_string()]).map(String::into_bytes)
        };
        Criterion::all().flat_map(with_each_key).collect()
    },
    words: &[words::CRITERION, words::NUMBERS],
};

#[track_caller]
fn assert_agree(report: &Result<Report>, answer: Result<bool>) {
    report.iter().for_each(assert_is_well_formed);
    let verdict = report.as_ref().ok().filter(|report| report.error.is_none()).map(Report::passed);
    assert_eq!(verdict, answer.ok(), "{report:?}");
}

pub(super) const RULES: Target = Target {
    name: "rules",
    run: |input| {
        let rules = match Rules::from_toml(&String::from_utf8_lossy(input)) {
            Ok(rules) => rules,
            Err(error) => {
                let message = error.to_string();
                assert!(message.starts_with("line ") || message.contains("version"), "{message}");
                return false;
            }
        };
        let actual = named(&["model.x", "y", "h[0].é"], &ACTUAL, &[1, 2, 3]);
        let expected = named(&["x", "y", "h[0].é"], &ACTUAL, &[1, 2, 3]);
        let comparison = Comparison::new().threads(1).rules(rules);
        let report = comparison.compare_named(&actual, &expected);
        assert_agree(&report, comparison.allclose_named(&actual, &expected));
        if let Ok(report) = report {
            assert!(Rules::from_toml(report.to_config().unwrap()).is_ok(), "{report:?}");
            let listed =
                (report.tensors.len() + report.not_compared.len()) as u64 + report.summary.ignored;
            assert!(listed >= 3 && !report.tensors.is_empty(), "a tensor is lost: {report}");
        }
        true
    },
    seeds: || {
        [vec![source("crates/tensorcmp-cli/tests/rules-1.toml")], items(words::RULES_SEEDS)]
            .concat()
    },
    words: &[words::RULES, words::CRITERION, words::NUMBERS],
};

fn named<'a>(names: &[&str], values: &'a [f32], shape: &[usize]) -> NamedTensors<'a> {
    let mut tensors = NamedTensors::new("memory");
    for &name in names {
        tensors.insert(name, TensorView::from_slice(values, shape).unwrap()).unwrap();
    }
    tensors
}
