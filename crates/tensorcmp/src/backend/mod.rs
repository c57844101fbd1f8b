//! What tensorcmp's other crates plug into. It is no public interface: any release may change it.

mod device;
mod resident;
mod rule;
mod source;
mod summaries;
mod watcher;

pub use device::{Device, Goal, Job, Operand, Placement};
pub(crate) use resident::Resident;
pub use rule::{DeviceFormat, DeviceRule, DeviceType, RuleKind, TallyKind};
pub use source::Source;
pub use summaries::{
    Frame, Judgement, Live, LiveQuery, Measured, Moments, Ranked, RowPart, RowSummary, Scanned,
};
pub use watcher::Watcher;

pub use crate::{
    cluster::{Cluster, Held, Holder, Patch, Scattered, Share},
    engine::device::with_element_job,
    named::Dealer,
    tensor::Axis,
};
