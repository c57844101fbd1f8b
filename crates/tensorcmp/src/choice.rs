//! Which criteria a pair gets: its rule's, the caller's or a default.

use std::borrow::Cow;

use crate::{
    Criterion, Error, ErrorCode, Field, Result, Role,
    criteria::{Allclose, Auto, Exact, Quantized},
    options::Options,
    rules::{NameRule, Overrides},
};

/// The criteria for one pair.
#[derive(Clone)]
pub(crate) struct Choice<'a> {
    /// At least one.
    pub criteria: Cow<'a, [Criterion]>,
    /// Where they come from, unless that is the caller or the usual default.
    pub origin: Option<String>,
    /// Whether a pass that proves little is worth a warning.
    pub warns: bool,
}

/// What is known about a pair that bears on the choice.
#[derive(Clone, Copy)]
pub(crate) struct Hints<'a> {
    /// Those that match its name, in order.
    pub rules: &'a [&'a NameRule],
    /// Those of its extras.
    pub roles: &'a [Role],
    /// Whether either side is.
    pub is_quantized: bool,
}

fn misuse(message: String) -> Error {
    Error::new(ErrorCode::Usage, message)
}

impl Overrides {
    fn parameters(&self) -> [(&'static str, Field); 2] {
        [("allow", self.allow.into()), ("precision", self.precision.into())]
    }
}

impl Options {
    /// Refuses options that are wrong whatever the tensors.
    pub(crate) fn check(&self) -> Result<()> {
        self.given().map(drop)
    }

    /// The caller's own criteria, if any, with the parameters that were given apart from them.
    fn given(&self) -> Result<Option<Cow<'_, [Criterion]>>> {
        let mut criteria = Cow::from(&self.criteria);
        if criteria.is_empty() {
            if self.rtol.or(self.atol).is_none() {
                let Overrides { allow, precision, .. } = self.overrides;
                if allow.is_some() || precision.is_some() {
                    // The usual default has both, and knows what they may be.
                    put_all(&mut [Criterion::default()], self.overrides.parameters())?;
                }
                return Ok(None);
            }
            criteria = vec![Allclose::new().into()].into();
        }
        let own = [
            ("rtol", self.rtol.into()),
            ("atol", self.atol.into()),
            ("equal_nan", self.equal_nan.into()),
        ];
        let mut apart = own
            .into_iter()
            .chain(self.overrides.parameters())
            .filter(|(_, value)| *value != Field::Null)
            .peekable();
        match apart.peek() {
            Some(_) => put_all(criteria.to_mut(), apart)?,
            None => criteria.iter().try_for_each(Criterion::validate)?,
        }
        Ok(Some(criteria))
    }

    /// A rule for the name comes first, then the criteria given, and then the defaults.
    pub(crate) fn choose<'a>(&'a self, hints: Hints<'_>) -> Result<Choice<'a>> {
        let rule = hints.rules.iter().find(|rule| !rule.criteria.is_empty());
        let given = self.given()?;
        let is_given = rule.is_none() && given.is_some();
        let (mut criteria, origin) = match (rule, given) {
            (Some(rule), _) => (rule.criteria.clone().into(), Some(rule.title())),
            (_, Some(given)) => (given, None),
            _ if !self.rules.criteria.is_empty() => (Cow::from(&self.rules.criteria), None),
            _ if hints.is_quantized && hints.roles.iter().all(|&role| role == Role::Where) => {
                (vec![Quantized::new().into()].into(), None)
            }
            _ => (vec![self.default_for(hints.roles)?].into(), None),
        };
        if self.equal_nan == Some(true) && !is_given {
            fill_in(&mut criteria, "equal_nan", &true.into(), true)?;
        }
        // The first rule for the name outranks a criterion's own text, which outranks the rest.
        let own_rules = hints.rules.iter().rev().map(|rule| (&rule.overrides, true));
        for (overrides, outranks) in
            own_rules.chain([(&self.overrides, false), (&self.rules.overrides, false)])
        {
            for (key, value) in
                overrides.parameters().iter().filter(|(_, value)| *value != Field::Null)
            {
                fill_in(&mut criteria, key, value, outranks)?;
            }
        }
        Ok(Choice { criteria, origin, warns: true })
    }

