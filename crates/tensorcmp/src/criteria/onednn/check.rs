//! The caller's own check.

use std::{
    fmt,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::DType;

/// What [`Onednn::check`](crate::criteria::Onednn::check) is told about an element.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct OnednnElement {
    /// Actual's type.
    pub dtype: DType,
    /// The row-major index.
    pub index: usize,
    /// The expected value.
    pub raw: f32,
    /// The expected value, rounded into actual's type.
    pub exp: f32,
    /// The actual value.
    pub got: f32,
    /// `|exp − got|`
    pub diff: f32,
    /// `diff / |exp|`, or `diff` where `exp` is zero or subnormal.
    pub rel: f32,
    /// The criterion's threshold.
    pub threshold: f32,
}

/// A function that is asked about elements.
#[derive(Clone)]
pub struct Check(Arc<dyn Fn(&OnednnElement) -> bool + Send + Sync>);

impl Check {
    /// It says whether an element is acceptable.
    pub fn new(check: impl Fn(&OnednnElement) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(check))
    }
}

/// We only call it, so a panic leaves nothing of ours half done.
impl RefUnwindSafe for Check {}
impl UnwindSafe for Check {}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Check(..)")
    }
}

/// Only the number reaches a worker, which has its own copy of the function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct NumberedCheck {
    pub number: usize,
    #[serde(skip)]
    pub check: Option<Check>,
}

impl NumberedCheck {
    pub(super) fn accepts(&self, element: &OnednnElement) -> bool {
        self.check.as_ref().is_some_and(|Check(check)| check(element))
    }
}
