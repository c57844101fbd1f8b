//! The `tensorcmp` command as a function, for its binary and for the Python package.

mod catalogue;
mod completions;
mod destination;
mod flags;
mod inputs;
mod manual;
mod operands;
mod output;
mod progress;
mod report_file;

use std::ffi::OsString;

use flags::{Command, Compare, Flags, Inspect};
use output::{Body, Format, Response, Status};
use report_file::ReportFiles;
use tensorcmp::{
    Report, Result,
    unstable::{self, Goal, Hooks, Inputs, Outcome},
};
use tensorcmp_io::unstable::RulesFile;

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
    let print = |text| (Format::Text, Ok(Response::text(Status::Agree, text)));
    let (format, response) = match &flags.command {
        None if flags.man => print(manual::page()),
        None if let Some(shell) = flags.completions => print(completions::script(shell)),
        None => (flags.compare.format(), compare(&flags.compare)),
        Some(Command::Inspect(flags)) => (Format::json_if(flags.json), inspect(flags)),
        Some(Command::Criteria { json }) => (Format::json_if(*json), Ok(catalogue::list(*json))),
    };
    output::finish(format, response).into()
}

fn compare(flags: &Compare) -> Result<Response> {
    let files = ReportFiles::claim(flags)?;
    if flags.quiet && files.is_empty() && flags.pairing.save_config.is_none() {
        let agree = matches!(outcome(flags, Goal::Verdict)?, Outcome::Verdict(true));
        return Ok(Response::silent(if agree { Status::Agree } else { Status::Differ }));
    }
    let report = report(flags).unwrap_or_else(|error| files.report_of(error));
    files.write(&report)?;
    let status = match report.error.clone() {
        Some(error) if flags.quiet || report.tensors.is_empty() => return Err(error),
        error @ Some(_) => Status::Trouble(error),
        None if report.passed() => Status::Agree,
        None => Status::Differ,
    };
    Ok(match flags.format() {
        _ if flags.quiet => Response::silent(status),
        Format::Json => Response { status, body: Body::Json(Box::new(report)) },
        Format::Text => Response::text(status, report.to_ansi()),
    })
}

fn report(flags: &Compare) -> Result<Report> {
    let rules = flags.pairing.save_config.as_deref().map(RulesFile::claim).transpose()?;
    let Outcome::Report(report) = outcome(flags, Goal::Report)? else {
        unreachable!("the goal is a report")
    };
    rules.map_or(Ok(()), |rules| rules.write(&report)).map(|()| *report)
}

fn outcome(flags: &Compare, goal: Goal) -> Result<Outcome> {
    let options = flags.options()?;
    operands::with_operands(flags, |operands| {
        let hooks = if flags.quiet { Hooks::default() } else { progress::hooks() };
        unstable::run(&options, &hooks, Inputs::Named(operands), goal)
    })
}

fn inspect(flags: &Inspect) -> Result<Response> {
    let file = inputs::open_alone(&flags.file, &flags.data)?;
    let inspection =
        unstable::inspect(&flags.hardware.options()?, &Hooks::default(), &file.tensors()?)?;
    let text = if flags.json { inspection.to_json() } else { inspection.to_string() };
    let trouble = inspection.errors.into_iter().next().map(|error| Status::Trouble(Some(error)));
    Ok(Response::text(trouble.unwrap_or(Status::Agree), text))
}
