//! Finding which of many regexes match a name, without trying each.
//!
//! Each regex is reduced to outlines, which match all that it does and perhaps more. They share a
//! trie, so one walk along a name leaves only a few regexes to try.

use regex_lite::Regex;
use regex_syntax::{
    ParserBuilder,
    hir::{Hir, HirKind, Look},
};

/// Alternatives beyond this many become a gap.
const MAX_OUTLINES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Char(char),
    AnyChar,
    /// Any number of characters.
    Gap,
    /// `^` and `$`, which never enter the trie.
    Start,
    End,
}

type Outline = Vec<Step>;

struct Node {
    step: Step,
    /// The root is nobody's child or sibling, so 0 means none.
    first_child: u32,
    next_sibling: u32,
}

pub(super) struct PatternSet<'r> {
    regexes: Vec<&'r Regex>,
    nodes: Vec<Node>,
    /// Each node at which an outline ends, with the number of its regex. Sorted.
    ends: Vec<(u32, usize)>,
}

impl<'r> PatternSet<'r> {
    pub(super) fn new(regexes: impl IntoIterator<Item = &'r Regex>) -> Self {
        let root = Node { step: Step::Start, first_child: 0, next_sibling: 0 };
        let mut set = Self { regexes: Vec::new(), nodes: vec![root], ends: Vec::new() };
        for (number, regex) in regexes.into_iter().enumerate() {
            set.regexes.push(regex);
            // Without Unicode, classes and case are those of `regex_lite`.
            let hir = ParserBuilder::new().unicode(false).utf8(false).build().parse(regex.as_str());
            for outline in hir.map_or_else(|_| vec![vec![Step::Gap]], |hir| outlines(&hir)) {
                let end = anchored(outline).into_iter().fold(0, |node, step| set.grow(node, step));
                set.ends.push((end, number));
            }
        }
        set.ends.sort_unstable();
        set
    }

    /// The numbers of the regexes that match, from `first` on and in rising order.
    pub(super) fn matches<'s>(
        &'s self,
        name: &'s str,
        first: usize,
    ) -> impl Iterator<Item = usize> + 's {
        let mut numbers = Vec::new();
        for node in self.walk(name) {
            let ends = &self.ends[self.ends.partition_point(|&end| end < (node, first))..];
            numbers.extend(ends.iter().take_while(|end| end.0 == node).map(|end| end.1));
        }
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().filter(move |&number| self.regexes[number].is_match(name))
    }

    /// The nodes that the whole name leads to.
    fn walk(&self, name: &str) -> Vec<u32> {
        let (mut here, mut next) = (Vec::new(), Vec::new());
        if !self.regexes.is_empty() {
            self.enter(0, &mut here);
        }
        for c in name.chars() {
            if here.is_empty() {
                break;
            }
            for node in here.drain(..) {
                next.extend((self.step(node) == Step::Gap).then_some(node));
                let takes =
                    |&child: &u32| [Step::Char(c), Step::AnyChar].contains(&self.step(child));
                self.children(node).filter(takes).for_each(|child| self.enter(child, &mut next));
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(&mut here, &mut next);
        }
        here
    }

    /// A gap may be empty, so reaching a node reaches the gap after it too.
    fn enter(&self, node: u32, reached: &mut Vec<u32>) {
        reached.push(node);
        reached.extend(self.child(node, Step::Gap));
    }

    fn step(&self, node: u32) -> Step {
        self.nodes[node as usize].step
    }

    fn children(&self, node: u32) -> impl Iterator<Item = u32> {
        let link = |node: u32| (node != 0).then_some(node);
        let first = link(self.nodes[node as usize].first_child);
        std::iter::successors(first, move |&child| link(self.nodes[child as usize].next_sibling))
    }

    fn child(&self, node: u32, step: Step) -> Option<u32> {
        self.children(node).find(|&child| self.step(child) == step)
    }

    fn grow(&mut self, node: u32, step: Step) -> u32 {
        self.child(node, step).unwrap_or_else(|| {
            let child = self.nodes.len() as u32;
            let next_sibling = std::mem::replace(&mut self.nodes[node as usize].first_child, child);
            self.nodes.push(Node { step, first_child: 0, next_sibling });
            child
        })
    }
}

