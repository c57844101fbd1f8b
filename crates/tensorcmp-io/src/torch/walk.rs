//! Finding the tensors among a pickle's objects, and naming each by its path.
//!
//! The names are those that the Python package gives to nested inputs: `model.bias`, `state[0]`.

use std::fmt::Write;

use tensorcmp::Result;

use super::{
    pickle::{Filling, Id, Object},
    tensors::Rebuilder,
};
use crate::{
    contents::{Contents, Item},
    error::{excerpt, invalid},
    limits,
    stored::Stored,
};

pub(super) const FORMAT: &str = "torch";

/// Containers may be shared, so a small pickle can have any number of paths.
const MAX_VISITS: usize = 1 << 24;

pub(super) fn count_visit(visits: &mut usize) -> Result<()> {
    *visits += 1;
    limits::check(*visits, MAX_VISITS, "values or more").map(drop)
}

pub(super) fn tensors(rebuilder: Rebuilder) -> Result<Contents> {
    let root = rebuilder.pickle.root;
    let (path, listing) = Default::default();
    let mut walk = Walk { rebuilder, path, listing, visits: 0, wants_numbers: true };
    walk.visit(root, 0)?;
    match &walk.listing.entries[..] {
        [bare] if let ("", Item::Tensor(tensor)) = (&bare.name[..], &bare.item) => {
            tensor.clone().map(Contents::bare)
        }
        _ => Ok(walk.listing),
    }
}

struct Walk<'a, 's> {
    rebuilder: Rebuilder<'a, 's>,
    path: String,
    listing: Contents,
    visits: usize,
    /// Not among an object's attributes, where libraries keep their own flags.
    wants_numbers: bool,
}

/// What a call that is allowed stands for, unless that is a tensor.
enum Kind {
    Mapping,
    /// A container of its first argument's items.
    Sequence,
    /// It cannot hold a tensor.
    Plain,
    /// One of NumPy's, that was not read as a number.
    Scalar,
}

fn kind(function: (&str, &str)) -> Option<Kind> {
    Some(match function {
        ("collections", "OrderedDict" | "defaultdict" | "Counter") => Kind::Mapping,
        ("builtins" | "__builtin__", "set" | "frozenset")
        | ("collections", "deque")
        | ("torch", "Size") => Kind::Sequence,
        ("builtins" | "__builtin__", "bytes" | "bytearray" | "complex" | "range" | "xrange")
        | ("_codecs", "encode")
        | ("torch", "device")
        | ("torch.torch_version", "TorchVersion")
        | ("torch.serialization", "_get_layout")
        | ("numpy", "dtype") => Kind::Plain,
        ("numpy.core.multiarray" | "numpy._core.multiarray", "scalar") => Kind::Scalar,
        _ => return None,
    })
}

impl Walk<'_, '_> {
    fn visit(&mut self, id: Id, depth: usize) -> Result<()> {
        count_visit(&mut self.visits)?;
        limits::check(depth, limits::DEPTH, "levels of nesting or more, or contains itself")?;
        if let Some(tensor) = self.rebuilder.tensor(id) {
            self.add(tensor)?;
            return self.attributes(self.rebuilder.attributes(id), depth);
        }
        if self.wants_numbers
            && let Some(scalar) = self.rebuilder.scalar(id)?
        {
            return self.add_plain(scalar);
        }
        let pickle = self.rebuilder.pickle;
        match pickle.get(id) {
            Object::Tuple(_) | Object::List(_) => {
                self.items(pickle.items(id).unwrap_or(&[]), depth)
            }
            Object::Dict(filling) => self.pairs(&filling.pairs, depth),
            Object::Call { function, arguments, filling } => {
                let nothing = Filling::default();
                self.call(*function, *arguments, filling.as_deref().unwrap_or(&nothing), depth)
            }
            _ => Ok(()),
        }
    }

    fn attributes(&mut self, attributes: Option<Id>, depth: usize) -> Result<()> {
        let wanted_numbers = std::mem::take(&mut self.wants_numbers);
        attributes.into_iter().try_for_each(|id| self.visit(id, depth + 1))?;
        self.wants_numbers = wanted_numbers;
        Ok(())
    }

