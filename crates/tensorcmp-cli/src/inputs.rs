//! Opening the files, with the flags that describe data that does not describe itself.

use std::path::Path;

use tensorcmp::{Error, ErrorCode, Result, TensorView};
use tensorcmp_io::{
    Hints, TensorFile,
    unstable::{hints_with_dtype_advice, used_hints},
};

use crate::flags::{Compare, Data};

const PROPERTIES: [&str; 3] = ["dtype", "shape", "layout"];

/// The value given for each of [`PROPERTIES`].
type Given<'a> = [Option<&'a str>; 3];

fn given<'a>(values: [&'a Option<String>; 3]) -> Given<'a> {
    values.map(Option::as_deref)
}

pub(crate) fn open_alone(path: &Path, data: &Data) -> Result<TensorFile> {
    let shared = given([&data.dtype, &data.shape, &data.layout]);
    let input = Input::open(path, shared, "--dtype")?;
    (0..3).try_for_each(|k| check_effect("", k, shared[k], &[&input]))?;
    Ok(input.file)
}

pub(crate) fn open_both(flags: &Compare) -> Result<[TensorFile; 2]> {
    let (data, one) = (&flags.data, &flags.one_side);
    let shared = given([&data.dtype, &data.shape, &data.layout]);
    let sides = [
        (
            "actual-",
            &flags.actual,
            given([&one.actual_dtype, &one.actual_shape, &one.actual_layout]),
        ),
        (
            "expected-",
            &flags.expected,
            given([&one.expected_dtype, &one.expected_shape, &one.expected_layout]),
        ),
    ];
    let [actual, expected] = sides.map(|(prefix, path, own)| {
        let path = path.as_ref().expect("the parser requires both files");
        let input = Input::open(
            path,
            [0, 1, 2].map(|k| own[k].or(shared[k])),
            &format!("--dtype or --{prefix}dtype"),
        )?;
        (0..3).try_for_each(|k| check_effect(prefix, k, own[k], &[&input])).map(|()| input)
    });
    let inputs = [actual?, expected?];
    for k in 0..3 {
        let governed: Vec<_> = inputs
            .iter()
            .zip(&sides)
            .filter(|(_, (.., own))| own[k].is_none())
            .map(|(input, _)| input)
            .collect();
        check_effect("", k, shared[k], &governed)?;
    }
    Ok(inputs.map(|input| input.file))
}

/// Whether both sides are one file, read in one way.
pub(crate) fn are_the_same(flags: &Compare) -> bool {
    let one = &flags.one_side;
    is_actual(flags, flags.expected.as_deref())
        && [&one.actual_dtype, &one.actual_shape, &one.actual_layout]
            == [&one.expected_dtype, &one.expected_shape, &one.expected_layout]
}

/// Whether a path leads to actual's file.
pub(crate) fn is_actual(flags: &Compare, path: Option<&Path>) -> bool {
    let [actual, other] = [flags.actual.as_deref(), path].map(|path| path?.canonicalize().ok());
    actual.is_some() && actual == other
}

/// A baseline is a run like actual, so it is described as that is.
pub(crate) fn open_baseline(flags: &Compare) -> Result<Option<TensorFile>> {
    let (data, one) = (&flags.data, &flags.one_side);
    let shared = given([&data.dtype, &data.shape, &data.layout]);
    let own = given([&one.actual_dtype, &one.actual_shape, &one.actual_layout]);
    let hints = [0, 1, 2].map(|k| own[k].or(shared[k]));
    let open = |path| Ok(Input::open(path, hints, "--dtype or --actual-dtype")?.file);
    flags.baseline.as_deref().map(open).transpose()
}

struct Input<'a> {
    path: &'a Path,
    file: TensorFile,
    hints: Hints,
}

impl<'a> Input<'a> {
    fn open(path: &'a Path, [dtype, shape, layout]: Given, dtype_flags: &str) -> Result<Self> {
        let locate = |error: Error| error.at(path.display());
        let mut hints = hints_with_dtype_advice(format!("pass {dtype_flags}"));
        hints.dtype = dtype.map(str::parse).transpose().map_err(locate)?;
        hints.shape = shape.map(parse_shape).transpose().map_err(locate)?;
        hints.layout = layout.map(String::from);
        let file = TensorFile::open(path, &hints)?;
        Ok(Self { path, file, hints })
    }

    /// Whether the file was read with the hint for a property, or says the same itself.
    fn agrees_on(&self, property: &str) -> Result<bool> {
        let agrees = |tensor: &TensorView| match property {
            "dtype" => self.hints.dtype == Some(tensor.dtype()),
            "shape" => self.hints.shape.as_deref() == Some(tensor.shape()),
            _ => false,
        };
        Ok(used_hints(&self.file) || self.file.tensors()?.iter().all(|(_, tensor)| agrees(tensor)))
    }
}

/// A flag that every file it is meant for contradicts would otherwise be ignored in silence.
fn check_effect(
    prefix: &str,
    property: usize,
    value: Option<&str>,
    inputs: &[&Input],
) -> Result<()> {
    let (property, Some(value), Some(first)) = (PROPERTIES[property], value, inputs.first()) else {
        return Ok(());
    };
    for input in inputs {
        if input.agrees_on(property)? {
            return Ok(());
        }
    }
    let message = format!(
        "it states its own {property}, so --{prefix}{property} {value} does not apply; that is for raw files, text, and .npy saved as void"
    );
    Err(Error::new(ErrorCode::Usage, message).at(first.path.display()))
}

/// `2,3`, and as other tools print it: `[2, 3]`, `(2,)` or `2x3`. Nothing at all is a scalar.
fn parse_shape(text: &str) -> Result<Vec<usize>> {
    let bare = text.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']).trim();
    let extent = |extent: &str| {
        extent.trim().parse().map_err(|error: std::num::ParseIntError| {
            let overflows = *error.kind() == std::num::IntErrorKind::PosOverflow;
            let cause = if overflows {
                "overflows"
            } else {
                "is not whole numbers with commas between them"
            };
            Error::new(ErrorCode::InvalidLayout, format!("shape {text:?} {cause}"))
        })
    };
    bare.split_terminator([',', 'x']).map(extent).collect()
}
