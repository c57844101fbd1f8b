//! What tensorcmp's other crates plug in: a source of elements, a watcher of reads, a device or a cluster.

mod cluster;
mod device;
mod resident;
mod rule;
mod source;
mod summaries;
mod watcher;

pub use cluster::{Cluster, Scattered};
pub use device::{Device, Goal, Job, Operand, Placement};
pub(crate) use resident::Resident;
pub use rule::{DeviceFormat, DeviceRule, DeviceType, RuleKind, TallyKind};
pub use source::Source;
pub use summaries::{
    Frame, Judgement, Live, LiveQuery, Measured, Moments, Ranked, RowPart, RowSummary, Scanned,
};
pub use watcher::Watcher;
