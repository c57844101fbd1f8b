//! Codes with scales, read as the values that they stand for and as the steps between those.

mod blocks;
mod builder;
mod codes;
mod device;
mod factors;
mod lanes;
mod runs;
mod scattered;
mod steps;
mod values;

pub use builder::QuantizedBuilder;
