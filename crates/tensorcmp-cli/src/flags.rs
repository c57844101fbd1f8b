//! The flags as typed, and the comparison that they ask for.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use clap::{
    Args, CommandFactory, Parser, Subcommand, ValueEnum,
    error::{ContextKind, ErrorKind},
};
use tensorcmp::{Comparison, Detail, Error, ErrorCode, Result, Rules, unstable::ComparisonExt};
use tensorcmp_io::unstable::format_names;

use crate::output::Format;

pub(crate) const NAME: &str = "tensorcmp";

pub(crate) const EXIT_CODES: &str =
    "Exit codes: 0 if they agree, 1 if they differ, 2 if they could not be compared.";

/// Compares the tensors in ACTUAL with those in EXPECTED.
///
/// Each may be safetensors, .npy, .npz, PyTorch, GGUF, ONNX, JSON, text or raw data, an index of shards,
/// or a folder. Tensors are paired by name.
#[derive(Parser)]
#[command(
    name = NAME,
    version,
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    disable_help_subcommand = true,
    after_help = EXIT_CODES
)]
pub(crate) struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub compare: Compare,

    // These two are flags, as every command hides the file of its name.
    /// Print the script that completes this command in a shell
    #[arg(long, value_name = "SHELL", exclusive = true, help_heading = "Setup")]
    pub completions: Option<Shell>,
    /// Print the manual page, in roff
    #[arg(long, exclusive = true, help_heading = "Setup")]
    pub man: bool,
}

