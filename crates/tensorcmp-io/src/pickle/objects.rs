//! The objects of a pickle, which refer to each other by number.

use std::{ops::Range, slice};

use tensorcmp::{Error, Result};

use crate::{error::invalid, limits, mapping::Mapping};

/// For the name of a module, a class, a function or a storage.
const MAX_WORD_LEN: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct Id(pub(super) u32);

pub(crate) struct Pickle<'a> {
    pub(super) file: &'a Mapping,
    pub(super) nodes: Vec<Node>,
    pub(super) strings: Vec<&'a [u8]>,
    /// The items of all tuples.
    pub(super) tuples: Vec<Id>,
    pub(super) fillings: Vec<Filling>,
    pub root: Id,
    /// Whether its file is the one that the reader was given, so that arrays can stay there.
    pub is_whole_file: bool,
}

/// An [`Object`] as it is kept, in 16 bytes. Its numbers are places in the lists of a [`Pickle`].
pub(super) enum Node {
    None,
    Bool(bool),
    Int(i64),
    Unsigned(u64),
    Huge,
    Float(f64),
    Text(u32),
    Bytes(u32),
    Tuple(Range<u32>),
    List(u32),
    Set(u32),
    Dict(u32),
    Global { module: Id, name: Id },
    Persistent(Id),
    Call { function: Id, arguments: Id, filling: u32 },
}

/// What is put into an object after it is made.
#[derive(Default)]
pub(super) struct Filling {
    pub items: Vec<Id>,
    /// The items are keys and values in turn.
    pub is_paired: bool,
    pub state: Option<Id>,
}

#[derive(Clone, Copy)]
pub(crate) enum Object<'p> {
    None,
    Bool(bool),
    /// `None` if it fits neither an i64 nor a u64.
    Int(Option<i128>),
    Float(f64),
    Text(&'p [u8]),
    Bytes(&'p [u8]),
    /// A list or a tuple.
    Sequence(&'p [Id]),
    Set(&'p [Id]),
    Dict(&'p [[Id; 2]]),
    /// A class, a function or a constant, with its module.
    Global(&'p str, &'p str),
    /// A reference to something outside the pickle.
    Persistent(Id),
    Call(Call<'p>),
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'p> {
    /// Its module and its name. They are empty if it is no global.
    pub function: (&'p str, &'p str),
    pub arguments: &'p [Id],
    /// What is then appended to the result, set in it, and given to it as its state.
    pub items: &'p [Id],
    pub pairs: &'p [[Id; 2]],
    pub state: Option<Id>,
}

pub(crate) fn malformed() -> Error {
    invalid("the pickle does not describe it as its library would")
}

impl Pickle<'_> {
    pub(crate) fn get(&self, id: Id) -> Object<'_> {
        let items = |filling: &u32| &self.fillings[*filling as usize].items[..];
        match &self.nodes[id.0 as usize] {
            Node::None => Object::None,
            Node::Bool(flag) => Object::Bool(*flag),
            Node::Int(number) => Object::Int(Some((*number).into())),
            Node::Unsigned(number) => Object::Int(Some((*number).into())),
            Node::Huge => Object::Int(None),
            Node::Float(number) => Object::Float(*number),
            Node::Text(place) => Object::Text(self.strings[*place as usize]),
            Node::Bytes(place) => Object::Bytes(self.strings[*place as usize]),
            Node::Tuple(range) => Object::Sequence(self.tuple(range)),
            Node::List(filling) => Object::Sequence(items(filling)),
            Node::Set(filling) => Object::Set(items(filling)),
            Node::Dict(filling) => Object::Dict(items(filling).as_chunks().0),
            Node::Global { .. } => {
                let (module, name) = self.global(id).unwrap_or_default();
                Object::Global(module, name)
            }
            Node::Persistent(reference) => Object::Persistent(*reference),
            Node::Call { function, arguments, filling } => {
                let Filling { items, is_paired, state } = &self.fillings[*filling as usize];
                let arguments = match &self.nodes[arguments.0 as usize] {
                    Node::Tuple(range) => self.tuple(range),
                    // TorchScript passes the value of an enum with no tuple around it.
                    _ => slice::from_ref(arguments),
                };
                let (function, arguments) = match (self.global(*function), arguments) {
                    // This is how protocol 1 makes an instance of a class.
                    (Some(("copy_reg" | "copyreg", "_reconstructor")), [class, _, rest @ ..]) => {
                        (self.global(*class), rest)
                    }
                    other => other,
                };
                Object::Call(Call {
                    function: function.unwrap_or_default(),
                    arguments,
                    items: if *is_paired { &[] } else { items },
                    pairs: if *is_paired { items.as_chunks().0 } else { &[] },
                    state: *state,
                })
            }
        }
    }

    fn tuple(&self, range: &Range<u32>) -> &[Id] {
        &self.tuples[range.start as usize..range.end as usize]
    }

    /// What each [`Object::Persistent`] holds, whether or not the root leads to it.
    pub(crate) fn references(&self) -> impl Iterator<Item = Id> {
        self.nodes.iter().filter_map(|node| match node {
            Node::Persistent(reference) => Some(*reference),
            _ => None,
        })
    }

    /// The items of a tuple or a list.
    pub(crate) fn items(&self, id: Id) -> Option<&[Id]> {
        if let Object::Sequence(items) = self.get(id) { Some(items) } else { None }
    }

    pub(crate) fn call(&self, id: Id) -> Option<Call<'_>> {
        if let Object::Call(call) = self.get(id) { Some(call) } else { None }
    }

    /// A short text, such as a name.
    pub(crate) fn word(&self, id: Id) -> Option<&str> {
        let Node::Text(place) = self.nodes[id.0 as usize] else { return None };
        let bytes = Some(self.strings[place as usize]).filter(|text| text.len() <= MAX_WORD_LEN)?;
        str::from_utf8(bytes).ok()
    }

    pub(crate) fn integer(&self, id: Id) -> Option<i64> {
        if let Node::Int(number) = self.nodes[id.0 as usize] { Some(number) } else { None }
    }

    pub(crate) fn count(&self, id: Id) -> Option<usize> {
        self.integer(id)?.try_into().ok()
    }

    /// One for each dimension.
    pub(crate) fn counts(&self, id: Id) -> Result<Vec<usize>> {
        let items = self.items(id).ok_or_else(malformed)?;
        let mut counts =
            Vec::with_capacity(limits::check(items.len(), limits::RANK, "dimensions")?);
        for &item in items {
            counts.push(self.count(item).ok_or_else(malformed)?);
        }
        Ok(counts)
    }

    pub(crate) fn real(&self, id: Id) -> Option<f64> {
        match self.nodes[id.0 as usize] {
            Node::Int(number) => Some(number as f64),
            Node::Float(number) => Some(number),
            _ => None,
        }
    }

    /// As [`Object::Global`]. A module that has been renamed goes by its present name.
    pub(crate) fn global(&self, id: Id) -> Option<(&str, &str)> {
        let Node::Global { module, name } = self.nodes[id.0 as usize] else { return None };
        let module = match self.word(module)? {
            "__builtin__" => "builtins",
            "numpy.core.multiarray" => "numpy._core.multiarray",
            "numpy.core.numeric" => "numpy._core.numeric",
            module => module,
        };
        Some((module, self.word(name)?))
    }
}
