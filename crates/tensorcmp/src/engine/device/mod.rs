//! The passes, for operands that are all on one device. Only summaries come to the host.

mod elements;
mod jobs;
mod summaries;

pub(super) use jobs::OnDevice;
