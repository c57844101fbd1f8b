//! Inputs of many tensors: pairing, order and defaults.

use tensorcmp::{Comparison, Error, ErrorCode, NamedTensors, Report, TensorView, Verdict};

fn model<'a>(source: &str, tensors: &[(&str, &'a [f32])]) -> NamedTensors<'a> {
    let mut named = NamedTensors::new(source);
    for (name, data) in tensors {
        named.insert(*name, TensorView::from_slice(data, &[data.len()]).unwrap()).unwrap();
    }
    named
}

/// The report, once the verdict pass has given the same answer.
#[track_caller]
fn both(comparison: &Comparison, actual: &NamedTensors, expected: &NamedTensors) -> Report {
    let report = comparison.compare_named(actual, expected).unwrap();
    let answer = report.error.clone().map_or(Ok(report.passed()), Err);
    assert_eq!(comparison.allclose_named(actual, expected), answer);
    report
}

fn verdicts(report: &Report) -> Vec<(&str, Verdict)> {
    report.tensors.iter().map(|tensor| (&tensor.name[..], tensor.verdict)).collect()
}

#[test]
fn an_unreadable_tensor_is_an_error_and_the_rest_are_compared() {
    let error = Error::new(ErrorCode::InvalidFile, "a: tensor \"x\": cut short");
    let mut actual = model("a", &[("y", &[1.0])]);
    actual.insert_unreadable("x", error.clone()).unwrap();
    let report = both(&Comparison::new(), &actual, &model("e", &[("x", &[1.0]), ("y", &[1.0])]));
    assert_eq!(verdicts(&report), [("x", Verdict::Error), ("y", Verdict::Pass)]);
    assert_eq!(report.error.as_ref(), Some(&error));
    assert_eq!(Comparison::new().inspect(&actual).unwrap().errors, [error]);
}

#[test]
fn a_recorded_order_comes_before_the_natural_one() {
    let tensors = ["h.10", "h.2", "h", "wte", "h.2.mlp"].map(|name| (name, &[1_f32][..]));
    let (plain, mut recorded) = (model("a", &tensors), model("e", &tensors));
    let order = |a, e| both(&Comparison::new(), a, e).tensors.into_iter().map(|t| t.name);
    assert!(order(&plain, &plain).eq(["h", "h.2", "h.2.mlp", "h.10", "wte"]));
    recorded.set_order(["wte", "gone", "h.2.mlp", "h.2"]);
    assert!(order(&plain, &recorded).eq(["wte", "h.2.mlp", "h.2", "h", "h.10"]));
}

#[test]
fn a_quantised_side_is_judged_by_its_bound_unless_a_criterion_is_given() {
    let mut actual = model("a", &[("q", &[1.05, f32::NAN]), ("plain", &[1.05])]);
    let mut expected = model("e", &[("q", &[1.0, f32::NAN]), ("plain", &[1.0])]);
    actual.set_quantised("q", "Q8_0", "metric:max_rel_l2=0.01".parse().unwrap());
    expected.set_quantised("q", "Q4_0", "metric:max_rel_l2=0.1".parse().unwrap());
    let under =
        |criteria| Comparison::new().criteria_with_shorthands(criteria, None, None, Some(true));
    let report = both(&under(vec![]).unwrap(), &actual, &expected);
    assert_eq!(verdicts(&report), [("plain", Verdict::Fail), ("q", Verdict::Pass)]);
    assert_eq!(report.tensors[1].criteria[0].origin.as_deref(), Some("the bound for Q4_0"));
    let report = both(&under(vec![Default::default()]).unwrap(), &actual, &expected);
    assert_eq!(report.tensors[1].verdict, Verdict::Fail);
}
