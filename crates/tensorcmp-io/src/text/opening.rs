//! Finding where a printed array starts, below any titles.

use super::{
    iree,
    lines::{Line, Lines, MAX_LINES_ABOVE},
    number::is_row,
    printed,
    tokens::Tokens,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Python,
    Iree,
}

pub(super) struct Opening<'a> {
    pub style: Style,
    pub tokens: Tokens<'a>,
    /// The lines above it, and any label before it on its own line.
    pub titles: Vec<Line<'a>>,
    /// A line such as `[2, 3]` could also be the title of a table.
    pub is_certain: bool,
    is_labelled: bool,
}

impl<'a> Opening<'a> {
    /// The first that is certain or has no label, or else the first of all.
    pub(super) fn find(mut lines: Lines<'a>) -> Option<Self> {
        let (mut above, mut best) = (Vec::new(), None::<Self>);
        while let Some(line) = lines.next().filter(|_| above.len() <= MAX_LINES_ABOVE) {
            if line.delimiters().any(|delimiter| is_row(&line.sample(delimiter))) {
                return None;
            }
            if let Some(found) = Self::on(line, lines) {
                let is_certain = found.is_certain;
                let is_plainer = is_certain || !found.is_labelled;
                if best.as_ref().is_none_or(|best| best.is_labelled && is_plainer) {
                    best = Some(Self { titles: [&above[..], &found.titles].concat(), ..found });
                }
                if is_certain {
                    return best.map(|best| Self { is_certain, ..best });
                }
            }
            above.push(line);
        }
        best
    }

    fn on(line: Line<'a>, below: Lines<'a>) -> Option<Self> {
        let head = line.head();
        let count = |wanted: &[u8]| head.iter().filter(|byte| wanted.contains(byte)).count();
        // As after `print("out:", x)`, `print(f"{x=}")` or `print("out", x)`.
        let mark = head.iter().position(|byte| b":=".contains(byte));
        let call = head.iter().position(|&byte| byte == b'(');
        let space = call.and_then(|call| head[..call].iter().rposition(u8::is_ascii_whitespace));
        let label_ends = mark.into_iter().chain(space).map(|last| last + 1);
        [0].into_iter().chain(label_ends).find_map(|start| {
            let (tokens, is_labelled) = (Tokens::new(line, start, below), start > 0);
            // Tokens run on to the next line, but that gets its own turn.
            if head[start..].trim_ascii().is_empty() && head.len() == line.text.len() {
                return None;
            }
            let (style, is_certain) = if iree::starts(tokens) {
                (Style::Iree, true)
            } else if printed::starts_call(tokens) {
                (Style::Python, !is_labelled)
            } else {
                printed::starts_list(tokens).then_some((Style::Python, false))?
            };
            let is_certain = is_certain || count(b"[(") > count(b"])");
            let titles = vec![Line { text: &line.text[..start], ..line }];
            Some(Self { style, tokens, titles, is_certain, is_labelled })
        })
    }
}
