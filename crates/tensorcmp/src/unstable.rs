//! All that tensorcmp's other crates need beyond the public interface. Any release may change it,
//! so they depend on this crate's exact version.
//!
//! Each trait opens private methods of a public type, which are documented where they are defined.

use std::sync::Arc;

use crate::{
    Criterion, DType, Error, ErrorCode, NamedTensors, QuantizedBuilder, Report, Result, Rules,
    TensorView, ViewBuilder, criteria::Onednn,
};
pub use crate::{
    assert::assert_close,
    backend::*,
    criteria::{Check, Parameter},
    enqueue::with_element_job,
    error::contain_panic,
    goal::{Goal, Outcome},
    hooks::Hooks,
    inspect::inspect,
    named::{Attribute, MODEL_INPUT},
    options::Options,
    rules::{Overrides, SAVED_RULES},
    run::{Inputs, run},
    scan::transpose_words,
    simd::{keep_turns_apart, look_up_bytes, prefetch, vectorised},
    tensor::{
        Axis, Method, Piece, builder_on_device,
        dlpack::{DlArray, DlGpu, DlTensor},
        unpack_bits,
    },
    worker::Worker,
};

macro_rules! open {
    ($(
        $trait:ident$(<$life:lifetime>)? for $type:ty {
            $(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*
        }
    )*) => {$(
        pub trait $trait$(<$life>)?: Sized {
            $(fn $name($($argument: $kind),*) $(-> $result)?;)*
        }

        #[deny(unconditional_recursion)]
        impl$(<$life>)? $trait$(<$life>)? for $type {
            $(fn $name($($argument: $kind),*) $(-> $result)? {
                Self::$name($($argument),*)
            })*
        }
    )*};
}

open! {
    OptionsExt for Options {
        fn check(self: &Self) -> Result<()>;
    }

    CriterionExt for Criterion {
        fn parameters(self: &Self) -> &'static [Parameter];
    }

    OnednnExt for Onednn {
        fn numbered_check(self: Self, number: usize, check: Check) -> Self;
    }

    RulesExt for Rules {
        fn from_json(text: &str) -> Result<Self>;
        fn select(self: &Self, names: Vec<String>) -> Result<Vec<String>>;
        fn pair(self: Self, by: &str) -> Result<Self>;
    }

    ViewExt<'a> for TensorView<'a> {
        fn from_source(source: Arc<dyn Source>, dtype: DType, shape: &[usize]) -> Result<Self>;
        fn from_quantized_source(sources: [Arc<dyn Source>; 2], shape: &[usize], format: &str, max_rel_l2: Option<f64>, method: Method) -> Result<Self>;
        fn format(self: &Self) -> Option<&str>;
        fn steps(self: &Self) -> Option<Self>;
        fn widened_from_halves(self: Self) -> Self;
        fn tiled(pieces: Vec<Piece<'a>>, dtype: DType, shape: &[usize]) -> Result<Self>;
        fn reshaped(self: &Self, shape: &[usize]) -> Result<Self>;
        fn transposed(self: &Self, axes: &[usize]) -> Result<Self>;
        fn check_reads(self: &Self) -> Result<()>;
        fn codes_at(self: &Self, indices: &[usize]) -> Result<Vec<u8>>;
    }

    BuilderExt<'a> for ViewBuilder<'a, '_> {
        fn watched_by(self: Self, watcher: &'a dyn Watcher) -> Self;
        fn within(self: Self, len: usize) -> Self;
    }

    QuantizedExt<'a> for QuantizedBuilder<'a> {
        fn format(self: Self, name: &str) -> Self;
        fn method(self: Self, method: Method) -> Self;
        fn zero(self: Self, zero: f32) -> Self;
        fn scale_offset(self: Self, offset: f32) -> Self;
        fn levels(self: Self, levels: &[f32]) -> Self;
        fn groups(self: Self, groups: Vec<u32>) -> Self;
    }

    NamedExt<'a> for NamedTensors<'a> {
        fn reserve(self: &mut Self, tensors: usize);
        fn add(self: &mut Self, name: String, tensor: Result<TensorView<'a>>, only_in: Option<&'static str>) -> Result<()>;
        fn note_format(self: &mut Self, prefix: &str, format: &'static str);
        fn insert_attribute(self: &mut Self, name: &str, value: Attribute<'a>, only_in: Option<&'static str>) -> Result<()>;
        fn describe_model(self: &mut Self, architecture: Option<&str>, config: Option<&str>, outputs: &[String]);
        fn pass_over(self: &mut Self, name: &str, reason: &str);
    }

    ReportExt for Report {
        fn warning_lines(self: &Self) -> Vec<String>;
        fn with_inputs(self: Self, inputs: Option<[String; 2]>) -> Self;
    }

    ErrorExt<'a> for Error {
        fn unknown(code: ErrorCode, what: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> Self;
    }
}
