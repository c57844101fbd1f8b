//! An array as Python prints it: a list, or the `repr` or `str` of NumPy, torch or JAX.

use tensorcmp::{DType, Error, Result, Value};

use super::{elements, nest::Nest, number, tokens::Tokens};
use crate::{error::excerpt, hints::Hints, limits, npy, spill::Spill, stored::Stored};

/// What says nothing about the values.
const IDLE_KEYWORDS: [&str; 4] = ["device", "grad_fn", "requires_grad", "weak_type"];

/// What a name before a parenthesis says about the element type.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    Array,
    /// It leaves out its default types, which are of single precision.
    Torch,
    /// Such as `np.float32(1.5)`.
    Scalar(DType),
}

fn call(name: &[u8]) -> Option<Call> {
    let name = str::from_utf8(&name[..name.len().min(64)]).ok()?;
    match name.rsplit('.').next()? {
        "tensor" => Some(Call::Torch),
        "array" | "matrix" | "Array" | "DeviceArray" | "Tensor" => Some(Call::Array),
        _ => name.strip_prefix("np.")?.parse().ok().map(Call::Scalar),
    }
}

/// The value of `np.True_` or `np.False_`, as Python spells it.
fn numpy_flag(word: &[u8]) -> Option<&[u8]> {
    word.strip_prefix(b"np.")?.strip_suffix(b"_")
}

/// Whether a name such as `tensor` comes next, with a value after it.
pub(super) fn starts_call(mut tokens: Tokens) -> bool {
    let word = tokens.word();
    numpy_flag(word).is_some()
        || call(word).is_some() && tokens.eat("(") && starts_value(&mut tokens)
}

/// Whether a list of values comes next, rather than a remark such as `[INFO]`.
pub(super) fn starts_list(mut tokens: Tokens) -> bool {
    tokens.peek() == Some(b'[') && starts_value(&mut tokens)
}

fn starts_value(tokens: &mut Tokens) -> bool {
    for _ in 0..limits::DEPTH {
        if !tokens.eat("[") && !tokens.eat("(") {
            break;
        }
    }
    let word = tokens.word();
    number::is_numeral(word)
        || word == b"..."
        || word.is_empty() && tokens.eat("]")
        || call(word).is_some()
        || numpy_flag(word).is_some()
}

/// Several arrays in a row are stacked, as the lines of a table are.
pub(super) fn read(tokens: Tokens, hints: &Hints, spill: &mut Spill) -> Result<Stored> {
    let mut survey = Parser::new(tokens, |_, _, _| Ok(()));
    let shape = survey.all()?;
    let dtype = hints.dtype.map_or_else(|| survey.dtype(), Ok)?;
    elements::store(dtype, shape, hints, spill, |elements| {
        let push = |value, cell: &[u8], at: &Tokens| elements.push(value, cell, |x| at.fault(x));
        Parser::new(tokens, push).all().map(drop)
    })
}

struct Parser<'a, F> {
    tokens: Tokens<'a>,
    take: F,
    nest: Nest,
    /// The type that the calls so far have stated, and whether they are torch's.
    stated: Option<(Option<DType>, bool)>,
    /// Brackets cannot show the axes that come after an empty one.
    empty_shape: Option<Vec<usize>>,
}

impl<'a, F: FnMut(Value, &[u8], &Tokens) -> Result<()>> Parser<'a, F> {
    fn new(tokens: Tokens<'a>, take: F) -> Self {
        Self { tokens, take, nest: Nest::default(), stated: None, empty_shape: None }
    }

    /// Returns the shape.
    fn all(&mut self) -> Result<Vec<usize>> {
        self.nest.open();
        while let Some(next) = self.tokens.peek() {
            if next != b'[' && !starts_call(self.tokens) {
                return Err(self.tokens.misplaced("the end, or another array,"));
            }
            self.item(0)?;
            self.tokens.eat(",");
        }
        self.nest.close();
        Ok(match (&self.nest.shape()[..], self.empty_shape.take()) {
            ([1, 0], Some(shape)) => shape,
            ([1, shape @ ..] | shape, _) => shape.into(),
        })
    }

    fn dtype(&self) -> Result<DType> {
        match (self.stated.unwrap_or_default(), self.nest.dtype()) {
            ((Some(stated), _), _) => Ok(stated),
            ((_, true), Some(DType::F64)) => Ok(DType::F32),
            ((_, true), Some(DType::C128)) => Ok(DType::C64),
            (_, found) => found.ok_or_else(|| self.tokens.fault(Nest::INEXACT)),
        }
    }