    /// The first criterion that takes all these extras.
    fn default_for(&self, roles: &[Role]) -> Result<Criterion> {
        let suits = |criterion: &Criterion| roles.iter().all(|&role| criterion.takes(role));
        let usual = Criterion::default();
        if suits(&usual) {
            return Ok(usual);
        }
        let Some(mut criterion) = Criterion::all().find(suits) else {
            let names: Vec<_> =
                roles.iter().filter(|&&role| role != Role::Where).map(|role| role.name()).collect();
            return Err(misuse(format!(
                "no one criterion takes {}; give a list of criteria",
                names.join(" and ")
            )));
        };
        let wanted =
            self.overrides.parameters().into_iter().filter(|(_, value)| *value != Field::Null);
        put_all(std::slice::from_mut(&mut criterion), wanted).map(|()| criterion)
    }
}

/// Sets parameters of the one criterion, which must have them.
fn put_all(
    criteria: &mut [Criterion],
    parameters: impl IntoIterator<Item = (&'static str, Field)>,
) -> Result<()> {
    for (key, value) in parameters {
        match criteria {
            [criterion] if criterion.has(key) => criterion.put(key, &value)?,
            [criterion] => {
                let keys: Vec<_> = criterion.parameters().iter().map(|known| known.key).collect();
                return Err(misuse(format!(
                    "{} has no {key}, only {}",
                    criterion.name(),
                    keys.join(", ")
                )));
            }
            _ => {
                return Err(misuse(format!(
                    "{key} needs just one criterion; with several, write NAME:{key}=VALUE"
                )));
            }
        }
    }
    criteria.iter().try_for_each(Criterion::validate)
}

/// Sets a parameter of each criterion that has it. One that is set already stays, unless this `outranks` it.
fn fill_in(
    criteria: &mut Cow<[Criterion]>,
    key: &str,
    value: &Field,
    outranks: bool,
) -> Result<()> {
    let is_open = |criterion: &Criterion| {
        criterion.params().get(key).is_some_and(|own| outranks || *own == Field::Null)
    };
    criteria
        .to_mut()
        .iter_mut()
        .filter(|criterion| is_open(criterion))
        .try_for_each(|criterion| criterion.put(key, value))
}

impl Choice<'_> {
    /// For what a model was given, where a tolerance that was meant for its results has no place.
    pub(crate) fn for_model_input() -> Self {
        Self {
            criteria: vec![Auto::new().equal_nan(true).into()].into(),
            origin: None,
            warns: false,
        }
    }

    /// For two ranks' copies of one tensor.
    pub(crate) fn for_replicas() -> Self {
        Self {
            criteria: vec![Exact::new().equal_nan(true).into()].into(),
            origin: None,
            warns: false,
        }
    }

    pub(crate) fn takes(&self, role: Role) -> bool {
        self.criteria.iter().any(|criterion| criterion.takes(role))
    }

    /// Refuses a criterion that lacks an operand.
    pub(crate) fn check_needs(&self, roles: &[Role]) -> Result<()> {
        let mut needs = self
            .criteria
            .iter()
            .flat_map(|criterion| criterion.needs().iter().map(move |role| (criterion, role)));
        needs.find(|(_, role)| !roles.contains(role)).map_or(Ok(()), |(criterion, role)| {
            Err(misuse(format!(
                "the criterion {} needs {}",
                criterion.name(),
                role.demands().indefinite
            )))
        })
    }
}

/// The error for an operand that would be ignored in silence.
pub(crate) fn unused(role: Role) -> Error {
    let takers: Vec<_> =
        Criterion::all().filter(|criterion| criterion.takes(role)).map(|c| c.name()).collect();
    let given = role.demands().indefinite;
    misuse(format!(
        "there is {given}, but no criterion that uses it; add the criterion {}",
        takers.join(" or ")
    ))
}
