//! What a pass must offer to run on every back end, and the list of all passes.

use serde::{Deserialize, Serialize};

use super::Resident;
use crate::{
    DType, Operands, Result,
    backend::{Fills, LineScaling, Reduction, Rounding},
    report::picture::CellGrid,
    scan::{Fold, Pair},
};

pub(crate) trait Pass: Fold {
    /// Whether merging rounds, so that the summaries must be merged along the scan's own tree.
    const ROUNDS: bool = true;

    /// All that a worker needs to rebuild it.
    fn remote(&self) -> RemotePass<impl Serialize>;

    /// A worker's summary, as bytes for [`Self::unpack`] on the client.
    fn pack(&self, summary: Self::Summary) -> Vec<u8>;

    fn unpack(&self, bytes: &[u8]) -> Result<Self::Summary>;

    /// The summary from this machine's CPUs.
    fn on_cpu(&self, pair: &Pair) -> Self::Summary
    where
        Self: Sized,
    {
        pair.scan(self)
    }

    /// The summary from a device's kernels. With `None`, the CPU fetches the elements instead.
    fn on_device(&self, _: &Resident) -> Option<Result<Self::Summary>> {
        None
    }
}

/// [`Pass::pack`] and [`Pass::unpack`], for a summary that is plain data.
macro_rules! sent_as_it_is {
    () => {
        fn pack(&self, summary: Self::Summary) -> Vec<u8> {
            $crate::wire::encode(&summary)
        }

        fn unpack(&self, bytes: &[u8]) -> $crate::Result<Self::Summary> {
            $crate::wire::decode(bytes)
        }
    };
}
pub(crate) use sent_as_it_is;

/// Every pass. `R` is a list of bound criteria, which are defined in a later layer than this.
#[derive(Serialize, Deserialize)]
pub(crate) enum RemotePass<R> {
    Verdict(R),
    Report(R),
    ElementVerdicts(R),
    Picture(R, CellGrid),
    Rows(Reduction),
    Columns(Reduction),
    LargeLines(LineScaling),
    FindLive(Fills),
    MaxDiffAfter(usize),
    Logits,
    AxisCounts { wrongness: Wrongness, fills: Fills },
}

/// What makes an element wrong, for diagnosis.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Wrongness {
    /// Its error is beyond `rtol · max(|a|, |e|) + atol`; and actual is `fill`, if that is given.
    Beyond { rtol: f64, atol: f64, fill: Option<f64> },
    /// It has a NaN or an infinity that the other side does not share.
    NonFinite,
}

/// What goes to every worker.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskRequest<R> {
    pub pass: RemotePass<R>,
    pub shape: Vec<usize>,
    /// Each one's type, and its code if that is the same throughout.
    pub operands: Operands<(DType, Option<[u8; 16]>)>,
    pub change: Option<Rounding>,
}
