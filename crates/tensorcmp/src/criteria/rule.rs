//! A criterion that is bound to one pair, and the order in which its forms are tried on a block.

use super::{
    Criterion,
    parts::{ElementRule, Parts, Scope},
    tables::Tables,
};
use crate::{
    Role,
    backend::{DeviceRule, Rounding},
    scan::{Block, Entry, Pair, SurveyPlan},
    screen::Screen,
    simd::BitSet,
};

pub(crate) struct Rule {
    /// With all that binding chose and measured. It is what a worker is sent.
    pub criterion: Criterion,
    pub parts: Parts,
    /// Set if it judges the change from `before`.
    pub change: Option<Rounding>,
    /// That of the rule for elements.
    pub screen: Option<Screen>,
    tables: Tables,
}

impl Rule {
    /// The criterion must have passed its checks.
    pub(crate) fn bind(mut criterion: Criterion, pair: &Pair) -> Self {
        let judges_change = pair.extra(Role::Before).is_some() && criterion.takes(Role::Before);
        let change = judges_change.then(|| Rounding::of(pair.dtypes()));
        let mut parts = criterion.bind(&change.map_or(*pair, |rounding| pair.change(rounding)));
        parts.traits.judges_change = judges_change;
        let screen = parts.elements.as_deref().and_then(ElementRule::screen);
        Self { criterion, parts, change, screen, tables: Tables::default() }
    }

    /// The pair as the parts read it.
    pub(crate) fn view<'a>(&self, pair: &Pair<'a>) -> Pair<'a> {
        self.change.map_or(*pair, |rounding| pair.change(rounding))
    }

    /// For `work`, the block is as the parts read it.
    #[inline]
    pub(crate) fn with_view<T>(&self, block: &mut Block, work: impl FnOnce(&mut Block) -> T) -> T {
        match self.change {
            Some(rounding) => block.with_change(rounding, work),
            None => work(block),
        }
    }

    /// The rule for elements, if its rejections count.
    pub(crate) fn enforced(&self) -> Option<&dyn ElementRule> {
        let is_advice = self.parts.scope == Scope::TensorBesideElements { enforced: false };
        self.parts.elements.as_deref().filter(|_| !is_advice)
    }

    /// A survey that would serve this rule, and the search for a larger share of its tolerance than `known`.
    pub(crate) fn survey_plan(&self, known: Option<f64>) -> SurveyPlan {
        let reduction = self.parts.lines.as_ref().map(|lines| lines.reduction());
        let for_share = known.and_then(|known| self.enforced()?.tolerance()?.screen_at(known));
        let screened =
            self.screen.into_iter().chain(for_share).map(Screen::rtol_to_survey).reduce(f64::min);
        SurveyPlan {
            rtol: reduction.and_then(|own| own.peak_beyond).or(screened).unwrap_or(0.0),
            row_len: reduction.map(|own| own.lines.row_len),
        }
    }

    /// See [`LineRule::of_extra`](super::parts::LineRule::of_extra).
    pub(crate) fn sums_an_extra(&self) -> bool {
        self.parts.lines.as_ref().is_some_and(|lines| lines.of_extra().is_some())
    }

    /// Whether its rejections are the report's mismatches.
    pub(crate) fn counts_mismatches(&self) -> bool {
        self.parts.scope == Scope::Elements
    }

    /// The indices of those among some entries that the rule for elements rejects.
    pub(crate) fn rejected(&self, entries: &[Entry], pair: &Pair) -> Vec<usize> {
        let Some(rule) = &self.parts.elements else { return Vec::new() };
        let selected = entries.iter().filter(|entry| entry.is_selected);
        let mut rejected =
            Vec::from_iter(selected.map(|x| self.as_read(x)).filter(|x| !rule.accepts(x)));
        rule.keep_rejected(&mut rejected, &self.view(pair));
        rejected.iter().map(|entry| entry.index).collect()
    }

    fn as_read(&self, entry: &Entry) -> Entry {
        self.change.map_or(*entry, |rounding| entry.change(rounding))
    }

    /// Whether these values would count against the rule, going by them alone. They may be made up,
    /// so the caller's check is not asked.
    pub(crate) fn rejects(&self, entry: &Entry) -> bool {
        match self.enforced().filter(|_| entry.is_selected) {
            Some(rule) if self.parts.traits.asks_caller => {
                !rule.close(entry.actual, entry.expected)
            }
            Some(rule) => !rule.accepts(&self.as_read(entry)),
            None => false,
        }
    }

    /// The rejected elements, if there are any.
    pub(crate) fn reject(&self, block: &mut Block) -> Option<BitSet> {
        self.with_view(block, |block| self.reject_in_view(block))
    }

    /// [`Self::reject`], within [`Self::with_view`].
    pub(crate) fn reject_in_view(&self, block: &mut Block) -> Option<BitSet> {
        let rule = self.parts.elements.as_deref().filter(|_| block.compared() > 0)?;
        let close = |a, e| rule.close(a, e);
        let selected = |block: &Block, mut all: BitSet| {
            block.selected().inspect(|selected| all.intersect(selected));
            all
        };
        if !rule.looks_beyond_values()
            && let Some(rejected) = self.tables.reject_nibbles(block, close)
        {
            return Some(selected(block, rejected)).filter(BitSet::any);
        }
        let suspects = match self.screen.filter(|_| block.has_lanes()) {
            Some(screen) => screen.suspects(block)?,
            None => BitSet::filled(block.len()),
        };
        let mut suspects = selected(block, suspects);
        if rule.sweep(block, &mut suspects).is_none() {
            self.tables.clear(block, &mut suspects, close);
        }
        suspects.any().then_some(suspects)
    }

    /// The rule for elements as a device's kernels take it.
    pub(crate) fn on_device(&self) -> Option<DeviceRule> {
        let rule = self.parts.elements.as_deref()?;
        let screen = self.screen.filter(|_| self.change.is_none()).map(Screen::lifted);
        Some(DeviceRule {
            screen,
            tolerance: rule.tolerance(),
            change: self.change,
            ..rule.on_device()
        })
    }
}
