//! Running a pass where its operands are: on a device, on a cluster's workers, or on the CPU.
//!
//! On a cluster, the client runs the comparison as usual, on views of remote sources. Each pass is
//! sent out as a request, each worker folds a partition of the elements, and the client merges the
//! summaries.

mod client;
mod pass;
mod resident;
mod task;

pub(crate) use pass::{Pass, RemotePass, TaskRequest, Wrongness, sent_as_it_is};
pub(crate) use resident::{Resident, with_small_copies};
pub(crate) use task::Task;

use crate::scan::Pair;

impl Pair<'_> {
    /// After an error, which [`Pair::check_reads`] will report, the summary is that of no elements.
    pub(crate) fn run<P: Pass>(&self, pass: &P) -> P::Summary {
        if !self.is_remote() || self.len() == 0 {
            return pass.on_cpu(self);
        }
        let on_device = || pass.on_device(&Resident::of(self)?);
        let summary = (self.check_reads().and(self.hardware.go_on()).err().map(Err))
            .or_else(on_device)
            .or_else(|| client::run(self, pass))
            .unwrap_or_else(|| Ok(pass.on_cpu(self)));
        self.noting_failure(summary).unwrap_or_else(|| pass.start())
    }
}
