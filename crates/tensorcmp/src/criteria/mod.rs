//! The rules that say whether two tensors agree.
//!
//! Each has a typed form, which is a struct here with a setter per parameter, and a text form.
//! Both are accepted wherever a criterion is.
//!
//! ```
//! use tensorcmp::{Criterion, criteria::Xla};
//!
//! let typed = Criterion::from(Xla::new().tolerance(0.05));
//! let text: Criterion = "xla:tolerance=0.05".parse()?;
//! assert_eq!(typed.params(), text.params());
//! # Ok::<(), tensorcmp::Error>(())
//! ```
//!
//! In the formulas, `a` is an element of actual and `e` the matching element of expected.

mod allclose;
mod auto;
mod baseline;
mod complex;
mod cutlass;
mod decimal;
mod erased;
mod exact;
mod metric;
mod migraphx;
mod numpy;
mod onednn;
mod paddle;
mod parameters;
pub(crate) mod rule;
mod screen;
mod sent;
mod tables;
mod torch;
mod ulp;
mod xla;

use std::{fmt, str::FromStr};

pub use allclose::Allclose;
pub use auto::Auto;
pub(crate) use auto::scale::serve_find_live;
pub(crate) use auto::{LargeRows, default_rtol, mask_ceiling};
pub use baseline::Baseline;
pub(crate) use baseline::serve_baseline_rows;
pub use cutlass::{Cutlass, relatively_equal};
pub(crate) use decimal::Rung;
pub use exact::Exact;
pub use metric::Metric;
pub use migraphx::Migraphx;
pub(crate) use migraphx::serve_max_diff_after;
pub use numpy::Numpy;
pub use onednn::{Onednn, OnednnElement, compare_extreme_values};
pub use paddle::Paddle;
use parameters::{Parameters, invalid};
use rule::{AnyRule, Bind};
pub(crate) use sent::SentRules;
pub use torch::Torch;
pub use ulp::Ulp;
pub use xla::Xla;

use crate::{
    CriterionReport, DType, Error, ErrorCode, Field, Fields, Result, report::plain_text, scan::Pair,
};

macro_rules! criteria {
    ($($name:ident),*) => {
        /// Any one of the [criteria](crate::criteria), with its parameters.
        ///
        /// It parses from `name` or `name:key=value,key=value`, and prints the same way.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant, reason = "few are made, and a box would show in matches")]
        pub enum Criterion {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name),)*
        }

        $(
            impl From<$name> for Criterion {
                fn from(criterion: $name) -> Self {
                    Self::$name(criterion)
                }
            }

            impl IntoCriterion for $name {
                fn into_criterion(self) -> Result<Criterion> {
                    Criterion::from(self).into_criterion()
                }
            }
        )*

        impl Criterion {
            /// Every criterion, with its defaults.
            pub fn all() -> impl Iterator<Item = Self> {
                [$(Self::$name($name::new())),*].into_iter()
            }

            fn inner(&self) -> &dyn AnyCriterion {
                match self { $(Self::$name(inner) => inner,)* }
            }

            fn inner_mut(&mut self) -> &mut dyn AnyCriterion {
                match self { $(Self::$name(inner) => inner,)* }
            }
        }
    };
}

criteria!(
    Auto, Allclose, Exact, Ulp, Metric, Baseline, Xla, Onednn, Cutlass, Paddle, Migraphx, Numpy,
    Torch
);

/// [`Parameters`] and [`Bind`] together, behind one pointer.
trait AnyCriterion {
    fn name(&self) -> &'static str;
    fn rule(&self) -> &'static str;
    fn keys(&self) -> &'static [(&'static str, &'static str)];
    fn values(&self) -> Fields;
    fn defaults(&self) -> Fields;
    fn set(&mut self, key: &str, text: &str) -> Result<()>;
    fn validate(&self) -> Result<()>;
    fn check_types(&self, dtypes: [DType; 2]) -> Result<()>;
    fn bind(&self, pair: &Pair) -> Box<dyn AnyRule>;
}

impl<C: Parameters + Bind> AnyCriterion for C {
    fn name(&self) -> &'static str {
        C::NAME
    }

    fn rule(&self) -> &'static str {
        C::RULE
    }

    fn keys(&self) -> &'static [(&'static str, &'static str)] {
        C::KEYS
    }

    fn values(&self) -> Fields {
        Parameters::values(self)
    }

    fn defaults(&self) -> Fields {
        Parameters::values(&C::default())
    }

    fn set(&mut self, key: &str, text: &str) -> Result<()> {
        Parameters::set(self, key, text)
    }

    fn validate(&self) -> Result<()> {
        Bind::validate(self)
    }

    fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        Bind::check_types(self, dtypes)
    }

    fn bind(&self, pair: &Pair) -> Box<dyn AnyRule> {
        erased::erase(Bind::bind(self, pair))
    }
}

