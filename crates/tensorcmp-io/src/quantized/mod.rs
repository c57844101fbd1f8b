//! Quantised checkpoints, whose codes and scales are joined into the tensors that they stand for.

mod bitsandbytes;
mod checkpoint;
mod compressed;
mod floats;
mod gptq;
mod high_first;
mod join;
mod packed;
mod parts;
mod words;

pub(crate) use checkpoint::apply;
pub(crate) use join::Joiner;
pub(crate) use parts::per_axis;
