//! A candidate that has been taken, and the maps that say the same.

use std::collections::{BTreeMap, HashSet};

use super::{
    candidate::{Along, Candidate, Score, held_shape},
    group::Column,
};
use crate::{
    Pattern,
    rules::{Cut, Map, Names, Step, Template},
};

pub(super) struct Link<'n> {
    /// For actual and for expected: each part's name in each pair.
    pub names: [Vec<Vec<&'n str>>; 2],
    /// Each pair's steps for actual and for expected.
    steps: Vec<[Vec<Step>; 2]>,
    /// That of the first of expected's tensors, or of a slice of it.
    pub shape: Vec<usize>,
    /// The side that has the stacks, if one has.
    pub stacks: Option<usize>,
    /// Whether one of its two tensors has another partner too.
    pub is_tied: bool,
    pub score: Score,
    pub note: Option<String>,
    /// If it pairs matrices.
    pub matrices: Option<Matrices>,
}

#[derive(Clone, Copy)]
pub(super) struct Matrices {
    pub are_square: bool,
    pub are_transposed: bool,
}

/// `None` if the pair's shapes do not suit the candidate.
fn steps(candidate: &Candidate, k: usize) -> Option<[Vec<Step>; 2]> {
    let Candidate { side, holder, parts, order, along, .. } = candidate;
    let shapes = Vec::from_iter(parts.iter().map(|part| part.item(k).view.shape()));
    let (own, held) = (holder.item(k).view.shape(), held_shape(shapes[0], *along));
    let mut steps = match side {
        0 => order.steps(own, &held)?,
        _ => order.inverse().steps(&held, own)?,
    };
    let mut expected_steps = Vec::new();
    if let Some(Along { axis, .. }) = *along {
        let sizes = Vec::from_iter(shapes.iter().map(|shape| shape[axis]));
        let slice = Step::Slice { axis, start: 0, stop: Some(sizes[0]) };
        match (side, sizes.len()) {
            (0, 1) => steps.push(slice),
            (0, _) => steps.push(Step::Split { axis, sizes: in_lowest_terms(sizes) }),
            (_, 1) => {
                expected_steps = order.steps(own, &held)?.into_iter().chain([slice]).collect();
                steps.clear();
            }
            _ => steps.insert(0, Step::Join(axis)),
        }
    }
    let [unstack, stack] = candidate.columns().map(|columns| columns[0].group.stack);
    let steps = unstack.map(|(axis, _)| Step::Unstack(axis)).into_iter().chain(steps);
    Some([steps.chain(stack.map(|(axis, _)| Step::Stack(axis))).collect(), expected_steps])
}

fn in_lowest_terms(sizes: Vec<usize>) -> Vec<usize> {
    fn gcd(x: usize, y: usize) -> usize {
        if y == 0 { x } else { gcd(y, x % y) }
    }
    let divisor = sizes.iter().copied().fold(0, gcd);
    sizes.into_iter().map(|size| size / divisor).collect()
}

impl<'n> Link<'n> {
    /// A pair whose shapes do not suit takes the steps of one whose shapes do, and fails.
    pub(super) fn of(candidate: &Candidate<'_, 'n>) -> Self {
        let Candidate { holder, parts, order, score, note, .. } = candidate;
        let columns = candidate.columns();
        let stacks = columns.iter().position(|own| own[0].group.stack.is_some());
        let each = Vec::from_iter((0..holder.places.len()).map(|k| steps(candidate, k)));
        let usual = each.iter().flatten().next().cloned().unwrap_or_default();
        let is_uniform = stacks.is_some() || candidate.along.is_some();
        let steps =
            each.into_iter().map(|own| own.filter(|_| !is_uniform).unwrap_or(usual.clone()));
        let shapes = [holder, &parts[0]].map(|column| column.item(0).view.shape());
        let matrices = match shapes {
            [&[rows, columns], &[_, _]] if score.is_telling && rows.min(columns) > 1 => {
                let are_square = rows == columns && candidate.along.is_none();
                Some(Matrices { are_square, are_transposed: order.transposes() })
            }
            _ => None,
        };
        let names =
            columns.map(|own| own.iter().map(|column| Column::names(column).collect()).collect());
        Self {
            names,
            steps: steps.collect(),
            shape: columns[1][0].item(0).view.shape().to_vec(),
            stacks,
            is_tied: false,
            score: *score,
            note: note.clone(),
            matrices,
        }
    }

