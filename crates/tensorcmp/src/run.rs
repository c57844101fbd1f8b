//! The one entry, through which every front end runs every comparison.

use crate::{
    Error, ErrorCode, NamedTensors, Operands, Result, TensorView,
    backend::BatchRunner,
    case::Case,
    goal::{Goal, Outcome},
    hooks::Hooks,
    named,
    options::Options,
};

/// What is compared.
#[derive(Clone, Copy)]
pub enum Inputs<'a> {
    /// One tensor for each operand.
    Tensors(Operands<&'a TensorView<'a>>),
    /// Tensors that are paired by name.
    Named(Operands<&'a NamedTensors<'a>>),
    /// The same, from files that a cluster's workers open too.
    Batched(Operands<&'a NamedTensors<'a>>, &'a dyn BatchRunner),
}

/// Runs a comparison.
pub fn run(options: &Options, hooks: &Hooks, inputs: Inputs, goal: Goal) -> Result<Outcome> {
    match inputs {
        Inputs::Tensors(operands) => hooks.with_hardware(options, |hardware| {
            Case::alone(options, operands, goal)?.run(hardware, goal)
        }),
        Inputs::Named(all) | Inputs::Batched(all, _) if goal == Goal::ElementVerdicts => {
            run(options, hooks, Inputs::Tensors(all.try_map(|input| only_tensor(input))?), goal)
        }
        Inputs::Named(all) => named::with_plan(options, hooks, all, |plan| plan.run(goal)),
        Inputs::Batched(all, runner) => {
            named::with_plan(options, hooks, all, |plan| plan.run_in_batches(goal, runner))
        }
    }
}

fn only_tensor<'a>(tensors: &'a NamedTensors) -> Result<&'a TensorView<'a>> {
    if let Some((_, error)) = tensors.unreadable().next() {
        return Err(error.clone());
    }
    match tensors.iter().collect::<Vec<_>>()[..] {
        [(_, tensor)] => Ok(tensor),
        ref all => Err(Error::new(
            ErrorCode::Usage,
            format!("isclose takes one tensor a side, but {} has {}", tensors.source(), all.len()),
        )),
    }
}
