//! Entering all of a pickle's objects, each named by its path.
//!
//! The names are those that the Python package gives to nested inputs: `model.bias`, `state[0]`.

use std::{
    fmt::{self, Write},
    mem,
};

use tensorcmp::{DType, Result};

use super::{
    code::{Code, Module},
    listing::{Listing, PADDLE_FORMAT, spilled_text},
    storages::Storages,
    tensors::{self, Rebuilder},
    values::{self, Container},
};
use crate::{
    contents::Item,
    error::{invalid, utf8_name},
    limits,
    pickle::{Call, Id, Object, Pickle, malformed},
    stored::{Backing, Stored},
};

/// A longer range is compared by its bounds alone.
const MAX_RANGE_LEN: usize = 1 << 20;

const ONLY_LABELS: &str = "it holds only strings, devices and types";

pub(super) struct Walk<'a, 'l> {
    pickle: &'a Pickle<'a>,
    storages: Storages<'a>,
    /// That of a TorchScript archive.
    code: Option<&'a Code>,
    listing: &'a mut Listing<'l>,
    path: String,
    depth: usize,
    /// A scripted module's `state_dict()` would leave out what is here.
    is_outside_state: bool,
    has_listed_training: bool,
}

/// One more part of a path.
#[derive(Clone, Copy)]
enum Step<'a> {
    Name(&'a str),
    Key(&'a dyn fmt::Display),
}

impl<'a, 'l> Walk<'a, 'l> {
    pub(super) fn new(
        pickle: &'a Pickle<'a>,
        storages: Storages<'a>,
        code: Option<&'a Code>,
        listing: &'a mut Listing<'l>,
    ) -> Self {
        let (path, depth, is_outside_state, has_listed_training) = Default::default();
        Self { pickle, storages, code, listing, path, depth, is_outside_state, has_listed_training }
    }

    /// Enters what was saved.
    pub(super) fn root(mut self) -> Result<()> {
        let root = self.pickle.root;
        // C++ saves a lone tensor as the first parameter of an empty module.
        if self.pickle.call(root).is_some_and(|call| call.function == ("__torch__", "Module")) {
            self.listing.bare_name = "0";
        }
        self.visit(root)?;
        self.storages.pass_over_unviewed(self.listing)
    }

    /// Enters TorchScript's constants, under the names that its code has for them.
    pub(super) fn constants(mut self) -> Result<()> {
        self.is_outside_state = true;
        let constants = self.pickle.items(self.pickle.root).ok_or_else(malformed)?;
        for (k, &constant) in constants.iter().enumerate() {
            self.visit_at(Step::Name(&format!("CONSTANTS.c{k}")), constant)?;
        }
        self.storages.pass_over_unviewed(self.listing)
    }

    fn visit(&mut self, id: Id) -> Result<()> {
        let (pickle, object) = (self.pickle, self.pickle.get(id));
        let Listing { spill, budget, .. } = self.listing;
        budget.visit(1)?;
        if let Some(reason) = values::label(pickle, object) {
            return self.listing.pass_over_label(&self.path, reason);
        }
        if let Some(number) = pickle.scalar(id, spill, budget)? {
            return self.listing.add_plain(&self.path, Item::Tensor(number));
        }
        if let Some(bytes) = pickle.bytes(id) {
            let bytes = spilled_text(bytes.copy_to(spill, budget)?);
            return self.listing.add_plain(&self.path, bytes);
        }
        let (name, storages) = (&self.path[..], &mut self.storages);
        if let Some(tensor) = (Rebuilder { name, pickle, storages, spill, budget }).tensor(id) {
            self.add_tensor(tensor)?;
            return self.attributes(pickle.call(id).and_then(tensors::attributes));
        }
        match object {
            Object::Sequence(items) => self.sequence(items),
            Object::Set(items) => self.set(items),
            Object::Dict(pairs) => self.mapping(pairs),
            Object::Call(call) => match self.code {
                Some(code) if is_scripted(call) => self.scripted(call, code),
                _ => self.call(call),
            },
            // As in Python, it counts as absent.
            Object::None => Ok(()),
            _ => self.add_tensor(Err(malformed())),
        }
    }

    fn visit_at(&mut self, step: Step, id: Id) -> Result<()> {
        self.at(step, |walk| walk.deeper(|walk| walk.visit(id)))
    }

    fn at(&mut self, step: Step, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outer_len = self.path.len();
        let written = match step {
            Step::Name(name) if outer_len == 0 => write!(self.path, "{name}"),
            Step::Name(name) => write!(self.path, ".{name}"),
            Step::Key(key) => write!(self.path, "[{key}]"),
        };
        written.expect("a string takes any text");
        check_name_len(self.path.len())?;
        work(self).map(|()| self.path.truncate(outer_len))
    }

    fn deeper(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.depth += 1;
        limits::check(self.depth, limits::DEPTH, "levels of nesting or more, or contains itself")?;
        work(self).map(|()| self.depth -= 1)
    }

    fn add_tensor(&mut self, tensor: Result<Stored>) -> Result<()> {
        let only_in = Some(self.listing.format).filter(|_| self.is_outside_state);
        self.listing.add(&self.path, Item::Tensor(tensor), only_in)
    }

    fn call(&mut self, call: Call<'a>) -> Result<()> {
        if self.listing.format == PADDLE_FORMAT
            && let Some(array) = values::paddle_tensor(self.pickle, call)
        {
            return self.deeper(|walk| walk.visit(array));
        }
        match values::container(self.pickle, call, &mut self.listing.budget)? {
            Container::Sequence(items) => self.sequence(items),
            Container::Set(items) => self.set(items),
            Container::Mapping(pairs) => self.mapping(&pairs),
            Container::Range(bounds) => self.range(bounds),
            Container::Tagged(inner) => self.deeper(|walk| walk.visit(inner)),
            Container::Refused(error) => return self.add_tensor(Err(error)),
        }?;
        match (call.function, call.arguments) {
            ((_, "deque"), &[_, most]) => self.visit_at(Step::Name("maxlen"), most),
            // Such as a `functools.partial`, which could have numbers among its arguments.
            ((_, "defaultdict"), &[factory]) if self.pickle.call(factory).is_some() => self
                .at(Step::Name("default_factory"), |walk| {
                    walk.listing.pass_over(&walk.path, "it is a function")
                }),
            _ => Ok(()),
        }?;
        self.attributes(call.state)
    }

    /// What was set on an object, under names that follow its own.
    fn attributes(&mut self, state: Option<Id>) -> Result<()> {
        let (pickle, Some(state)) = (self.pickle, state) else { return Ok(()) };
        match pickle.get(state) {
            Object::Dict(pairs) => self.each_pair(pairs, |walk, name, value| {
                let budget = &mut walk.listing.budget;
                match name == "_metadata" && values::is_bookkeeping(pickle, value, 0, budget)? {
                    true => Ok(()),
                    false => walk.visit_at(Step::Name(name), value),
                }
            }),
            Object::Sequence(items) => self.each_item(items),
            _ => self.visit_at(Step::Name("__state__"), state),
        }
    }

    /// An object of a class in the archive's own code, such as a module.
    fn scripted(&mut self, call: Call<'a>, code: &Code) -> Result<()> {
        let pickle = self.pickle;
        if !call.items.is_empty() || !call.pairs.is_empty() {
            return self.add_tensor(Err(malformed()));
        }
        // An enum has its value there.
        self.at(Step::Name("value"), |walk| match *call.arguments {
            [value] => walk.deeper(|walk| walk.visit(value)),
            ref others => walk.each_item(others),
        })?;
        let Some(Object::Dict(pairs)) = call.state.map(|state| pickle.get(state)) else {
            return self.attributes(call.state);
        };
        let module = code.module(call.function);
        if let Some(Module { numbers, .. }) = module.filter(|module| !module.numbers.is_empty()) {
            let Listing { budget, numbers_in_code, .. } = self.listing;
            budget.allocate(self.path.len() + numbers.len())?;
            budget.push(numbers_in_code, format!("{}:{numbers}", self.path))?;
        }
        self.each_pair(pairs, |walk, name, value| {
            if let ("training", Object::Bool(_)) = (name, pickle.get(value)) {
                return walk.training();
            }
            let is_outside = module.is_some_and(|module| !module.state.contains(name))
                && !pickle.call(value).is_some_and(is_scripted);
            let was_outside = walk.is_outside_state;
            walk.is_outside_state |= is_outside;
            walk.visit_at(Step::Name(name), value).map(|()| walk.is_outside_state = was_outside)
        })
    }

    /// Every module has this flag, so it is listed once.
    fn training(&mut self) -> Result<()> {
        self.listing.budget.visit(1)?;
        match mem::replace(&mut self.has_listed_training, true) {
            true => Ok(()),
            false => {
                self.listing.pass_over("training", "it only says which mode each module is in")
            }
        }
    }

    fn sequence(&mut self, items: &[Id]) -> Result<()> {
        let Listing { spill, budget, .. } = self.listing;
        // A file that is just an empty container holds nothing to compare.
        if (self.depth > 0 || !items.is_empty())
            && let Some(tensor) = self.pickle.rectangle(items, spill, budget)?
        {
            return self.listing.add_plain(&self.path, Item::Tensor(tensor));
        }
        match self.are_labels(items.iter().copied())? {
            true => self.listing.pass_over_label(&self.path, ONLY_LABELS),
            false => self.each_item(items),
        }
    }

    /// Such a container is listed as one, since a vocabulary would drown all else.
    fn are_labels(&mut self, mut ids: impl ExactSizeIterator<Item = Id>) -> Result<bool> {
        let (pickle, count) = (self.pickle, ids.len());
        let is_label = |id| values::label(pickle, pickle.get(id)).is_some();
        let are_labels = self.depth > 0 && ids.all(is_label);
        self.listing.budget.visit(count - ids.len()).map(|()| are_labels)
    }

    fn each_item(&mut self, items: &[Id]) -> Result<()> {
        items.iter().enumerate().try_for_each(|(k, &item)| self.visit_at(Step::Key(&k), item))
    }

    fn set(&mut self, items: &[Id]) -> Result<()> {
        let items = self.pickle.sorted(items, &mut self.listing.budget)?;
        self.sequence(&items)
    }

    fn range(&mut self, bounds: [i64; 3]) -> Result<()> {
        let [start, stop, step] = bounds.map(i128::from);
        let len = ((stop - start + step - step.signum()) / step).max(0) as usize;
        let is_listed = (1..=MAX_RANGE_LEN).contains(&len);
        if len == 0 {
            self.sequence(&[])?;
        } else if is_listed {
            self.listing.budget.visit(len)?;
            let numbers = self.integers((0..len).map(|k| (start + k as i128 * step) as i64))?;
            self.listing.add_plain(&self.path, Item::Tensor(Ok(numbers)))?;
        }
        // Only then do the numbers tell the bounds.
        if is_listed && step == 1 {
            return Ok(());
        }
        let bounds = Item::Setting(self.integers(bounds.into_iter())?);
        self.at(Step::Name("bounds"), |walk| walk.listing.add_plain(&walk.path, bounds))
    }

    fn integers(&mut self, mut numbers: impl ExactSizeIterator<Item = i64>) -> Result<Stored> {
        let (shape, spill) = (vec![numbers.len()], &mut self.listing.spill);
        let bytes = spill.add(|spill| numbers.try_for_each(|x| spill.push(&x.to_le_bytes())))?;
        Ok(Stored::new(DType::I64, shape, Backing::Spill, bytes))
    }

    fn mapping(&mut self, pairs: &[[Id; 2]]) -> Result<()> {
        if pairs.is_empty() {
            // As an empty list is, so that it is missed if the other side lacks it.
            return self.sequence(&[]);
        }
        self.each_pair(pairs, |walk, name, value| walk.visit_at(Step::Name(name), value))
    }

    /// `named` is for the values whose keys are strings.
    fn each_pair(
        &mut self,
        pairs: &[[Id; 2]],
        mut named: impl FnMut(&mut Self, &str, Id) -> Result<()>,
    ) -> Result<()> {
        let pickle = self.pickle;
        // A key is compared as part of a name. These are in none that is compared.
        let mut idle_keys = Vec::new();
        for (place, &[key, value]) in pairs.iter().enumerate() {
            if let Object::Text(text) = pickle.get(key) {
                check_name_len(text.len())?;
                match utf8_name(text)? {
                    "" => self.visit_at(Step::Key(&"''"), value)?,
                    name => named(self, name, value)?,
                }
            } else if let Some(key) = pickle.repr(key) {
                let compared = self.listing.compared;
                self.visit_at(Step::Key(&key), value)?;
                if self.listing.compared == compared {
                    self.listing.budget.allocate(key.len())?;
                    self.listing.budget.push(&mut idle_keys, key)?;
                }
            } else {
                self.at(Step::Key(&format_args!("?{place}")), |walk| walk.unnamed(value))?;
            }
        }
        if idle_keys.is_empty() {
            return Ok(());
        }
        let keys = self.listing.sorted_text(idle_keys)?;
        self.at(Step::Name("keys()"), |walk| walk.listing.add_plain(&walk.path, keys))
    }

    /// Pairing by place could compare what lies under two different keys.
    fn unnamed(&mut self, value: Id) -> Result<()> {
        let (len, compared) = (self.listing.contents.entries.len(), self.listing.compared);
        self.deeper(|walk| walk.visit(value))?;
        self.listing.contents.entries.truncate(len);
        match self.listing.compared == compared {
            true => {
                self.listing.pass_over(&self.path, "it holds no numbers, and its key has no name")
            }
            false => {
                let error = invalid("its key cannot be named; use a str or an int");
                self.listing.add(&self.path, Item::Tensor(Err(error)), None)
            }
        }
    }
}

fn is_scripted(call: Call) -> bool {
    call.function.0.split('.').next() == Some("__torch__")
}

fn check_name_len(len: usize) -> Result<()> {
    limits::check(len, limits::PATH_LEN, "bytes or more in a name").map(drop)
}
