//! What the engine asks of a cluster.

use std::ops::Range;

use crate::{DType, Operands, Result};

/// What runs passes on the workers that hold the elements.
pub trait Cluster {
    /// Cuts the elements into partitions, has `Worker::run_task` called on each, and gives all the
    /// answers, in any order.
    fn run(&self, request: &Request) -> Result<Vec<Vec<u8>>>;

    /// Keeps a request for element verdicts, to be run when they are wanted. A worker answers it
    /// with a byte for each element of its partition.
    fn defer(&self, request: &Request) -> Result<()>;
}

/// One pass over some operands, which all have one shape.
pub struct Request<'a> {
    /// What goes to every worker.
    pub bytes: Vec<u8>,
    /// The shape.
    pub shape: &'a [usize],
    /// Where each operand is.
    pub operands: Operands<Location<'a>>,
}

/// Where a worker gets one operand's elements from.
pub enum Location<'a> {
    /// An array of the cluster's.
    Workers {
        /// Which one.
        number: usize,
        /// The extent and the stride, in its elements, of each axis that the view walks it by.
        /// The outermost is first. A stride of 0 repeats elements.
        axes: Vec<(usize, usize)>,
    },
    /// The client, which must send them.
    Client {
        /// Their type.
        dtype: DType,
        /// As for [`Self::Workers`]. Only a stride of 0 means anything.
        axes: Vec<(usize, usize)>,
        /// The codes of a partition, in row-major order.
        #[expect(clippy::type_complexity)]
        codes: Box<dyn Fn(&Partition) -> Result<Vec<u8>> + 'a>,
    },
    /// The request itself, as they are all the same.
    Request,
}

/// A row-major array that a cluster holds.
#[derive(Clone, Copy)]
pub struct DistributedArray<'a> {
    /// The cluster.
    pub cluster: &'a dyn Cluster,
    /// What it knows the array by.
    pub number: usize,
}

/// The elements that one task scans. There is at least one.
#[derive(Clone, Debug)]
pub enum Partition {
    /// A range of row-major indices, made of whole tiles. The summaries of such partitions merge as
    /// they would on one machine, down to the rounding.
    Span(Range<usize>),
    /// A range along each axis. Only the rounding of sums depends on how the boxes are cut.
    Box(Vec<Range<usize>>),
}

impl Partition {
    /// The elements in each of a span's tiles, except the tensor's last.
    pub const TILE_LEN: usize = 1 << 18;
}

/// What runs batches of named tensors on workers, each of which opens the inputs for itself.
pub trait BatchRunner {
    /// How many batches would keep them all busy.
    fn batches(&self) -> usize;

    /// The answer of `Worker::run_batch` to each request.
    fn run_batches(&self, requests: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;
}
