//! The client's half of a pass on a cluster.

use serde::Serialize;

use super::{Pass, RemotePass, TaskRequest, task::Partial};
use crate::{
    Result, TensorView,
    backend::{Cluster, DistributedArray, Location, Partition, Request},
    scan::{Pair, merge_subtrees},
    tensor::copy_codes,
    wire::{decode, encode, protocol_error},
};

/// `None` unless a cluster holds an operand.
pub(super) fn run<P: Pass>(pair: &Pair, pass: &P) -> Option<Result<P::Summary>> {
    let answers = pair.cluster()?.run(&request(pair, pass.remote()));
    Some(answers.and_then(|answers| merge(pass, pair.len(), &answers)))
}

impl<'a> Pair<'a> {
    fn cluster(&self) -> Option<&'a dyn Cluster> {
        self.scanned().iter().find_map(|&view| Some(view.distributed()?.cluster))
    }

    /// Leaves a pass with the cluster that holds an operand. `None` if there is none.
    pub(crate) fn defer(&self, pass: RemotePass<impl Serialize>) -> Option<Result<()>> {
        let cluster = self.cluster()?;
        Some(self.check_reads().and_then(|()| cluster.defer(&request(self, pass))))
    }
}

fn request<'a>(pair: &Pair<'a>, pass: RemotePass<impl Serialize>) -> Request<'a> {
    let views = pair.scanned();
    let operands = views.map(|view| (view.dtype(), view.only_code().map(u128::to_le_bytes)));
    let request =
        TaskRequest { pass, shape: pair.shape().into(), operands, change: pair.rounding() };
    Request {
        bytes: encode(&request),
        shape: pair.shape(),
        operands: views.map(|view| location(view)),
    }
}

fn location<'a>(view: &'a TensorView) -> Location<'a> {
    let inside_out = view.layout.axes_inside_out();
    let mut axes: Vec<_> = inside_out
        .map(|axis| (axis.extent, axis.stride.unsigned_abs() / view.element_bits()))
        .collect();
    axes.reverse();
    match view.distributed() {
        Some(DistributedArray { number, .. }) => Location::Workers { number, axes },
        None if view.only_code().is_some() => Location::Request,
        None => Location::Client {
            dtype: view.dtype(),
            axes,
            codes: Box::new(|part| codes_of(view, part)),
        },
    }
}

fn codes_of(view: &TensorView, partition: &Partition) -> Result<Vec<u8>> {
    let mut codes = Vec::new();
    for range in partition.ranges(view.shape()) {
        let start = codes.len();
        codes.resize(start + range.len() * view.dtype().size(), 0);
        copy_codes(view, range, &mut codes[start..]);
    }
    view.check_reads().map(|()| codes)
}

/// An error unless the answers account for all `len` elements, once each.
fn merge<P: Pass>(pass: &P, len: usize, answers: &[Vec<u8>]) -> Result<P::Summary> {
    let mut partials = Vec::new();
    for answer in answers {
        partials.extend(decode::<Vec<Partial>>(answer)?);
    }
    partials.sort_unstable_by_key(|partial| partial.first);
    if partials.iter().map(|partial| partial.len).sum::<usize>() != len
        || !partials.is_sorted_by(|x, y| x.first < y.first)
    {
        return Err(protocol_error());
    }
    let unpack = |partial: &Partial| pass.unpack(&partial.summary).ok();
    let merged = if partials.iter().all(|partial| partial.is_subtree) {
        let mut rest = partials.iter().peekable();
        merge_subtrees(pass, len, &mut |range| {
            rest.next_if(|next| (next.first..next.first + next.len) == range).and_then(unpack)
        })
    } else {
        partials.iter().try_fold(pass.start(), |mut summary, partial| {
            pass.merge(&mut summary, unpack(partial)?);
            Some(summary)
        })
    };
    merged.ok_or_else(protocol_error)
}
