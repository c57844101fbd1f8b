//! Walking two tensors in cache-sized blocks, on several threads, with one answer.
//!
//! The elements are cut into tiles, and tiles into blocks. Each tile is folded into a summary of
//! its own, and the summaries merge along a binary tree. Tiles and tree depend on shape and layout
//! alone, so even rounding errors are the same for any number of threads.

mod ahead;
mod batch;
mod blank;
mod block;
mod buffer;
mod change;
mod contents;
mod decode;
mod hardware;
mod interrupt;
mod pair;
mod partition;
mod pick;
mod pool;
mod reader;
mod selection;
mod survey;
mod sweep;
mod tile;
mod tiling;
mod transpose;
mod walk;
mod working;

pub(crate) use block::Block;
pub(crate) use hardware::Hardware;
pub(crate) use interrupt::Interrupt;
pub(crate) use pair::{Entry, Failure, Pair};
pub(crate) use partition::merge_subtrees;
pub(crate) use pick::{scramble, spread};
pub(crate) use survey::{ForMetrics, Piece, Survey, SurveyPlan};
pub(crate) use sweep::{sweep, sweep_unordered};
pub use transpose::transpose_words;
pub(crate) use walk::Fold;
pub(crate) use working::Working;
