//! What a capture has recorded of the model's own inputs.

use std::num::NonZero;

use super::{Member, NamedTensors};

/// A capture names each input this, then `#2` and so on for later calls, and then `[KEYWORD]`.
pub const MODEL_INPUT: &str = "(input)";

/// For the name of an input: the folder that its capture is in, and all that comes before its keyword.
fn call_of(name: &str) -> Option<[&str; 2]> {
    let start = name.find(MODEL_INPUT).filter(|&at| at == 0 || name[..at].ends_with('/'))?;
    Some([&name[..start], &name[..start + name[start..].find('[')?]])
}

pub(super) fn is_model_input(name: &str, member: &Member) -> bool {
    member.step.is_some() && call_of(name).is_some()
}

/// The calls of the model in one input, in the order of execution.
pub(super) struct Calls<'a> {
    tensors: &'a NamedTensors<'a>,
    /// The step at which each begins, and its [`call_of`].
    starts: Vec<(NonZero<u32>, [&'a str; 2])>,
}

impl<'a> Calls<'a> {
    pub(super) fn of(tensors: &'a NamedTensors<'a>) -> Self {
        let inputs = tensors
            .members
            .iter()
            .filter_map(|(name, member)| Some((member.step?, call_of(name)?)));
        let mut starts: Vec<_> = inputs.collect();
        starts.sort_unstable();
        starts.dedup_by_key(|(_, call)| *call);
        Self { tensors, starts }
    }

    /// That input of each call that has it.
    pub(super) fn inputs(&self, keyword: &str) -> impl Iterator<Item = &'a Member<'a>> {
        self.starts
            .iter()
            .filter_map(move |(_, [_, call])| self.tensors.member(&format!("{call}[{keyword}]")))
    }

    /// That input of the call in which a tensor was computed.
    pub(super) fn input_for(
        &self,
        name: &str,
        member: &Member,
        keyword: &str,
    ) -> Option<&'a Member<'a>> {
        let begun = self.starts.partition_point(|(start, _)| Some(*start) <= member.step);
        // One backward pass may follow several calls.
        let (_, [folder, call]) =
            self.starts[..begun].last().filter(|_| begun == 1 || !name.contains(".grad"))?;
        self.tensors.member(&format!("{call}[{keyword}]")).filter(|_| name.starts_with(folder))
    }
}
