//! What each object in a checkpoint stands for, when it is no tensor and no number.

use std::borrow::Cow;

use tensorcmp::{Error, Result};

use crate::{
    error::{excerpt, invalid},
    pickle::{Budget, Call, Id, Object, Pickle, malformed},
};

pub(super) enum Container<'p> {
    Sequence(&'p [Id]),
    Set(&'p [Id]),
    Mapping(Cow<'p, [[Id; 2]]>),
    Range([i64; 3]),
    /// A wrapper that only tells TorchScript the type of this.
    Tagged(Id),
    /// The call makes none, for this reason.
    Refused(Error),
}

/// Why an object holds no results, if that is so.
pub(super) fn label(pickle: &Pickle, object: Object) -> Option<&'static str> {
    const STRING: &str = "it is a string";
    const TYPE: &str = "it names a type or a function";
    match object {
        Object::Text(_) => Some(STRING),
        Object::Global(..) => Some(TYPE),
        Object::Call(call) => match call.function {
            ("torch.torch_version", "TorchVersion") => Some(STRING),
            ("torch", "device") => Some("it names a device"),
            ("torch.serialization", "_get_layout") | ("numpy", "dtype") => Some(TYPE),
            _ => pickle.is_numpy_text(call).then_some("it is text"),
        },
        _ => None,
    }
}

/// The container that a call would make.
pub(super) fn container<'p>(
    pickle: &'p Pickle,
    call: Call<'p>,
    budget: &mut Budget,
) -> Result<Container<'p>> {
    let Call { function, arguments, items, pairs, .. } = call;
    // Its items are given as an argument or added afterwards, but never both.
    let is_unfilled = items.is_empty() && pairs.is_empty();
    let given = arguments.first().and_then(|&first| pickle.items(first)).filter(|_| is_unfilled);
    let container = match (function, arguments) {
        (("collections", "OrderedDict" | "Counter"), [])
        | (("collections", "defaultdict"), [] | [_]) => {
            items.is_empty().then_some(Container::Mapping(pairs.into()))
        }
        (("collections", "OrderedDict" | "Counter"), &[first]) => {
            match (pickle.get(first), given) {
                (Object::Dict(pairs), _) if is_unfilled => Some(Container::Mapping(pairs.into())),
                // Python 2 passed lists of two.
                (_, Some(given)) => {
                    budget.visit(given.len())?;
                    budget.allocate(2 * size_of_val(given))?;
                    let pairs = given.iter().map(|&pair| pickle.items(pair)?.try_into().ok());
                    pairs.collect::<Option<Vec<_>>>().map(|pairs| Container::Mapping(pairs.into()))
                }
                _ => None,
            }
        }
        (("collections", "deque"), [] | [_] | [_, _]) => {
            let starts_empty =
                arguments.first().is_none_or(|&x| matches!(pickle.items(x), Some([])));
            given.or((starts_empty && pairs.is_empty()).then_some(items)).map(Container::Sequence)
        }
        (("torch", "Size"), [_]) => given.map(Container::Sequence),
        (("builtins", "set" | "frozenset"), [_]) => given.map(Container::Set),
        (("builtins", "range" | "xrange"), &[start, stop, step]) => {
            match [start, stop, step].map(|id| pickle.integer(id)) {
                [Some(start), Some(stop), Some(step)] if step != 0 => {
                    Some(Container::Range([start, stop, step]))
                }
                _ => None,
            }
        }
        (("torch.jit._pickle", "restore_type_tag"), &[inner, _]) => Some(Container::Tagged(inner)),
        (("torch.jit._pickle", name), &[inner]) if name.ends_with("list") => {
            Some(Container::Tagged(inner))
        }
        _ => Some(Container::Refused(forbidden(function))),
    };
    Ok(container.unwrap_or_else(|| Container::Refused(malformed())))
}

/// The array of a tensor that Paddle has saved outside a `state_dict()`.
pub(super) fn paddle_tensor(pickle: &Pickle, call: Call) -> Option<Id> {
    let [name, array] = match (call.function, call.arguments) {
        (("builtins", "tuple"), &[pair]) => pickle.items(pair)?.try_into().ok()?,
        (("builtins", "eval"), &[text, names]) if pickle.word(text) == Some("data") => {
            let Object::Dict(&[pair]) = pickle.get(names) else { return None };
            pair
        }
        _ => return None,
    };
    pickle.word(name).map(|_| array)
}

fn forbidden(function: (&str, &str)) -> Error {
    let name = match function {
        ("", "") => "an object".into(),
        (module, name) => excerpt(format!("{module}.{name}").as_bytes()),
    };
    invalid(format!(
        "unpickling it would call {name}, which is not allowed, as no code from a file is ever \
         run; save tensors or a state_dict()"
    ))
}

/// Whether this is only what a `state_dict()` notes for loading it: a version for each module.
pub(super) fn is_bookkeeping(
    pickle: &Pickle,
    id: Id,
    depth: usize,
    budget: &mut Budget,
) -> Result<bool> {
    /// The modules, a module's notes, and those of its spectral norm.
    const MAX_DEPTH: usize = 3;
    let pairs = match pickle.get(id) {
        _ if depth == MAX_DEPTH => return Ok(false),
        Object::Dict(pairs) => pairs.into(),
        Object::Call(call @ Call { state: None, .. })
            if let Container::Mapping(pairs) = container(pickle, call, budget)? =>
        {
            pairs
        }
        _ => return Ok(false),
    };
    budget.visit(pairs.len())?;
    for &[key, value] in pairs.iter() {
        let is_note = |key: &str| key.ends_with("version") || key == "assign_to_params_buffers";
        let is_plain = matches!(pickle.get(value), Object::Int(_) | Object::Bool(_));
        if !(is_plain && pickle.word(key).is_some_and(is_note)
            || is_bookkeeping(pickle, value, depth + 1, budget)?)
        {
            return Ok(false);
        }
    }
    Ok(true)
}
