//! What the caller says about an input.

use std::{fmt, panic::RefUnwindSafe, sync::Arc};

use tensorcmp::{DType, Error, ErrorCode, Result};

/// What to assume about data that does not say: a raw file, text, or a `.npy` saved as void.
///
/// Other files take notice only of `format`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hints {
    /// The format's name, such as `raw` or `text`, whatever the file's content and name suggest.
    /// For a folder, it is that of the files which neither identifies.
    pub format: Option<String>,
    /// The element type. Sub-byte types are packed in a raw file, and a byte each in a `.npy`.
    /// Text is rounded to it.
    pub dtype: Option<DType>,
    /// The shape. Without one, a raw file is one-dimensional.
    pub shape: Option<Vec<usize>>,
    /// A oneDNN layout tag. Without one, the data is row-major.
    pub layout: Option<String>,
    /// How the user can give a `dtype`, to end the message for data that needs one.
    pub(crate) dtype_advice: Option<String>,
    pub(crate) interrupt: Interrupt,
}

impl Hints {
    pub(crate) fn missing_dtype(&self, cause: &str) -> Error {
        let advice = self.dtype_advice.iter().map(String::as_str);
        let parts: Vec<_> = [cause].into_iter().chain(advice).collect();
        Error::new(ErrorCode::MissingDtype, parts.join("; "))
    }
}

/// Says whether the caller wants reading to stop.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(pub Option<Arc<dyn Fn() -> bool + Send + Sync + RefUnwindSafe>>);

impl Interrupt {
    /// To be called about once for each megabyte of work.
    pub(crate) fn go_on(&self) -> Result<()> {
        match self.0.as_ref().is_some_and(|is_wanted| is_wanted()) {
            true => Err(Error::new(ErrorCode::Interrupted, "interrupted")),
            false => Ok(()),
        }
    }
}

impl fmt::Debug for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Interrupt")
    }
}
