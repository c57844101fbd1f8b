//! A list of elements, packed as a browser's typed arrays take them.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize, Serializer};

use crate::DType;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Elements {
    pub indices: Numbers,
    pub grades: Numbers,
    pub actual: Numbers,
    pub expected: Numbers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Grade {
    Ordinary,
    /// It is no mismatch, but has at least half the largest error in its list.
    Large,
    Mismatch,
    /// The mask leaves it out, so its values are not known.
    Unselected,
}

impl Elements {
    /// `None` past the end.
    pub(crate) fn grade(&self, k: usize) -> Option<Grade> {
        let grades = [Grade::Ordinary, Grade::Large, Grade::Mismatch, Grade::Unselected];
        self.grades.bytes.get(k).map(|&grade| grades[usize::from(grade)])
    }

    #[cfg(test)]
    pub(crate) fn index(&self, k: usize) -> usize {
        let size = self.indices.dtype.size();
        crate::tensor::little_endian_code(&self.indices.bytes[k * size..][..size]) as usize
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Numbers {
    pub dtype: DType,
    pub bytes: Vec<u8>,
}

impl Serialize for Numbers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => (self.dtype, STANDARD.encode(&self.bytes)).serialize(serializer),
            false => (self.dtype, &self.bytes).serialize(serializer),
        }
    }
}
