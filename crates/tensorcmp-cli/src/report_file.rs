//! The reports that `--junit` and `--html` ask for. However a run ends, their files never hold an
//! earlier run's verdict.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use tensorcmp::{Error, ErrorCode, Report, Result, unstable::ReportExt};

use crate::{destination::Destination, flags::Compare, operands};

type Renderer = fn(&Report) -> String;

const FORMS: [(&str, Renderer); 2] = [("--junit", Report::to_junit), ("--html", Report::to_html)];

pub(crate) struct ReportFiles {
    files: Vec<ReportFile>,
    inputs: Option<[String; 2]>,
}

impl ReportFiles {
    /// Finds out now, and not after a long run, whether each can be written.
    pub(crate) fn claim(flags: &Compare) -> Result<Self> {
        let inputs = flags.actual.as_ref().zip(flags.expected.as_ref());
        let inputs = inputs.map(|(a, e)| [a, e].map(|path| path.display().to_string()));
        let (mut own, mut refusal) = (Self { files: Vec::new(), inputs }, Ok(()));
        // One refusal must not keep the other file from being withdrawn.
        for (path, (_, render)) in [&flags.junit, &flags.html].into_iter().zip(FORMS) {
            if let Some(path) = path {
                let file = ReportFile::new(path, render);
                refusal = refusal.and(file.and_then(|file| own.add(file, flags)));
            }
        }
        let begun = refusal.and_then(|()| own.begin());
        begun.inspect_err(|error| own.withdraw(error)).map(|()| own)
    }

    fn add(&mut self, file: ReportFile, flags: &Compare) -> Result<()> {
        let name = file.name.clone();
        let refuse = |cause| Err(Error::new(ErrorCode::Usage, cause).at(name.display()));
        if operands::paths(flags).any(|input| file.destination.is_at(input)) {
            return refuse("it is an input, so the report cannot be written there");
        }
        if flags.pairing.save_config.as_deref().is_some_and(|rules| file.destination.is_at(rules)) {
            return refuse("--save-config and a report cannot both be written there");
        }
        let clashes = self.files.iter().any(|own| own.destination.clashes_with(&file.destination));
        self.files.push(file);
        if clashes { refuse("--junit and --html cannot both be written there") } else { Ok(()) }
    }

    /// Files that exist get the report that a run leaves if it is killed. An empty one is then
    /// known for a report too, should it lie inside an input.
    fn begin(&self) -> Result<()> {
        self.files.iter().try_for_each(ReportFile::probe)?;
        let unfinished = Error::new(ErrorCode::Interrupted, "the comparison has not finished");
        let report = self.report_of(unfinished);
        let mut existing = self.files.iter().filter(|file| file.destination.holds_file());
        existing.try_for_each(|file| file.write(&report))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The report of a run that `error` has stopped.
    pub(crate) fn report_of(&self, error: Error) -> Report {
        Report::from(error).with_inputs(self.inputs.clone())
    }

    pub(crate) fn write(&self, report: &Report) -> Result<()> {
        let written = self.files.iter().try_for_each(|file| file.write(report));
        // A report that did get written would pass, although the run does not.
        written.inspect_err(|error| self.withdraw(error))
    }

    fn withdraw(&self, error: &Error) {
        let report = self.report_of(error.clone());
        self.files.iter().for_each(|file| file.withdraw(&report));
    }
}

/// Withdraws the earlier reports that a command line names, although it does not parse.
pub(crate) fn withdraw_named_in(arguments: &[OsString], misuse: Error) {
    let report = Report::from(misuse);
    for (k, word) in arguments.iter().take_while(|&word| word != "--").enumerate() {
        for (flag, render) in FORMS {
            let path = match word.to_str().and_then(|word| word.strip_prefix(flag)) {
                Some("") => arguments.get(k + 1).map(Path::new),
                rest => rest.and_then(|rest| rest.strip_prefix('=')).map(Path::new),
            };
            if let Some(Ok(file)) = path.map(|path| ReportFile::new(path, render)) {
                file.withdraw(&report);
            }
        }
    }
}

struct ReportFile {
    /// As it was typed.
    name: PathBuf,
    destination: Destination,
    render: Renderer,
}

impl ReportFile {
    fn new(path: &Path, render: Renderer) -> Result<Self> {
        let destination = Destination::of(path).map_err(|error| unwritable(path, &error))?;
        Ok(Self { name: path.into(), destination, render })
    }

    fn probe(&self) -> Result<()> {
        self.destination.probe().map_err(|error| unwritable(&self.name, &error))
    }

    fn write(&self, report: &Report) -> Result<()> {
        let written = self.destination.write(&(self.render)(report));
        written.map_err(|error| unwritable(&self.name, &error))
    }

    /// Puts the report of an error in place of an earlier report, and touches no other file.
    fn withdraw(&self, report: &Report) {
        if self.destination.holds_report() && self.write(report).is_err() {
            self.destination.discard();
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    let (code, message) = match (error.kind(), error.raw_os_error()) {
        (io::ErrorKind::AlreadyExists, _) => (
            ErrorCode::Usage,
            "it is neither empty nor a report of tensorcmp's, so a report will not replace it"
                .into(),
        ),
        (_, Some(_)) => (ErrorCode::Io, format!("cannot be written: {error}")),
        // The error's own text would name the draft.
        (kind, None) => (ErrorCode::Io, format!("cannot be written: {kind}")),
    };
    Error::new(code, message).at(path.display())
}
