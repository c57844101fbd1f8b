//! The samples of expected that rules and warnings start from.

use super::{fills::FAR, find::SAMPLE_LEN};
use crate::{
    Operands, Role, Value,
    backend::Fills,
    scan::{Entry, Pair, spread},
    simd::dispatch,
};

/// With fewer live values than this in a sample, they are looked for everywhere.
const MIN_LIVE: usize = 64;

/// What expected is like.
pub(crate) struct Typical {
    /// Some of its live magnitudes, each with its sign.
    pub live: Vec<f64>,
    pub fills: Fills,
}

impl Pair<'_> {
    /// Large negative data is left out along with attention masks. That can only lower a scale,
    /// whereas one mask taken for data could raise it a billion times.
    pub(crate) fn typical(&self) -> Typical {
        let (alone, masks) = (self.expected_alone(), Fills::masks(self.dtypes()));
        let typical = |mut live: Vec<f64>, fills: Fills| match self.dtypes()[1].is_complex() {
            true => Typical { live, fills: Fills::NONE },
            false => Typical { fills: fills.and(Fills::take_from(&mut live)), live },
        };
        let indices = &spread(self.len(), SAMPLE_LEN, 0);
        let (mut live, skipped) = match self.dtypes()[1].is_complex() {
            true => (alone.gather_side(1, indices, |e| masks.live(e).unwrap_or(0.0)), Fills::NONE),
            false => (alone.gather_side(1, indices, Value::real), masks),
        };
        let is_live = |x: f64| (x != 0.0) & (skipped.low < x) & (x < skipped.high);
        if !dispatch!(self.hardware.cpu, _simd => live.iter().fold(true, |all, &x| all & is_live(x)))
        {
            // A branch for each would be a coin's toss after a ReLU.
            let mut kept = 0;
            for k in 0..live.len() {
                live[kept] = live[k];
                kept += usize::from(is_live(live[k]));
            }
            live.truncate(kept);
        }
        let first = typical(live, masks);
        // A sample of one value may have seen nothing but a fill.
        let only = first.live.first().filter(|&only| first.live.iter().all(|other| other == only));
        if self.len() <= SAMPLE_LEN || only.is_none() && first.live.len() >= MIN_LIVE {
            return first;
        }
        let search = |fills| Vec::from_iter(alone.find_live(fills).into_iter().map(|(_, x)| x));
        if let Some(&only) = only.filter(|_| first.live.len() >= MIN_LIVE) {
            let far = only.abs() / FAR;
            let beneath = search(first.fills.and(Fills { low: -far, high: far }));
            let is_fill = !beneath.is_empty() && !self.dtypes()[1].is_complex();
            return if is_fill {
                typical(beneath, first.fills.and((only / 2.0).into()))
            } else {
                first
            };
        }
        typical(search(first.fills), first.fills)
    }

    /// Up to `len` selected entries, from all over the tensor. It is empty only if none is selected.
    pub(crate) fn sample(&self, len: usize) -> Vec<Entry> {
        let Some(mask) = self.extra(Role::Where) else {
            return self.gather(&spread(self.len(), len, 0));
        };
        let tried = spread(self.len(), 8 * len, 0);
        let flags = self.selection(&tried).into_iter().flatten();
        let mut found: Vec<_> =
            tried.iter().zip(flags).filter(|(_, flag)| *flag).map(|(&k, _)| k).collect();
        if found.len() < len && tried.len() < self.len() {
            let live = self.with_operands(Operands::of(mask, mask)).find_live(Fills::NONE);
            found = live.into_iter().map(|(index, _)| index).collect();
            found.sort_unstable();
        }
        self.gather(&Vec::from_iter(spread(found.len(), len, 0).into_iter().map(|k| found[k])))
    }
}