impl Criterion {
    /// The name that starts the text form.
    pub fn name(&self) -> &'static str {
        self.inner().name()
    }

    /// The rule in a line or two.
    pub fn rule(&self) -> String {
        plain_text(self.inner().rule(), "\n")
    }

    /// The report before a rule has added to it.
    pub(crate) fn report(&self, passed: bool) -> CriterionReport {
        CriterionReport {
            name: self.name(),
            params: self.params().without_nulls(),
            spec: self.to_string(),
            origin: None,
            passed,
            state: None,
            figures: Fields::default(),
            tightest: Vec::new(),
            usual_rule: self.inner().rule(),
            rule: None,
            notes: Vec::new(),
            headline: None,
            notices: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Every parameter's value, null where it is left to be chosen.
    pub fn params(&self) -> Fields {
        self.inner().values()
    }

    /// What a parameter means, if the criterion has it.
    pub fn help(&self, key: &str) -> Option<String> {
        let (_, lines) = self.inner().keys().iter().find(|(known, _)| *known == key)?;
        Some(plain_text(lines, " "))
    }

    /// Sets one parameter from its text.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.inner_mut().set(key, value).map_err(|error| self.blame(error))
    }

    /// Refuses parameters that are wrong whatever the tensors, such as a negative `atol`.
    pub(crate) fn validate(&self) -> Result<()> {
        self.inner().validate().map_err(|error| self.blame(error))
    }

    pub(crate) fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
        self.inner().check_types(dtypes).map_err(|error| self.blame(error))
    }

    /// The criterion must have passed both checks.
    pub(crate) fn bind(&self, pair: &Pair) -> Box<dyn AnyRule> {
        self.inner().bind(pair)
    }

    fn blame(&self, error: Error) -> Error {
        error.at(format_args!("criterion {}", self.name()))
    }
}

impl Default for Criterion {
    fn default() -> Self {
        Auto::new().into()
    }
}

impl FromStr for Criterion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, settings) = text.split_once(':').unwrap_or((text, ""));
        let name = name.trim();
        let mut criterion = Self::all().find(|known| known.name() == name).ok_or_else(|| {
            let names = Self::all().map(|known| known.name());
            Error::unknown(ErrorCode::InvalidCriterion, "criterion", name, names)
        })?;
        let mut given = Vec::new();
        for setting in settings.split(',').filter(|setting| !setting.trim().is_empty()) {
            let Some((key, value)) = setting.split_once('=') else {
                return Err(criterion.blame(invalid(format!("{setting:?} is not key=value"))));
            };
            let key = key.trim();
            if given.contains(&key) {
                return Err(criterion.blame(invalid(format!("{key} is given twice"))));
            }
            given.push(key);
            criterion.set(key, value.trim())?;
        }
        Ok(criterion)
    }
}

/// Every number is shown. Switches and labels are shown only if they differ from the default.
impl fmt::Display for Criterion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        let (values, defaults) = (self.params(), self.inner().defaults());
        let worth_showing = |&(key, value): &(&str, &Field)| {
            matches!(value, Field::Number(_)) || defaults.get(key) != Some(value)
        };
        for (k, (key, value)) in values.iter().filter(worth_showing).enumerate() {
            write!(f, "{}{key}={value}", if k == 0 { ':' } else { ',' })?;
        }
        Ok(())
    }
}

/// A criterion in its typed or its text form.
pub trait IntoCriterion {
    /// The criterion, if its parameters make sense.
    fn into_criterion(self) -> Result<Criterion>;
}

impl IntoCriterion for Criterion {
    fn into_criterion(self) -> Result<Criterion> {
        self.validate().map(|()| self)
    }
}

impl IntoCriterion for &Criterion {
    fn into_criterion(self) -> Result<Criterion> {
        self.clone().into_criterion()
    }
}

impl IntoCriterion for &str {
    fn into_criterion(self) -> Result<Criterion> {
        self.parse::<Criterion>()?.into_criterion()
    }
}

impl IntoCriterion for &String {
    fn into_criterion(self) -> Result<Criterion> {
        self.as_str().into_criterion()
    }
}

impl IntoCriterion for String {
    fn into_criterion(self) -> Result<Criterion> {
        self.as_str().into_criterion()
    }
}
