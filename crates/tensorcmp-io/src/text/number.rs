//! One number, as C, Python, Fortran and spreadsheets spell it.

use tensorcmp::Value;

use crate::error::excerpt;

/// `%f` of the largest f64, with every digit of the smallest after it, is shorter.
pub(super) const MAX_LEN: usize = 4096;

/// What typesetting and word processors put for a minus.
const DASHES: [char; 7] =
    ['\u{2212}', '\u{2010}', '\u{2011}', '\u{2012}', '\u{2013}', '\u{2014}', '\u{ff0d}'];

/// What tables put where a value is missing.
const PLACEHOLDERS: [&str; 9] = ["na", "n/a", "<na>", "null", "none", "nil", "-", "--", "?"];

/// What a number shows of how its file writes fractions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    None,
    Point,
    Comma,
    /// As in `1,234`.
    CommaOrThousands,
}

pub(super) fn parse(cell: &[u8]) -> Option<(Value, Mark)> {
    let text = as_text(cell)?;
    if let Some(value) = plain(text) {
        return Some((value, if text.contains('.') { Mark::Point } else { Mark::None }));
    }
    // Most words of a title cannot be `nan`, `inf`, `true` or the like.
    if text.starts_with(|c: char| c.is_ascii_alphabetic() && !"nitfqsNITFQS".contains(c)) {
        return None;
    }
    let text = text.replace(DASHES, "-").to_ascii_lowercase();
    // Old Windows rounds `1.#INF` to this. With a minus, it could as well be its NaN, `-1.#IND`.
    if text == "1.#j" {
        return Some((Value::Real(f64::INFINITY), Mark::Point));
    }
    let (text, mark) = without_commas(text)?;
    let bare = text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).unwrap_or(&text);
    Some((bare.strip_suffix('j').map_or_else(|| real(&text), complex)?, mark))
}

pub(crate) fn as_text(cell: &[u8]) -> Option<&str> {
    str::from_utf8(Some(cell).filter(|cell| cell.len() <= MAX_LEN)?).ok()
}

/// Why a cell is no number.
pub(crate) fn complaint(cell: &[u8]) -> String {
    let (text, shown) = (String::from_utf8_lossy(&cell[..cell.len().min(MAX_LEN)]), excerpt(cell));
    let digits = text.trim_start_matches(['+', '-']).to_ascii_lowercase();
    let cause = match digits.strip_prefix("0x") {
        _ if cell.is_empty() => return "a cell is empty; write nan for a missing value".into(),
        _ if cell.len() > MAX_LEN => "is too long to be a number",
        _ if is_integer(&text) => "is an integer that no element type holds exactly",
        _ if text.parse::<f64>().is_ok() => "is too large for f64",
        _ if text.contains("1.#") => "is an infinity or a NaN, rounded; print more digits",
        _ if text.ends_with('\u{fffd}') => "ends in a character that is truncated, or not UTF-8",
        _ if is_placeholder(cell) => "stands for a missing value; write nan for that",
        Some(digits) if digits.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
            "could be an integer or a float's bits; write it in decimal, or as %a does"
        }
        _ if text.contains("...") || text.contains('…') => {
            "shows that the text is cut short, as values were left out"
        }
        _ => "is not a number",
    };
    format!("{shown:?} {cause}")
}

/// Whether a cell is written as a number, even one that is too large.
pub(super) fn is_numeral(cell: &[u8]) -> bool {
    parse(cell).is_some() || as_text(cell).is_some_and(|text| text.parse::<f64>().is_ok())
}

/// Numbers, and maybe empty cells.
pub(super) fn is_row(cells: &[&[u8]]) -> bool {
    let mut filled = cells.iter().filter(|cell| !cell.is_empty()).peekable();
    filled.peek().is_some() && filled.all(|cell| parse(cell).is_some())
}

/// `0`, `1`, `2` and so on, as pandas names columns that have no names.
pub(super) fn is_count<'a>(cells: impl IntoIterator<Item = &'a [u8]>) -> bool {
    cells.into_iter().enumerate().all(|(k, cell)| cell == k.to_string().as_bytes())
}

pub(crate) fn is_integer(text: &str) -> bool {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_placeholder(cell: &[u8]) -> bool {
    cell.starts_with(b"#")
        || PLACEHOLDERS.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether a cell was probably meant as a value, be it a number or not.
pub(super) fn is_value(cell: &[u8]) -> bool {
    let cell = &cell[..cell.len().min(MAX_LEN + 1)];
    let unsigned = cell.iter().find(|byte| !b"+-.([".contains(byte));
    let is_one_word = !cell.contains(&b' ');
    is_placeholder(cell)
        || parse(cell).is_some()
        || is_one_word && unsigned.is_some_and(u8::is_ascii_digit) && !is_date_or_time(cell)
}

/// It starts as `2024-01-05` or `12:30` does.
pub(super) fn is_date_or_time(cell: &[u8]) -> bool {
    let outline = cell.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte });
    let outline: Vec<_> = outline.take(10).collect();
    matches!(&outline[..], b"0000-00-00" | b"00/00/0000" | b"00:00" | b"00:00:00")
}

