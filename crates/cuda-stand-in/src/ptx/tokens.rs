//! Cuts PTX into tokens. A word keeps its dots, so `ld.global.v4.b32` is one.

pub(super) type Parsed<T = ()> = std::result::Result<T, String>;

pub(super) struct Tokens<'a> {
    source: &'a str,
    /// The source from the next token on.
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        Self { source, rest: skip_blanks(source) }
    }

    pub(super) fn offset(&self) -> usize {
        self.source.len() - self.rest.len()
    }

    /// The next token, which is empty at the end.
    pub(super) fn peek(&self) -> &'a str {
        let bytes = self.rest.as_bytes();
        let mut end = 0;
        loop {
            match bytes[end..] {
                [b':', b':', ..] => end += 2,
                [byte, ..] if byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte) => end += 1,
                [b'"', ..] if end == 0 => {
                    return &self.rest[..self.rest[1..].find('"').map_or(1, |close| close + 2)];
                }
                _ if end == 0 => {
                    return &self.rest[..self.rest.chars().next().map_or(0, char::len_utf8)];
                }
                _ => return &self.rest[..end],
            }
        }
    }

    pub(super) fn next(&mut self) -> Parsed<&'a str> {
        let token = self.peek();
        self.rest = skip_blanks(&self.rest[token.len()..]);
        if token.is_empty() { Err("the PTX ends early".into()) } else { Ok(token) }
    }

    /// Takes the next token if it is this one.
    pub(super) fn take(&mut self, token: &str) -> bool {
        self.rest.starts_with(token) && self.peek() == token && self.next().is_ok()
    }

    pub(super) fn expect(&mut self, token: &str) -> Parsed {
        if self.take(token) {
            Ok(())
        } else {
            Err(format!("expected `{token}`, found `{}`", self.peek()))
        }
    }

    pub(super) fn skip_line(&mut self) {
        self.rest = skip_blanks(self.rest.split_once('\n').unwrap_or_default().1);
    }

    pub(super) fn at_number(&self) -> bool {
        self.rest.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    /// An integer, or the bits of a float in hexadecimal.
    pub(super) fn number(&mut self) -> Parsed<u64> {
        let negative = self.take("-");
        let token = self.next()?;
        let digits = token.trim_end_matches('U');
        let value = match digits.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => u64::from_str_radix(digits, 16).ok(),
            Some(("0f" | "0F" | "0d" | "0D", digits)) if !negative => {
                u64::from_str_radix(digits, 16).ok()
            }
            Some(_) if digits.starts_with('0') => None,
            _ => digits.parse().ok(),
        };
        let value = value.ok_or_else(|| format!("unknown number `{token}`"))?;
        Ok(if negative { value.wrapping_neg() } else { value })
    }
}

fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_ascii_start();
        let end = match text.as_bytes() {
            [b'/', b'/', ..] => "\n",
            [b'/', b'*', ..] => "*/",
            _ => return text,
        };
        text = text.split_once(end).unwrap_or_default().1;
    }
}
