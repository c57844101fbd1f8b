//! `onednn`: benchdnn's `compare_t`. All of its arithmetic is in f32.

mod check;
mod conversion;
mod norm;
mod params;
mod points;
mod rule;

pub use check::{Check, OnednnElement};
pub use params::Onednn;
pub use points::compare_extreme_values;
