//! The operands of a comparison, as Python gives them.

use pyo3::{
    prelude::*,
    types::{PyDict, PyString, PyTuple},
};
use tensorcmp::{Operands, Role};

use crate::errors::raise;

/// From actual, expected and, if there are extras, a dictionary of them by role.
pub(crate) fn operands<'py, T>(
    given: &Bound<'py, PyTuple>,
    convert: impl Fn(Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Operands<T>> {
    let mut operands = Operands::of(convert(given.get_item(0)?)?, convert(given.get_item(1)?)?);
    if given.len() > 2 {
        for (role, extra) in given.get_item(2)?.cast::<PyDict>()? {
            let role: Role = role.cast::<PyString>()?.to_str()?.parse().map_err(raise)?;
            operands = operands.with(role, convert(extra)?);
        }
    }
    Ok(operands)
}
