//! A worker's half of a scan.

use super::{Errand, Packed, Partial, Share};
use crate::{Result, scan::Pair, wire::Wire};

/// One share of one order. The pair has the whole shape, but only the share's elements.
pub(crate) struct Assignment<'a> {
    pub pair: &'a Pair<'a>,
    pub share: &'a Share,
    pub brief: &'a [u8],
}

impl Assignment<'_> {
    pub(crate) fn brief<T: Wire>(&self) -> Result<T> {
        T::from_wire(self.brief)
    }

    /// The share's summaries under the rebuilt pass.
    pub(crate) fn answer<F: Errand>(&self, pass: &F) -> Result<Vec<u8>> {
        let shape = self.pair.actual.shape();
        let partial = |share: &Share, is_subtree| {
            let mut summary = Vec::new();
            self.pair.scan_share(pass, share).pack(pass, &mut summary);
            Partial { first: share.first(shape), len: share.len(), is_subtree, summary }
        };
        let partials = match self.share.subtrees(self.pair.len()).filter(|_| F::ROUNDS) {
            Some(subtrees) => subtrees.iter().map(|subtree| partial(subtree, true)).collect(),
            None => vec![partial(self.share, false)],
        };
        Ok(partials.to_wire())
    }
}
