//! The keys of dictionaries and the items of sets: their names, and an order for them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tensorcmp::{DType, Result, Value};

use super::{
    budget::Budget,
    objects::{Id, Object, Pickle},
};

/// Tuples may share their items, so these bound the length of what is printed.
const MAX_TUPLE_LEN: usize = 8;
const MAX_DEPTH: usize = 2;
const MAX_BYTES_LEN: usize = 256;

impl Pickle<'_> {
    /// As Python would print it, with NumPy's scalars as plain numbers. `None` for any other object.
    pub(crate) fn repr(&self, id: Id) -> Option<String> {
        self.repr_at(id, 0)
    }

    fn repr_at(&self, id: Id, depth: usize) -> Option<String> {
        if let Some(number) = self.number(id) {
            return Some(match (number.value?, number.typed) {
                (Value::Int(flag), Some((DType::Bool, _))) => {
                    if flag == 0 { "False" } else { "True" }.into()
                }
                (Value::Int(number), _) => number.to_string(),
                (Value::Real(number), _) => format!("{number:?}"),
                _ => return None,
            });
        }
        Some(match self.get(id) {
            Object::None => "None".into(),
            Object::Text(_) => format!("'{}'", self.word(id)?),
            Object::Bytes(bytes) if bytes.len() <= MAX_BYTES_LEN => {
                format!("b'{}'", bytes.escape_ascii())
            }
            Object::Global(module, name) if !name.is_empty() => format!("{module}.{name}"),
            Object::Sequence(items) if depth < MAX_DEPTH && items.len() <= MAX_TUPLE_LEN => {
                let reprs = items.iter().map(|&item| self.repr_at(item, depth + 1));
                let items: Vec<_> = reprs.collect::<Option<_>>()?;
                format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
            }
            _ => return None,
        })
    }

    /// The items of a set, in an order that does not depend on how it was filled. Numbers rise.
    pub(crate) fn sorted(&self, items: &[Id], budget: &mut Budget) -> Result<Vec<Id>> {
        budget.allocate(items.len() * (size_of::<(f64, u64, Id)>() + size_of::<Id>()))?;
        let mut keyed = Vec::with_capacity(items.len());
        for &item in items {
            let (number, repr) = (self.number(item), self.repr(item).unwrap_or_default());
            budget.visit(1 + repr.len() / 16)?;
            let value = number.and_then(|number| number.value).map_or(f64::NAN, Value::real);
            keyed.push((value, BuildHasherDefault::<DefaultHasher>::new().hash_one(repr), item));
        }
        keyed.sort_unstable_by(|x, y| x.0.total_cmp(&y.0).then(x.1.cmp(&y.1)));
        Ok(keyed.iter().map(|&(_, _, item)| item).collect())
    }
}