impl Flags {
    pub(crate) fn of(arguments: &[OsString]) -> clap::error::Result<Self> {
        Self::try_parse_from(arguments).map_err(|error| {
            // clap takes any third path for a command.
            let word = error.get(ContextKind::InvalidSubcommand);
            let Some(word) = word.filter(|_| error.kind() == ErrorKind::ArgumentConflict) else {
                return error;
            };
            let message = format!(
                "unexpected argument {:?}: a comparison takes two paths, and any command comes first",
                word.to_string()
            );
            Self::command().error(ErrorKind::ArgumentConflict, message)
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Shell {
    Bash,
    Fish,
    Zsh,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show each tensor's name, type, shape, range and counts of NaN, Inf and zero
    Inspect(Inspect),
    /// Show each rule with its formula and parameters
    Criteria {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub(crate) struct Compare {
    /// The output under test
    #[arg(required = true)]
    pub actual: Option<PathBuf>,
    /// The reference
    #[arg(required = true)]
    pub expected: Option<PathBuf>,

    /// The rule, as NAME or NAME:KEY=VALUE,KEY=VALUE; if repeated, all must hold [default: auto]
    #[arg(short, long, value_name = "SPEC", help_heading = "Rule")]
    criterion: Vec<String>,
    /// The criterion's relative tolerance; with no criterion, it selects allclose
    #[arg(long, allow_hyphen_values = true, help_heading = "Rule")]
    rtol: Option<String>,
    /// The criterion's absolute tolerance; with no criterion, it selects allclose
    #[arg(long, allow_hyphen_values = true, help_heading = "Rule")]
    atol: Option<String>,
    /// NaN matches NaN
    #[arg(long, help_heading = "Rule")]
    equal_nan: bool,
    /// A trusted run at ACTUAL's precision; the default criterion is then baseline
    #[arg(long, value_name = "PATH", help_heading = "Rule")]
    pub baseline: Option<PathBuf>,
    /// Fail on a warning
    #[arg(long, help_heading = "Rule")]
    strict: bool,

    #[command(flatten)]
    pairing: Pairing,
    #[command(flatten)]
    pub data: Data,
    #[command(flatten)]
    pub one_side: OneSide,

    /// Print the report, or the error, as JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Also write the report as JUnit XML, with a test case for each tensor
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub junit: Option<PathBuf>,
    /// Also write the report as one offline page, with pictures of the failures
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub html: Option<PathBuf>,
    /// Print no report, and stop at the first difference
    #[arg(short, long, help_heading = "Output")]
    pub quiet: bool,

    #[command(flatten)]
    hardware: Hardware,
}

#[derive(Args)]
pub(crate) struct Inspect {
    /// The file to look into
    pub file: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub data: Data,
    #[command(flatten)]
    pub hardware: Hardware,
}

#[derive(Args)]
#[command(next_help_heading = "Pairing")]
struct Pairing {
    /// Compare only the names that match, such as 'h.3.*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave out the names that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    ignore: Vec<String>,
    /// Rewrite ACTUAL's names, such as '^model\.=' or 'layers\.(\d+)=h.$1'; may be repeated
    #[arg(long, value_name = "REGEX=NEW")]
    rename: Vec<String>,
    /// A TOML file of rules: criteria by name, ignores, renames, transposes and reshapes
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

const UNDESCRIBED: &str = "Files that do not describe themselves";

fn format_help() -> String {
    let names: Vec<_> = format_names().collect();
    format!("The format, whatever a file's content and name suggest: {}", names.join(", "))
}

#[derive(Args)]
#[command(next_help_heading = UNDESCRIBED)]
pub(crate) struct Data {
    /// The format, whatever a file's content and name suggest
    #[arg(long, value_name = "NAME", long_help = format_help())]
    pub format: Option<String>,
    /// The element type, such as bf16 or float8_e4m3fn
    #[arg(long, value_name = "TYPE")]
    pub dtype: Option<String>,
    /// The shape, such as 2,3 [default: one dimension]
    #[arg(long)]
    pub shape: Option<String>,
    /// A oneDNN layout tag, such as nhwc or nChw16c [default: row-major]
    #[arg(long, value_name = "TAG")]
    pub layout: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = UNDESCRIBED)]
pub(crate) struct OneSide {
    /// --format for ACTUAL alone
    #[arg(long, value_name = "NAME")]
    pub actual_format: Option<String>,
    /// --dtype for ACTUAL alone
    #[arg(long, value_name = "TYPE")]
    pub actual_dtype: Option<String>,
    /// --shape for ACTUAL alone
    #[arg(long, value_name = "SHAPE")]
    pub actual_shape: Option<String>,
    /// --layout for ACTUAL alone
    #[arg(long, value_name = "TAG")]
    pub actual_layout: Option<String>,
    /// --format for EXPECTED alone
    #[arg(long, value_name = "NAME")]
    pub expected_format: Option<String>,
    /// --dtype for EXPECTED alone
    #[arg(long, value_name = "TYPE")]
    pub expected_dtype: Option<String>,
    /// --shape for EXPECTED alone
    #[arg(long, value_name = "SHAPE")]
    pub expected_shape: Option<String>,
    /// --layout for EXPECTED alone
    #[arg(long, value_name = "TAG")]
    pub expected_layout: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub(crate) struct Hardware {
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Force a CPU tier: scalar, portable, neon, avx2 or avx512 [default: the best there is]
    #[arg(long, env = "TENSORCMP_TIER", hide_env_values = true)]
    tier: Option<String>,
}

impl Hardware {
    pub(crate) fn comparison(&self) -> Result<Comparison> {
        let comparison = Comparison::new().threads(self.threads.unwrap_or(0));
        match self.tier.as_deref() {
            None | Some("") => Ok(comparison),
            Some(name) => Ok(comparison.tier(name.parse()?)),
        }
    }
}

impl Pairing {
    /// The file's rules, and then the flags'.
    fn rules(&self) -> Result<Rules> {
        let read = |path: &Path| {
            let unreadable = |error| Error::new(ErrorCode::Io, format!("cannot be read: {error}"));
            let rules = fs::read_to_string(path)
                .map_err(unreadable)
                .and_then(|text| Rules::from_toml(&text));
            rules.map_err(|error| error.at(path.display()))
        };
        let rules = self.config.as_deref().map_or(Ok(Rules::new()), read)?;
        let rules = self.only.iter().try_fold(rules, |rules, glob| rules.only(glob))?;
        let rules = self.ignore.iter().try_fold(rules, |rules, glob| rules.ignore(glob))?;
        self.rename.iter().try_fold(rules, |rules, rename| match rename.rsplit_once('=') {
            Some((regex, new)) => rules.rename(regex, new),
            None => {
                Err(Error::new(ErrorCode::Usage, format!("--rename {rename:?} is not REGEX=NEW")))
            }
        })
    }
}

impl Compare {
    /// Every path that is read.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Path> {
        let paths = [&self.actual, &self.expected, &self.baseline, &self.pairing.config];
        paths.into_iter().filter_map(Option::as_deref)
    }

    pub(crate) fn format(&self) -> Format {
        Format::json_if(self.json)
    }

    pub(crate) fn comparison(&self) -> Result<Comparison> {
        let detail = match self.html {
            Some(_) => Detail::Full,
            None if self.json || self.quiet => Detail::Findings,
            None => Detail::Map,
        };
        let comparison = self.hardware.comparison()?.strict(self.strict).detail(detail);
        let comparison = comparison.rules(self.pairing.rules()?);
        let criteria = self.criterion.iter().map(|text| text.parse()).collect::<Result<_>>()?;
        let (rtol, atol) = (self.rtol.as_deref(), self.atol.as_deref());
        comparison.criteria_with_shorthands(criteria, rtol, atol, self.equal_nan.then_some(true))
    }
}
