//! Which modules of a layer share their factors, and the original's tensors with those folded in.

use std::collections::HashMap;

use super::{factors, folded::times};
use crate::{
    NamedTensors, Pattern, Result, TensorView,
    named::{
        entry::{Entry, Notes},
        gguf::Config,
    },
    rules::{Cut, Matcher, Template},
    scan::Hardware,
    tensor::Folded,
};

/// The models that are wired as [`FOLDS`] says. Others have the same names in other places.
const MODEL_TYPES: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];

/// Each producer with all its consumers. A matrix is a consumer before it is a producer.
const FOLDS: [(&str, &[&str]); 4] = [
    ("input_layernorm", &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]),
    ("self_attn.v_proj", &["self_attn.o_proj"]),
    ("post_attention_layernorm", &["mlp.gate_proj", "mlp.up_proj"]),
    ("mlp.up_proj", &["mlp.down_proj"]),
];

pub(in crate::named) fn fold_original<'a>(
    inputs: [&NamedTensors; 2],
    entries: &mut [Vec<Entry<'a>>; 2],
    rules: &Matcher,
    hardware: Hardware,
    notes: &mut Notes,
) -> Result<()> {
    let has_awq = |side: &Vec<Entry>| side.iter().any(|entry| entry.view().is_ok_and(is_awq));
    let [actual, expected] = entries;
    let (input, ours, theirs) = match [has_awq(actual), has_awq(expected)] {
        [true, false] => (inputs[0], actual, expected),
        [false, true] => (inputs[1], expected, actual),
        _ => return Ok(()),
    };
    let config = input.config.as_deref().and_then(Config::parse);
    let kind = config.as_ref().and_then(|config| config.get("model_type")?.as_str());
    if !kind.is_some_and(|kind| MODEL_TYPES.contains(&kind)) {
        return Ok(());
    }
    let places = theirs.iter().enumerate().map(|(k, entry)| (entry.name.clone(), k));
    let places = HashMap::<_, _>::from_iter(places);
    let pairs = HashMap::from_iter(ours.iter().filter_map(|entry| {
        let place = *places.get(&entry.name)?;
        let (own, original) = (entry.view().ok()?, theirs[place].view().ok()?.clone());
        let is_plain =
            original.format().is_none() && !original.is_remote() && !original.dtype().is_complex();
        let fits = own.shape() == original.shape() && !own.is_empty();
        (is_plain && fits).then_some((entry.own, Pair { own, original, place }))
    }));
    let first = format!("{}.weight", FOLDS[0].0);
    let prefixes = ours.iter().filter_map(|entry| entry.own.strip_suffix(&first));
    let mut layers = Vec::from_iter(prefixes.map(|prefix| (Layer { prefix, pairs: &pairs }, None)));
    let len = pairs.values().map(|pair| pair.own.len()).sum();
    hardware.deal_out(&mut layers, len, |(layer, outcome), hardware| {
        *outcome = hardware.go_on().ok().and_then(|()| layer.fold(rules));
    });
    hardware.go_on()?;
    let Some((layer, _)) = layers.iter().find(|(_, outcome)| outcome.is_some()) else {
        return Ok(());
    };
    let names = vec![format!("{}*", Template::of(&Cut::of(layer.prefix), |_| Some("n".into())))];
    let outcomes = Vec::from_iter(layers.into_iter().filter_map(|(_, outcome)| outcome));
    notes.patterns.push(Pattern {
        origin: "awq",
        actual: names.clone(),
        expected: names,
        steps: vec!["fold AWQ's factors into the original, and clip it".into()],
        count: outcomes.len() as u64,
        note: None,
    });
    for Outcome { views, failures } in outcomes {
        for (place, view) in views {
            theirs[place].derive(|_| Ok((view?, Vec::new())));
        }
        failures.into_iter().for_each(|(name, message)| notes.settle(name, Some(message)));
    }
    Ok(())
}

fn is_awq(view: &TensorView) -> bool {
    view.format().is_some_and(|format| format.starts_with("AWQ"))
}

