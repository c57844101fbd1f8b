//! The storages that tensors are views of: where each lies, and how much of it is viewed.

use std::{collections::HashMap, ops::Range};

use half::f16;
use tensorcmp::{DType, Result};

use super::listing::Listing;
use crate::{
    error::invalid,
    mapping::Mapping,
    pickle::{Id, Pickle},
    spill::Spill,
    stored::{Backing, Stored},
    zip::Member,
};

const STORAGE_TYPES: [(&str, DType); 18] = [
    ("DoubleStorage", DType::F64),
    ("FloatStorage", DType::F32),
    ("HalfStorage", DType::F16),
    ("BFloat16Storage", DType::Bf16),
    ("ComplexDoubleStorage", DType::C128),
    ("ComplexFloatStorage", DType::C64),
    ("LongStorage", DType::I64),
    ("IntStorage", DType::I32),
    ("ShortStorage", DType::I16),
    ("CharStorage", DType::I8),
    ("ByteStorage", DType::U8),
    ("BoolStorage", DType::Bool),
    ("UntypedStorage", DType::U8),
    ("QInt8Storage", DType::I8),
    ("QUInt8Storage", DType::U8),
    ("QInt32Storage", DType::I32),
    ("QUInt4x2Storage", DType::U4),
    ("QUInt2x4Storage", DType::U2),
];

/// The pickle's reference to a storage.
pub(super) struct Reference<'a> {
    pub key: &'a str,
    pub dtype: DType,
    /// In elements.
    count: usize,
    /// The bytes that are meant. Very old files could refer to part of a storage.
    pub bytes: Range<usize>,
}

impl<'a> Reference<'a> {
    pub(super) fn parse(pickle: &'a Pickle, reference: Id) -> Option<Self> {
        let &[tag, class, key, _device, count, ref part @ ..] = pickle.items(reference)? else {
            return None;
        };
        let (_, class) = pickle.global(class).filter(|_| pickle.word(tag) == Some("storage"))?;
        let &(_, dtype) = STORAGE_TYPES.iter().find(|(name, _)| *name == class)?;
        let (key, count) = (pickle.word(key)?, pickle.count(count)?);
        let (first, len) = match part.first().and_then(|&part| pickle.items(part)) {
            Some(&[_, first, len]) => (pickle.count(first)?, pickle.count(len)?),
            _ => (0, count),
        };
        let bytes = first.saturating_mul(dtype.size())..(first + len).saturating_mul(dtype.size());
        Some(Self { key, dtype, count, bytes })
    }

    pub(super) fn all(pickle: &'a Pickle) -> impl Iterator<Item = Self> {
        pickle.references().filter_map(|reference| Self::parse(pickle, reference))
    }
}

pub(super) enum Place<'a> {
    Bytes(Range<usize>),
    Member(&'a Member<'a>),
}

impl Place<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Member(member) => member.len,
        }
    }
}

/// How much of a storage tensors view.
enum Viewed {
    Nothing,
    /// The name of the first tensor, and the bytes of those that have no gaps.
    Parts(Box<(String, Vec<Range<usize>>)>),
    All,
}

pub(super) struct Storages<'a> {
    pub file: &'a Mapping,
    big_endian: bool,
    places: HashMap<&'a str, (Place<'a>, Viewed)>,
    /// Where those lie that have been inflated.
    inflated: HashMap<&'a str, Result<(Backing, Range<usize>)>>,
    /// Where those of f16 lie as f32.
    widened: HashMap<&'a str, Result<Range<usize>>>,
}

impl<'a> Storages<'a> {
    pub(super) fn new(file: &'a Mapping, big_endian: bool) -> Self {
        let (places, inflated, widened) = Default::default();
        Self { file, big_endian, places, inflated, widened }
    }

    pub(super) fn insert(&mut self, key: &'a str, place: Place<'a>) {
        let viewed = if place.len() == 0 { Viewed::All } else { Viewed::Nothing };
        self.places.insert(key, (place, viewed));
    }

