//! The steps of rules and maps, held to plain copies.

use fastrand::Rng;
use tensorcmp::{Comparison, ErrorCode, NamedTensors, Report, Rules, TensorView, Verdict};

/// A row-major array, rearranged by copying.
#[derive(Clone)]
struct Array {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Array {
    fn ramp(shape: &[usize], start: usize) -> Self {
        let values = (start..start + shape.iter().product::<usize>()).map(|k| k as f32).collect();
        Self { shape: shape.into(), values }
    }

    fn of(shape: Vec<usize>, value: impl Fn(Vec<usize>) -> f32) -> Self {
        let index = |mut flat: usize| {
            let mut index = shape.clone();
            index.iter_mut().rev().for_each(|own| (*own, flat) = (flat % *own, flat / *own));
            index
        };
        Self { values: (0..shape.iter().product()).map(|flat| value(index(flat))).collect(), shape }
    }

    fn at(&self, index: &[usize]) -> f32 {
        self.values[index.iter().zip(&self.shape).fold(0, |flat, (k, extent)| flat * extent + k)]
    }

    fn view(&self) -> TensorView<'_> {
        TensorView::from_slice(&self.values, &self.shape).unwrap()
    }

    /// The result of a random step, and that step's text.
    fn changed(&self, random: &mut Rng) -> (Self, String) {
        let (rank, mut shape) = (self.shape.len(), self.shape.clone());
        match random.u8(..3) {
            0 => {
                let mut axes = Vec::from_iter(0..rank);
                random.shuffle(&mut axes);
                let back = |index: Vec<usize>| {
                    Vec::from_iter(
                        (0..rank).map(|k| index[axes.iter().position(|&x| x == k).unwrap()]),
                    )
                };
                let new = Self::of(axes.iter().map(|&k| shape[k]).collect(), |index| {
                    self.at(&back(index))
                });
                (new, format!("{{ transpose = {axes:?} }}"))
            }
            1 => {
                let mut left = self.values.len();
                shape.clear();
                while shape.len() < 3 && random.u8(..4) > 0 {
                    let divisors = Vec::from_iter((1..=left).filter(|&k| left.is_multiple_of(k)));
                    shape.push(random.choice(divisors).unwrap());
                    left /= shape[shape.len() - 1];
                }
                shape.push(left);
                (
                    Self { shape: shape.clone(), ..self.clone() },
                    format!("{{ reshape = {shape:?} }}"),
                )
            }
            _ => {
                let axis = random.usize(..rank);
                let start = random.usize(..=shape[axis] / 3);
                let stop = shape[axis] - random.usize(..=shape[axis] / 3);
                shape[axis] = stop - start;
                let new = Self::of(shape, |mut index| {
                    index[axis] += start;
                    self.at(&index)
                });
                (new, format!("{{ slice = {axis}, start = {start}, stop = {stop} }}"))
            }
        }
    }
}

fn named<'a>(tensors: impl IntoIterator<Item = (&'a str, TensorView<'a>)>) -> NamedTensors<'a> {
    let mut named = NamedTensors::new("input").names_matter(true);
    tensors.into_iter().for_each(|(name, view)| named.insert(name, view).unwrap());
    named
}

/// The report, once the verdict pass and the saved rules have given the same answer.
fn under(rules: &str, actual: &NamedTensors, expected: &NamedTensors) -> Report {
    let by = |text: &str| Comparison::new().rules(Rules::from_toml(text).unwrap());
    let comparison = by(&format!("version = 1\n{rules}"));
    let report = comparison.compare_named(actual, expected).unwrap();
    assert_eq!(comparison.allclose_named(actual, expected), Ok(report.passed()));
    let again = by(report.to_config().unwrap()).compare_named(actual, expected).unwrap();
    assert_eq!(again.to_json(), report.to_json());
    report
}

