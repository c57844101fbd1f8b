//! Named values of mixed kinds: a criterion's parameters, and its own figures.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{DType, Value, wire::intern};

/// Names and values, in a fixed order. In JSON it is an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(Vec<(&'static str, Field)>);

/// One parameter or figure.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Field {
    /// Left out, or undefined.
    Null,
    /// A switch.
    Bool(bool),
    /// A number, a count or an index.
    Number(Value),
    /// A label.
    Text(String),
    /// Several values.
    List(Vec<Field>),
    /// Several named values.
    Record(Fields),
}

impl Fields {
    /// The value with this name.
    pub fn get(&self, key: &str) -> Option<&Field> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    /// Each name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Field)> {
        self.0.iter().map(|(key, value)| (*key, value))
    }

    pub(crate) fn set(&mut self, key: &'static str, value: impl Into<Field>) {
        self.0.retain(|(known, _)| *known != key);
        self.0.push((key, value.into()));
    }

    #[must_use]
    pub(crate) fn with(mut self, key: &'static str, value: impl Into<Field>) -> Self {
        self.set(key, value);
        self
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    pub(crate) fn without_nulls(mut self) -> Self {
        self.0.retain(|(_, value)| *value != Field::Null);
        self
    }
}

impl Field {
    /// The nearest f64, if this is a number that is not complex.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(value) if !value.is_complex() => Some(value.real()),
            _ => None,
        }
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_map(self.iter()),
            false => self.0.serialize(serializer),
        }
    }
}

#[doc(hidden)]
impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Vec::<(String, Field)>::deserialize(deserializer)?.into_iter();
        Ok(Self(fields.map(|(key, field)| (intern(key), field)).collect()))
    }
}

/// The form that keeps the kind, for formats that are not for people.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Field")]
enum Tagged {
    Null,
    Bool(bool),
    Number(Value),
    Text(String),
    List(Vec<Field>),
    Record(Fields),
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            _ if !serializer.is_human_readable() => Tagged::serialize(self, serializer),
            Self::Null => serializer.serialize_unit(),
            Self::Bool(switch) => switch.serialize(serializer),
            Self::Number(value) => value.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Record(fields) => fields.serialize(serializer),
        }
    }
}

#[doc(hidden)]
impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Tagged::deserialize(deserializer)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |items: Vec<String>| items.join(", ");
        match self {
            Self::Null => f.write_str("none"),
            Self::Bool(switch) => switch.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::List(items) => {
                write!(f, "[{}]", joined(items.iter().map(Self::to_string).collect()))
            }
            Self::Record(fields) => write!(
                f,
                "{{{}}}",
                joined(fields.iter().map(|(k, v)| format!("{k}: {v}")).collect())
            ),
        }
    }
}

macro_rules! conversions {
    ($($type:ty: |$x:ident| $field:expr;)*) => {$(
        impl From<$type> for Field {
            fn from($x: $type) -> Self {
                $field
            }
        }
    )*};
}

conversions! {
    bool: |x| Self::Bool(x);
    Value: |x| Self::Number(x);
    f64: |x| Self::Number(x.into());
    f32: |x| Self::Number(x.into());
    u64: |x| Self::Number(Value::Int(x.into()));
    usize: |x| (x as u64).into();
    String: |x| Self::Text(x);
    DType: |x| Self::Text(x.name().into());
    Fields: |x| Self::Record(x);
}

impl<T: Into<Field>> From<Option<T>> for Field {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Field>> From<Vec<T>> for Field {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
