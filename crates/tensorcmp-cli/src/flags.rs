//! The flags as typed, and the options that they ask for.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use clap::{
    Args, CommandFactory, Parser, Subcommand, ValueEnum,
    error::{ContextKind, ErrorKind},
};
use tensorcmp::{
    Detail, Error, ErrorCode, Result, Rules,
    unstable::{Options, OptionsExt, Overrides, RulesExt},
};
use tensorcmp_io::unstable::format_names;

use crate::output::Format;

pub(crate) const NAME: &str = "tensorcmp";

pub(crate) const EXIT_CODES: &str =
    "Exit codes: 0 if they agree, 1 if they differ, 2 if they could not be compared.";

/// Compares the tensors in ACTUAL with those in EXPECTED.
///
/// Each may be safetensors, .npy, .npz, PyTorch, GGUF, ONNX, HDF5, Zarr, Paddle, JSON, text or raw data,
/// an index of shards, or a folder. Tensors are paired by name.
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
    /// Show each criterion with its formula and parameters
    Criteria {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

const EXTRAS: &str = "Further tensors";

#[derive(Args)]
pub(crate) struct Compare {
    /// The output under test
    #[arg(required = true)]
    pub actual: Option<PathBuf>,
    /// The reference
    #[arg(required = true)]
    pub expected: Option<PathBuf>,

    /// The criterion, as NAME or NAME:KEY=VALUE,KEY=VALUE; if repeated, all must hold [default: auto]
    #[arg(short, long, value_name = "SPEC", help_heading = "Criterion")]
    criterion: Vec<String>,
    /// The criterion's relative tolerance; with no criterion, it selects allclose
    #[arg(long, allow_hyphen_values = true, help_heading = "Criterion")]
    rtol: Option<String>,
    /// The criterion's absolute tolerance; with no criterion, it selects allclose
    #[arg(long, allow_hyphen_values = true, help_heading = "Criterion")]
    atol: Option<String>,
    /// NaN matches NaN
    #[arg(long, help_heading = "Criterion")]
    equal_nan: bool,
    /// The share of the elements that may fail, such as 0.005; it never excuses a NaN or an infinity
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true, help_heading = "Criterion")]
    allow: Option<String>,
    /// The precision that the computation claims, such as tf32 [default: the coarser type's]
    #[arg(long, value_name = "TYPE", help_heading = "Criterion")]
    precision: Option<String>,
    /// Fail on a warning
    #[arg(long, help_heading = "Criterion")]
    strict: bool,

    /// A mask of the elements that count; or, if there is no such file, the name of one in EXPECTED,
    /// such as a capture's attention_mask
    #[arg(long = "where", value_name = "PATH", help_heading = EXTRAS)]
    mask: Option<PathBuf>,
    /// An absolute tolerance for each element; with no criterion, it selects allclose
    #[arg(long, value_name = "PATH", conflicts_with = "atol", help_heading = EXTRAS)]
    pub atol_from: Option<PathBuf>,
    /// The element type of --atol-from, if that file does not say
    #[arg(long, value_name = "TYPE", requires = "atol_from", help_heading = EXTRAS)]
    pub atol_dtype: Option<String>,
    /// The values before an update in place; the tolerance then follows the size of the change
    #[arg(long, value_name = "PATH", help_heading = EXTRAS)]
    pub before: Option<PathBuf>,
    /// A trusted run at ACTUAL's precision; the default criterion is then baseline
    #[arg(long, value_name = "PATH", help_heading = EXTRAS)]
    pub baseline: Option<PathBuf>,
    /// The scores that both inputs are indices into; the default criterion is then topk
    #[arg(long, value_name = "PATH", help_heading = EXTRAS)]
    pub scores: Option<PathBuf>,

    #[command(flatten)]
    pub pairing: Pairing,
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
pub(crate) struct Pairing {
    /// Compare only the names that match, such as 'h.3.*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave out the names that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    ignore: Vec<String>,
    /// Rewrite ACTUAL's names, such as '^model\.=' or 'layers\.(\d+)=h.$1'; may be repeated
    #[arg(long, value_name = "REGEX=NEW")]
    rename: Vec<String>,
    /// With content, what names leave unpaired is paired by shapes and values [default: name]
    #[arg(long, value_name = "BY", value_parser = ["name", "content"])]
    pair: Option<String>,
    /// ACTUAL is a folder with a file for each tensor-parallel rank, joined to EXPECTED's shapes
    #[arg(long)]
    ranks: bool,
    /// Count and list the names that only one side has, and do not fail them
    #[arg(long)]
    common: bool,
    /// A TOML file of rules: criteria by name, ignores, renames, and steps such as transposes
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Write the pairing that was used as a rules file, for --config
    #[arg(long, value_name = "FILE")]
    pub save_config: Option<PathBuf>,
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
    pub(crate) fn options(&self) -> Result<Options> {
        let tier = self.tier.as_deref().filter(|name| !name.is_empty());
        let tier = tier.map(str::parse).transpose()?;
        Ok(Options { tier, threads: self.threads.unwrap_or(0), ..Options::default() })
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
        let rules = self.pair.iter().try_fold(rules, |rules, by| rules.pair(by))?;
        let rules = if self.ranks { rules.ranks() } else { rules };
        let rules = if self.common { rules.common() } else { rules };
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
    /// What `--where` gives, unless that is the name of a tensor. A broken link is still a file.
    pub(crate) fn mask_file(&self) -> Option<&Path> {
        self.mask.as_deref().filter(|path| path.symlink_metadata().is_ok())
    }

    fn mask_name(&self) -> Option<String> {
        let name = self.mask.as_deref().filter(|_| self.mask_file().is_none());
        name.map(|name| name.display().to_string())
    }

    pub(crate) fn format(&self) -> Format {
        Format::json_if(self.json)
    }

    pub(crate) fn options(&self) -> Result<Options> {
        let detail = match self.html {
            Some(_) => Detail::Full,
            None if self.json || self.quiet => Detail::Findings,
            None => Detail::Map,
        };
        let precision = self.precision.as_deref().map(str::parse).transpose();
        let options = Options {
            criteria: self.criterion.iter().map(|text| text.parse()).collect::<Result<_>>()?,
            rtol: number("--rtol", self.rtol.as_deref())?,
            atol: number("--atol", self.atol.as_deref())?,
            equal_nan: self.equal_nan.then_some(true),
            overrides: Overrides {
                mask_name: self.mask_name(),
                allow: number("--allow", self.allow.as_deref())?,
                precision: precision.map_err(|error: Error| error.at("--precision"))?,
            },
            rules: self.pairing.rules()?,
            strict: self.strict,
            detail,
            is_for_text: !self.json && self.html.is_none() && self.junit.is_none(),
            ..self.hardware.options()?
        };
        // Files can take long to open.
        options.check().map(|()| options)
    }
}

/// The parser would give this error the code `usage`, unlike the same slip in a criterion's text.
fn number(flag: &str, text: Option<&str>) -> Result<Option<f64>> {
    let parse = |text: &str| {
        let message = format!("{flag} must be a number, but is {text:?}");
        text.trim().parse().map_err(|_| Error::new(ErrorCode::InvalidCriterion, message))
    };
    text.map(parse).transpose()
}
