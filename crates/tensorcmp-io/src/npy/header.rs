//! The header of a `.npy` file, a Python dictionary such as
//! `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.

use crate::limits::RANK as MAX_RANK;

pub(super) struct Header {
    pub descr: String,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

type Parsed<T> = Result<T, String>;

impl Header {
    pub(super) fn parse(text: &str) -> Parsed<Self> {
        let mut parser = Parser { rest: text };
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        parser.list("{", "}", |parser| {
            let key = parser.string()?;
            parser.expect(":")?;
            let is_repeated = match key {
                "descr" if parser.accept("[") => {
                    return Err("it holds records; save one field at a time".into());
                }
                "descr" => descr.replace(parser.string()?).is_some(),
                "fortran_order" => fortran_order.replace(parser.boolean()?).is_some(),
                "shape" => shape.replace(parser.shape()?).is_some(),
                _ => return Err(format!("unknown key {:?}", excerpt(key))),
            };
            if is_repeated { Err(format!("{key} is given twice")) } else { Ok(()) }
        })?;
        if !parser.rest.trim().is_empty() {
            return Err(parser.unexpected("the end"));
        }
        Ok(Self {
            descr: excerpt(descr.ok_or("it has no descr")?),
            fortran_order: fortran_order.ok_or("it has no fortran_order")?,
            shape: shape.ok_or("it has no shape")?,
        })
    }
}

/// Enough of a text for a message, and for any valid name.
fn excerpt(text: &str) -> String {
    text.chars().take(24).collect()
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn accept(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.accept(token) { Ok(()) } else { Err(self.unexpected(&format!("{token:?}"))) }
    }

    fn unexpected(&self, wanted: &str) -> String {
        format!("expected {wanted} at {:?}", excerpt(self.rest.trim()))
    }

    /// Items between brackets, with commas between them and maybe after the last.
    fn list(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        self.expect(open)?;
        while !self.accept(close) {
            item(self)?;
            if !self.accept(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Parsed<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.accept(quote));
        let (text, rest) = quote
            .and_then(|quote| self.rest.split_once(quote))
            .ok_or_else(|| self.unexpected("a string"))?;
        self.rest = rest;
        Ok(text)
    }

    fn boolean(&mut self) -> Parsed<bool> {
        if self.accept("True") { Ok(true) } else { self.expect("False").map(|()| false) }
    }

    fn shape(&mut self) -> Parsed<Vec<usize>> {
        let mut shape = Vec::new();
        self.list("(", ")", |parser| {
            shape.push(parser.extent()?);
            if shape.len() > MAX_RANK {
                Err(format!("the shape has over {MAX_RANK} dimensions"))
            } else {
                Ok(())
            }
        })?;
        Ok(shape)
    }

    fn extent(&mut self) -> Parsed<usize> {
        let text = self.rest.trim_start();
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        if digits.is_empty() {
            return Err(self.unexpected("an extent"));
        }
        // Python 2 marked its long integers.
        self.rest = rest.strip_prefix('L').unwrap_or(rest);
        digits.parse().map_err(|_| format!("the shape overflows at {}", excerpt(digits)))
    }
}
