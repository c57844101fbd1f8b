//! Which extra operands go with each pair of named tensors.

use std::ptr;

use super::{Member, NamedTensors, model_inputs::Calls, pairing::Pairing};
use crate::{
    Error, ErrorCode, Operands, Result, Role, TensorView, operands::ShapeRule, options::Options,
};

pub(super) struct Extras<'a> {
    options: &'a Options,
    inputs: Operands<&'a NamedTensors<'a>>,
    pub calls: Calls<'a>,
    /// With only one pair, an extra that does not fit is an error, and is not passed over.
    is_one_pair: bool,
}

fn misuse(message: String) -> Error {
    Error::new(ErrorCode::Usage, message)
}

impl<'a> Extras<'a> {
    /// It is an error if any extra would be ignored in silence.
    pub(super) fn new(
        options: &'a Options,
        inputs: Operands<&'a NamedTensors<'a>>,
        pairings: &[Pairing<'a>],
    ) -> Result<Self> {
        let extras = Self {
            options,
            inputs,
            calls: Calls::of(inputs.expected),
            is_one_pair: pairings.len() == 1,
        };
        for (role, &all) in
            inputs.extras().filter(|(role, _)| role.demands().shape != ShapeRule::Same)
        {
            extras.check_names(role, all, pairings)?;
        }
        let rules = options.rules.by_name.iter().map(|rule| &rule.overrides);
        let overrides = rules.chain([&options.overrides, &options.rules.overrides]);
        overrides
            .filter_map(|own| own.mask_name.as_ref())
            .try_for_each(|name| extras.check_mask_name(name))?;
        if let Some(name) =
            options.overrides.mask_name.as_ref().or(options.rules.overrides.mask_name.as_ref())
            && pairings
                .iter()
                .all(|pairing| pairing.is_model_input() || extras.named_mask(pairing).is_none())
        {
            return Err(misuse(format!(
                "where: {name:?} fits the leading extents of no tensor that is compared"
            )));
        }
        Ok(extras)
    }

    fn check_names(
        &self,
        role: Role,
        all: &'a NamedTensors<'a>,
        pairings: &[Pairing<'a>],
    ) -> Result<()> {
        let (noun, source) = (role.demands().noun, all.source());
        if let Some((_, error)) = all.unreadable().next() {
            return Err(error.clone());
        }
        if let Some(Member { tensor: Ok(view), .. }) = self.one_for_all(all) {
            return match pairings.iter().any(|pairing| self.shared(role, all, pairing).is_some()) {
                true => Ok(()),
                false => Err(Error::new(
                    ErrorCode::ShapeMismatch,
                    format!(
                        "{noun}, {source}, is {:?}, which fits no tensor that is compared",
                        view.shape()
                    ),
                )),
            };
        }
        let Operands { actual, expected, .. } = self.inputs;
        let is_stray = |name: &&str| actual.member(name).or(expected.member(name)).is_none();
        match all.members.keys().map(|name| &name[..]).filter(is_stray).min() {
            None if all.members.is_empty() => {
                Err(misuse(format!("{noun}, {source}, holds no tensor")))
            }
            None => Ok(()),
            Some(name) => Err(self.unknown(name).at(format_args!("{noun}, {source}"))),
        }
    }

    fn check_mask_name(&self, name: &str) -> Result<()> {
        match self.inputs.expected.member(name).or_else(|| self.calls.inputs(name).next()) {
            Some(member) => member.tensor.as_ref().map(drop).map_err(Error::clone),
            None => Err(self.unknown(name).at(format_args!(
                "where: {name:?} is no file, and not in {}",
                self.inputs.expected.source()
            ))),
        }
    }

    fn unknown(&self, name: &str) -> Error {
        const MOST_OFFERED: usize = 12;
        let mut names = Vec::from_iter(self.inputs.expected.by_name(|_| true).map(|(own, _)| own));
        names.sort_by_cached_key(|known| (!known.contains(name), strsim::levenshtein(known, name)));
        Error::unknown(ErrorCode::Usage, "tensor", name, names.into_iter().take(MOST_OFFERED))
    }

    /// The one tensor of an input whose names do not matter, unless it is named for a tensor that it
    /// could be meant for alone.
    fn one_for_all(&self, all: &'a NamedTensors<'a>) -> Option<&'a Member<'a>> {
        let (name, member) = all.lone().filter(|_| !all.names_matter || self.is_one_pair)?;
        let namesake = self.inputs.expected.member(name);
        (self.is_one_pair || namesake.is_none_or(|other| has_one_form(member, other)))
            .then_some(member)
    }

    /// That tensor, if it fits this pair and is not just what the pair holds.
    fn shared(
        &self,
        role: Role,
        all: &'a NamedTensors<'a>,
        pairing: &Pairing<'a>,
    ) -> Option<&'a Member<'a>> {
        let member = self.one_for_all(all)?;
        let is_itself = all.lone()?.0 == pairing.name || is_recorded_mask(pairing);
        (self.is_one_pair || fits(role, member, pairing) && !is_itself).then_some(member)
    }

    /// The mask that the options or a rule name for this pair, if it fits.
    fn named_mask(&self, pairing: &Pairing<'a>) -> Option<&'a Member<'a>> {
        let own = pairing.rules.iter().find_map(|rule| rule.overrides.mask_name.as_ref());
        let name = own.or(self.options.overrides.mask_name.as_ref()).or(self
            .options
            .rules
            .overrides
            .mask_name
            .as_ref())?;
        let expected = pairing.expected?;
        let mask = self
            .inputs
            .expected
            .member(name)
            .or_else(|| self.calls.input_for(&pairing.name, expected, name))?;
        // A rule that names a mask means it to fit.
        let applies = own.is_some() || fits(Role::Where, mask, pairing);
        (applies && !ptr::eq(mask, expected) && !is_recorded_mask(pairing)).then_some(mask)
    }

    /// A pair's operand in a role. One that must have expected's shape must also be there.
    pub(super) fn get(
        &self,
        role: Role,
        pairing: &Pairing<'a>,
    ) -> Result<Option<&'a TensorView<'a>>> {
        let all = self.inputs.get(role).copied();
        let by_name = |all: &'a NamedTensors<'a>| {
            pairing.names().into_iter().find_map(|name| all.member(name))
        };
        let member = match all {
            Some(all) if role.demands().shape == ShapeRule::Same => {
                let expected = self.inputs.expected;
                let is_alone =
                    expected.lone().is_some() && !(all.names_matter && expected.names_matter);
                let lacking =
                    || misuse(format!("{}, {}, lacks it", role.demands().noun, all.source()));
                Some(
                    by_name(all)
                        .or(all.lone().filter(|_| is_alone).map(|(_, member)| member))
                        .ok_or_else(lacking)?,
                )
            }
            Some(all) if self.one_for_all(all).is_some() => self.shared(role, all, pairing),
            _ => all.and_then(by_name),
        };
        let member = member.or_else(|| (role == Role::Where).then(|| self.named_mask(pairing))?);
        member.map(|member| member.tensor.as_ref().map_err(Error::clone)).transpose()
    }
}

fn fits(role: Role, extra: &Member, pairing: &Pairing) -> bool {
    let shapes = extra.tensor.as_ref().ok().zip(pairing.views()[1]);
    shapes.is_some_and(|(own, expected)| {
        let rule = role.demands().shape;
        // The values that a top-k returns beside its indices have the same shape.
        rule.align(own.shape(), expected.shape()).is_some()
            && (rule != ShapeRule::Indexed || expected.dtype().is_integer())
    })
}

fn has_one_form(x: &Member, y: &Member) -> bool {
    matches!((&x.tensor, &y.tensor), (Ok(x), Ok(y)) if x.dtype() == y.dtype() && x.shape() == y.shape())
}

/// Under itself, a mask could differ unseen.
fn is_recorded_mask(pairing: &Pairing) -> bool {
    pairing.is_model_input() && pairing.name.contains("mask")
}
