//! A model in several files, which an index lists or their names number.

pub(crate) mod index;
mod join;
pub(crate) mod series;

pub(crate) use index::READER as INDEX;
