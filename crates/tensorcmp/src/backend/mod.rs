//! What tensorcmp's other crates plug into. It is no public interface: any release may change it.

mod device;
mod source;

pub use device::{Device, Placement};
pub use source::Source;

pub use crate::tensor::Axis;
