//! Inputs of many tensors: pairing, order and defaults.

use std::sync::{Arc, Mutex};

use tensorcmp::{
    Comparison, DType, Divergence, Error, ErrorCode, NamedTensors, Operands, Report, Rules,
    TensorView, Verdict,
    unstable::{Goal, Hooks, Inputs, Options, Outcome, run},
};

use crate::support::json;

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
fn a_quantised_side_is_judged_by_its_steps_unless_a_criterion_is_given() {
    let mut actual = model("a", &[("plain", &[1.05])]);
    let expected = model("e", &[("q", &[1.0, f32::NAN]), ("plain", &[1.0])]);
    let codes = TensorView::from_slice(&[7_i8, 1], &[2]).unwrap();
    let scales = TensorView::from_slice(&[0.15, f32::NAN], &[2]).unwrap();
    actual.insert("q", TensorView::quantized(codes, scales).build().unwrap()).unwrap();
    let under = |criteria| {
        let options = Options { criteria, equal_nan: Some(true), ..Options::default() };
        let inputs = Inputs::Named(Operands::of(&actual, &expected));
        let outcomes = [Goal::Report, Goal::Verdict]
            .map(|goal| run(&options, &Hooks::default(), inputs, goal));
        let [Ok(Outcome::Report(report)), Ok(Outcome::Verdict(passed))] = outcomes else {
            panic!("{outcomes:?}")
        };
        assert_eq!(report.passed(), passed);
        report
    };
    let report = under(vec![]);
    assert_eq!(verdicts(&report), [("plain", Verdict::Fail), ("q", Verdict::Pass)]);
    assert_eq!(report.tensors[1].criteria[0].name, "quantized");
    let report = under(vec![Default::default()]);
    assert_eq!(report.tensors[1].verdict, Verdict::Fail);
}

fn ones(names: &[&str]) -> NamedTensors<'static> {
    model("input", &Vec::from_iter(names.iter().map(|&name| (name, &[1_f32][..]))))
        .names_matter(true)
}

fn by(rules: Rules) -> Comparison {
    Comparison::new().rules(rules)
}

fn by_file(text: &str) -> Comparison {
    by(Rules::from_toml(&format!("version = 1\n{text}")).unwrap())
}

#[test]
fn globs_match_whole_names() {
    let all = ones(&["h.1.w", "h.2.w", "h.12.w", "h[1].w", "h1.w", "xh.1.w", "a*", "é\n"]);
    for (glob, names) in [
        ("h.*", "h.1.w h.2.w h.12.w"),
        ("h.?.w", "h.1.w h.2.w"),
        ("h.[0-1]*", "h.1.w h.12.w"),
        ("h.[!1].w", "h.2.w"),
        ("h.{2,12}.w", "h.2.w h.12.w"),
        ("h[1].w", "h[1].w"),
        ("*[1].w", "h[1].w"),
        ("h.[21].w", "h.1.w h.2.w"),
        ("h[*].w", "h[1].w"),
        (r"h\[1].w", "h[1].w"),
        (r"*\*", "a*"),
        ("é?", "é\n"),
    ] {
        let report = both(&by(Rules::new().only(glob).unwrap()), &all, &all);
        let found: Vec<_> = report.tensors.iter().map(|tensor| &tensor.name[..]).collect();
        assert_eq!(found.join(" "), names, "{glob}");
        let rest = both(&by(Rules::new().ignore(glob).unwrap()), &all, &all).summary;
        assert_eq!((rest.ignored, rest.identical), (found.len() as u64, report.summary.ignored));
    }
}

#[test]
fn a_selection_that_matches_nothing_is_an_error() {
    let all = ones(&["x", "y"]);
    for rules in [Rules::new().only("x").unwrap().only("z"), Rules::new().ignore("*")] {
        let error = by(rules.unwrap()).allclose_named(&all, &all).unwrap_err();
        assert_eq!(error.code(), ErrorCode::NothingToCompare);
    }
}

