//! A dictionary's key as Python would print it, with NumPy's scalars as plain numbers.

use tensorcmp::{DType, Value};

use super::pickle::{Id, Object, Pickle};

/// Tuples may share their items, so these bound the length of what is printed.
const MAX_TUPLE_LEN: usize = 8;
const MAX_DEPTH: usize = 2;
const MAX_TEXT_LEN: usize = 256;

impl Pickle<'_> {
    /// `None` for any other object.
    pub(super) fn repr(&self, id: Id, depth: usize) -> Option<String> {
        let short = |text: &[u8]| {
            (text.len() <= MAX_TEXT_LEN).then(|| String::from_utf8_lossy(text).into_owned())
        };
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
        Some(match (self.get(id), self.items(id)) {
            (Object::None, _) => "None".into(),
            (Object::Text(text), _) => format!("'{}'", short(text)?),
            (Object::Bytes(bytes), _) => format!("b'{}'", short(bytes)?),
            (Object::Global { .. }, _) => {
                let (module, name) = self.global(id)?;
                format!("{}.{}", short(module.as_bytes())?, short(name.as_bytes())?)
            }
            (_, Some(items)) if depth < MAX_DEPTH && items.len() <= MAX_TUPLE_LEN => {
                let items: Vec<_> =
                    items.iter().map(|&item| self.repr(item, depth + 1)).collect::<Option<_>>()?;
                format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
            }
            _ => return None,
        })
    }
}
