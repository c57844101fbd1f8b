//! Codes with scales, read as the values that they stand for and as the steps between those.

mod blocks;
mod both;
mod builder;
mod device;
mod factors;
mod steps;
mod tables;
mod values;

pub use builder::QuantizedBuilder;
