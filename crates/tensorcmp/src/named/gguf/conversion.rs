//! Finding each GGUF tensor's original, and undoing what the converter did to it.

use std::collections::{HashMap, HashSet};

use super::{
    config::Config,
    settings::{ROPE_FACTORS, Settings},
    table::{self, ARCHITECTURES, Architecture, Change, EMBEDDING, OUTPUT, PREFIXES},
};
use crate::{
    DType, Error, ErrorCode, NamedTensors, NotCompared, Pattern, Result, Side, Suggestion,
    TensorView,
    named::{
        Attribute,
        entry::{Entry, Notes, as_misfit},
    },
    rules::{Arranged, Matcher, Step, steps},
};

pub(in crate::named) fn undo_conversion<'a>(
    inputs: [&'a NamedTensors<'a>; 2],
    [actual, expected]: [&mut Vec<Entry<'a>>; 2],
    rules: &Matcher,
    notes: &mut Notes,
) {
    let (name, is_actual) = match inputs.map(|input| input.architecture.as_deref()) {
        [Some(name), None] => (name, true),
        [None, Some(name)] => (name, false),
        _ => return,
    };
    let ([file, model], ours, theirs) = match is_actual {
        true => (inputs, actual, expected),
        false => ([inputs[1], inputs[0]], expected, actual),
    };
    let config = model.config.as_deref().and_then(Config::parse);
    let settings = Settings { file, architecture: name, config };
    let known = ARCHITECTURES.iter().find(|known| known.names.contains(&name));
    settings.compare(known.is_some(), notes);
    let Some(architecture) = known else {
        let has_other_names = ours.iter().any(|entry| model.member(entry.own).is_none());
        notes.suggestions.extend((has_other_names && !name.is_empty()).then(|| unknown(name)));
        return;
    };
    let mut conversion = Conversion {
        by_name: theirs.iter().enumerate().map(|(k, x)| (x.name.to_string(), k)).collect(),
        by_own: theirs.iter().enumerate().map(|(k, entry)| (entry.own, k)).collect(),
        taken: ours.iter().map(|entry| entry.name.to_string()).collect(),
        prefixes: prefixes(architecture, theirs),
        embeddings: None,
        patterns: Vec::new(),
        architecture,
        settings,
        is_actual,
        rules,
        ours,
        theirs,
    };
    conversion.undo_all();
    if conversion.patterns.is_empty() {
        return;
    }
    conversion.tie_output();
    conversion.settle_the_rest(notes);
    notes.patterns.extend(conversion.patterns);
}

/// What may stand before the model's names. That of its embedding is the likeliest.
fn prefixes<'a>(architecture: &Architecture, model: &[Entry<'a>]) -> Vec<&'a str> {
    let embedding = architecture.row(EMBEDDING).map(|row| format!("{}.weight", row.1));
    let found = model.iter().find_map(|entry| entry.own.strip_suffix(embedding.as_deref()?));
    found.into_iter().chain(PREFIXES).collect()
}

fn unknown(architecture: &str) -> Suggestion {
    let message = format!(
        "the GGUF architecture {architecture:?} is unknown, so its converter's changes were not \
         undone; --pair content finds partners, but cannot know what should be permuted"
    );
    Suggestion { code: "architecture", message }
}

/// A GGUF tensor's name, as the table knows it.
#[derive(Clone, Copy)]
struct Known<'n> {
    layer: Option<usize>,
    row: table::Row,
    /// `weight` or `bias`.
    ending: &'n str,
}

struct Conversion<'a, 'c> {
    architecture: &'static Architecture,
    settings: Settings<'a>,
    /// Whether the GGUF file is actual.
    is_actual: bool,
    rules: &'c Matcher<'c>,
    /// The GGUF file's tensors, and the model's.
    ours: &'c mut Vec<Entry<'a>>,
    theirs: &'c mut Vec<Entry<'a>>,
    /// The model's, by the names that they are to be paired by and by their own.
    by_name: HashMap<String, usize>,
    by_own: HashMap<&'a str, usize>,
    /// Those that the file's are to be paired by, as the user's rules leave them.
    taken: HashSet<String>,
    prefixes: Vec<&'a str>,
    /// The places of the two embeddings.
    embeddings: Option<[usize; 2]>,
    patterns: Vec<Pattern>,
}

