//! Opening the files, with the flags that describe data that does not describe itself.

use std::path::Path;

use tensorcmp::{DType, Error, ErrorCode, Result};
use tensorcmp_io::{
    Hints, TensorFile,
    unstable::{agrees_with_hint, hints_with_dtype_advice},
};

use crate::flags::{Compare, Data, OneSide};

const PROPERTIES: [&str; 4] = ["dtype", "shape", "layout", "format"];

/// The value given for each of [`PROPERTIES`].
type Given<'a> = [Option<&'a str>; PROPERTIES.len()];

fn for_both(Data { dtype, shape, layout, format }: &Data) -> Given<'_> {
    [dtype, shape, layout, format].map(Option::as_deref)
}

/// For actual alone, and for expected alone.
fn for_each(one: &OneSide) -> [Given<'_>; 2] {
    [
        [&one.actual_dtype, &one.actual_shape, &one.actual_layout, &one.actual_format],
        [&one.expected_dtype, &one.expected_shape, &one.expected_layout, &one.expected_format],
    ]
    .map(|given| given.map(Option::as_deref))
}

fn either<'a>(own: Given<'a>, shared: Given<'a>) -> Given<'a> {
    std::array::from_fn(|k| own[k].or(shared[k]))
}

pub(crate) fn open_alone(path: &Path, data: &Data) -> Result<TensorFile> {
    let given = for_both(data);
    let input = Input::open(path, given, "--dtype")?;
    (0..given.len()).try_for_each(|k| check_effect("", k, given[k], &[&input]))?;
    Ok(input.file)
}

pub(crate) fn open_both(flags: &Compare) -> Result<[TensorFile; 2]> {
    let (shared, own) = (for_both(&flags.data), for_each(&flags.one_side));
    let sides = [("actual-", &flags.actual, own[0]), ("expected-", &flags.expected, own[1])];
    let [actual, expected] = sides.map(|(prefix, path, own)| {
        let path = path.as_ref().expect("the parser requires both files");
        let input = Input::open(path, either(own, shared), &format!("--dtype or --{prefix}dtype"))?;
        (0..own.len()).try_for_each(|k| check_effect(prefix, k, own[k], &[&input])).map(|()| input)
    });
    let inputs = [actual?, expected?];
    for (k, value) in shared.into_iter().enumerate() {
        let governed = inputs.iter().zip(own).filter(|(_, own)| own[k].is_none());
        check_effect("", k, value, &Vec::from_iter(governed.map(|(input, _)| input)))?;
    }
    Ok(inputs.map(|input| input.file))
}

/// Whether both sides are one file, read in one way.
pub(crate) fn are_the_same(flags: &Compare) -> bool {
    let [actual, expected] = for_each(&flags.one_side);
    is_actual(flags, flags.expected.as_deref()) && actual == expected
}

/// Whether a path leads to actual's file.
pub(crate) fn is_actual(flags: &Compare, path: Option<&Path>) -> bool {
    let [actual, other] = [flags.actual.as_deref(), path].map(|path| path?.canonicalize().ok());
    actual.is_some() && actual == other
}

pub(crate) fn has_layout(Compare { data, one_side, .. }: &Compare) -> bool {
    [&data.layout, &one_side.actual_layout, &one_side.expected_layout].iter().any(|x| x.is_some())
}

pub(crate) fn open_as_actual(flags: &Compare, path: &Path) -> Result<TensorFile> {
    let hints = either(for_each(&flags.one_side)[0], for_both(&flags.data));
    Ok(Input::open(path, hints, "--dtype or --actual-dtype")?.file)
}

/// As bools, text may spell 1 in any way, as `numpy.savetxt` does with `1.000e+00`.
pub(crate) fn open_mask(path: &Path) -> Result<TensorFile> {
    let mut hints = Hints::default();
    hints.dtype = Some(DType::Bool);
    TensorFile::open(path, &hints)
}

pub(crate) fn open_tolerances(path: &Path, dtype: Option<&str>) -> Result<TensorFile> {
    let input = Input::open(path, [dtype, None, None, None], "--atol-dtype")?;
    check_effect("atol-", 0, dtype, &[&input]).map(|()| input.file)
}

struct Input<'a> {
    path: &'a Path,
    file: TensorFile,
    hints: Hints,
}

impl<'a> Input<'a> {
    fn open(
        path: &'a Path,
        [dtype, shape, layout, format]: Given,
        dtype_flags: &str,
    ) -> Result<Self> {
        let locate = |error: Error| error.at(path.display());
        let mut hints = hints_with_dtype_advice(format!("pass {dtype_flags}"));
        hints.dtype = dtype.map(str::parse).transpose().map_err(locate)?;
        hints.shape = shape.map(parse_shape).transpose().map_err(locate)?;
        hints.layout = layout.map(String::from);
        hints.format = format.map(String::from);
        let file = TensorFile::open(path, &hints)?;
        Ok(Self { path, file, hints })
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
        if agrees_with_hint(&input.file, &input.hints, property)? {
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
