//! `Options`: the core's options, from Python's keywords.

use std::{env, sync::LazyLock};

use pyo3::{
    exceptions::{PyOverflowError, PyTypeError, PyValueError},
    prelude::*,
    types::{PyDict, PyString},
};
use tensorcmp::{
    DType, Rules, Tier,
    unstable::{self, OptionsExt, RulesExt},
};

use crate::{
    criteria::{Checks, criteria},
    errors::{contained, raise},
    tensor::dtype_name,
};

/// One with checks in Python serves a single comparison; any other may be kept.
#[pyclass(frozen, module = "tensorcmp._native")]
pub(crate) struct Options {
    pub core: unstable::Options,
    pub checks: Checks,
}

/// The core's, with the tier that the environment asks for.
pub(crate) fn defaults() -> PyResult<unstable::Options> {
    static TIER: LazyLock<tensorcmp::Result<Option<Tier>>> = LazyLock::new(|| {
        let name = env::var("TENSORCMP_TIER").ok().filter(|name| !name.is_empty());
        name.map(|name| name.parse()).transpose()
    });
    let tier = TIER.clone().map_err(|error| raise(error.at("TENSORCMP_TIER")))?;
    Ok(unstable::Options { tier, ..<_>::default() })
}

impl Options {
    fn set(&mut self, key: &str, value: &Bound<PyAny>) -> PyResult<()> {
        let Self { core, checks } = self;
        match key {
            "criterion" => core.criteria = criteria(value, checks)?,
            "rtol" => core.rtol = Some(value.extract()?),
            "atol" => core.atol = Some(value.extract()?),
            // False is the keyword's default, so it leaves a criterion's own choice alone.
            "equal_nan" => core.equal_nan = value.is_truthy()?.then_some(true),
            "mask_name" => core.overrides.mask_name = Some(value.extract()?),
            "allow" => core.overrides.allow = Some(value.extract()?),
            "precision" => core.overrides.precision = Some(dtype(value)?),
            "rules" => core.rules = value.extract::<RuleKeywords>()?.into_rules(checks)?,
            "strict" => core.strict = value.is_truthy()?,
            "threads" => core.threads = threads(value.extract()?)?,
            _ => return Err(PyTypeError::new_err("there is no such option")),
        }
        Ok(())
    }
}

#[pymethods]
impl Options {
    /// A keyword that is `None` keeps its default.
    #[new]
    fn new(keywords: &Bound<PyDict>) -> PyResult<Self> {
        let mut options = Self { core: defaults()?, checks: Checks::default() };
        for (key, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
            let key = key.cast::<PyString>()?.to_str()?;
            options.set(key, &value).map_err(|error| blame(keywords.py(), key, error))?;
        }
        Ok(options)
    }

    /// Raises for options that are at odds, as a run would, but before any input is read.
    fn check(&self) -> PyResult<()> {
        contained(|| self.core.check())
    }

    /// All that a worker needs beside the requests.
    #[getter]
    fn checks(&self, py: Python) -> Vec<Py<PyAny>> {
        self.checks.functions.iter().map(|function| function.clone_ref(py)).collect()
    }
}

/// Python's own errors on converting a value do not name the keyword.
fn blame(py: Python, key: &str, error: PyErr) -> PyErr {
    let message = format!("{key}: {}", error.value(py));
    if error.is_instance_of::<PyTypeError>(py) {
        PyTypeError::new_err(message)
    } else if error.is_instance_of::<PyOverflowError>(py) {
        PyValueError::new_err(message)
    } else {
        error
    }
}

fn dtype(value: &Bound<PyAny>) -> PyResult<DType> {
    dtype_name(value)?.parse().map_err(raise)
}

fn threads(count: i64) -> PyResult<usize> {
    let refuse = || PyValueError::new_err(format!("threads must be at least 1, not {count}"));
    usize::try_from(count).ok().filter(|&count| count > 0).ok_or_else(refuse)
}

/// The keywords that choose and pair named tensors, as `tensorcmp._rules` passes them on.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RuleKeywords<'py> {
    /// The name and the text of a rules file.
    file: Option<(String, String)>,
    /// Or the same as data.
    json: Option<String>,
    only: Vec<String>,
    ignore: Vec<String>,
    renames: Vec<(String, String)>,
    criteria: Vec<(String, Bound<'py, PyAny>)>,
    pair: Option<String>,
    ranks: bool,
    common: bool,
}

impl RuleKeywords<'_> {
    fn into_rules(self, checks: &mut Checks) -> PyResult<Rules> {
        let Self { file, json, only, ignore, renames, criteria: by_glob, pair, ranks, common } =
            self;
        let by_glob = by_glob.iter().map(|(glob, specs)| Ok((glob, criteria(specs, checks)?)));
        let by_glob: Vec<_> = by_glob.collect::<PyResult<_>>()?;
        contained(|| {
            let rules = match (file, json) {
                (Some((name, text)), _) => Rules::from_toml(&text).map_err(|e| e.at(name))?,
                (_, Some(text)) => Rules::from_json(&text).map_err(|e| e.at("config"))?,
                _ => Rules::new(),
            };
            let rules = pair.iter().try_fold(rules, |rules, by| rules.pair(by))?;
            let rules = if ranks { rules.ranks() } else { rules };
            let rules = if common { rules.common() } else { rules };
            let rules = only.iter().try_fold(rules, |rules, glob| rules.only(glob))?;
            let rules = ignore.iter().try_fold(rules, |rules, glob| rules.ignore(glob))?;
            let rules =
                renames.iter().try_fold(rules, |rules, (old, new)| rules.rename(old, new))?;
            by_glob.into_iter().try_fold(rules, |rules, (glob, own)| rules.criteria(glob, own))
        })
    }
}
