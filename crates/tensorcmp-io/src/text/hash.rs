//! Whether a `#` starts a comment, or belongs to a cell that has no proper value.

/// What follows the `#` of a spreadsheet's error, where no `/`, `!` or `?` gives it away.
const PLAIN_ERRORS: &str =
    "NV YOK BRAK HIÁNYZIK NEDOSTUPNÝ NENÍ_K_DISPOZICI GETTING_DATA INF IND QNAN SNAN";

/// This much of a line settles it.
const SAMPLE_LEN: usize = 256;

/// A wider cell has room for its number.
const MAX_NARROW_LEN: usize = 20;

/// `before` is the line up to a `#`, and `rest` is all the text from there on.
pub(super) fn starts_comment(before: &[u8], rest: &[u8]) -> bool {
    // Most comments start so, and there may be millions.
    if matches!(rest, [_, b' ', ..]) {
        return true;
    }
    let mut lines = rest[..rest.len().min(SAMPLE_LEN)].split(|byte| matches!(byte, b'\n' | b'\r'));
    let line = String::from_utf8_lossy(lines.next().unwrap_or_default());
    let end = line.find([' ', '\t', ',', ';', '"']).unwrap_or(line.len());
    let (word, after) = (&line[1..end], &line[end..]);
    let is_cell = match before {
        // Old Windows writes `1.#INF`, and rounds that to `1.#J`.
        [.., b'1', b'.'] if word.starts_with(char::is_alphabetic) => true,
        _ if word.bytes().all(|byte| byte == b'#') => is_too_narrow(before, word.len() + 1, after),
        _ => is_error(before, word, after),
    };
    !is_cell
}

/// Whether a line is nothing but hashes, which could be a rule between comments or one cell.
pub(super) fn is_rule(comment: &[u8]) -> bool {
    let hashes = comment.trim_ascii_end();
    (3..=MAX_NARROW_LEN).contains(&hashes.len()) && hashes.iter().all(|&byte| byte == b'#')
}

/// A spreadsheet fills a cell with hashes if its number does not fit.
fn is_too_narrow(before: &[u8], hashes: usize, after: &str) -> bool {
    let is_in_row = before.iter().rev().take(SAMPLE_LEN).any(|byte| !byte.is_ascii_whitespace());
    let has_words = after.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E'));
    let is_banner = after.starts_with(' ') && (hashes < 3 || after.trim_end().ends_with('#'));
    let next = after.trim_start_matches([' ', '\t', ',', ';', '"']);
    let leads_row = next.starts_with(|c: char| c.is_ascii_digit() || "-#".contains(c));
    match after.starts_with([',', ';']) {
        _ if hashes < 2 => false,
        true => is_in_row || leads_row,
        false => !has_words && (is_in_row || leads_row && !is_banner),
    }
}

/// An error in any language, such as `#N/A`, `#Н/Д` or `#¡VALOR!`.
fn is_error(before: &[u8], word: &str, after: &str) -> bool {
    let is_code = word.contains(char::is_uppercase) && !word.contains(char::is_lowercase);
    let is_marked = word.contains('/') || word.ends_with(['!', '?']);
    let is_in_row = matches!(before, [.., b',' | b';' | b'"']);
    let next = after.trim_start_matches(' ');
    let ends_cell = !next.starts_with(char::is_alphabetic) || next.starts_with("nan");
    word.eq_ignore_ascii_case("N/A")
        || PLAIN_ERRORS.split(' ').any(|known| known == word)
        || ends_cell && (is_code && (is_marked || is_in_row) || is_marked && is_in_row)
}