    fn call(&mut self, function: Id, arguments: Id, filling: &Filling, depth: usize) -> Result<()> {
        let pickle = self.rebuilder.pickle;
        let first = pickle.items(arguments).and_then(<[Id]>::first);
        let given = first.and_then(|&first| pickle.items(first)).unwrap_or(&[]);
        let global = pickle.global(function);
        match global.and_then(kind) {
            Some(Kind::Scalar) if self.wants_numbers && !first.is_some_and(|&dtype| pickle.is_numpy_text(dtype)) => {
                self.add(Err(invalid("it is a NumPy scalar of a type that cannot be read; save a plain number or a tensor")))
            }
            Some(Kind::Plain | Kind::Scalar) => Ok(()),
            Some(Kind::Sequence) => self.items(&[given, &filling.items].concat(), depth),
            Some(Kind::Mapping) => {
                // Python 2 passed the items as lists of two, and a Counter passes a dictionary.
                let pairs = given.iter().filter_map(|&pair| pickle.items(pair)?.try_into().ok());
                self.visits += given.len();
                let inner = match first.map(|&first| pickle.get(first)) {
                    Some(Object::Dict(inner)) => &inner.pairs[..],
                    _ => &[],
                };
                self.pairs(&[&pairs.collect::<Vec<_>>(), inner, &filling.pairs].concat(), depth)?;
                self.attributes(filling.state, depth)
            }
            None => {
                let name = global.map_or("an object".into(), |(module, name)| {
                    excerpt(format!("{module}.{name}").as_bytes())
                });
                self.add(Err(invalid(format!(
                    "unpickling it would call {name}, which is not allowed, as no code from a \
                     file is ever run; save tensors or a state_dict()"
                ))))
            }
        }
    }

    fn items(&mut self, items: &[Id], depth: usize) -> Result<()> {
        // A file that is just an empty container holds nothing to compare.
        if self.wants_numbers
            && (depth > 0 || !items.is_empty())
            && let Some(tensor) = self.rebuilder.rectangle(items, &mut self.visits)?
        {
            return self.add_plain(tensor);
        }
        let mut numbered = items.iter().enumerate();
        numbered.try_for_each(|(k, &item)| self.inside(item, depth, |path| write!(path, "[{k}]")))
    }

    fn pairs(&mut self, pairs: &[[Id; 2]], depth: usize) -> Result<()> {
        if pairs.is_empty() {
            // As an empty list is, so that it is missed if the other side lacks it.
            return self.items(&[], depth);
        }
        let pickle = self.rebuilder.pickle;
        for (place, &[key, value]) in pairs.iter().enumerate() {
            if let Object::Text(text @ [_, ..]) = pickle.get(key) {
                let text = String::from_utf8_lossy(&text[..text.len().min(limits::PATH_LEN + 1)]);
                let dot = if self.path.is_empty() { "" } else { "." };
                self.inside(value, depth, |path| write!(path, "{dot}{text}"))?;
            } else if let Some(key) = pickle.repr(key, 0) {
                self.inside(value, depth, |path| write!(path, "[{key}]"))?;
            } else {
                // Pairing by place could compare what lies under two different keys.
                let before = self.listing.entries.len();
                self.inside(value, depth, |path| write!(path, "[?{place}]"))?;
                for entry in &mut self.listing.entries[before..] {
                    entry.item =
                        Item::Tensor(Err(invalid("its key cannot be named; use a str or an int")));
                    entry.only_in = None;
                }
            }
        }
        Ok(())
    }

    fn inside(
        &mut self,
        id: Id,
        depth: usize,
        extend: impl FnOnce(&mut String) -> std::fmt::Result,
    ) -> Result<()> {
        let outer_len = self.path.len();
        extend(&mut self.path).expect("a string takes any text");
        limits::check(self.path.len(), limits::PATH_LEN, "bytes or more in a name")?;
        self.visit(id, depth + 1)?;
        self.path.truncate(outer_len);
        Ok(())
    }

    fn add(&mut self, tensor: Result<Stored>) -> Result<()> {
        self.listing.add(&self.path, Item::Tensor(tensor))
    }

    fn add_plain(&mut self, numbers: Result<Stored>) -> Result<()> {
        self.listing.add_only_in(FORMAT, &self.path, Item::Tensor(numbers))
    }
}
