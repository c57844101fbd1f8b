//! All that a caller can choose, as plain data that a worker can be sent.

use serde::{Deserialize, Serialize};

use crate::{Criterion, Rules, Tier, rules::Overrides};

/// What a front end fills in. See [`Comparison`](crate::Comparison) for the meaning of each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct Options {
    /// They must all hold. With none, a default is chosen for each tensor.
    pub criteria: Vec<Criterion>,
    /// These three set that parameter of the one criterion. With none, a tolerance selects
    /// `allclose`, and `equal_nan` goes to whatever is chosen.
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub equal_nan: Option<bool>,
    /// Those that a rules file can have too.
    pub overrides: Overrides,
    pub rules: Rules,
    pub strict: bool,
    pub detail: Detail,
    /// Only the report's short text is wanted, so it need not have what that would not show.
    pub is_for_text: bool,
    pub threads: usize,
    pub tier: Option<Tier>,
}

/// How much a report explains. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Detail {
    /// Counts, metrics, the worst elements and warnings.
    Metrics,
    /// The findings too, which is all that JSON holds.
    Findings,
    /// A picture of one failure, for the map in the text.
    Map,
    /// Pictures of the other failures, for the HTML page.
    #[default]
    Full,
}

impl Detail {
    /// `None` is as many as a page has room for.
    pub(crate) fn most_pictures(self) -> Option<usize> {
        match self {
            Self::Metrics | Self::Findings => Some(0),
            Self::Map => Some(1),
            Self::Full => None,
        }
    }
}