#[test]
fn any_steps_after_a_join_give_what_copies_give() {
    let mut random = Rng::with_seed(1);
    for round in 0..400 {
        let scale = if round % 20 == 0 { 8 } else { 1 };
        let (axis, shape) = (random.usize(..3), [4 * scale, 6, 2 * scale * random.usize(1..4)]);
        let parts = [0, 1 << 16].map(|start| Array::ramp(&shape, start));
        let (mut whole, is_joined) = (shape.to_vec(), random.bool());
        whole[axis] *= 1 + usize::from(is_joined);
        let mut wanted = Array::of(whole, |mut index| {
            let part = &parts[index[axis] / shape[axis]];
            index[axis] %= shape[axis];
            part.at(&index)
        });
        let mut steps = vec![format!("{{ join = {axis} }}")];
        for _ in 0..random.usize(1..6) {
            let (next, step) = wanted.changed(&mut random);
            wanted = next;
            steps.push(step);
        }
        let names = &["a", "b"][..1 + usize::from(is_joined)];
        let rules = format!(
            "criterion = 'exact'\n[[map]]\nactual = {names:?}\nexpected = 'x'\nsteps = [{}]",
            steps.join(", ")
        );
        let actual = named(names.iter().copied().zip(parts.iter().map(Array::view)));
        let report = under(&rules, &actual, &named([("x", wanted.view())]));
        assert!(report.passed(), "{rules}\n{report}");
    }
}

#[test]
fn sliced_permuted_and_joined_views_stay_quantised() {
    let mut random = Rng::with_seed(2);
    let codes = Vec::from_iter((0..8 * 64).map(|_| random.i8(-100..100)));
    // The rows' steps are far apart, so that one row's cannot pass for another's.
    let scales = Vec::from_iter((0..8).map(|row| 4_f32.powi(row)));
    let parts =
        [TensorView::from_slice(&codes, &[8, 64]), TensorView::from_slice(&scales, &[8, 1])];
    let [codes_view, scales_view] = parts.map(Result::unwrap);
    let quantized = TensorView::quantized(codes_view, scales_view).block(&[1, 64]).build().unwrap();
    let actual = named([("a", quantized.clone()), ("b", quantized)]);
    let rules = "[[map]]\nactual = ['a', 'b']\nexpected = 'x'\nsteps = [{ join = 0 }, { reshape = [2, 8, 64] }, \
        { transpose = [1, 0, 2] }, { reshape = [16, 64] }, { slice = 0, start = 1 }]";
    let noise = Vec::from_iter((0..15 * 64).map(|_| random.f32() - 0.5));
    for wrong_row in [None, Some(0), Some(14)] {
        let original = Array::of(vec![15, 64], |index| {
            let (row, shift) =
                (index[0].div_ceil(2), if Some(index[0]) == wrong_row { 8.0 } else { 0.0 });
            (f32::from(codes[row * 64 + index[1]]) + noise[index[0] * 64 + index[1]] + shift)
                * scales[row]
        });
        let report = under(rules, &actual, &named([("x", original.view())]));
        assert_eq!(report.tensors[0].criteria[0].name, "quantized");
        assert_eq!(report.passed(), wrong_row.is_none(), "{report}");
    }
}