struct Pair<'p, 'a> {
    own: &'p TensorView<'a>,
    original: TensorView<'a>,
    /// Among the original's entries.
    place: usize,
}

struct Layer<'p, 'a> {
    prefix: &'p str,
    /// By the checkpoint's own names.
    pairs: &'p HashMap<&'a str, Pair<'p, 'a>>,
}

#[derive(Default)]
struct Outcome<'a> {
    /// What takes the place of the original's tensors.
    views: Vec<(usize, Result<TensorView<'a>>)>,
    /// Names, each with its message.
    failures: Vec<(String, String)>,
}

impl<'p, 'a> Layer<'p, 'a> {
    fn pair(&self, module: &str, ending: &str) -> Option<&'p Pair<'p, 'a>> {
        self.pairs.get(&format!("{}{module}.{ending}", self.prefix)[..])
    }

    /// `None` unless the layer has every module, and all its matrices are quantised.
    fn fold(&self, rules: &Matcher) -> Option<Outcome<'a>> {
        let (mut outcome, mut matrices) = (Outcome::default(), HashMap::<_, Folded>::new());
        for (producer, consumers) in FOLDS {
            let pair = self.pair(producer, "weight")?;
            let mut rows = match matrices.get(producer) {
                Some(matrix) => factors::of_rows(pair.own, matrix),
                None => factors::of_vector([pair.own, &pair.original]),
            };
            for &consumer in consumers {
                matrices.insert(consumer, unfolded(self.pair(consumer, "weight")?)?);
            }
            // Where several heads share their values, AWQ leaves the output projection as it is.
            if consumers.iter().any(|consumer| matrices[consumer].columns.len() != rows.len()) {
                continue;
            }
            let bias = self.pair(producer, "bias").filter(|bias| bias.own.shape() == [rows.len()]);
            if let Some(matrix) = matrices.get_mut(producer) {
                bias.inspect(|x| {
                    factors::refine(&mut rows, &factors::of_vector([x.own, &x.original]))
                });
                matrix.rows = rows.clone();
            }
            let norm = (!matrices.contains_key(producer)).then_some(pair);
            outcome
                .views
                .extend(norm.into_iter().chain(bias).map(|x| (x.place, times(&x.original, &rows))));
            for consumer in consumers {
                matrices.get_mut(consumer)?.columns = rows.iter().map(|x| x.recip()).collect();
            }
        }
        for (producer, consumers) in FOLDS {
            for &consumer in consumers {
                let pair = self.pair(consumer, "weight")?;
                let view = TensorView::of_folded(matrices.remove(consumer)?);
                let name = format!("{}{consumer}.weight", self.prefix);
                let checked = view.as_ref().ok().filter(|_| rules.selects(&[&name]));
                let channels =
                    checked.map_or(Vec::new(), |view| factors::uncancelled(pair.own, view));
                outcome.failures.extend(channels.first().map(|first| {
                    let message = format!(
                        "AWQ's factors do not cancel those of {}{producer} in {} of its input \
                         channels, of which the first is {first}",
                        self.prefix,
                        channels.len()
                    );
                    (format!("{}{consumer}.factors", self.prefix), message)
                }));
                outcome.views.push((pair.place, view));
            }
        }
        Some(outcome)
    }
}

/// With factors of 1. `None` unless the checkpoint has it in whole groups along its rows.
fn unfolded<'a>(pair: &Pair<'_, 'a>) -> Option<Folded<'a>> {
    let (scaled, &[rows, columns]) = (pair.own.as_scaled()?, pair.own.shape()) else { return None };
    let size = pair.own.len() / scaled.scales.len();
    let is_whole = columns.is_multiple_of(size) && scaled.axes.last()?[1] == size;
    (is_awq(pair.own) && is_whole && scaled.groups.is_none()).then_some(Folded {
        weight: pair.original.clone(),
        rows: vec![1.0; rows],
        columns: vec![1.0; columns],
        scales: scaled.scales.clone(),
        zero_points: scaled.zero_points.clone()?,
    })
}
