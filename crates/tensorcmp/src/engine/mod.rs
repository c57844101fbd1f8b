//! The passes over one pair of tensors. They know a rule only by its parts and its traits.

mod conclusion;
mod device;
mod element_verdicts;
mod offers;
mod report;
mod summary;
mod tightest;
mod verdict;
mod worst;

pub(crate) use conclusion::report;
pub(crate) use element_verdicts::{element_verdicts, partition_verdicts};
pub(crate) use report::ReportPass;
pub(crate) use summary::criteria;
pub(crate) use verdict::{VerdictPass, first_rejected, passes_beyond_doubt, verdict};
