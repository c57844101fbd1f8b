//! A cluster's worker. All that it needs comes with each request, but for the caller's own checks.

use crate::{
    Criterion, NamedTensors, Operands, Result, TensorView,
    backend::Partition,
    criteria::{self, Check, Rule},
    diagnosis,
    dispatch::{RemotePass, Task, TaskRequest},
    engine,
    hooks::Hooks,
    lines, live, named,
    options::Options,
    picture,
    scan::{Failure, Pair},
    tensor::Piece,
    wire::{decode, protocol_error},
};

/// What a worker has of its own.
#[derive(Default)]
pub struct Worker {
    /// The checks that `Onednn::numbered_check` gave the client's criteria, each at its number.
    pub checks: Vec<Check>,
    /// For Ctrl-C.
    pub hooks: Hooks,
}

impl Worker {
    /// Answers a [`Request`](crate::backend::Request) for one partition.
    ///
    /// `pieces` has a list for each of its operands, in their order. The pieces must cover the
    /// partition, unless the request itself holds that operand.
    pub fn run_task(
        &self,
        request: &[u8],
        partition: &Partition,
        pieces: Vec<Vec<Piece>>,
    ) -> Result<Vec<u8>> {
        let TaskRequest { pass, shape, operands, change } = decode(request)?;
        if !partition.fits(&shape) {
            return Err(protocol_error());
        }
        let mut pieces = pieces.into_iter();
        let views = operands.try_map(|(dtype, constant)| {
            let pieces = pieces.next().ok_or_else(protocol_error)?;
            match constant {
                Some(code) => TensorView::constant(code, *dtype, &shape),
                None => TensorView::tiled(pieces, *dtype, &shape),
            }
        })?;
        self.hooks.with_hardware(&Options::default(), |hardware| {
            let failure = Failure::default();
            let stored = Pair::new(views.each_ref(), hardware, &failure);
            let pair = &change.map_or(stored, |rounding| stored.change(rounding));
            let answer = self.answer(pass, &Task { pair, partition })?;
            pair.check_reads().map(|()| answer)
        })
    }

    fn answer(&self, pass: RemotePass<Vec<Criterion>>, task: &Task) -> Result<Vec<u8>> {
        let pair = task.pair;
        // The client has filled in all that binding measures, so this reads nothing.
        let bind = |criteria: Vec<Criterion>| -> Result<Vec<Rule>> {
            let bound = |c: Criterion| Ok(Rule::bind(c.with_checks(&self.checks)?, pair));
            criteria.into_iter().map(bound).collect()
        };
        Ok(match pass {
            RemotePass::Verdict(rules) => task.run(&engine::VerdictPass::new(pair, &bind(rules)?)),
            RemotePass::Report(rules) => task.run(&engine::ReportPass::new(pair, &bind(rules)?)),
            RemotePass::ElementVerdicts(rules) => engine::partition_verdicts(task, &bind(rules)?),
            RemotePass::Rows(reduction) => task.run(&lines::RowPass { reduction, pair }),
            RemotePass::Columns(reduction) => task.run(&lines::ColumnPass::new(reduction)),
            RemotePass::LargeLines(scaling) => task.run(&lines::LargeLinePass::new(scaling)),
            RemotePass::FindLive(fills) => task.run(&live::FindLive(fills)),
            RemotePass::MaxDiffAfter(index) => task.run(&criteria::MaxDiffAfter(index)),
            RemotePass::Logits => task.run(&criteria::LogitsPass::new(pair)),
            RemotePass::AxisCounts { wrongness, fills } => {
                diagnosis::count_on_worker(task, wrongness, fills)
            }
            RemotePass::Picture(rules, grid) => {
                task.run(&picture::PicturePass { rules: &bind(rules)?, grid: &grid })
            }
        })
    }

    /// Answers a [`BatchRunner`](crate::backend::BatchRunner)'s request. The inputs must be those of the client.
    pub fn run_batch(&self, request: &[u8], inputs: Operands<&NamedTensors>) -> Result<Vec<u8>> {
        named::run_batch(request, inputs, &self.checks, &self.hooks)
    }
}
