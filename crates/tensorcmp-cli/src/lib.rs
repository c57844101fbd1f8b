//! The `tensorcmp` command as a function, for its binary and for the Python package.

mod catalogue;
mod completions;
mod destination;
mod flags;
mod inputs;
mod manual;
mod output;
mod progress;
mod report_file;

use std::ffi::OsString;

use flags::{Command, Compare, Flags, Inspect};
use output::{Body, Format, Outcome, Status};
use report_file::ReportFiles;
use tensorcmp::{Comparison, NamedTensors, Result};
use tensorcmp_io::unstable::take_tensors;

/// Runs the command, and returns its exit code. The first argument is the program's name.
pub fn run(arguments: Vec<OsString>) -> u8 {
    let flags = match Flags::of(&arguments) {
        Ok(flags) => flags,
        Err(error) => {
            if let Some(misuse) = output::misuse(&error) {
                report_file::withdraw_named_in(&arguments, misuse);
            }
            return output::usage(&error, &arguments).into();
        }
    };
    let print = |text| (Format::Text, Ok(Outcome::text(Status::Agree, text)));
    let (format, outcome) = match &flags.command {
        None if flags.man => print(manual::page()),
        None if let Some(shell) = flags.completions => print(completions::script(shell)),
        None => (flags.compare.format(), compare(&flags.compare)),
        Some(Command::Inspect(flags)) => (Format::json_if(flags.json), inspect(flags)),
        Some(Command::Criteria { json }) => (Format::json_if(*json), Ok(catalogue::list(*json))),
    };
    output::finish(format, outcome).into()
}

fn compare(flags: &Compare) -> Result<Outcome> {
    let files = ReportFiles::claim(flags)?;
    if flags.quiet && files.is_empty() {
        let agree = run_pass(flags, Comparison::allclose_named)?;
        return Ok(Outcome::silent(if agree { Status::Agree } else { Status::Differ }));
    }
    let report = run_pass(flags, Comparison::compare_named);
    let report = report.unwrap_or_else(|error| files.report_of(error));
    files.write(&report)?;
    let status = match report.error.clone() {
        Some(error) if flags.quiet || report.tensors.is_empty() => return Err(error),
        error @ Some(_) => Status::Trouble(error),
        None if report.passed() => Status::Agree,
        None => Status::Differ,
    };
    Ok(match flags.format() {
        _ if flags.quiet => Outcome::silent(status),
        Format::Json => Outcome { status, body: Body::Json(Box::new(report)) },
        Format::Text => Outcome::text(status, report.to_ansi()),
    })
}

fn run_pass<T>(
    flags: &Compare,
    pass: impl FnOnce(&Comparison, &NamedTensors, &NamedTensors) -> Result<T>,
) -> Result<T> {
    let comparison = flags.comparison()?;
    let ([mut actual, mut expected], mut baseline) =
        (inputs::open_both(flags)?, inputs::open_baseline(flags)?);
    let actual = take_tensors(&mut actual)?;
    // Sharing the views lets the report say that a file was compared with itself.
    let mut expected =
        if inputs::are_the_same(flags) { actual.clone() } else { take_tensors(&mut expected)? };
    if let Some(baseline) = &mut baseline {
        let is_actual = inputs::is_actual(flags, flags.baseline.as_deref());
        let baseline = if is_actual { actual.clone() } else { take_tensors(baseline)? };
        expected = expected.with_baseline(baseline);
    }
    pass(&if flags.quiet { comparison } else { progress::show(comparison) }, &actual, &expected)
}

fn inspect(flags: &Inspect) -> Result<Outcome> {
    let file = inputs::open_alone(&flags.file, &flags.data)?;
    let inspection = flags.hardware.comparison()?.inspect(&file.tensors()?)?;
    let text = if flags.json { inspection.to_json() } else { inspection.to_string() };
    let trouble = inspection.errors.into_iter().next().map(|error| Status::Trouble(Some(error)));
    Ok(Outcome::text(trouble.unwrap_or(Status::Agree), text))
}