impl<'a> Conversion<'a, '_> {
    fn known<'n>(&self, name: &'n str) -> Option<Known<'n>> {
        let (stem, ending) = name.rsplit_once('.')?;
        let (layer, stem) = match stem.strip_prefix("blk.").and_then(|rest| rest.split_once('.')) {
            Some((number, stem)) => (Some(number.parse().ok()?), stem),
            None => (None, stem),
        };
        Some(Known { layer, row: self.architecture.row(stem)?, ending })
    }

    /// Hugging Face's name less its prefix, with this text for the layer's number.
    fn original(&self, Known { layer, row, ending }: Known, number: &str) -> String {
        let start = layer.map(|_| format!("{}.{number}.", self.architecture.layers));
        format!("{}{}.{ending}", start.unwrap_or_default(), row.1)
    }

    /// The place of an original that no rule has given another partner, and its prefix.
    fn find(&self, known: Known, expert: usize) -> Option<(usize, &'a str)> {
        let name = self.original(known, &known.layer.unwrap_or(0).to_string());
        let name = name.replace("{e}", &expert.to_string());
        let with =
            |&prefix: &&'a str| Some((*self.by_own.get(&format!("{prefix}{name}")[..])?, prefix));
        let found = self.prefixes.iter().find_map(with);
        found.filter(|&(place, _)| !self.taken.contains(&*self.theirs[place].name))
    }

    fn undo_all(&mut self) {
        let mut stacks = HashSet::new();
        for place in 0..self.ours.len() {
            let entry = &self.ours[place];
            let Some(known) = self.known(entry.own).filter(|_| !entry.is_final()) else { continue };
            let tail = format!("{}.{}", known.row.1, known.ending);
            let (partner, prefix) = match self.by_name.get(&*entry.name) {
                // Under any other name, nothing says that it is in Hugging Face's order.
                Some(&partner) if !self.theirs[partner].own.ends_with(&tail) => continue,
                Some(&partner) if entry.own == self.theirs[partner].own => continue,
                Some(&partner) => (partner, self.prefixes[0]),
                None if let Some(found) = self.find(known, 0) => found,
                None => continue,
            };
            let steps = match known.row.2 {
                Change::Experts => {
                    stacks.insert(entry.own);
                    self.unstack(place, known)
                }
                _ => self.undo(place, partner, known),
            };
            let start = known.layer.map_or("", |_| "blk.{n}.");
            let own = format!("{start}{}.{}", known.row.0, known.ending);
            self.count([own, format!("{prefix}{}", self.original(known, "{n}"))], steps);
        }
        self.ours.retain(|entry| !stacks.contains(entry.own) || entry.is_final());
        let embedding = self.ours.iter().position(|entry| entry.own == "token_embd.weight");
        self.embeddings = self.embeddings.zip(embedding).map(|([_, theirs], ours)| [ours, theirs]);
    }

    /// Returns what it did, in words.
    fn undo(&mut self, place: usize, partner: usize, known: Known) -> Option<&'static str> {
        let (entry, original) = (&mut self.ours[place], &mut self.theirs[partner]);
        let rules = self.rules.rules_for(&[entry.own, &original.name, original.own]);
        entry.name = original.name.clone();
        let source = entry.own.to_owned();
        entry.derive(|view| Ok((view.clone(), Vec::new()))).source = Some(source);
        if known.row.0 == EMBEDDING {
            self.embeddings = Some([place, partner]);
        }
        if original.is_final() || rules.iter().any(|rule| rule.steps.is_some()) {
            return None;
        }
        let shapes = [&*entry, &*original].map(|own| own.view().map(|view| view.shape().to_vec()));
        let [Ok(shape), Ok(wanted)] = shapes else { return None };
        let long_axes = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&n| n != 1));
        let take = |entry: &mut Entry, steps: &[Step]| {
            entry.derive(|view| Arranged::one(steps, view).map_err(as_misfit));
        };
        match known.row.2 {
            Change::Transposed if known.ending == "weight" => {
                rules.iter().all(|rule| rule.transpose.is_none()).then_some(())?;
                take(entry, &[Step::Transpose(None)]);
                Some("transpose")
            }
            Change::Heads(settings) => {
                let heads = self.settings.count(settings, known.layer.unwrap_or(0));
                entry.derive(|view| Ok((with_halves_apart(view, heads)?, Vec::new())));
                Some("undo the permutation of each head's rows")
            }
            _ if self.architecture.adds_to_norms && known.row.0.ends_with("norm") => {
                // The converter adds in f16 if it is given that, and otherwise in f32.
                let sum = |view: &TensorView<'a>| {
                    let dtype = if view.dtype() == DType::F16 { DType::F16 } else { DType::F32 };
                    Ok((TensorView::summed(vec![view.clone()], 1.0, dtype)?, Vec::new()))
                };
                original.derive(sum);
                Some("add 1 to the original")
            }
            _ if self.architecture.trims_vocabulary
                && known.row.0 == EMBEDDING
                && shape.first() < wanted.first()
                && shape.first() == token_count(self.settings.file).as_ref() =>
            {
                take(original, &[Step::Slice { axis: 0, start: 0, stop: Some(shape[0]) }]);
                Some("drop the original's rows that have no token")
            }
            _ if shape != wanted && long_axes(&shape) == long_axes(&wanted) => {
                entry.derive(|view| Ok((view.reshaped(&wanted)?, Vec::new())));
                None
            }
            _ => None,
        }
    }

    /// Adds an entry for each expert. One that has no original keeps the stack's name, with its number.
    fn unstack(&mut self, place: usize, known: Known) -> Option<&'static str> {
        let stack = self.ours[place].clone();
        let stored = stack.view().ok().filter(|view| !view.is_empty());
        for expert in 0..stored.and_then(|view| view.shape().first().copied()).unwrap_or(1) {
            let own = format!("{}[{expert}]", stack.own);
            let found = self.find(known, expert).map(|(k, _)| self.theirs[k].name.clone());
            let is_last = found.is_none();
            let mut entry =
                Entry { name: found.unwrap_or_else(|| own.clone().into()), ..stack.clone() };
            let derived = entry
                .derive(|view| Ok((steps::layer(view, 0, expert).map_err(as_misfit)?, Vec::new())));
            (derived.source, derived.is_final) = (Some(own), true);
            self.ours.push(entry);
            if is_last {
                break;
            }
        }
        Some("unstack axis 0")
    }

    fn count(&mut self, mut names: [String; 2], steps: Option<&str>) {
        if !self.is_actual {
            names.reverse();
        }
        let steps = Vec::from_iter(steps.map(String::from));
        let [actual, expected] = names.map(|name| vec![name]);
        match self.patterns.iter_mut().find(|own| own.actual == actual && own.steps == steps) {
            Some(pattern) => pattern.count += 1,
            None => self.patterns.push(Pattern {
                origin: "architecture",
                actual,
                expected,
                steps,
                count: 1,
                note: None,
            }),
        }
    }

    /// A model with no output layer of its own uses its embedding, so that is compared in its place.
    fn tie_output(&mut self) {
        const TIED: Option<&str> = Some("tied weights");
        let Some([our_embedding, their_embedding]) = self.embeddings else { return };
        let known = Known { layer: None, row: OUTPUT, ending: "weight" };
        let config = self.settings.config.as_ref();
        let is_untied =
            config.and_then(|own| own.get("tie_word_embeddings")).is_some_and(|x| *x == false);
        match self.ours.iter().find(|entry| entry.own == "output.weight") {
            None if let Some((place, _)) = self.find(known, 0) => {
                let (entry, output) = (self.ours[our_embedding].clone(), &self.theirs[place]);
                let names = [entry.own, output.own].map(String::from);
                self.ours.push(Entry { name: output.name.clone(), ..entry });
                self.count(names, TIED);
            }
            Some(output) if !is_untied && !self.by_name.contains_key(&*output.name) => {
                let entry = self.theirs[their_embedding].clone();
                let names = [output.own, entry.own].map(String::from);
                self.theirs.push(Entry { name: output.name.clone(), ..entry });
                self.count(names, TIED);
            }
            _ => {}
        }
    }

    /// What the converter computes, and what it drops.
    fn settle_the_rest(&mut self, notes: &mut Notes) {
        let (our_side, their_side) = match self.is_actual {
            true => (Side::Actual, Side::Expected),
            false => (Side::Expected, Side::Actual),
        };
        let mut excuse = |entry: &Entry, reason: &str, side| {
            notes.excused.push(NotCompared { name: entry.own.into(), reason: reason.into(), side });
        };
        self.theirs.retain(|entry| {
            let reason = table::dropped(entry.own).filter(|_| !self.taken.contains(&*entry.name));
            reason.inspect(|reason| excuse(entry, reason, their_side)).is_none()
        });
        let is_computed = |entry: &mut Entry| {
            ROPE_FACTORS.contains(&entry.own)
                && entry.view().is_ok()
                && !self.by_name.contains_key(&*entry.name)
        };
        let computed: Vec<_> = self.ours.extract_if(.., is_computed).collect();
        if self.settings.config.is_none() {
            let reason = "it comes from a config.json, which the other input lacks";
            return computed.iter().for_each(|entry| excuse(entry, reason, our_side));
        }
        for name in ROPE_FACTORS.into_iter().filter(|&name| self.ours.iter().all(|x| x.own != name))
        {
            let own = computed.iter().find(|entry| entry.own == name);
            self.settings.compare_factors(name, own.and_then(|entry| entry.view().ok()), notes);
        }
    }
}

