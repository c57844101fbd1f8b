//! `--completions`: a script for a shell, from the flags.
//!
//! The first word is a command or, more often, a file. The generators allow for only one of the two
//! in bash and zsh, so those scripts are amended.

use clap::{Args, Command, CommandFactory, builder::PossibleValuesParser};
use clap_complete::aot;
use tensorcmp::{Criterion, DType, Tier};

use crate::flags::{Compare, Flags, NAME, Shell};

/// Unless a flag or its value is being typed, an empty answer leaves bash to offer files.
const BASH_FILES: &str = r#"
_tensorcmp_or_files() {
    if [[ $COMP_CWORD == 1 && $2 != -* ]]; then
        COMPREPLY=($(compgen -W 'COMMANDS' -- "$2"))
        [[ $COMPREPLY ]] || return 0
        local file
        while IFS= read -r file; do COMPREPLY+=("$file"); done < <(compgen -f -- "$2")
    else
        _tensorcmp "$@"
        [[ $2 == -* || $COMPREPLY != -* ]] || COMPREPLY=()
    fi
}
complete -F _tensorcmp_or_files -o filenames -o bashdefault -o default tensorcmp"#;

pub(crate) fn script(shell: Shell) -> String {
    let whole = Flags::command();
    let commands = Vec::from_iter(whole.get_subcommands().map(Command::get_name)).join(" ");
    match shell {
        Shell::Bash => {
            generate(aot::Shell::Bash, whole) + &BASH_FILES.replace("COMMANDS", &commands)
        }
        Shell::Fish => generate(aot::Shell::Fish, whole),
        Shell::Zsh => {
            // The commands have no flag that a comparison lacks.
            let script = generate(aot::Shell::Zsh, Compare::augment_args(Command::new(NAME)));
            let (flags, files) = script.split_at(script.find("':actual").unwrap_or_default());
            let either = format!(":{{compadd {commands}; _files}}'");
            flags.to_owned() + &files.replacen(":_files'", &either, 1)
        }
    }
}

fn generate(shell: aot::Shell, command: Command) -> String {
    let mut command = with_choices(command).mut_subcommands(with_choices);
    let mut script = Vec::new();
    aot::generate(shell, &mut command, NAME, &mut script);
    String::from_utf8_lossy(&script).into()
}

/// The real flags take any text, so that the library can answer a slip with the nearest name.
fn with_choices(command: Command) -> Command {
    command.mut_args(|flag| {
        let choices: Vec<&str> = match flag.get_id().as_str() {
            "criterion" => Criterion::all().map(|criterion| criterion.name()).collect(),
            "tier" => Tier::available().map(|tier| &*tier.to_string().leak()).collect(),
            id if id.ends_with("dtype") => DType::ALL.iter().map(|dtype| dtype.name()).collect(),
            _ => return flag,
        };
        flag.value_parser(PossibleValuesParser::new(choices))
    })
}