    /// All that is referred to, as a tensor of one dimension.
    pub(super) fn whole(&mut self, storage: &Reference<'a>, spill: &mut Spill) -> Result<Stored> {
        let (backing, all) = match *self.place(storage)? {
            Place::Bytes(ref bytes) => (Backing::Here, bytes.clone()),
            Place::Member(member) => match member.in_place()? {
                Some(bytes) => (Backing::Here, bytes),
                None => {
                    let inflated = self.inflated.entry(storage.key);
                    inflated.or_insert_with(|| member.locate(spill)).clone()?
                }
            },
        };
        let Reference { dtype, ref bytes, .. } = *storage;
        let (shape, bytes) = (vec![bytes.len() / dtype.size()], shifted(bytes, all.start, 1));
        Ok(Stored { big_endian: self.big_endian, ..Stored::new(dtype, shape, backing, bytes) })
    }

    /// As [`Self::whole`], for complex32. There is no such element type, and c64 holds its values.
    pub(super) fn widened(&mut self, storage: &Reference<'a>, spill: &mut Spill) -> Result<Stored> {
        let place = self.place(storage)?;
        if !self.widened.contains_key(storage.key) {
            let widened = self.widen(place, spill);
            self.widened.insert(storage.key, widened);
        }
        let all = self.widened[storage.key].clone()?;
        let bytes = shifted(&storage.bytes, all.start, 2);
        let count = bytes.len().min(all.end.saturating_sub(bytes.start)) / DType::C64.size();
        let start = bytes.start.min(all.end);
        let bytes = start..start + count * DType::C64.size();
        Ok(Stored::new(DType::C64, vec![count], Backing::Spill, bytes))
    }

    fn widen(&self, place: &Place, spill: &mut Spill) -> Result<Range<usize>> {
        let mut inflated = None;
        let (file, bytes) = match place {
            Place::Bytes(bytes) => (self.file, bytes.clone()),
            Place::Member(member) => member.open(&mut inflated, spill)?,
        };
        Spill::check_room(2 * bytes.len())?;
        let half = if self.big_endian { f16::from_be_bytes } else { f16::from_le_bytes };
        let mut parts = file.pieces(bytes).flat_map(|piece| piece.as_chunks().0);
        spill
            .add(|spill| parts.try_for_each(|&part| spill.push(&half(part).to_f32().to_le_bytes())))
    }

    fn place(&self, storage: &Reference) -> Result<&Place<'a>> {
        let Reference { key, dtype, count, ref bytes } = *storage;
        let missing = || invalid(format!("its storage {key:?} is not in the file"));
        let (place, _) = self.places.get(key).ok_or_else(missing)?;
        let len = place.len();
        match count.checked_mul(dtype.size()) == Some(len) && bytes.end <= len {
            true => Ok(place),
            false => Err(invalid(format!(
                "its storage {key:?} should hold {count} of {dtype}, but has {len} bytes"
            ))),
        }
    }

    /// Notes that the tensor `name` views each of these bytes of what is referred to.
    pub(super) fn mark_viewed(&mut self, storage: &Reference, name: &str, bytes: Range<usize>) {
        let Some((place, viewed)) = self.places.get_mut(storage.key) else { return };
        let bytes = shifted(&bytes, storage.bytes.start, 1);
        match viewed {
            _ if bytes == (0..place.len()) => *viewed = Viewed::All,
            Viewed::Nothing => *viewed = Viewed::Parts(Box::new((name.into(), vec![bytes]))),
            Viewed::Parts(parts) => parts.1.push(bytes),
            Viewed::All => {}
        }
    }

    /// Lists those that tensors may not view all of, as when a slice is saved.
    pub(super) fn pass_over_unviewed(self, listing: &mut Listing) -> Result<()> {
        let mut names = Vec::new();
        for (key, (place, viewed)) in self.places {
            match viewed {
                Viewed::Nothing => names.push(format!("(storage {key})")),
                Viewed::Parts(mut parts) => {
                    if reach(&mut parts.1) < place.len() {
                        names.push(format!("{} (storage)", parts.0).trim_start().into());
                    }
                }
                Viewed::All => {}
            }
        }
        names.sort_unstable();
        let reason = "it is a storage, of which only the parts that tensors view are compared";
        names.iter().try_for_each(|name| listing.pass_over(name, reason))
    }
}

fn shifted(bytes: &Range<usize>, start: usize, scale: usize) -> Range<usize> {
    let [first, end] =
        [bytes.start, bytes.end].map(|x| x.saturating_mul(scale).saturating_add(start));
    first..end
}

/// Where the first gap between these parts starts.
fn reach(parts: &mut [Range<usize>]) -> usize {
    parts.sort_unstable_by_key(|part| part.start);
    parts.iter().fold(0, |end, part| if part.start <= end { end.max(part.end) } else { end })
}
