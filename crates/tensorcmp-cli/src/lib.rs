//! The `tensorcmp` command as a function, for its binary and for the Python package.

mod catalogue;
mod flags;
mod inputs;
mod output;

use std::ffi::OsString;

use clap::Parser;
use flags::{Command, Compare, Flags, Inspect};
use output::{Format, Outcome, Status};
use tensorcmp::{Result, Verdict};

/// Runs the command, and returns its exit code. The first argument is the program's name.
pub fn run(arguments: Vec<OsString>) -> u8 {
    let flags = match Flags::try_parse_from(&arguments) {
        Ok(flags) => flags,
        Err(error) => return output::usage(&error, &arguments).into(),
    };
    let (format, outcome) = match &flags.command {
        None => (flags.compare.format(), compare(&flags.compare)),
        Some(Command::Inspect(flags)) => (Format::json_if(flags.json), inspect(flags)),
        Some(Command::Criteria { json }) => (Format::json_if(*json), Ok(catalogue::list(*json))),
    };
    output::finish(format, outcome).into()
}

fn compare(flags: &Compare) -> Result<Outcome> {
    let comparison = flags.comparison()?;
    let [actual, expected] = inputs::open_both(flags)?;
    let (actual, expected) = (actual.tensors()?, expected.tensors()?);
    if flags.quiet {
        let agree = comparison.allclose_named(&actual, &expected)?;
        return Ok(Outcome {
            status: if agree { Status::Agree } else { Status::Differ },
            text: String::new(),
        });
    }
    let report = comparison.compare_named(&actual, &expected)?;
    let status = match (&report.error, report.verdict) {
        (Some(error), _) => Status::Trouble(Some(error.clone())),
        (None, Verdict::Pass) => Status::Agree,
        (None, _) => Status::Differ,
    };
    Ok(Outcome { status, text: if flags.json { report.to_json() } else { report.to_ansi() } })
}

fn inspect(flags: &Inspect) -> Result<Outcome> {
    let file = inputs::open_alone(&flags.file, &flags.data)?;
    let inspection = flags.hardware.comparison()?.inspect(&file.tensors()?)?;
    let text = if flags.json { inspection.to_json() } else { inspection.to_string() };
    let trouble = inspection.errors.into_iter().next().map(|error| Status::Trouble(Some(error)));
    Ok(Outcome { status: trouble.unwrap_or(Status::Agree), text })
}
