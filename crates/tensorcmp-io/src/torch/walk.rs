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
    entry::{Entry, Stored, excerpt, invalid},
    limits,
    reading::Contents,
};

/// Containers may be shared, so a small pickle can have any number of paths.
const MAX_VISITS: usize = 1 << 24;

pub(super) fn tensors(rebuilder: Rebuilder) -> Result<Contents> {
    let root = rebuilder.pickle.root;
    let (path, entries) = Default::default();
    let mut walk = Walk { rebuilder, path, entries, visits: 0, names_len: 0 };
    walk.visit(root, 0)?;
    match walk.entries.pop_if(|entry| entry.name.is_empty()) {
        Some(bare) => bare.tensor.map(Contents::bare),
        None => Ok(Contents::Named(walk.entries)),
    }
}

struct Walk<'a, 's> {
    rebuilder: Rebuilder<'a, 's>,
    path: String,
    entries: Vec<Entry>,
    visits: usize,
    names_len: usize,
}

/// What a call that is allowed stands for, unless that is a tensor.
enum Kind {
    Mapping,
    /// A container of its first argument's items.
    Sequence,

    /// It cannot hold a tensor.
    Plain,
}

fn kind(function: (&str, &str)) -> Option<Kind> {
    Some(match function {
        ("collections", "OrderedDict" | "defaultdict" | "Counter") => Kind::Mapping,
        ("builtins" | "__builtin__", "set" | "frozenset") | ("collections", "deque") => {
            Kind::Sequence
        }
        ("builtins" | "__builtin__", "bytes" | "bytearray" | "complex" | "range" | "xrange")
        | ("_codecs", "encode")
        | ("torch", "Size" | "device")
        | ("torch.torch_version", "TorchVersion")
        | ("torch.serialization", "_get_layout")
        | ("numpy", "dtype")
        | ("numpy.core.multiarray" | "numpy._core.multiarray", "scalar") => Kind::Plain,

        _ => return None,
    })
}

impl Walk<'_, '_> {
    fn visit(&mut self, id: Id, depth: usize) -> Result<()> {
        self.visits += 1;
        limits::check(self.visits, MAX_VISITS, "values or more")?;
        limits::check(depth, limits::DEPTH, "levels of nesting or more, or contains itself")?;
        if let Some(tensor) = self.rebuilder.tensor(id) {
            self.add(tensor)?;
            let attributes = self.rebuilder.attributes(id);
            return attributes.map_or(Ok(()), |attributes| self.visit(attributes, depth + 1));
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

    fn call(&mut self, function: Id, arguments: Id, filling: &Filling, depth: usize) -> Result<()> {
        let pickle = self.rebuilder.pickle;
        let first = pickle.items(arguments).and_then(<[Id]>::first);
        let given = first.and_then(|&first| pickle.items(first)).unwrap_or(&[]);
        let global = pickle.global(function);
        match global.and_then(kind) {
            Some(Kind::Plain) => Ok(()),
            Some(Kind::Sequence) => self.items(&[given, &filling.items].concat(), depth),

            Some(Kind::Mapping) => {
                // Python 2 passed the items as lists of two, and a Counter passes a dictionary.
                let pairs = given.iter().filter_map(|&pair| pickle.items(pair)?.try_into().ok());
                self.visits += given.len();
                self.pairs(&pairs.collect::<Vec<_>>(), depth)?;
                if let Some(Object::Dict(inner)) = first.map(|&first| pickle.get(first)) {
                    self.pairs(&inner.pairs, depth)?;
                }
                self.pairs(&filling.pairs, depth)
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
        let mut numbered = items.iter().enumerate();
        numbered.try_for_each(|(k, &item)| self.inside(item, depth, |path| write!(path, "[{k}]")))
    }

    fn pairs(&mut self, pairs: &[[Id; 2]], depth: usize) -> Result<()> {
        let pickle = self.rebuilder.pickle;
        pairs.iter().try_for_each(|&[key, value]| {
            self.inside(value, depth, |path| match pickle.get(key) {
                Object::Text(text @ [_, ..]) => {
                    let dot = if path.is_empty() { "" } else { "." };
                    let text = &text[..text.len().min(limits::PATH_LEN + 1)];
                    write!(path, "{dot}{}", String::from_utf8_lossy(text))
                }
                _ => write!(path, "[{}]", pickle.repr(key, 0)),
            })
        })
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
        self.names_len += self.path.len();
        limits::check(self.names_len, limits::HEADER_LEN, "bytes of names or more")?;
        self.entries.push(Entry::new(&self.path, tensor));
        limits::check(self.entries.len(), limits::TENSORS, "tensors or more").map(drop)
    }
}

impl super::Pickle<'_> {
    /// A key as Python would print it, or `?` for an odd one.
    fn repr(&self, id: Id, depth: usize) -> String {
        const MAX_TUPLE_LEN: usize = 8;
        match (self.get(id), self.items(id)) {
            (Object::None, _) => "None".into(),
            (Object::Bool(flag), _) => if *flag { "True" } else { "False" }.into(),
            (Object::Int(number), _) => number.to_string(),
            (Object::Float(number), _) => format!("{number:?}"),
            (Object::Text(text), _) => format!("'{}'", excerpt(text)),
            (Object::Bytes(bytes), _) => format!("b'{}'", excerpt(bytes)),
            (_, Some(items)) if depth == 0 && items.len() <= MAX_TUPLE_LEN => {
                let items: Vec<_> = items.iter().map(|&item| self.repr(item, 1)).collect();
                format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
            }
            _ => "?".into(),
        }
    }
}
