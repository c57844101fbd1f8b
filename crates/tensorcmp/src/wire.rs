//! Values as bytes, for a cluster's workers.
//!
//! The format is postcard's. It is private and is never stored: both ends are the same release.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use crate::{Error, ErrorCode, Result};

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("every list that is sent knows its length")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(protocol_error()),
    }
}

pub(crate) fn protocol_error() -> Error {
    let message = "the client and its workers do not understand each other; \
                   they must all have the same build of tensorcmp";
    Error::new(ErrorCode::Usage, message)
}

/// A report's code or key. Under this name, serde does not try to borrow it from the bytes.
pub(crate) type Word = &'static str;

/// There are only so many words, so each is kept for good.
pub(crate) fn intern(word: String) -> Word {
    static WORDS: Mutex<BTreeSet<Word>> = Mutex::new(BTreeSet::new());
    let mut words = WORDS.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = words.get(&word[..]).copied().unwrap_or_else(|| word.leak());
    words.insert(kept);
    kept
}

pub(crate) fn word<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Word, D::Error> {
    String::deserialize(from).map(intern)
}

pub(crate) fn optional_word<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Option<Word>, D::Error> {
    Ok(Option::deserialize(from)?.map(intern))
}

/// For an array that is too long for serde's own implementations.
pub(crate) mod long_array {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn serialize<S: Serializer>(items: &[u64], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(items)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, const LEN: usize>(
        from: D,
    ) -> Result<[u64; LEN], D::Error> {
        Vec::deserialize(from)?.try_into().map_err(|_| D::Error::custom("a wrong length"))
    }
}
