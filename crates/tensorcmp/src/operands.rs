//! All that one comparison reads: actual, expected, and further tensors with a role each.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{DType, Error, ErrorCode, Result};

/// The part that a further tensor plays in a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Role {
    /// A mask of bools, or of integers that are 0 or 1. Only the elements that it selects count.
    /// One of fewer axes applies to the leading ones, and extents of 1 broadcast.
    Where,
    /// An absolute tolerance for each element, which [`Allclose`](crate::criteria::Allclose) takes
    /// in place of its own. It broadcasts as in NumPy.
    Atol,
    /// The values before an update in place. The tolerance then follows the size of the change.
    Before,
    /// A trusted run at actual's precision, for [`Baseline`](crate::criteria::Baseline).
    Baseline,
    /// The scores that actual and expected are indices into, for [`Topk`](crate::criteria::Topk).
    Scores,
    /// The steps of a quantised actual. The view brings them along.
    #[doc(hidden)]
    ActualSteps,
    /// Likewise for expected.
    #[doc(hidden)]
    ExpectedSteps,
}

/// How an operand's shape must relate to expected's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ShapeRule {
    Same,
    /// Its axes are the first ones. Extents of 1 broadcast.
    Leading,
    /// Its axes are the last ones. Extents of 1 broadcast.
    Trailing,
    /// Its last axis is what the others index. Its other axes are their first ones.
    Indexed,
}

/// What a role asks of its tensor.
pub(crate) struct Demands {
    name: &'static str,
    /// For messages, with each article.
    pub noun: &'static str,
    pub indefinite: &'static str,
    pub shape: ShapeRule,
    pub takes_type: fn(DType) -> bool,
    /// The same in words.
    pub types: &'static str,
    /// Whether the passes read it along with actual and expected. If not, only binding does.
    pub is_scanned: bool,
    /// What is lost if it is the same memory as actual, unless that does no harm.
    pub if_same_as_actual: Option<&'static str>,
}

impl Role {
    /// Every role that a caller can fill.
    pub const ALL: &[Self] = Self::WITH_STEPS.split_at(5).0;

    /// Those of actual and of expected.
    pub(crate) const STEPS: [Self; 2] = [Self::ActualSteps, Self::ExpectedSteps];

    const WITH_STEPS: &[Self] = &[
        Self::Where,
        Self::Atol,
        Self::Before,
        Self::Baseline,
        Self::Scores,
        Self::ActualSteps,
        Self::ExpectedSteps,
    ];

    pub(crate) const fn demands(self) -> Demands {
        match self {
            Self::Where => Demands {
                name: "where",
                noun: "the mask",
                indefinite: "a mask",
                shape: ShapeRule::Leading,
                takes_type: DType::is_integer,
                types: "bool, or integers that are 0 or 1",
                is_scanned: true,
                if_same_as_actual: None,
            },
            Self::Atol => Demands {
                name: "atol",
                noun: "atol",
                indefinite: "an atol for each element",
                shape: ShapeRule::Trailing,
                takes_type: |dtype| !dtype.is_complex() && dtype != DType::Bool,
                types: "real numbers",
                is_scanned: true,
                if_same_as_actual: None,
            },
            Self::Before => Demands {
                name: "before",
                noun: "before",
                indefinite: "a tensor for before",
                shape: ShapeRule::Same,
                takes_type: |dtype| !dtype.is_complex(),
                types: "real numbers",
                is_scanned: true,
                if_same_as_actual: Some("no change could have shown"),
            },
            Self::Baseline => Demands {
                name: "baseline",
                noun: "the baseline",
                indefinite: "a baseline",
                shape: ShapeRule::Same,
                takes_type: |_| true,
                types: "numbers",
                is_scanned: false,
                if_same_as_actual: Some("any error would have passed"),
            },
            Self::Scores => Demands {
                name: "scores",
                noun: "scores",
                indefinite: "a tensor of scores",
                shape: ShapeRule::Indexed,
                takes_type: |dtype| !dtype.is_complex(),
                types: "real numbers",
                is_scanned: false,
                if_same_as_actual: None,
            },
            Self::ActualSteps | Self::ExpectedSteps => Demands {
                name: "steps",
                noun: "the steps",
                indefinite: "a tensor of steps",
                shape: ShapeRule::Same,
                takes_type: |dtype| dtype == DType::F32,
                types: "f32",
                is_scanned: true,
                if_same_as_actual: None,
            },
        }
    }

