//! Why a comparison could not be made.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use serde::{Deserialize, Serialize};

/// The result of anything that can be given bad input.
pub type Result<T> = std::result::Result<T, Error>;

/// A comparison that could not be made. Tensors that differ are not an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub(crate) code: ErrorCode,
    pub(crate) message: String,
}

/// What kind of thing went wrong. JSON has these names in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// Options that are unknown, missing or at odds with each other.
    Usage,
    /// An unknown criterion or parameter, or a value that the parameter refuses.
    InvalidCriterion,
    /// A name that is no element type.
    UnknownDtype,
    /// Data that does not say its element type, when none was given for it.
    MissingDtype,
    /// Element types that the criterion is not defined for.
    UnsupportedDtype,
    /// A shape, strides or layout tag that is malformed or does not fit the data.
    InvalidLayout,
    /// Shapes that differ, where the answer has no way to say so.
    ShapeMismatch,
    /// A file that cannot be opened.
    Io,
    /// A file that is damaged, or in no format that can be read.
    InvalidFile,
    /// Inputs that hold no tensor.
    NothingToCompare,
    /// A GPU, its driver or its compiler that is missing or has failed.
    Device,
    /// The caller asked to stop.
    Interrupted,
    /// A bug in tensorcmp. Only other languages get this; in Rust it is a panic.
    Internal,
}

impl Error {
    /// An error with a message for people.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// An error for a `name` that is not among the `valid` ones. It offers the nearest.
    pub(crate) fn unknown<'a>(
        code: ErrorCode,
        what: &str,
        name: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LONGEST_SHOWN: usize = 60;
        let name: String = name.chars().take(LONGEST_SHOWN).collect();
        let valid: Vec<_> = valid.into_iter().collect();
        let typed = name.to_lowercase();
        let distance = |candidate: &str| {
            let candidate = candidate.to_lowercase();
            let edits = strsim::damerau_levenshtein(&typed, &candidate);
            // An abbreviation is near, however much of the name it leaves out.
            if typed.len() >= 3 && candidate.starts_with(&typed) { edits.min(2) } else { edits }
        };
        let advice = match valid.iter().min_by_key(|candidate| distance(candidate)) {
            Some(nearest) if distance(nearest) <= typed.len().div_ceil(3).max(2) => {
                format!("did you mean {nearest:?}?")
            }
            _ => format!("the choices are {}", valid.join(", ")),
        };
        Self::new(code, format!("unknown {what} {name:?}; {advice}"))
    }

    /// The same error, with the place where it arose (a file, a tensor) in front of its message.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.code, format!("{place}: {}", self.message))
    }

    /// What kind of thing went wrong.
    pub fn code(&self) -> ErrorCode {
        self.code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.message).fmt(f)
    }
}

impl std::error::Error for Error {}

/// Turns a panic into an error, for a caller in another language.
pub fn contain_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        let message = format!("a bug in tensorcmp: {}", text.unwrap_or("it panicked"));
        Err(Error::new(ErrorCode::Internal, message))
    })
}

/// Users' text with its control characters escaped, so that it cannot steer a terminal.
pub(crate) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let reorders_text = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders_text { c.escape_default().fmt(f) } else { c.fmt(f) }
        })
    }
}
