//! A report as JUnit XML, which CI systems show as tests.

use std::fmt::{self, Write};

use super::{
    Report, TensorReport, Verdict,
    text::{Page, one_line, remarks},
};
use crate::simd::in_default_mode;

impl Report {
    /// The report as the command's `--junit` writes it, with a test case for each tensor.
    pub fn to_junit(&self) -> String {
        let mut xml = String::new();
        in_default_mode(|| self.write_junit(&mut xml)).expect("a string takes any text");
        xml
    }

    fn write_junit(&self, xml: &mut String) -> fmt::Result {
        // A comparison that never began must not look like a suite with nothing wrong.
        let stopped = self.error.as_ref().filter(|_| self.tensors.is_empty());
        let extra = u64::from(stopped.is_some());
        let totals = format!(
            r#"name="tensorcmp" tests="{}" failures="{}" errors="{}""#,
            self.tensors.len() as u64 + extra,
            self.tensors
                .iter()
                .filter(|x| !matches!(x.verdict, Verdict::Pass | Verdict::Error))
                .count(),
            self.summary.errors + extra,
        );
        writeln!(xml, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(xml, "<testsuites {totals}>\n<testsuite {totals} skipped=\"0\">")?;
        if let Some(error) = stopped {
            let message = Escaped(&error.to_string()).to_string();
            let case = r#"<testcase classname="tensorcmp" name="tensorcmp">"#;
            writeln!(xml, r#"{case}<error message="{message}">{message}</error></testcase>"#)?;
        }
        self.tensors.iter().try_for_each(|tensor| write_case(xml, tensor))?;
        writeln!(xml, "<system-out>{}</system-out>", Escaped(&self.to_string()))?;
        writeln!(xml, "</testsuite>\n</testsuites>")
    }
}

fn write_case(xml: &mut String, tensor: &TensorReport) -> fmt::Result {
    let name = Escaped(if tensor.name.is_empty() { "tensor" } else { &tensor.name });
    write!(xml, r#"<testcase classname="tensorcmp" name="{name}">"#)?;
    if tensor.verdict != Verdict::Pass {
        let element = if tensor.verdict == Verdict::Error { "error" } else { "failure" };
        let kind = serde_json::json!(tensor.verdict);
        let (message, text) = (one_line(tensor), Page::plain(tensor));
        let (message, text) = (Escaped(&message), Escaped(&text));
        write!(xml, r#"<{element} type={kind} message="{message}">{text}</{element}>"#)?;
    } else if remarks(tensor).next().is_some() {
        write!(xml, "<system-out>{}</system-out>", Escaped(&Page::plain(tensor)))?;
    }
    writeln!(xml, "</testcase>")
}

/// Text for an element or an attribute. What XML cannot hold at all is spelled as in Rust.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\n' | '\r' | '\t' => write!(f, "&#{};", u32::from(c)),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => c.escape_unicode().fmt(f),
            _ => f.write_char(c),
        })
    }
}
