//! Elements that a cluster's workers hold.

use crate::{Result, TensorView};

/// What runs orders on workers.
pub trait Cluster {
    /// Cuts the elements into shares, has `Comparison::serve` called on each, and gives all the
    /// answers, in any order.
    fn scan(&self, order: &[u8], sides: [&TensorView; 2]) -> Result<Vec<Vec<u8>>>;
}

/// A row-major array that a cluster holds.
#[derive(Clone, Copy)]
pub struct Scattered<'a> {
    /// The cluster.
    pub cluster: &'a dyn Cluster,
    /// What it knows the array by.
    pub number: usize,
}
