//! A criterion's parameters, declared once for the typed form, the text form and the help.

use crate::{DType, Error, ErrorCode, Field, Fields, Result, Value};

/// One parameter of a criterion.
pub struct Parameter {
    /// Its name.
    pub key: &'static str,
    /// Its documentation.
    pub help: &'static str,
    /// `float`, `int`, `bool`, `complex`, `str` or `dtype`.
    pub kind: &'static str,
}

/// What a parameter is set to.
#[derive(Clone, Copy)]
pub(crate) enum Setting<'a> {
    Text(&'a str),
    Value(&'a Field),
}

/// A parameter's type.
pub(crate) trait Parse: Clone + PartialEq + Into<Field> {
    const KIND: &str;
    const EXPECTED: &str;

    fn parse(text: &str) -> Option<Self>;

    fn from_field(field: &Field) -> Option<Self> {
        Self::parse(&field.to_string())
    }
}

macro_rules! parse_from_str {
    ($($type:ty: $kind:literal, $expected:literal $(, $from_field:expr)?;)*) => {$(
        impl Parse for $type {
            const KIND: &str = $kind;
            const EXPECTED: &str = $expected;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            $(fn from_field(field: &Field) -> Option<Self> {
                $from_field(field)
            })?
        }
    )*};
}

parse_from_str! {
    f64: "float", "a number", Field::as_f64;
    bool: "bool", "true or false";
    String: "str", "text";
    DType: "dtype", "an element type, such as tf32";
}

impl Parse for u64 {
    const KIND: &str = "int";
    const EXPECTED: &str = "a whole number";

    fn parse(text: &str) -> Option<Self> {
        text.strip_suffix(".0").unwrap_or(text).parse().ok()
    }
}

impl Parse for Value {
    const KIND: &str = "complex";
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
    const KIND: &str = T::KIND;
    const EXPECTED: &str = T::EXPECTED;

    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(Some)
    }

    fn from_field(field: &Field) -> Option<Self> {
        if *field == Field::Null { Some(None) } else { T::from_field(field).map(Some) }
    }
}

pub(crate) fn parse<T: Parse>(key: &str, setting: Setting) -> Result<T> {
    let refuse = |text: &str| invalid(format!("{key} must be {}, not {text:?}", T::EXPECTED));
    match setting {
        Setting::Text(text) => T::parse(text).ok_or_else(|| refuse(text)),
        Setting::Value(field) => T::from_field(field).ok_or_else(|| refuse(&field.to_string())),
    }
}

/// What `parameters!` derives.
pub(crate) trait Parameters: Default {
    const NAME: &str;
    /// The first paragraph of the documentation: the rule in a line or two.
    const FORMULA: &str;
    const PARAMETERS: &[Parameter];

    fn set(&mut self, key: &str, setting: Setting) -> Result<()>;

    /// In the order of `PARAMETERS`, and null where left out.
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

pub(crate) fn check_allow(share: Option<f64>) -> Result<()> {
    match share.filter(|share| !(0.0..=1.0).contains(share)) {
        Some(share) => Err(invalid(format!(
            "allow is a share of the elements, from 0 to 1, but is {}",
            Value::Real(share)
        ))),
        None => Ok(()),
    }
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
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        #[must_use]
        pub struct $name {
            $(pub(super) $key: parameters!(@stored $type $(, $default)?),)*
            $(pub(super) $extra: $extra_type,)?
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
            const FORMULA: &str = concat!($($rule, "\n"),+);
            const PARAMETERS: &[$crate::criteria::parameters::Parameter] = &[$(
                $crate::criteria::parameters::Parameter {
                    key: stringify!($key),
                    help: concat!($($doc, "\n"),+),
                    kind: <$type as $crate::criteria::parameters::Parse>::KIND,
                }
            ),*];

            fn set(&mut self, key: &str, setting: $crate::criteria::parameters::Setting) -> $crate::Result<()> {
                match key {
                    $(stringify!($key) => self.$key = $crate::criteria::parameters::parse(key, setting)?,)*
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
