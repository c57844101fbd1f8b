//! Telling tensorcmp's own reports by their content. They hold no results, and are the only files
//! that a report may replace. What any release has written must go on being recognised.

use std::path::Path;

use tensorcmp::Result;

use crate::mapping::Mapping;

/// How the name of a report starts until the report is whole.
pub const DRAFT_PREFIX: &str = ".tensorcmp-draft-";

/// How much is read of each end of a file.
const END_LEN: usize = 4096;

struct Signature {
    start: &'static str,
    /// One of these comes soon after.
    marks: &'static [&'static str],
    /// A log may start with a report, and go on to other things.
    end: &'static str,
}

const SIGNATURES: [Signature; 3] = [
    Signature {
        start: r#"<?xml version="1.0" encoding="UTF-8"?>"#,
        marks: &[r#"<testsuites name="tensorcmp" tests=""#],
        end: "</testsuites>",
    },
    Signature {
        start: "<!doctype html>",
        marks: &[
            "<title>PASS · tensorcmp</title>",
            "<title>FAIL · tensorcmp</title>",
            "<title>ERROR · tensorcmp</title>",
        ],
        end: "</html>",
    },
    Signature {
        start: r#"{"schema":1,"verdict":""#,
        marks: &[r#","summary":{"identical":"#],
        end: "]}",
    },
];

/// Whether the file at `path` is a report as JUnit XML, HTML or JSON, and nothing else.
pub fn holds_report(path: &Path) -> Result<bool> {
    Ok(is_report(&Mapping::open(path)?))
}

pub(crate) fn is_report(file: &Mapping) -> bool {
    let head = file.read(0..file.len().min(END_LEN));
    let has = |mark: &&str| head.windows(mark.len()).any(|window| window == mark.as_bytes());
    let tail = || file.read(file.len().saturating_sub(END_LEN)..file.len()).trim_ascii_end();
    SIGNATURES.iter().any(|Signature { start, marks, end }| {
        head.starts_with(start.as_bytes())
            && marks.iter().any(has)
            && tail().ends_with(end.as_bytes())
    })
}
