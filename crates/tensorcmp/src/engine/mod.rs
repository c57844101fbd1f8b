//! The passes over one pair of tensors. They know rules only by what [`AnyRule`] offers.

mod appeal;
mod conclusion;
mod device;
mod mask;
mod report;
mod tightest;
mod verdict;
mod worst;

pub(crate) use appeal::{hear_first, serve_rejections};
pub(crate) use mask::{element_verdicts, mask_order, serve_mask};
pub(crate) use report::{report, serve_report};
pub(crate) use verdict::{serve_verdict, verdict};

use crate::criteria::rule::AnyRule;

type Rules = [Box<dyn AnyRule>];
