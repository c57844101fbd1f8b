//! Accounts for the text around the numbers: titles, headers and comments.

use tensorcmp::Result;

use super::{
    decoded::Text,
    elements::store_text,
    lines::{Line, Lines},
    number::{self, Mark},
};
use crate::{
    contents::{Contents, Item},
    error::excerpt,
    spill::Spill,
};

pub(super) const FORMAT: &str = "text";

/// No file is noted as being in this format, so any may lack what is only in it.
const TITLED: &str = "text with a title";

pub(super) const IF_A_TITLE: &str = "; if this is a title, start it with #";

/// Of each kind. Any further lines share one entry.
const MAX_LISTED: usize = 5;

/// Lists the titles that have numbers. One that could be data must be the same in another text.
pub(super) fn add_titles(
    titles: &[Line],
    contents: &mut Contents,
    spill: &mut Spill,
) -> Result<()> {
    let (data, titles): (Vec<&Line>, Vec<_>) = titles.iter().partition(|line| could_be_data(line));
    let (phrases, data): (Vec<&Line>, Vec<_>) = data.into_iter().partition(|line| is_phrase(line));
    for (lines, only_in, name) in
        [(data, FORMAT, "(values in titles)"), (phrases, TITLED, "(numbers in titles)")]
    {
        let Some(first) = lines.first() else { continue };
        let shown = excerpt(first.head().trim_ascii());
        let cause = first.fault(format_args!("{shown:?} could be data{IF_A_TITLE}"));
        let text = lines.iter().flat_map(|line| [line.text.trim_ascii(), b"\n"]);
        contents.add_only_in(
            only_in,
            name,
            Item::Unknown(store_text(text, spill)?.into(), cause),
        )?;
    }
    let numbered = titles.into_iter().filter(|line| has_number(line.file, line.text));
    list(numbered.map(|line| line.number), "a title", contents)
}

pub(super) fn add_header(header: &Line, contents: &mut Contents) -> Result<()> {
    list(has_number(header.file, header.text).then_some(header.number), "a header", contents)
}

pub(super) fn add_comments(file: &Text, contents: &mut Contents) -> Result<()> {
    let numbered = Lines::new(file).every().filter(|line| has_number(file, line.comment));
    list(numbered.map(|line| line.number), "a comment", contents)
}

fn list(lines: impl IntoIterator<Item = usize>, kind: &str, contents: &mut Contents) -> Result<()> {
    let mut lines = lines.into_iter().fuse();
    let mut add = |first, last: Option<usize>| match last {
        None => contents.pass_over(format!("line {first}"), format!("it is {kind}")),
        Some(last) => contents.pass_over(
            format!("lines {first} to {last}"),
            format!("each that was passed over is {kind}"),
        ),
    };
    lines.by_ref().take(MAX_LISTED).try_for_each(|line| add(line, None))?;
    lines.next().map_or(Ok(()), |first| add(first, lines.last()))
}

/// Whether it has digits other than those of a name, such as `x1`.
pub(super) fn has_number(file: &Text, text: &[u8]) -> bool {
    let mut is_in_name = false;
    file.has(text, |byte| {
        let is_digit = byte.is_ascii_digit();
        is_in_name = byte.is_ascii_alphabetic() || byte == b'_' || is_in_name && is_digit;
        is_digit && !is_in_name
    })
}

/// Whether a line has any number but a plain integer among words, as `Run 3` has.
pub(super) fn could_be_data(line: &Line) -> bool {
    let text = readable(line);
    let is_wordless = !text.contains(char::is_alphabetic);
    let has_decimal_comma =
        |word: &str| matches!(number::parse(word.as_bytes()), Some((_, Mark::Comma)));
    numbers(&text).any(|number| is_wordless || number.is_value())
        || text.split_whitespace().filter(|word| word.contains(',')).any(has_decimal_comma)
}

/// Whether it reads as a title all the same, as `Llama 3.1 output` and `shape: (2, 3)` do.
fn is_phrase(line: &Line) -> bool {
    let text = readable(line);
    let is_among_words = |number: Found| {
        let follows_a_word = number.before.trim_end().ends_with(char::is_alphabetic);
        (follows_a_word
            || number.numeral.starts_with(char::is_alphabetic) && number.before.is_empty())
            && number.after.trim_start().starts_with(char::is_alphabetic)
    };
    let is_extent = |number: Found| number.numeral.bytes().all(|byte| byte.is_ascii_digit());
    numbers(&text).all(is_among_words) && !text.contains(',')
        || text.to_lowercase().contains("shape") && numbers(&text).all(is_extent)
}

/// Whether a line is `width` numbers and no words, in a spelling that is not read, such as `$5`.
pub(super) fn is_odd_row(line: &Line, width: usize) -> bool {
    let text = readable(line);
    !text.contains(char::is_alphabetic) && numbers(&text).count() == width
}

/// With the digits of every script as ASCII, and pandas' name for a column as one word.
fn readable(line: &Line) -> String {
    let is_foreign_digit = |c: char| c.is_numeric() && c > '\u{ff}';
    let text = String::from_utf8_lossy(line.head());
    text.replace(is_foreign_digit, "1").replace("Unnamed: ", "Unnamed_")
}

/// A number in a line of words.
struct Found<'a> {
    before: &'a str,
    numeral: &'a str,
    after: &'a str,
}

impl Found<'_> {
    fn is_value(&self) -> bool {
        let is_flag = ["true", "false"].iter().any(|flag| self.numeral.eq_ignore_ascii_case(flag));
        let is_plain = is_flag || self.numeral.bytes().all(|byte| byte.is_ascii_digit());
        let lead = self.before.trim_end_matches([' ', '\t', '(', '[', '{', '"', '\'']);
        let is_in_phrase =
            self.after.trim_start_matches([' ', ']']).starts_with(char::is_alphabetic);
        let list = self.before.trim_end().strip_suffix('[');
        let call = self.before.strip_suffix('(');
        !is_plain
            || lead.ends_with('=')
            || lead.ends_with(':') && !is_in_phrase
            || list.is_some_and(|name| !name.ends_with(char::is_alphanumeric)) && !is_in_phrase
            || call.is_some_and(|name| name.ends_with("tensor") || name.ends_with("rray"))
    }
}

/// The words that are numbers, maybe with a sign or a unit. Dates, times and versions are not.
fn numbers(text: &str) -> impl Iterator<Item = Found<'_>> {
    let is_digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let is_break = move |&(at, c): &(usize, char)| match c {
        ':' => !(is_digit_at(at.wrapping_sub(1)) && is_digit_at(at + 1)),
        _ => c.is_whitespace() || ",;=()[]{}\"'|".contains(c),
    };
    let mut next = 0;
    text.char_indices().filter(is_break).chain([(text.len(), ' ')]).filter_map(move |(end, c)| {
        let start = std::mem::replace(&mut next, end + c.len_utf8());
        let word = text[start..end].trim_start_matches(|c: char| !c.is_alphanumeric() && c != '.');
        let numeral = match word.trim_end_matches(|c: char| !c.is_ascii_digit()) {
            "" => word,
            without_unit => without_unit,
        };
        let (before, after) = (&text[..start], &text[end..]);
        let is_bits = word.strip_prefix("0x").is_some_and(|x| u64::from_str_radix(x, 16).is_ok());
        (is_bits || number::is_numeral(numeral.as_bytes())).then_some(Found {
            before,
            numeral,
            after,
        })
    })
}
