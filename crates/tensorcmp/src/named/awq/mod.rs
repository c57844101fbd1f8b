//! An AWQ checkpoint against its original. Either may be actual.
//!
//! AWQ multiplies each input channel of some linear layers by a factor, and divides the module that
//! produces the channel by the same. It then clips the weights, and rounds them. The checkpoint does
//! not store the factors, so they are read off each producer and applied to the original. Only the
//! consumers can then show a factor to be wrong, so each channel is checked in them.

mod factors;
mod folded;
mod layer;

pub(super) use layer::fold_original;
