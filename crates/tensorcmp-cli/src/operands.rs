//! The files of a comparison by their roles, and how each is read.

use std::path::Path;

use tensorcmp::{NamedTensors, Operands, Result, Role};
use tensorcmp_io::{
    TensorFile,
    unstable::{hints_with_dtype_advice, take_tensors, unflatten},
};

use crate::{flags::Compare, inputs};

/// How an extra is read if its file does not describe itself.
#[derive(Clone, Copy)]
enum Reading {
    /// It is the output of a run like actual's, so actual's flags describe it.
    AsActual,
    /// As bools. A flat list fills the leading axes.
    Mask,
    /// In a type of its own. A flat list fills the trailing axes.
    Tolerances,
    /// It must describe itself.
    Scores,
}

fn extras(flags: &Compare) -> impl Iterator<Item = (Role, &Path, Reading)> {
    let table = [
        (Role::Where, flags.mask_file(), Reading::Mask),
        (Role::Atol, flags.atol_from.as_deref(), Reading::Tolerances),
        (Role::Before, flags.before.as_deref(), Reading::AsActual),
        (Role::Baseline, flags.baseline.as_deref(), Reading::AsActual),
        (Role::Scores, flags.scores.as_deref(), Reading::Scores),
    ];
    table.into_iter().filter_map(|(role, path, reading)| Some((role, path?, reading)))
}

/// Every path that is read.
pub(crate) fn paths(flags: &Compare) -> impl Iterator<Item = &Path> {
    let fixed = [&flags.actual, &flags.expected, &flags.pairing.config];
    fixed.into_iter().filter_map(Option::as_deref).chain(extras(flags).map(|(_, path, _)| path))
}

pub(crate) fn with_operands<T>(
    flags: &Compare,
    work: impl FnOnce(Operands<&NamedTensors>) -> Result<T>,
) -> Result<T> {
    let [mut actual, mut expected] = inputs::open_both(flags)?;
    let open = |(_, path, reading): (_, &Path, Reading)| reading.open(flags, path);
    let mut files = extras(flags).map(open).collect::<Result<Vec<_>>>()?;

    let actual = take_tensors(&mut actual)?;
    // Sharing the views lets the report say that a file was compared with itself.
    let expected =
        if inputs::are_the_same(flags) { actual.clone() } else { take_tensors(&mut expected)? };
    let mut all = Operands::of(actual, expected);
    for ((role, path, reading), file) in extras(flags).zip(&mut files) {
        let tensors = match reading {
            Reading::AsActual if inputs::is_actual(flags, Some(path)) => all.actual.clone(),
            Reading::AsActual => take_tensors(file)?,
            Reading::Scores => keeping_a_known_name(take_tensors(file)?, &all),
            Reading::Mask | Reading::Tolerances => {
                // Beside a layout, nothing says whether a flat list is in that order too.
                if let (Some(shape), false) = (lone_shape(&all.expected), inputs::has_layout(flags))
                {
                    unflatten(file, (1..=shape.len()).map(|rank| reading.axes(shape, rank)));
                }
                keeping_a_known_name(take_tensors(file)?, &all)
            }
        };
        all = all.with(role, tensors);
    }
    work(all.each_ref())
}

impl Reading {
    fn open(self, flags: &Compare, path: &Path) -> Result<TensorFile> {
        match self {
            Self::AsActual => inputs::open_as_actual(flags, path),
            Self::Mask => inputs::open_mask(path),
            Self::Tolerances => inputs::open_tolerances(path, flags.atol_dtype.as_deref()),
            Self::Scores => {
                let advice = "save the scores in a format that states it, such as .npy";
                TensorFile::open(path, &hints_with_dtype_advice(advice.into()))
            }
        }
    }

    /// Those that an extra of this rank covers.
    fn axes(self, shape: &[usize], rank: usize) -> &[usize] {
        match self {
            Self::Tolerances => &shape[shape.len() - rank..],
            Self::AsActual | Self::Mask | Self::Scores => &shape[..rank],
        }
    }
}

fn lone_shape<'a>(tensors: &'a NamedTensors) -> Option<&'a [usize]> {
    let mut all = tensors.iter();
    all.next().filter(|_| all.next().is_none()).map(|(_, tensor)| tensor.shape())
}

/// A file of one tensor serves all that it fits, unless it has the name of one of them.
fn keeping_a_known_name<'a>(
    extra: NamedTensors<'a>,
    all: &Operands<NamedTensors>,
) -> NamedTensors<'a> {
    let is_known = |name| all.actual.get(name).or(all.expected.get(name)).is_some();
    let names_matter = extra.iter().any(|(name, _)| is_known(name));
    extra.names_matter(names_matter)
}
