//! Summaries as bytes, with every bit of every number.
//!
//! The format is private and is never stored: both ends are the same release.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Mutex, PoisonError},
};

use crate::{Error, ErrorCode, Result};

pub(crate) trait Wire: Sized {
    fn write(&self, out: &mut Vec<u8>);

    /// Takes one value from the front of `bytes`.
    fn read(bytes: &mut &[u8]) -> Option<Self>;

    fn to_wire(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    fn from_wire(mut bytes: &[u8]) -> Result<Self> {
        Self::read(&mut bytes).filter(|_| bytes.is_empty()).ok_or_else(garbled)
    }
}

pub(crate) fn garbled() -> Error {
    let message = "the client and its workers do not understand each other; \
                   they must all have the same build of tensorcmp";
    Error::new(ErrorCode::Usage, message)
}

/// Implements [`Wire`] from a list of all of a type's fields or variants. One that is left out is
/// a compile error.
macro_rules! wire {
    (enum $type:ty { $($variant:ident $(($($field:ident),+))?),+ $(,)? }) => {
        impl $crate::wire::Wire for $type {
            fn write(&self, out: &mut Vec<u8>) {
                enum Tag { $($variant),+ }
                match self {
                    $(Self::$variant $(($($field),+))? => {
                        out.push(Tag::$variant as u8);
                        $($($crate::wire::Wire::write($field, out);)+)?
                    })+
                }
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                enum Tag { $($variant),+ }
                let tag = *bytes.split_off_first()?;
                $(if tag == Tag::$variant as u8 {
                    $($(let $field = $crate::wire::Wire::read(bytes)?;)+)?
                    return Some(Self::$variant $(($($field),+))?);
                })+
                None
            }
        }
    };
    ($type:ty { $($field:tt),+ $(,)? }) => {
        impl $crate::wire::Wire for $type {
            fn write(&self, out: &mut Vec<u8>) {
                $($crate::wire::Wire::write(&self.$field, out);)+
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::wire::Wire::read(bytes)?),+ })
            }
        }
    };
}
pub(crate) use wire;

impl Wire for u8 {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off_first().copied()
    }
}

/// Seven bits to a byte, as most counts are small.
macro_rules! counts {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn write(&self, out: &mut Vec<u8>) {
                let mut rest = *self;
                while rest >= 0x80 {
                    out.push(rest as u8 | 0x80);
                    rest >>= 7;
                }
                out.push(rest as u8);
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                let mut count = 0;
                for shift in (0..Self::BITS).step_by(7) {
                    let byte = u8::read(bytes)?;
                    count |= Self::from(byte & 0x7f) << shift;
                    if byte < 0x80 {
                        return Some(count);
                    }
                }
                None
            }
        }
    )*};
}
counts!(u32, u64, usize);

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn write(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(bytes.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
numbers!(i32, i128, u128, f32, f64);

impl Wire for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        u8::read(bytes)?.try_into().ok()
    }
}

impl Wire for () {
    fn write(&self, _: &mut Vec<u8>) {}

    fn read(_: &mut &[u8]) -> Option<Self> {
        Some(())
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::read(bytes)?, B::read(bytes)?))
    }
}

wire! { Range<usize> { start, end } }

impl<T: Wire> Wire for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        if bool::read(bytes)? { T::read(bytes).map(Some) } else { Some(None) }
    }
}

impl<T: Wire> Wire for Box<T> {
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        T::read(bytes).map(Self::new)
    }
}

impl<T: Wire, const LEN: usize> Wire for [T; LEN] {
    fn write(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        (0..LEN).map(|_| T::read(bytes)).collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.len().write(out);
        self.iter().for_each(|item| item.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        (0..usize::read(bytes)?).map(|_| T::read(bytes)).collect()
    }
}

impl<T: Wire> Wire for BTreeMap<usize, T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.len().write(out);
        for (key, value) in self {
            key.write(out);
            value.write(out);
        }
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Vec::<(usize, T)>::read(bytes).map(Self::from_iter)
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    text.len().write(out);
    out.extend(text.as_bytes());
}

fn read_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let len = usize::read(bytes)?;
    str::from_utf8(bytes.split_off(..len)?).ok()
}

impl Wire for String {
    fn write(&self, out: &mut Vec<u8>) {
        write_text(self, out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        read_text(bytes).map(Self::from)
    }
}

impl Wire for Box<str> {
    fn write(&self, out: &mut Vec<u8>) {
        write_text(self, out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        read_text(bytes).map(Self::from)
    }
}

/// A report's codes and keys. There are only so many, so each is kept for good.
impl Wire for &'static str {
    fn write(&self, out: &mut Vec<u8>) {
        write_text(self, out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        static WORDS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let word = read_text(bytes)?;
        let mut words = WORDS.lock().unwrap_or_else(PoisonError::into_inner);
        if !words.contains(word) {
            words.insert(String::from(word).leak());
        }
        words.get(word).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::Wire;

    #[test]
    fn keeps_every_bit_and_refuses_another_length() {
        type Sample = (Vec<(u64, f64)>, Option<String>);
        let reals = [-0.0, f64::from_bits(0xfff8_0000_0000_0123), 5e-324, f64::INFINITY];
        let sent: Sample =
            ([0, 127, 128, u64::MAX].into_iter().zip(reals).collect(), Some("é".into()));
        let bits = |(pairs, text): &Sample| {
            (Vec::from_iter(pairs.iter().map(|(count, x)| (*count, x.to_bits()))), text.clone())
        };
        let bytes = sent.to_wire();
        assert_eq!(bits(&Sample::from_wire(&bytes).unwrap()), bits(&sent));
        assert!((0..bytes.len()).all(|len| Sample::from_wire(&bytes[..len]).is_err()));
        assert!(Sample::from_wire(&[&bytes[..], &[0]].concat()).is_err());
    }
}