    /// Its keyword in Python, such as `where`.
    pub const fn name(self) -> &'static str {
        self.demands().name
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut all = Self::ALL.iter().copied();
        let unknown = Error::unknown(ErrorCode::Usage, "role", name, all.clone().map(Self::name));
        all.find(|role| role.name() == name).ok_or(unknown)
    }
}

impl ShapeRule {
    /// `own` with axes of extent 1 added up to the rank of `target`, if it then fits that.
    pub(crate) fn align(self, own: &[usize], target: &[usize]) -> Option<Vec<usize>> {
        if self == Self::Indexed {
            let (_, rows) = own.split_last()?;
            let fits = target.starts_with(rows) && target.len() <= own.len();
            return fits.then(|| own.into());
        }
        let ones = vec![1; target.len().checked_sub(own.len())?];
        let aligned = match self {
            Self::Same | Self::Indexed => return (own == target).then(|| own.into()),
            Self::Leading => [own, &ones].concat(),
            Self::Trailing => [&ones, own].concat(),
        };
        aligned
            .iter()
            .zip(target)
            .all(|(own, target)| own == target || *own == 1)
            .then_some(aligned)
    }
}

/// Actual and expected, and any further tensors by their [`Role`].
///
/// ```
/// use tensorcmp::{Comparison, Operands, Role};
///
/// let (actual, expected) = ([1.0, 2.0, f32::NAN], [1.0_f32, 2.0, 0.0]);
/// let operands = Operands::new(&actual, &expected).with(Role::Where, &[true, true, false]);
/// let report = Comparison::new().compare_operands(operands)?;
/// assert!(report.passed());
/// assert_eq!(report.tensors[0].compared, Some(2));
/// # Ok::<(), tensorcmp::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Operands<T> {
    /// The output under test.
    pub actual: T,
    /// The reference.
    pub expected: T,
    extras: [Option<T>; Role::WITH_STEPS.len()],
}

impl<T> Operands<T> {
    /// Actual and expected alone, as values of any one type.
    pub fn of(actual: T, expected: T) -> Self {
        Self { actual, expected, extras: [const { None }; _] }
    }

    /// Adds an operand, in place of any other in that role.
    pub fn with(mut self, role: Role, operand: T) -> Self {
        self.extras[role as usize] = Some(operand);
        self
    }

    /// The operand in a role, if there is one.
    pub fn get(&self, role: Role) -> Option<&T> {
        self.extras[role as usize].as_ref()
    }

    /// Those other than actual and expected, in the order of [`Role::ALL`].
    pub fn extras(&self) -> impl Iterator<Item = (Role, &T)> + Clone {
        Role::WITH_STEPS.iter().filter_map(|&role| Some((role, self.get(role)?)))
    }

    /// Actual, expected, and then the extras.
    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        [&self.actual, &self.expected].into_iter().chain(self.extras.iter().flatten())
    }

    /// Converts each operand, in the order of [`Self::iter`], and stops at the first error.
    pub fn try_map<'s, U, E>(
        &'s self,
        mut convert: impl FnMut(&'s T) -> std::result::Result<U, E>,
    ) -> std::result::Result<Operands<U>, E> {
        let mut converted = Operands::of(convert(&self.actual)?, convert(&self.expected)?);
        for (role, operand) in self.extras() {
            converted.extras[role as usize] = Some(convert(operand)?);
        }
        Ok(converted)
    }

    /// Converts each operand, in the order of [`Self::iter`].
    pub fn map<'s, U>(&'s self, mut convert: impl FnMut(&'s T) -> U) -> Operands<U> {
        let Ok(all) = self.try_map(|operand| Ok::<_, std::convert::Infallible>(convert(operand)));
        all
    }

    /// References to the operands.
    pub fn each_ref(&self) -> Operands<&T> {
        self.map(|operand| operand)
    }

    pub(crate) fn has(&self, role: Role) -> bool {
        self.get(role).is_some()
    }

    /// Without the extras that are not wanted.
    pub(crate) fn keeping(mut self, is_wanted: impl Fn(Role) -> bool) -> Self {
        let unwanted = Role::WITH_STEPS.iter().filter(|&&role| !is_wanted(role));
        unwanted.for_each(|&role| self.extras[role as usize] = None);
        self
    }
}