    /// Transposes square matrices if it did not, and the other way round.
    pub(super) fn turn(&mut self) {
        for [steps, _] in &mut self.steps {
            match steps.iter().position(|step| matches!(step, Step::Transpose(_))) {
                Some(place) => drop(steps.remove(place)),
                None => {
                    let place = usize::from(matches!(steps.first(), Some(Step::Unstack(_))));
                    steps.insert(place, Step::Transpose(None));
                }
            }
        }
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.names[0] == self.names[1] && self.steps.iter().flatten().all(Vec::is_empty)
    }

    /// One for each list of steps and each spelling that its pairs have. `all` are the names in each input.
    pub(super) fn maps(&self, all: &[Names; 2]) -> Vec<(Map, Pattern)> {
        let mut alike = Vec::<(_, Vec<usize>)>::new();
        for (k, steps) in self.steps.iter().enumerate() {
            let names = self.names.iter().flatten();
            let kind = (steps, Vec::from_iter(names.map(|own| Cut::of(own[k]).words)));
            match alike.iter_mut().find(|(known, _)| *known == kind) {
                Some((_, pairs)) => pairs.push(k),
                None => alike.push((kind, vec![k])),
            }
        }
        let described = |((steps, _), pairs): ((_, _), Vec<_>)| {
            let map = self.map(&pairs, steps, all);
            let texts = |names: &[Template]| names.iter().map(Template::to_string).collect();
            let of_expected = map.expected_steps.iter().map(|step| format!("{step} of expected"));
            let notes = of_expected.chain(self.is_tied.then(|| "tied weights".into()));
            let pattern = Pattern {
                origin: "content",
                actual: texts(&map.actual),
                expected: texts(&map.expected),
                steps: map.steps.iter().flatten().map(Step::to_string).chain(notes).collect(),
                count: pairs.len() as u64,
                note: self.note.clone(),
            };
            (map, pattern)
        };
        alike.into_iter().map(described).collect()
    }

    /// Numbers that vary together share a placeholder. They are listed unless the names say it all.
    fn map(
        &self,
        pairs: &[usize],
        [steps, expected_steps]: &[Vec<Step>; 2],
        all: &[Names; 2],
    ) -> Map {
        let mut lists = Vec::<Vec<u64>>::new();
        let mut template = |names: &Vec<&str>| {
            let cuts = Vec::from_iter(pairs.iter().map(|&k| Cut::of(names[k])));
            Template::of(&cuts[0], |place| {
                let numbers = Vec::from_iter(cuts.iter().map(|cut| cut.number(place)));
                numbers.iter().any(|&number| number != numbers[0]).then_some(())?;
                let known = lists.iter().position(|list| *list == numbers);
                lists.extend(known.is_none().then_some(numbers));
                Some(placeholder(known.unwrap_or(lists.len() - 1)))
            })
        };
        let [expected, actual] =
            [1, 0].map(|side| Vec::from_iter(self.names[side].iter().map(&mut template)));
        let says_all = |template: &Template| {
            (0..lists.len()).all(|k| template.placeholders().any(|own| own == placeholder(k)))
        };
        let names = HashSet::<_>::from_iter(pairs.iter().map(|&k| self.names[0][0][k]));
        let is_plain = (self.stacks.is_some() || actual.iter().chain(&expected).all(says_all))
            && all[0].matching(&actual[0]).len() == names.len();
        let mut each = BTreeMap::from_iter(
            lists.into_iter().enumerate().map(|(k, list)| (placeholder(k), list)),
        );
        if is_plain {
            each.clear();
        } else if let Some(side) = self.stacks {
            // Each stack is listed once, and its slices are not.
            let (template, stacks) = (&[&actual, &expected][side][0], &self.names[side][0]);
            let slices = pairs.iter().take_while(|&&k| stacks[k] == stacks[pairs[0]]).count();
            each.retain(|name, _| template.placeholders().any(|own| own == name));
            each.values_mut().for_each(|all| *all = all.iter().copied().step_by(slices).collect());
        }
        Map {
            actual,
            expected,
            steps: Some(steps.clone()),
            expected_steps: expected_steps.clone(),
            each,
            is_tied: self.is_tied,
            note: self.note.clone(),
        }
    }
}

fn placeholder(k: usize) -> String {
    ["n", "m", "k", "j"].get(k).map_or_else(|| format!("n{k}"), |&letter| letter.into())
}
