//! Numbers for people to read.

use std::fmt;

use crate::{DType, Value};

/// A float to a number of significant digits. An integer stays exact.
pub(crate) struct Brief(pub Value, pub usize);

impl Brief {
    pub(crate) fn value(&self) -> Value {
        map_floats(self.0, |x| format!("{x:.*e}", self.1 - 1))
    }
}

impl fmt::Display for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value().fmt(f)
    }
}

/// An element, with as many digits as tell it from its neighbours in an f32 or f64.
pub(crate) struct Shown(pub Value, pub DType);

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value, dtype) = *self;
        if dtype.part().fits_f32() {
            map_floats(value, |x| format!("{:e}", x as f32))
        } else {
            value
        }
        .fmt(f)
    }
}

/// Replaces each float with the number that `shorten` spells for it.
fn map_floats(value: Value, shorten: impl Fn(f64) -> String) -> Value {
    let short = |x: f64| shorten(x).parse().ok().filter(|y: &f64| y.is_finite()).unwrap_or(x);
    match value {
        Value::Int(_) => value,
        Value::Real(x) => Value::Real(short(x)),
        Value::Complex(re, im) => Value::Complex(short(re), short(im)),
    }
}

/// A count, with its thousands marked.
#[derive(Clone, Copy)]
pub(crate) struct Count(pub u64);

impl Count {
    /// The count followed by the words that suit it.
    pub(crate) fn of(self, singular: &str, plural: &str) -> String {
        format!("{self} {}", if self.0 == 1 { singular } else { plural })
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            small @ ..1000 => write!(f, "{small}"),
            large => write!(f, "{},{:03}", Self(large / 1000), large % 1000),
        }
    }
}
