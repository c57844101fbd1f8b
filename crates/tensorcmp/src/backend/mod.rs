//! What tensorcmp's other crates plug in: a source of elements, a watcher of reads, a device or a cluster.

mod batch;
mod cluster;
mod device;
mod lines;
mod reduction;
mod rule;
mod runs;
mod source;
mod summaries;
mod watcher;

pub(crate) use batch::{Across, RUN, first_lanes, padded, words_of_runs};
pub use batch::{BATCH_LEN, Batch, RunReader, SHARING_A_STEP};
pub use cluster::{BatchRunner, Cluster, DistributedArray, Location, Partition, Request};
pub use device::{Device, Job, Operand, Placement, ScaledOperand, ScanKind};
pub use lines::{Direction, Fills, Lattice, Lines};
pub use reduction::{LineLimit, LineSums, Reduction};
pub use rule::{
    DeviceFormat, DeviceRule, DeviceType, LineScaling, Magnitude, Rounding, RuleKind, TallyKind,
    Tolerance,
};
pub use runs::{ClearRuns, DoubtedRun, RunRule, TileOfRuns};
pub use source::Source;
pub use summaries::{
    Frame, Judgement, LinePart, Live, LiveQuery, Measured, Moments, Ranked, ScaleNumbers, Scanned,
    Strips,
};
pub use watcher::Watcher;
