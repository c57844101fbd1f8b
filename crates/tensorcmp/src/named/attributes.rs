//! What an input holds besides tensors: settings, which must be equal, and bytes of unknown meaning.

use std::str::Utf8Chunk;

use crate::{
    DType, Error, Result, TensorView,
    report::{Count, Shown},
    scan::Hardware,
};

/// A value that no tolerance applies to. It is in a report only if the inputs disagree about it.
#[derive(Clone, Debug)]
pub enum Attribute<'a> {
    /// Such as a hyperparameter. The types may differ, but not the values.
    Numbers(TensorView<'a>),
    /// The bytes of a string.
    Text(TensorView<'a>),
    /// Bytes that could hold results, and why they cannot be read. That is the error, unless the
    /// other input has the very same bytes.
    Unknown(TensorView<'a>, Error),
}

/// An [`Attribute`] as an input keeps it.
#[derive(Clone, Debug)]
pub(super) struct KeptAttribute<'a> {
    pub value: Attribute<'a>,
    /// The one format that has a place for it.
    pub only_in: Option<&'static str>,
}

impl<'a> Attribute<'a> {
    fn view(&self) -> &TensorView<'a> {
        let (Self::Numbers(view) | Self::Text(view) | Self::Unknown(view, _)) = self;
        view
    }

    /// What has a type and a shape worth showing.
    pub(super) fn numbers(&self) -> Option<&TensorView<'a>> {
        if let Self::Numbers(view) = self { Some(view) } else { None }
    }

    pub(super) fn cause(&self) -> Option<&Error> {
        if let Self::Unknown(_, cause) = self { Some(cause) } else { None }
    }

    /// How this differs from `expected`, in words.
    pub(super) fn difference(&self, expected: &Self, hardware: Hardware) -> Result<Option<String>> {
        let (a, e) = (self.view(), expected.view());
        let difference = match (self, expected) {
            (Self::Numbers(_), Self::Numbers(_)) => between_numbers(a, e),
            (Self::Text(_), Self::Text(_)) => first_unequal_byte(a, e, hardware)?
                .map(|at| format!("{} against {}", quote(a, at), quote(e, at))),
            (Self::Unknown(..), Self::Unknown(..)) => first_unequal_byte(a, e, hardware)?
                .map(|at| format!("the two differ from byte {}", Count(at as u64))),
            _ => Some("the two are values of different kinds".into()),
        };
        a.check_reads().and(e.check_reads()).map(|()| difference)
    }
}

fn between_numbers(a: &TensorView, e: &TensorView) -> Option<String> {
    if a.len() != e.len() {
        let [a, e] = [a, e].map(|view| Count(view.len() as u64).of("number", "numbers"));
        return Some(format!("{a} against {e}"));
    }
    let mut pairs = a.values(0..a.len()).zip(e.values(0..e.len())).enumerate();
    let (at, (x, y)) = pairs.find(|(_, (x, y))| !(x.equals(*y) || x.is_nan() && y.is_nan()))?;
    let place = if a.len() > 1 { format!(" at [{at}]") } else { String::new() };
    // Each in its own type's digits, an f32 and an f64 that differ could print alike.
    let dtype = if a.dtype() == e.dtype() { a.dtype() } else { DType::F64 };
    Some(format!("{} against {}{place}", Shown(x, dtype), Shown(y, dtype)))
}

fn first_unequal_byte(a: &TensorView, e: &TensorView, hardware: Hardware) -> Result<Option<usize>> {
    let mut at = 0;
    for (x, y) in a.chunks().zip(e.chunks()) {
        let (x, y) = (x?, y?);
        if x != y {
            return Ok(Some(at + x.iter().zip(&y).take_while(|(x, y)| x == y).count()));
        }
        at += x.len();
        hardware.go_on()?;
    }
    Ok((a.len() != e.len()).then_some(at))
}

/// The text around byte `at`.
fn quote(text: &TensorView, at: usize) -> String {
    const REACH: usize = 24;
    let (start, end) = (at.saturating_sub(REACH), text.len().min(at + REACH));
    let bytes: Vec<_> = text.values(start..end).map(|byte| byte.real() as u8).collect();
    let [before, after] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
    let escaped = |chunk: Utf8Chunk| {
        format!("{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())
    };
    format!("{before}\"{}\"{after}", String::from_iter(bytes.utf8_chunks().map(escaped)))
}
