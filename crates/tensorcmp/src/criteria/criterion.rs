//! The list of the criteria, and their text form.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    Allclose, Auto, Baseline, Check, Cutlass, Exact, Logits, Metric, Migraphx, Numpy, Onednn,
    Paddle, Quantized, Topk, Torch, Ulp, Xla,
    parameters::{Parameter, Parameters, Setting, invalid},
    parts::{Bind, Parts},
};
use crate::{
    CriterionReport, DType, Error, ErrorCode, Field, Fields, Result, Role,
    report::{Traits, plain_text},
    scan::Pair,
};

macro_rules! criteria {
    ($($name:ident),*) => {
        /// Any one of the [criteria](crate::criteria), with its parameters.
        ///
        /// It parses from `name` or `name:key=value,key=value`, and prints the same way.
        #[derive(Clone, Debug, Serialize, Deserialize)]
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

            fn declared(&self) -> Declared {
                match self { $(Self::$name(_) => Declared::of::<$name>(),)* }
            }

            /// Every parameter's value, null where it is left to be chosen.
            pub fn params(&self) -> Fields {
                match self { $(Self::$name(own) => own.values(),)* }
            }

            fn assign(&mut self, key: &str, value: Setting) -> Result<()> {
                match self { $(Self::$name(own) => own.set(key, value),)* }.map_err(|error| self.blame(error))
            }

            /// Refuses parameters that are wrong whatever the tensors, such as a negative `atol`.
            pub(crate) fn validate(&self) -> Result<()> {
                match self { $(Self::$name(own) => own.validate(),)* }.map_err(|error| self.blame(error))
            }

            pub(crate) fn check_types(&self, dtypes: [DType; 2]) -> Result<()> {
                match self { $(Self::$name(own) => own.check_types(dtypes),)* }.map_err(|error| self.blame(error))
            }

            pub(super) fn bind(&mut self, pair: &Pair) -> Parts {
                match self { $(Self::$name(own) => own.bind(pair),)* }
            }

            pub(crate) fn figure_to_pool(&self, pair: &Pair) -> Option<f64> {
                match self { $(Self::$name(own) => own.figure_to_pool(pair),)* }
            }

            pub(crate) fn enter_recorded_run(&mut self, pooled: Option<f64>) {
                match self { $(Self::$name(own) => own.enter_recorded_run(pooled),)* }
            }
        }
    };
}

criteria!(
    Auto, Allclose, Exact, Ulp, Metric, Baseline, Quantized, Logits, Topk, Xla, Onednn, Cutlass,
    Paddle, Migraphx, Numpy, Torch
);

/// What a criterion states about itself, whatever its parameters.
struct Declared {
    name: &'static str,
    formula: &'static str,
    parameters: &'static [Parameter],
    defaults: fn() -> Fields,
    takes: &'static [Role],
    needs: &'static [Role],
    measures: bool,
    pools: bool,
}

impl Declared {
    fn of<C: Parameters + Bind>() -> Self {
        Self {
            name: C::NAME,
            formula: C::FORMULA,
            parameters: C::PARAMETERS,
            defaults: || C::default().values(),
            takes: C::TAKES,
            needs: C::NEEDS,
            measures: C::MEASURES,
            pools: C::POOLS,
        }
    }
}

impl Criterion {
    /// The name that starts the text form.
    pub fn name(&self) -> &'static str {
        self.declared().name
    }

    /// The rule in a line or two.
    pub fn rule(&self) -> String {
        plain_text(self.declared().formula, "\n")
    }

    /// What a parameter means, if the criterion has it.
    pub fn help(&self, key: &str) -> Option<String> {
        Some(plain_text(self.parameters().iter().find(|known| known.key == key)?.help, " "))
    }

    /// Sets one parameter from its text.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.assign(key, Setting::Text(value))
    }

    /// Sets one parameter to a value as [`Self::params`] gives it.
    pub(crate) fn put(&mut self, key: &str, value: &Field) -> Result<()> {
        self.assign(key, Setting::Value(value))
    }

    /// In the order of [`Self::params`].
    pub(crate) fn parameters(&self) -> &'static [Parameter] {
        self.declared().parameters
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.parameters().iter().any(|known| known.key == key)
    }

    /// Whether it uses an operand in this role.
    pub(crate) fn takes(&self, role: Role) -> bool {
        role == Role::Where || self.declared().takes.contains(&role)
    }

    pub(crate) fn needs(&self) -> &'static [Role] {
        self.declared().needs
    }

    /// Whether binding it may read elements.
    pub(crate) fn measures(&self) -> bool {
        self.declared().measures
    }

    pub(crate) fn pools(&self) -> bool {
        self.declared().pools
    }

    /// On a worker: with the caller's check that it had on the client, if any.
    pub(crate) fn with_checks(self, checks: &[Check]) -> Result<Self> {
        match self {
            Self::Onednn(onednn) => onednn.with_checks(checks).map(Self::Onednn),
            other => Ok(other),
        }
    }

    /// The report before the parts have added to it.
    pub(crate) fn report(&self, passed: bool, traits: Traits) -> CriterionReport {
        CriterionReport {
            name: self.name(),
            params: self.params().without_nulls(),
            spec: self.to_string(),
            origin: None,
            passed,
            margin: None,
            state: None,
            figures: Fields::default(),
            tightest: Vec::new(),
            offered: Vec::new(),
            traits,
            usual_formula: self.declared().formula,
            formula: None,
            notes: Vec::new(),
            headline: None,
            notices: Vec::new(),
            warnings: Vec::new(),
            findings: Vec::new(),
            focus: Vec::new(),
        }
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
        let (values, defaults) = (self.params(), (self.declared().defaults)());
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