fn outlines(hir: &Hir) -> Vec<Outline> {
    let one = |step| vec![vec![step]];
    match hir.kind() {
        HirKind::Literal(literal) if let Ok(text) = str::from_utf8(&literal.0) => {
            vec![text.chars().map(Step::Char).collect()]
        }
        HirKind::Class(_) => one(Step::AnyChar),
        HirKind::Look(Look::Start) => one(Step::Start),
        HirKind::Look(Look::End) => one(Step::End),
        HirKind::Look(_) | HirKind::Empty => vec![Vec::new()],
        HirKind::Capture(group) => outlines(&group.sub),
        HirKind::Alternation(choices) => choices.iter().flat_map(outlines).collect(),
        HirKind::Concat(parts) => parts.iter().fold(vec![Vec::new()], |mut heads, part| {
            let mut tails = outlines(part);
            if heads.len() > 1 && heads.len() * tails.len() > MAX_OUTLINES.max(heads.len()) {
                tails = one(Step::Gap);
            }
            if let [tail] = &tails[..] {
                heads.iter_mut().for_each(|head| head.extend(tail));
                return heads;
            }
            heads
                .iter()
                .flat_map(|head| tails.iter().map(|tail| [&head[..], tail].concat()))
                .collect()
        }),
        HirKind::Literal(_) | HirKind::Repetition(_) => one(Step::Gap),
    }
}

/// For a whole name: with a gap at each end that has no anchor, and no two gaps in a row.
fn anchored(outline: Outline) -> Outline {
    let before = (outline.first() != Some(&Step::Start)).then_some(Step::Gap);
    let after = (outline.last() != Some(&Step::End)).then_some(Step::Gap);
    let inner = outline.into_iter().filter(|step| !matches!(step, Step::Start | Step::End));
    let mut steps: Outline = before.into_iter().chain(inner).chain(after).collect();
    steps.dedup_by(|x, y| [*x, *y] == [Step::Gap; 2]);
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_trying_each_regex_finds() {
        const PARTS: [&str; 22] = [
            "a",
            "b",
            "1",
            "é",
            r"\.",
            ".",
            ".*",
            "^",
            "$",
            "|",
            r"\d+",
            "[ab]",
            "[^a]",
            "(a|b1|)",
            "(ab)",
            "b?",
            r"\b",
            "(?i)A",
            "(?:é|1){2}",
            r"\W",
            "(?m)$",
            r"\xe9",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut join = |parts: &[&str], most| -> String {
            (0..rng.usize(..most)).map(|_| parts[rng.usize(..parts.len())]).collect()
        };
        let regexes: Vec<_> = (0..600).map(|_| Regex::new(&join(&PARTS, 7)).unwrap()).collect();
        let (set, mut found) = (PatternSet::new(&regexes), 0);
        for first in 0..400 {
            let name = join(&["a", "b", "1", "é", ".", "A", "\n"], 6);
            let plain: Vec<_> =
                (first..regexes.len()).filter(|&k| regexes[k].is_match(&name)).collect();
            assert_eq!(set.matches(&name, first).collect::<Vec<_>>(), plain, "{name:?}");
            found += plain.len();
        }
        assert!(found > 10_000);
    }

    #[test]
    fn a_name_meets_few_of_many_regexes() {
        let forms = |k| {
            [
                format!(r"^h\.{k}\.w$"),
                format!(r"^h.{k}.w$"),
                format!(r"(?s)^.*\.{k}\.(?:w|b)$"),
                format!(r"(h\.{k})\."),
            ]
        };
        let regexes: Vec<_> = (0..2000).flat_map(forms).map(|x| Regex::new(&x).unwrap()).collect();
        let set = PatternSet::new(&regexes);
        assert_eq!(set.matches("h.1234.w", 0).count(), 4);
        assert!(set.walk("h.1234.w").len() < 10);
    }
}