#[test]
fn the_stored_file_of_maps_means_what_it_did() {
    let array = |shape: &[usize], values: &[u8]| Array {
        shape: shape.into(),
        values: values.iter().map(|&x| x.into()).collect(),
    };
    let (pair, other) = (array(&[2], &[1, 2]), array(&[2], &[3, 4]));
    let actual = [
        ("y", Array::ramp(&[6], 0)),
        ("fused_0", Array::ramp(&[2, 3], 0)),
        ("gate", array(&[2, 1], &[1, 3])),
        ("up", array(&[2, 1], &[2, 4])),
        ("node_7", pair.clone()),
        ("node_19", other.clone()),
        ("norm.0", pair.clone()),
        ("norm.1", other.clone()),
        ("spare", pair.clone()),
    ];
    let expected = [
        ("y", array(&[2, 2], &[2, 4, 3, 5])),
        ("h.0.q", array(&[2, 2], &[0, 3, 1, 4])),
        ("h.0.k", array(&[1, 2], &[2, 5])),
        ("h.0.mlp", pair),
        ("h.1.mlp", other.clone()),
        ("h.0.o", array(&[3], &[1, 2, 9])),
        ("h.1.o", other),
        ("norms", Array::ramp(&[2, 2], 1)),
    ];
    let [actual, expected] = [&actual[..], &expected]
        .map(|side| named(side.iter().map(|(name, own)| (*name, own.view()))));
    let text = include_str!("../../../tensorcmp-cli/tests/rules-1-maps.toml");
    let report = under(text.split_once("version = 1").unwrap().1, &actual, &expected);
    assert_eq!((report.summary.identical, report.summary.unpaired), (8, 1), "{report}");
    assert!(report.passed() && report.to_junit().contains(r#"failures="0""#));
    assert!(report.not_compared.iter().map(|own| &own.name).eq([
        "h.0.o[2:3]",
        "spare",
        "y[:, 0:1]"
    ]));
    assert_eq!(report.tensors[0].actual_name.as_deref(), Some("fused_0"));
}

#[test]
fn a_shape_that_a_map_does_not_fit_is_a_failure() {
    let (odd, half) = (Array::ramp(&[5], 0), Array::ramp(&[2], 0));
    let rules = "[[map]]\nactual = 'qk'\nexpected = ['q', 'k']\nsteps = [{ split = 0 }]\n[[map]]\nactual = 'idle'\nexpected = 'q'";
    let report = under(
        rules,
        &named([("qk", odd.view())]),
        &named([("q", half.view()), ("k", half.view())]),
    );
    assert!(report.tensors.iter().map(|own| own.verdict).eq([Verdict::ShapeMismatch; 2]));
    assert!(report.to_string().contains("shape [5] cannot be split on axis 0 as 1:1"), "{report}");
    assert_eq!(report.suggestions[0].message, "the map from idle matches no tensor");
}

#[test]
fn steps_that_can_never_work_are_refused_with_their_line() {
    let map = |actual: &str, expected: &str, rest: &str| {
        format!("[[map]]\nactual = {actual}\nexpected = {expected}\n{rest}")
    };
    let cases = [
        (map("'a'", "['q', 'k']", ""), "leave 1 tensors for 2 names"),
        (map("['a', 'b']", "['q', 'k']", "steps = [{ split = 0 }]"), "joined before a split"),
        (map("'a.{n}'", "'x'", ""), "goes with a stack step"),
        (map("'a'", "'x'", "steps = [{ stack = 0 }]"), "goes with a stack step"),
        (map("['a.{n}', 'b']", "'x.{n}'", "steps = [{ join = 0 }]"), "lacks the placeholder {n}"),
        (map("'a.{m}'", "'x.{n}'", "each = { m = [1], n = [1, 2] }"), "all of one length"),
        (map("'a.{q,k}'", "'x'", ""), "a placeholder is a word"),
        (map("'a.1{n}'", "'x.{n}'", ""), "no digit may touch it"),
        (map("[]", "'x'", ""), "needs a name"),
        (map("'a'", "'x'", "steps = [{ slice = 0, join = 0 }]"), "a step has one of"),
        (map("'a'", "'x'", "steps = [{ split = 0, sizes = [0] }]"), "above 0"),
        ("[[rule]]\nmatch = 'x'\nsteps = [{ join = 0 }]".into(), "only the steps of a [[map]]"),
        ("[[rule]]\nmatch = 'x'\nsteps = []\ntranspose = true".into(), "must be one of them"),
        ("[[rule]]\nmatch = 'x'\nranks = 'mean'".into(), "\"replicated\""),
        ("pair = 'values'".into(), "content"),
    ];
    for (rules, cause) in cases {
        let error = Rules::from_toml(&format!("version = 1\n{rules}")).unwrap_err();
        assert_eq!(error.code(), ErrorCode::Usage);
        assert!(
            error.to_string().starts_with("line 2") && error.to_string().contains(cause),
            "{error}"
        );
    }
}
