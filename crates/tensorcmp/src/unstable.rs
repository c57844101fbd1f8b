//! All that tensorcmp's other crates need beyond the public interface. Any release may change it,
//! so they depend on this crate's exact version.
//!
//! Each trait opens private methods of a public type, which are documented where they are defined.

use std::sync::Arc;

use crate::{
    Comparison, Criterion, DType, Error, ErrorCode, NamedTensors, Report, Result, TensorView,
    ViewBuilder,
};
pub use crate::{
    assert::assert_close,
    backend::*,
    cluster::{Held, Holder, Patch, Share},
    enqueue::with_element_job,
    error::contain_panic,
    named::{Dealer, Extra},
    tensor::{
        Axis, builder_on_device,
        dlpack::{DlArray, DlTensor},
    },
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

type Named<'a> = &'a NamedTensors<'a>;

open! {
    ComparisonExt for Comparison {
        fn criteria_with_shorthands(
            self: Self,
            criteria: Vec<Criterion>,
            rtol: Option<&str>,
            atol: Option<&str>,
            equal_nan: Option<bool>
        ) -> Result<Self>;
        fn wary(self: Self) -> Self;
    }

    ClusterExt for Comparison {
        fn mask_order(self: &Self, actual: &TensorView, expected: &TensorView) -> Result<Vec<u8>>;
        fn serve(self: &Self, order: &[u8], share: &Share, sides: [Vec<Patch>; 2]) -> Result<Vec<u8>>;
        fn compare_dealt(self: &Self, actual: Named, expected: Named, dealer: &dyn Dealer) -> Result<Report>;
        fn allclose_dealt(self: &Self, actual: Named, expected: Named, dealer: &dyn Dealer) -> Result<bool>;
        fn serve_named(self: &Self, actual: Named, expected: Named, order: &[u8]) -> Result<Vec<u8>>;
    }

    ViewExt for TensorView<'_> {
        fn from_source(source: Arc<dyn Source>, dtype: DType, shape: &[usize]) -> Result<Self>;
        fn check_reads(self: &Self) -> Result<()>;
        fn holder(self: &Self) -> Holder;
        fn codes_of(self: &Self, share: &Share) -> Result<Vec<u8>>;
        fn codes_at(self: &Self, indices: &[usize]) -> Result<Vec<u8>>;
    }

    BuilderExt<'a> for ViewBuilder<'a, '_> {
        fn watched_by(self: Self, watcher: &'a dyn Watcher) -> Self;
        fn within(self: Self, len: usize) -> Self;
    }

    NamedExt<'a> for NamedTensors<'a> {
        fn set_quantised(self: &mut Self, name: &str, format: &str, bound: Criterion);
        fn set_only_in(self: &mut Self, name: &str, format: &'static str);
        fn note_format(self: &mut Self, prefix: &str, format: &'static str);
        fn insert_extra(self: &mut Self, name: &str, value: Extra<'a>, only_in: Option<&'static str>) -> Result<()>;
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