/// llama.cpp rotates neighbouring rows of a head together, and Hugging Face the two halves.
fn with_halves_apart<'a>(view: &TensorView<'a>, heads: Option<usize>) -> Result<TensorView<'a>> {
    let unknown =
        "neither the GGUF file nor a config counts the heads, so its rows cannot be put in order";
    let heads = heads.ok_or_else(|| Error::new(ErrorCode::InvalidFile, unknown))?;
    let rows = view.shape().first().copied().unwrap_or(1);
    if rows == 0 || !rows.is_multiple_of(heads.saturating_mul(2)) {
        let message = format!("shape mismatch: {rows} rows are not {heads} heads of two halves");
        return Err(Error::new(ErrorCode::ShapeMismatch, message));
    }
    let interleaved = view.reshaped(&[heads, rows / heads / 2, 2, view.len() / rows])?;
    interleaved.transposed(&[0, 2, 1, 3])?.reshaped(view.shape())
}

/// The reader ends each string of a list with a byte that UTF-8 lacks.
fn token_count(file: &NamedTensors) -> Option<usize> {
    let Attribute::Text(text) = &file.attributes.get("tokenizer.ggml.tokens")?.value else {
        return None;
    };
    Some(text.chunks().flatten().flatten().filter(|&byte| byte == 0xff).count())
}