/// In decimal, as most languages write a number.
#[inline]
pub(crate) fn plain(text: &str) -> Option<Value> {
    match text.parse::<i128>() {
        Ok(0) if text.starts_with('-') => Some(Value::Real(-0.0)),
        Ok(integer) => Some(Value::Int(integer)),
        // Such a long integer can only be a float in full, or in its shortest digits.
        Err(_) if text.len() > 38 && is_integer(text) => {
            let digits = text.trim_start_matches(['+', '-', '0']);
            let is_float =
                |x: &f64| [x.abs().to_string(), format!("{:.0}", x.abs())].contains(&digits.into());
            text.parse().ok().filter(is_float).map(Value::Real)
        }
        Err(_) => {
            let is_word = || !text.ends_with(|last: char| last.is_ascii_digit() || last == '.');
            text.parse().ok().filter(|x: &f64| x.is_finite() || is_word()).map(Value::Real)
        }
    }
}

/// With a decimal point, and no marks between thousands.
fn without_commas(text: String) -> Option<(String, Mark)> {
    let is_grouped = |whole: &str, mark| {
        let mut groups = whole.trim_start_matches(['+', '-']).split(mark);
        let digits = |group: &str| group.bytes().all(|digit| digit.is_ascii_digit());
        let leads = |group: &str| matches!(group.len(), 1..=3) && !group.starts_with('0');
        groups.next().is_some_and(|group| leads(group) && digits(group))
            && groups.all(|group| group.len() == 3 && digits(group))
    };
    match (text.rfind(','), text.rfind('.')) {
        (None, point) => Some((text, point.map_or(Mark::None, |_| Mark::Point))),
        (Some(comma), _) if comma + 1 == text.len() || comma == 0 => None,
        (Some(_), None) => {
            let mark = if is_grouped(&text, ',') { Mark::CommaOrThousands } else { Mark::Comma };
            Some((text.replace(',', "."), mark))
        }
        (Some(comma), Some(point)) if comma < point => {
            is_grouped(&text[..point], ',').then(|| (text.replace(',', ""), Mark::Point))
        }
        (Some(comma), Some(_)) => is_grouped(&text[..comma], '.')
            .then(|| (text.replace('.', "").replace(',', "."), Mark::Comma)),
    }
}

/// `text` is in lower case.
fn real(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    // Old Windows pads these words with zeros, to the precision asked for.
    let word = unsigned.strip_prefix("1.#").map(|rest| rest.trim_end_matches(['0', 'e', '+']));
    let magnitude = match word.unwrap_or(unsigned) {
        "true" | "false" if unsigned == text => return Some(Value::Int((text == "true").into())),
        "inf" | "∞" => f64::INFINITY,
        "qnan" | "snan" | "nanq" | "nans" => f64::NAN,
        "ind" if word.is_some() => f64::NAN,
        other if other.starts_with("nan(") && other.ends_with(')') => f64::NAN,
        _ => match unsigned.strip_prefix("0x") {
            Some(digits) => hexadecimal(digits)?,
            // Fortran writes a double's exponent after a D.
            None => return plain(&text.replace('d', "e")),
        },
    };
    Some(Value::Real(if text.starts_with('-') { -magnitude } else { magnitude }))
}

/// `1+2`, from Python's `(1+2j)`.
fn complex(text: &str) -> Option<Value> {
    let text = text.replace("+-", "-");
    let mut signs = text.rmatch_indices(['+', '-']).map(|(at, _)| at);
    let (re, im) = match signs.find(|&at| at > 0 && !text[..at].ends_with('e')) {
        Some(at) => text.split_at(at),
        None => ("0", &text[..]),
    };
    Some(Value::Complex(plain(re)?.real(), plain(im)?.real()))
}

/// `1.8p3`, from `0x1.8p3`.
fn hexadecimal(text: &str) -> Option<f64> {
    let (digits, exponent) = match text.split_once('p') {
        Some((digits, exponent)) => (digits, exponent.parse::<i32>().ok()?),
        None => (Some(text).filter(|text| text.contains('.'))?, 0),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (mut mantissa, mut exponent) = (0_u64, i64::from(exponent) - 4 * fraction.len() as i64);
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        match mantissa >> 60 {
            0 => mantissa = mantissa << 4 | digit,
            // Digits this far down only break ties.
            _ => (mantissa, exponent) = (mantissa | u64::from(digit != 0), exponent + 4),
        }
    }
    // In two steps, as the power itself may be beyond f64.
    let exponent = exponent.clamp(-2000, 2000);
    let power = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
    let value = mantissa as f64 * power(exponent / 2) * power(exponent - exponent / 2);
    Some(value).filter(|value| value.is_finite() && whole.len() + fraction.len() > 0)
}
