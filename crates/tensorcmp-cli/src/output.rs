//! What is printed, where, and the exit code.

use std::{
    ffi::OsString,
    io::{self, Write},
};

use tensorcmp::{Error, ErrorCode, Report, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Json,
}

impl Format {
    pub(crate) fn json_if(json: bool) -> Self {
        if json { Self::Json } else { Self::Text }
    }
}

pub(crate) enum Status {
    Agree,
    Differ,
    /// With the error, until it has been reported.
    Trouble(Option<Error>),
}

impl From<Status> for u8 {
    fn from(status: Status) -> Self {
        match status {
            Status::Agree => 0,
            Status::Differ => 1,
            Status::Trouble(_) => 2,
        }
    }
}

pub(crate) struct Response {
    pub status: Status,
    pub body: Body,
}

/// What goes to standard output.
pub(crate) enum Body {
    Nothing,
    /// Its colours are stripped unless that is a terminal.
    Text(String),
    /// It is written a piece at a time, as the whole could take more memory than all else.
    Json(Box<Report>),
}

impl Response {
    pub(crate) fn silent(status: Status) -> Self {
        Self { status, body: Body::Nothing }
    }

    pub(crate) fn text(status: Status, text: String) -> Self {
        Self { status, body: Body::Text(text) }
    }
}

pub(crate) fn finish(format: Format, response: Result<Response>) -> Status {
    let Response { status, body } = response.unwrap_or_else(|error| Response {
        body: match format {
            Format::Json => Body::Json(Box::new(error.clone().into())),
            Format::Text => Body::Nothing,
        },
        status: Status::Trouble(Some(error)),
    });
    let printed = match (body, format) {
        (Body::Nothing, _) => Ok(()),
        (Body::Text(text), Format::Text) => writeln!(anstream::stdout(), "{text}"),
        (Body::Text(text), Format::Json) => writeln!(io::stdout(), "{text}"),
        (Body::Json(report), _) => print_json(&report),
    };
    match (printed, &status) {
        // A reader that has seen enough changes nothing: a failure stays a failure.
        (Err(error), _) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain(format_args!("cannot write the report: {error}"));
            return Status::Trouble(None);
        }
        (_, Status::Trouble(Some(error))) if format == Format::Text => complain(error),
        _ => {}
    }
    status
}

fn print_json(report: &Report) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    serde_json::to_writer(&mut out, report)?;
    writeln!(out).and_then(|()| out.flush())
}

/// What is wrong with the flags. `None` if they only ask for help or the version.
pub(crate) fn misuse(error: &clap::Error) -> Option<Error> {
    let text = error.use_stderr().then(|| error.to_string())?;
    let cause: Vec<_> = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
        .filter(|line| !line.is_empty())
        .collect();
    Some(Error::new(ErrorCode::Usage, cause.join(" ").trim_start_matches("error: ")))
}

/// Help, the version, or flags that did not parse.
pub(crate) fn usage(error: &clap::Error, arguments: &[OsString]) -> Status {
    let wants_json = arguments.iter().take_while(|&word| word != "--").any(|word| word == "--json");
    if wants_json && let Some(misuse) = misuse(error) {
        return finish(Format::Json, Err(misuse));
    }
    // If even this cannot be printed, there is nowhere left to say so.
    let _ = error.print();
    if error.use_stderr() { Status::Trouble(None) } else { Status::Agree }
}

fn complain(message: impl std::fmt::Display) {
    // As above.
    let _ = writeln!(io::stderr(), "tensorcmp: {message}");
}
