//! The header, held to the Rust definitions and to the first release.

use std::{
    collections::BTreeSet,
    ffi::{c_char, c_void},
    fs,
    mem::offset_of,
    process::Command,
};

use tensorcmp_c::*;

use crate::{
    caller::string,
    toolchain::{Prefix, in_repository, shared_library, succeed},
};

/// A Rust type that C can spell.
trait InC {
    fn spelling() -> String;
}

macro_rules! spelled {
    ($($type:ty => $name:literal,)*) => {$(
        impl InC for $type {
            fn spelling() -> String {
                $name.into()
            }
        }
    )*};
}

spelled! {
    () => "void", c_void => "void", c_char => "char", bool => "bool", usize => "size_t",
    i32 => "int32_t", i64 => "int64_t", f32 => "float", f64 => "double",
    Tensor => "tensorcmp_tensor", Options => "tensorcmp_options", Report => "tensorcmp_report",
    OnednnElement => "tensorcmp_onednn_element",
}

impl<T: InC> InC for *const T {
    fn spelling() -> String {
        T::spelling() + " const*"
    }
}

impl<T: InC> InC for *mut T {
    fn spelling() -> String {
        T::spelling() + "*"
    }
}

/// A pointer that may be null has the same type.
impl<A: InC, B: InC, R: InC> InC for Option<unsafe extern "C" fn(A, B) -> R> {
    fn spelling() -> String {
        <unsafe extern "C" fn(A, B) -> R>::spelling()
    }
}

macro_rules! function_pointers {
    ($(($($parameter:ident)*))*) => {$(
        impl<$($parameter: InC,)* R: InC> InC for unsafe extern "C" fn($($parameter),*) -> R {
            fn spelling() -> String {
                let parameters: &[String] = &[$($parameter::spelling()),*];
                let list = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
                format!("{} (*)({list})", R::spelling())
            }
        }
    )*};
}

function_pointers! { () (A) (A B) (A B C) (A B C D) (A B C D E) }

fn has_type<T: InC>(expression: &str, _: impl FnOnce() -> T) -> String {
    format!("_Generic({expression}, {}: 1, default: 0)", T::spelling())
}

/// Each name, and a condition in C that holds if the header agrees with Rust about it.
type Claims = Vec<(&'static str, String)>;

fn functions() -> Claims {
    macro_rules! claims {
        ($($name:ident($($parameter:tt),*))*) => {vec![$((
            stringify!($name),
            has_type(stringify!($name), || $name as unsafe extern "C" fn($($parameter),*) -> _),
        )),*]};
    }
    claims! {
        tensorcmp_version() tensorcmp_last_error() tensorcmp_last_error_message()
        tensorcmp_allclose(_, _, _, _) tensorcmp_compare(_, _, _, _, _)
        tensorcmp_verify(_, _, _, _, _)
        tensorcmp_enqueue_allclose(_, _, _, _) tensorcmp_compare_extreme_values(_, _)
        tensorcmp_report_text(_) tensorcmp_report_json(_) tensorcmp_report_number(_, _, _)
        tensorcmp_report_string(_, _) tensorcmp_report_free(_)
    }
}

fn constants() -> Claims {
    macro_rules! claims {
        ($($name:ident)*) => {
            vec![$((stringify!($name), format!("{} == {}", stringify!($name), $name))),*]
        };
    }
    let names = ["TENSORCMP_VERSION_MAJOR", "TENSORCMP_VERSION_MINOR", "TENSORCMP_VERSION_PATCH"];
    let version = string(tensorcmp_version());
    let mut claims = claims! {
        TENSORCMP_DEVICE_CPU TENSORCMP_DEVICE_CUDA TENSORCMP_DEVICE_ROCM
        TENSORCMP_ERROR_NONE TENSORCMP_ERROR_USAGE
        TENSORCMP_ERROR_INVALID_CRITERION TENSORCMP_ERROR_UNKNOWN_DTYPE
        TENSORCMP_ERROR_UNSUPPORTED_DTYPE TENSORCMP_ERROR_INVALID_LAYOUT
        TENSORCMP_ERROR_SHAPE_MISMATCH TENSORCMP_ERROR_DEVICE TENSORCMP_ERROR_INTERNAL
    };
    let parts = names.into_iter().zip(version.split(['.', '-']));
    claims.extend(parts.map(|(name, part)| (name, format!("{name} == {part}"))));
    claims
}

fn structs() -> Claims {
    macro_rules! claims {
        ($($type:ident { $($field:ident)* })*) => {vec![$({
            let (name, value): (_, $type) = ($type::spelling(), unsafe { std::mem::zeroed() });
            let $type { $($field),* } = value;
            // Padding could hide a new field from an older library.
            assert_eq!(0 $(+ size_of_val(&$field))*, size_of::<$type>());
            let conditions = [
                format!("sizeof({name}) == {}", size_of::<$type>()),
                $(
                    format!("offsetof({name}, {}) == {}", stringify!($field), offset_of!($type, $field)),
                    has_type(&format!("(({name}*)0)->{}", stringify!($field)), || $field),
                )*
            ];
            (&*name.leak(), conditions.join(" && ").replace("r#", ""))
        }),*]};
    }
    claims! {
        Tensor {
            struct_size data dtype rank shape strides layout bytes packed device_type device_id
            stream dlpack scales block zero_points global_scale swizzled
        }
        Options {
            struct_size name baseline check check_context threads strict r#where atol before
            precision allow scores
        }
        OnednnElement { struct_size dtype index raw exp got diff rel threshold }
    }
}

fn names_in(source: &str) -> BTreeSet<&str> {
    let words = source.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| word.to_lowercase().starts_with("tensorcmp_")).collect()
}

fn header() -> String {
    fs::read_to_string(in_repository("include/tensorcmp.h")).unwrap()
}

#[test]
fn the_header_declares_what_rust_defines() {
    let claims = [functions(), constants(), structs()].concat();
    let assertion = |(name, holds): &(_, _)| format!("_Static_assert({holds}, \"{name}\");\n");
    let source =
        format!("#include <tensorcmp.h>\n{}", String::from_iter(claims.iter().map(assertion)));
    succeed(Prefix::with_headers().compiler("twin.c", &source).arg("-fsyntax-only"));

    let header = header();
    let unclaimed = Vec::from_iter(&names_in(&header) - &names_in(&source));
    let only_in_c = ["TENSORCMP_H", "TENSORCMP_MUST_USE", "TENSORCMP_OPTIONS", "TENSORCMP_TENSOR"];
    assert_eq!(unclaimed, [&only_in_c[..], &["tensorcmp_onednn_check"]].concat());
}

#[test]
fn the_shared_library_has_a_soname_and_exports_only_its_functions() {
    let inspect =
        |tool, flags: &[&str]| succeed(Command::new(tool).args(flags).arg(shared_library()));
    let symbols = inspect("nm", &["--dynamic", "--defined-only", "--format=just-symbols"]);
    let ours = BTreeSet::from_iter(functions().into_iter().map(|(name, _)| name));
    assert_eq!(BTreeSet::from_iter(symbols.lines()), ours);
    assert!(inspect("readelf", &["--dynamic"]).contains("[libtensorcmp.so.1]"));
}

#[test]
fn nothing_that_was_released_has_changed() {
    let (released, header) = (include_str!("../interface-1.c"), header());
    succeed(Prefix::with_headers().compiler("released.c", released).arg(shared_library()));

    let unrecorded = Vec::from_iter(&names_in(&header) - &names_in(released));
    assert_eq!(unrecorded, ["TENSORCMP_H", "TENSORCMP_MUST_USE"], "add the rest to interface-1.c");
}