    fn item(&mut self, depth: usize) -> Result<()> {
        limits::check(depth, limits::RANK + 1, "levels of brackets or more")?;
        if self.tokens.eat("[") {
            return self.list("]", depth);
        }
        if self.tokens.eat("(") {
            // Python puts a complex number in parentheses too.
            let mut ahead = self.tokens;
            let word = ahead.word();
            if !(word.ends_with(b"j") && ahead.eat(")")) {
                return self.list(")", depth);
            }
            self.tokens = ahead;
            return self.number(word);
        }
        let word = self.tokens.word();
        // A copy looks ahead, so that a fault in this word names its own line.
        match { self.tokens }.peek() {
            Some(b'(') if let Some(call) = call(word) => self.arguments(call, depth),
            Some(b'+' | b'-') if let Some(whole) = self.complex(word) => self.number(&whole),
            _ => self.number(numpy_flag(word).unwrap_or(word)),
        }
    }

    /// NumPy aligns complex numbers with spaces after the real part.
    fn complex(&mut self, real: &[u8]) -> Option<Vec<u8>> {
        let mut ahead = self.tokens;
        let imaginary = ahead.word();
        let is_part = imaginary.ends_with(b"j") && !real.ends_with(b"j");
        (is_part && real.len() + imaginary.len() <= number::MAX_LEN).then(|| {
            self.tokens = ahead;
            [real, imaginary].concat()
        })
    }

    fn number(&mut self, word: &[u8]) -> Result<()> {
        let value = self.tokens.value(word)?;
        if !self.nest.number(value, word) {
            return Err(self.ragged());
        }
        (self.take)(value, word, &self.tokens)
    }

    fn list(&mut self, end: &str, depth: usize) -> Result<()> {
        if !self.nest.open() {
            return Err(self.ragged());
        }
        let (mut has_commas, mut follows_comma) = (None, None);
        while !self.tokens.eat(end) {
            if follows_comma.is_some_and(|comma| *has_commas.get_or_insert(comma) != comma) {
                let wanted = format!("{end:?}, or the separator that the list began with,");
                return Err(self.tokens.misplaced(wanted));
            }
            self.item(depth + 1)?;
            follows_comma = Some(self.tokens.eat(","));
        }
        if self.nest.close() { Ok(()) } else { Err(self.ragged()) }
    }

    fn ragged(&self) -> Error {
        self.tokens.fault("its lists differ in length or depth, so they make no array")
    }

    fn arguments(&mut self, call: Call, depth: usize) -> Result<()> {
        self.tokens.expect("(")?;
        self.item(depth + 1)?;
        let mut dtype = if let Call::Scalar(dtype) = call { Some(dtype) } else { None };
        while self.tokens.eat(",") {
            let keyword = excerpt(self.tokens.word());
            self.tokens.expect("=")?;
            match &*keyword {
                "dtype" => dtype = Some(self.element_type()?),
                "shape" | "size" => self.check_shape()?,
                _ if IDLE_KEYWORDS.contains(&&*keyword) => _ = self.tokens.word(),
                _ => {
                    let cause = format!("an array that has {keyword:?} cannot be read");
                    return Err(self.tokens.fault(cause));
                }
            }
        }
        let own = (dtype, call == Call::Torch);
        if *self.stated.get_or_insert(own) != own {
            return Err(self.tokens.fault("its arrays differ in element type"));
        }
        self.tokens.expect(")")
    }

    fn element_type(&mut self) -> Result<DType> {
        // NumPy may print a type of ml_dtypes as `dtype(bfloat16)`.
        let is_call = self.tokens.eat("dtype(");
        let name = excerpt(self.tokens.word());
        if is_call {
            self.tokens.expect(")")?;
        }
        // NumPy quotes a type that is in the other byte order.
        let dtype = match name.trim_matches('\'') {
            code if code.starts_with(['<', '>']) => npy::dtype_of(code),
            name => name.parse(),
        };
        dtype.map_err(|error| self.tokens.fault(error))
    }

    fn check_shape(&mut self) -> Result<()> {
        let mut shape = Vec::new();
        self.tokens.expect("(")?;
        while !self.tokens.eat(")") {
            let word = excerpt(self.tokens.word());
            let fault = |_| self.tokens.fault(format_args!("{word:?} is no extent of a shape"));
            shape.push(word.parse().map_err(fault)?);
            limits::check(shape.len(), limits::RANK, "dimensions or more")?;
            self.tokens.eat(",");
        }
        let found = self.nest.shape();
        if self.nest.is_empty() && shape.contains(&0) {
            self.empty_shape = Some(shape);
        } else if found != shape {
            let cause = format!("it states the shape {shape:?}, but its values make {found:?}");
            return Err(self.tokens.fault(cause));
        }
        Ok(())
    }
}
