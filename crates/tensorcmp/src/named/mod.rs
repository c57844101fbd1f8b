//! Named tensors, such as those of a model, and how two sets of them are compared.

mod accounts;
mod attributes;
mod awq;
mod batches;
mod blame;
mod content;
mod divergence;
mod entry;
mod extras;
mod gguf;
mod maps;
mod model_inputs;
mod omitted;
mod pairing;
mod partners;
mod plan;
mod pools;
mod progress;
mod ranks;
mod sample;
mod suggest;
mod tensors;

pub use attributes::Attribute;
pub(crate) use batches::run_batch;
pub use model_inputs::MODEL_INPUT;
pub(crate) use plan::with_plan;
pub use tensors::NamedTensors;
use tensors::{Member, natural_key};