#[test]
fn renames_apply_in_turn_to_actual() {
    let (actual, expected) = (ones(&["m.layers.0.w", "m.head"]), ones(&["h.0_w", "head"]));
    for new in ["h.$1_", r"h.\1_", "h.${n}_", r"h.\g<n>_"] {
        let rules = Rules::new().rename(r"^m\.", "").unwrap().rename(r"layers\.(?<n>\d+)\.", new);
        let rules = rules.unwrap();
        assert!(both(&by(rules.clone()), &actual, &expected).passed(), "{new}");
        // A pair answers to both of its names.
        for glob in ["m.head", "head"] {
            let report = both(&by(rules.clone().ignore(glob).unwrap()), &actual, &expected);
            assert_eq!(verdicts(&report), [("h.0_w", Verdict::Pass)]);
        }
    }
    let error = by(Rules::new().rename(".+", "head").unwrap()).compare_named(&actual, &expected);
    assert!(error.unwrap_err().to_string().contains(r#"would both be named "head""#));
    assert!(Rules::new().rename("(a)", "$2").unwrap_err().to_string().contains("no group 2"));
}

#[test]
fn the_first_rule_for_a_name_outranks_the_criterion_given_and_that_the_files_default() {
    let side = |data| model("input", &[("a.bias", data), ("b.bias", data), ("c", data)]);
    let (actual, expected) = (side(&[1.5]), side(&[1.0]));
    let comparison = by_file(
        "criterion = 'allclose:atol=1'
         rule = [{match = 'a.*', criterion = 'exact'},
                 {match = ['*.bias', 'z'], criterion = ['xla', 'ulp']},
                 {match = 'typo', criterion = 'exact'}]",
    );
    let used = |comparison: &Comparison| {
        let tensors = both(comparison, &actual, &expected).tensors;
        tensors.iter().flat_map(|t| &t.criteria).map(|c| c.name).collect::<Vec<_>>()
    };
    assert_eq!(used(&comparison), ["exact", "xla", "ulp", "allclose"]);
    assert_eq!(used(&comparison.clone().criterion("numpy").unwrap())[3], "numpy");
    let hints = both(&comparison, &actual, &expected).suggestions;
    assert_eq!(hints[0].message, "the rule for typo matches no tensor");
}

#[test]
fn a_rule_transposes_and_then_reshapes_actual() {
    let data: Vec<u16> = (0..4 * 96 * 70).collect();
    let alone = |view| {
        let mut named = NamedTensors::new("input");
        named.insert("w", view).map(|()| named).unwrap()
    };
    let shape = [4, 96, 1, 70];
    let stored = TensorView::builder(bytemuck::cast_slice(&data), DType::U16, &shape);
    for view in [stored, stored.layout("nhwc"), stored.layout("nChw16c")] {
        let view = view.build().unwrap();
        for axes in [[3, 2, 1, 0], [1, 0, 3, 2], [0, 3, 1, 2], [0, 1, 2, 3]] {
            let element = |mut flat: usize| {
                let mut index = [0; 4];
                for &axis in axes.iter().rev() {
                    (index[axis], flat) = (flat % shape[axis], flat / shape[axis]);
                }
                view.get(&index).unwrap().real()
            };
            let moved: Vec<_> = (0..data.len()).map(element).collect();
            let transpose = if axes[0] == 3 { "true".into() } else { format!("{axes:?}") };
            for (reshape, shape) in
                [("", &axes.map(|k| shape[k])[..]), ("reshape = [-1, 7]", &[3840, 7])]
            {
                let rule = format!("[[rule]]\nmatch = 'w'\ntranspose = {transpose}\n{reshape}");
                let expected = TensorView::from_slice(&moved, shape).unwrap();
                let mut named = NamedTensors::new("e");
                named.insert("w", expected).unwrap();
                assert!(both(&by_file(&rule), &alone(view.clone()), &named).passed(), "{rule}");
            }
        }
    }
    for misfit in ["transpose = [0, 0, 1, 2]", "transpose = [1, 0]", "reshape = [-1, 11]"] {
        let named = alone(stored.build().unwrap());
        let report = both(&by_file(&format!("[[rule]]\nmatch = 'w'\n{misfit}")), &named, &named);
        assert!(report.error.unwrap().to_string().contains(r#""w": shape [4, 96, 1, 70] cannot"#));
    }
}

#[test]
fn a_bad_rules_file_is_refused_with_the_line() {
    for (text, cause) in [
        ("ignore = 'x'", "it must start with version = 1"),
        ("version = 2\nnew = 1", "it is of version 2"),
        ("version = 1\nignroe = 'x'", "line 2: unknown field `ignroe`"),
        ("version = 1\n\nonly = 3", "line 3: expected a string or a list of strings"),
        ("version = 1\nonly = ['{a']", "line 2: glob \"{a\": a { is not closed"),
        ("version = 1\nonly = [", "line 2: "),
        ("version = 1\nonly = []", "line 2: this list may not be empty"),
        ("version = 1\ncriterion = []", "line 2: this list may not be empty"),
        ("version = 1\n[[rule]]\nmatch = []\ntranspose = true", "line 3: this list may not"),
        ("version = 1\n[[rule]]\nmatch = 'x'", "line 2: a rule needs"),
        ("version = 1\n[[rule]]\nmatch = 'x'\nreshape = [-1, -1]", "line 2: reshape may have"),
        ("version = 1\n[[rule]]\nmatch = 'x'\ncriterion = 'ulp:mx=1'", "line 4: criterion ulp"),
        ("version = 1\n[[rename]]\nfrom = '('\nto = ''", "line 2: rename \"(\""),
    ] {
        let error = Rules::from_toml(text).unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}

fn hints(actual: &NamedTensors, expected: &NamedTensors) -> Vec<String> {
    let report = both(&Comparison::new(), actual, expected);
    report.suggestions.into_iter().map(|suggestion| suggestion.message).collect()
}

#[test]
fn a_prefix_is_suggested() {
    let side = |prefix: &str| {
        let names = ["h.0.w", "h.1.w", "w"].map(|name| format!("{prefix}{name}"));
        ones(&names.each_ref().map(String::as_str))
    };
    for (ours, theirs, flag) in [
        ("module.model.", "", r"'^module\.model\.='"),
        ("", "net/", "'^=net/'"),
        ("it's.", "b.", r"'^it'\''s\.=b.'"),
    ] {
        let hints = hints(&side(ours), &side(theirs));
        assert!(
            hints.len() == 1 && hints[0].ends_with(&format!("{flag} would pair 3")),
            "{hints:?}"
        );
    }
}

#[test]
fn the_same_content_under_another_name_is_suggested() {
    let tied: Vec<f32> = (0..100).map(|k| k as f32).collect();
    let mut nearly = tied.clone();
    nearly[1] = -1.0;
    let zeros = &[0.0; 3][..];
    let actual = model("a", &[("wte", &tied), ("gamma", &[1.0, 2.0]), ("b", zeros), ("c", zeros)]);
    let expected = [("wte", &tied[..]), ("head", &tied), ("scale", &[1.0, 2.0]), ("near", &nearly)];
    let expected = model("e", &[&expected[..], &[("b", zeros), ("d", zeros)]].concat());
    assert_eq!(
        hints(&actual, &expected),
        [
            "gamma has the same content as scale: --rename '^gamma$=scale'",
            "head has the same content as wte, as tied weights do: --ignore 'head'"
        ]
    );
}

#[test]
fn a_tied_weight_is_never_renamed_onto_a_name_that_another_hint_takes() {
    let tied = &[1.0, 2.0, 3.0][..];
    let side = |names: &[&'static str]| {
        model("m", &Vec::from_iter(names.iter().map(|&name| (name, tied))))
    };
    for (actual, expected) in [
        (&["model.wte", "head"][..], &["wte"][..]),
        (&["embed"], &["wte", "x_head"]),
        (&["x_embed", "x_head"], &["wte"]),
    ] {
        let hints = hints(&side(actual), &side(expected));
        let remedies = hints.iter().map(|hint| hint.contains("--rename"));
        assert_eq!(Vec::from_iter(remedies), [true, false], "{hints:?}");
        assert!(hints[1].contains("head has the same") && hints[1].contains("--ignore"));
    }
}

#[test]
fn an_error_enters_where_it_first_fails_or_jumps() {
    let order = ["wte", "z", "y", "x", "w", "v"];
    let values = [[1.0], [1.001], [1.003], [1.0], [1.5], [1.9]];
    let mut actual =
        model("a", &Vec::from_iter(order.into_iter().zip(values.iter().map(|x| &x[..]))));
    let expected = ones(&[&order[..], &["absent"]].concat());
    let report = both(&Comparison::new(), &actual, &expected);
    assert!(report.first_divergence.is_none() && !report.to_string().contains("enters"));

    actual.set_order(order);
    let report = both(&Comparison::new(), &actual, &expected);
    let (enters, inherited) = (Some(Divergence::Enters), Some(Divergence::Inherited));
    let marks: Vec<_> = report.tensors.iter().map(|tensor| tensor.divergence).collect();
    assert_eq!(marks, [None, enters, inherited, None, enters, inherited, None]);
    assert_eq!(report.first_divergence.as_deref(), Some("z"));
    let summary = "\
FAIL 7 tensors: 2 identical, 0 close, 4 different, 1 unpaired
  first     the fault enters at z, with rel_l2 0.001
            just before it, wte has 0
            more enters at w, where rel_l2 jumps to 0.5
            2 later tensors inherit it
  worst     v  inherited  1 of 1 element (100%), max_abs_error 0.9, rel_l2 0.9
            w  enters     1 of 1 element (100%), max_abs_error 0.5, rel_l2 0.5
            y  inherited  1 of 1 element (100%), max_abs_error 0.003, rel_l2 0.003
            z  enters     1 of 1 element (100%), max_abs_error 0.001, rel_l2 0.001
  unpaired  absent  missing from a

FAIL z  f32 [1]";
    assert!(report.to_string().starts_with(summary), "{report}");
}

#[test]
fn a_nan_that_enters_is_not_given_as_a_relative_error() {
    let mut actual = model("a", &[("x", &[1.0]), ("y", &[f32::NAN])]);
    actual.set_order(["x", "y"]);
    let text = both(&Comparison::new(), &actual, &ones(&["x", "y"])).to_string();
    assert!(text.contains("enters at y, with NaN or Inf on one side in 1 element"), "{text}");
    assert!(!text.contains("rel_l2 inf"), "{text}");
}

#[test]
fn an_error_that_only_builds_up_enters_nowhere() {
    let names = ["a", "b", "c"];
    let comparison = Comparison::new().criterion("allclose:rtol=1e-4").unwrap();
    for (last, first, phrase) in [(1.0002, "b", "builds up until b"), (1.0005, "c", "enters at c")]
    {
        let last = [last];
        let mut actual = model("a", &[("a", &[1.00006]), ("b", &[1.00012]), ("c", &last)]);
        actual.set_order(names);
        let report = both(&comparison, &actual, &ones(&names));
        assert_eq!(report.tensors[1].divergence, Some(Divergence::Inherited));
        assert_eq!(report.first_divergence.as_deref(), Some(first));
        assert!(report.to_string().contains(phrase), "{report}");
    }
}

#[test]
fn a_modules_further_outputs_are_optional_and_the_models_are_not() {
    let run = |names: &[&str]| {
        let mut tensors = ones(names);
        tensors.set_order(names);
        tensors
    };
    let (comparison, fused) = (Comparison::new(), run(&["attn", "(model)"]));
    let eager = run(&["attn", "attn[1]", "(model)"]);
    let report = both(&comparison, &fused, &eager);
    assert!(report.passed() && report.summary.ignored == 1);
    assert_eq!(report.suggestions[0].code, "optional_output");
    // Both sides have it, so it could differ, and a baseline that lacks it is no excuse.
    let report = comparison.compare_named(&eager, &eager.clone().with_baseline(fused.clone()));
    assert!(report.unwrap().error.unwrap().to_string().contains("lacks it"));
    assert!(!both(&comparison, &ones(&["attn", "(model)"]), &eager).passed());
    for extra in ["(model)[1]", "other[1]"] {
        assert!(!both(&comparison, &fused, &run(&["attn", "(model)", extra])).passed());
    }
    let backward = ["attn", "attn[1]", "attn[1].grad"];
    assert!(!both(&comparison, &run(&backward[..2]), &run(&backward)).passed());
    assert!(both(&comparison, &run(&backward[..1]), &run(&backward)).passed());
    let asking = by(Rules::new().only("attn").unwrap().only("attn[1]").unwrap());
    assert!(!both(&asking, &fused, &eager).passed());
    let calls = ["(model)", "(model)#2", "(model)#2[1]"];
    assert!(!both(&comparison, &run(&calls[..2]), &run(&calls)).passed());
}

#[test]
fn many_small_tensors_give_one_report_on_any_number_of_threads() {
    let data: Vec<f32> = (0..400_000).map(|k| k as f32).collect();
    let side = |wrong: usize| {
        let mut named = model("input", &[("large", &data)]);
        for k in 0..500 {
            let start = k + usize::from(k == wrong);
            let view = TensorView::from_slice(&data[start..start + k], &[k]).unwrap();
            named.insert(format!("t{k}"), view).unwrap();
        }
        named
    };
    let [one, several] = [1, 3].map(|threads| {
        let caller = std::thread::current().id();
        let comparison = Comparison::new().threads(threads).stop_if(move || {
            assert_eq!(std::thread::current().id(), caller);
            false
        });
        both(&comparison, &side(499), &side(0))
    });
    assert_eq!(json(&one), json(&several));
    assert_eq!((one.summary.identical, one.tensors[500].verdict), (500, Verdict::Fail));
}

#[test]
fn progress_rises_inside_one_tensor() {
    let data = vec![1_f32; 1 << 20];
    let (named, seen) = (model("a", &[("x", &data), ("y", &data)]), Arc::new(Mutex::new(vec![])));
    let log = Arc::clone(&seen);
    let comparison = Comparison::new().threads(1).on_progress(move |progress| {
        assert_eq!(progress.total, 16 << 20);
        log.lock().unwrap().push(progress.done >> 20);
    });
    assert_eq!(comparison.criterion("exact").unwrap().allclose_named(&named, &named), Ok(true));
    let mut seen = seen.lock().unwrap();
    seen.dedup();
    assert_eq!(*seen, [0, 2, 4, 6, 8, 10, 12, 14]);
}
