//! Tensors as IREE's tools print them: `2x3xf32=[1 2 3][4 5 6]`.

use tensorcmp::{DType, Result};

use super::{elements, tokens::Tokens};
use crate::{
    contents::{Contents, Item},
    hints::Hints,
    limits,
    spill::Spill,
    stored::{Stored, element_count},
};

/// Enough for the highest rank.
const MAX_HEADING_LEN: usize = 1024;

/// Each needs an encoder, which takes milliseconds to make for a type of 16 bits.
const MAX_RESULTS: usize = 1000;

pub(super) fn starts(mut tokens: Tokens) -> bool {
    heading(&mut tokens, 0).is_some()
}

/// Several results are named as the items of a tuple are.
pub(super) fn read(mut tokens: Tokens, spill: &mut Spill) -> Result<Contents> {
    let mut contents = Contents::default();
    while tokens.peek().is_some() {
        let (mut start, place) = (tokens, contents.entries.len());
        let (shape, dtype) = heading(&mut tokens, place)
            .ok_or_else(|| start.misplaced("the end, or the next result,"))?;
        limits::check(place + 1, MAX_RESULTS, "results or more")?;
        let stored = values(&mut tokens, shape, dtype, spill)?;
        if place == 0 && tokens.peek().is_none() {
            return Ok(Contents::bare(stored));
        }
        contents.add(format!("[{place}]"), Item::Tensor(Ok(stored)))?;
    }
    Ok(contents)
}

/// Reads up to the `=` of the result in this `place`.
fn heading(tokens: &mut Tokens, place: usize) -> Option<(Vec<usize>, DType)> {
    if tokens.eat(&format!("result[{place}]:")) {
        tokens.eat("hal.buffer_view");
    }
    let word = Some(tokens.word()).filter(|word| word.len() <= MAX_HEADING_LEN)?;
    let (mut rest, mut shape) = (str::from_utf8(word).ok()?, Vec::new());
    while let Some((extent, after)) = rest.split_once('x')
        && let Ok(extent) = extent.parse()
    {
        shape.push(extent);
        rest = after;
    }
    let dtype = match &*rest.to_ascii_lowercase() {
        "i1" => DType::Bool,
        name => {
            let name = name.replacen("si", "i", 1).replacen("ui", "u", 1);
            *DType::ALL.iter().find(|dtype| dtype.name() == name)?
        }
    };
    tokens.eat("=").then_some((shape, dtype))
}

fn values(
    tokens: &mut Tokens,
    shape: Vec<usize>,
    dtype: DType,
    spill: &mut Spill,
) -> Result<Stored> {
    limits::check(shape.len(), limits::RANK, "dimensions")?;
    let mut left = element_count(&shape)?;
    elements::store(dtype, shape, &Hints::default(), spill, |elements| {
        let mut depth = 0_usize;
        loop {
            if tokens.eat("[") {
                depth += 1;
            } else if depth > 0 && tokens.eat("]") {
                depth -= 1;
            } else if left > 0 {
                tokens.eat(",");
                if tokens.peek() != Some(b'[') {
                    let word = tokens.word();
                    elements.push(tokens.value(word)?, word, |cause| tokens.fault(cause))?;
                    left -= 1;
                }
            } else {
                return if depth == 0 { Ok(()) } else { tokens.expect("]") };
            }
        }
    })
}
