//! A criterion's parameters, declared once for the typed form, the text form and the help.

use crate::{Error, ErrorCode, Field, Fields, Result, Value};

/// A parameter's type.
pub(crate) trait Parse: Clone + PartialEq + Into<Field> {
    const EXPECTED: &str;

    fn parse(text: &str) -> Option<Self>;
}

macro_rules! parse_from_str {
    ($($type:ty: $expected:literal),*) => {$(
        impl Parse for $type {
            const EXPECTED: &str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}

parse_from_str!(f64: "a number", bool: "true or false", String: "text");

impl Parse for u64 {
    const EXPECTED: &str = "a whole number";

    fn parse(text: &str) -> Option<Self> {
        text.strip_suffix(".0").unwrap_or(text).parse().ok()
    }
}

impl Parse for Value {
    const EXPECTED: &str = "a number, or a complex number such as 0.03+0.04j";

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('(').and_then(|t| t.strip_suffix(')')).unwrap_or(text);
        let Some(parts) = text.strip_suffix('j') else { return text.parse().ok().map(Self::Real) };
        let split_at =
            |at| Some(Self::Complex(parts[..at].parse().ok()?, parts[at..].parse().ok()?));
        let both = parts.match_indices(['+', '-']).find_map(|(at, _)| split_at(at));
        both.or_else(|| Some(Self::Complex(0.0, parts.parse().ok()?)))
    }
}

impl<T: Parse> Parse for Option<T> {
    const EXPECTED: &str = T::EXPECTED;

    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(Some)
    }
}

pub(crate) fn parse<T: Parse>(key: &str, text: &str) -> Result<T> {
    T::parse(text).ok_or_else(|| invalid(format!("{key} must be {}, not {text:?}", T::EXPECTED)))
}

/// What `parameters!` derives.
pub(crate) trait Parameters: Default {
    const NAME: &str;
    /// The first paragraph of the documentation: the rule in a line or two.
    const RULE: &str;
    /// Each parameter's name and documentation.
    const KEYS: &[(&str, &str)];

    fn set(&mut self, key: &str, text: &str) -> Result<()>;

    /// In the order of `KEYS`, and null where left out.
    fn values(&self) -> Fields;
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidCriterion, message)
}

/// Our own criteria take only tolerances that mean something.
pub(crate) fn check_tolerance(key: &str, tolerance: f64) -> Result<()> {
    if tolerance.is_finite() && tolerance >= 0.0 {
        return Ok(());
    }
    Err(invalid(format!(
        "{key} must be finite and not negative, but is {}",
        Value::Real(tolerance)
    )))
}

/// Declares a criterion's struct, with a setter for each parameter.
///
/// A parameter with no default is stored as an `Option`. `[impl Into<T>]` widens what its setter
/// takes. Fields after a `;` have no text form.
macro_rules! parameters {
    (
        $(#[doc = $rule:literal])+
        $text_name:literal =>
        $(#[doc = $details:literal])*
        pub struct $name:ident {
            $($(#[doc = $doc:literal])+ $key:ident: $type:ty $([$argument:ty])? $(= $default:expr)?,)*
            $(; $extra:ident: $extra_type:ty)?
        }
    ) => {
        $(#[doc = $rule])+
        ///
        $(#[doc = $details])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name {
            $($key: parameters!(@stored $type $(, $default)?),)*
            $($extra: $extra_type,)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: parameters!(@either $({$default})? {None}),)* $($extra: Default::default(),)? }
            }
        }

        impl $name {
            /// The criterion with its defaults.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[doc = $doc])+
                $(#[doc = concat!("\nDefault: `", stringify!($default), "`.")])?
                pub fn $key(mut self, value: parameters!(@either $({$argument})? {$type})) -> Self {
                    let value: $type = value.into();
                    self.$key = value.into();
                    self
                }
            )*
        }

        impl $crate::criteria::parameters::Parameters for $name {
            const NAME: &str = $text_name;
            const RULE: &str = concat!($($rule, "\n"),+);
            const KEYS: &[(&str, &str)] = &[$((stringify!($key), concat!($($doc, "\n"),+))),*];

            fn set(&mut self, key: &str, text: &str) -> $crate::Result<()> {
                match key {
                    $(stringify!($key) => self.$key = $crate::criteria::parameters::parse(key, text)?,)*
                    _ => {
                        let (code, keys) = ($crate::ErrorCode::InvalidCriterion, [$(stringify!($key)),*]);
                        return Err($crate::Error::unknown(code, "parameter", key, keys));
                    }
                }
                Ok(())
            }

            fn values(&self) -> $crate::Fields {
                $crate::Fields::default()$(.with(stringify!($key), self.$key.clone()))*
            }
        }
    };
    (@stored $type:ty) => { Option<$type> };
    (@stored $type:ty, $default:expr) => { $type };
    (@either {$($first:tt)*} $($second:tt)?) => { $($first)* };
}
pub(crate) use parameters;
