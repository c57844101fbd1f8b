//! `--completions`: a script for a shell, from the flags.
//!
//! The first word is a command or, more often, a file. The generators allow for only one of the two,
//! so they get just a comparison's flags, which include the commands'. The commands are added after.

use clap::{Arg, Command, CommandFactory, builder::PossibleValuesParser};
use clap_complete::aot;
use tensorcmp::{Criterion, DType, Tier};

use crate::flags::{Flags, NAME, Shell};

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
    let generate = |shell: aot::Shell| {
        let flags = whole.get_arguments().cloned().map(with_choices);
        let mut command = Command::new(NAME).version(env!("CARGO_PKG_VERSION")).args(flags);
        let mut script = Vec::new();
        aot::generate(shell, &mut command, NAME, &mut script);
        String::from_utf8_lossy(&script).into_owned()
    };
    match shell {
        Shell::Bash => generate(aot::Shell::Bash) + &BASH_FILES.replace("COMMANDS", &commands),
        Shell::Fish => {
            let flags = generate(aot::Shell::Fish);
            format!("{flags}complete -c {NAME} -n __fish_is_first_arg -a '{commands}'")
        }
        Shell::Zsh => {
            let script = generate(aot::Shell::Zsh);
            let (flags, files) = script.split_at(script.find("':actual").unwrap_or_default());
            let either = format!(":{{compadd {commands}; _files}}'");
            flags.to_owned() + &files.replacen(":_files'", &either, 1)
        }
    }
}

/// The real flags take any text, so that the library can answer a slip with the nearest name.
fn with_choices(flag: Arg) -> Arg {
    let choices: Vec<&str> = match flag.get_id().as_str() {
        "criterion" => Criterion::all().map(|criterion| criterion.name()).collect(),
        "tier" => Tier::available().map(|tier| &*tier.to_string().leak()).collect(),
        id if id.ends_with("dtype") || id == "precision" => {
            DType::ALL.iter().map(|dtype| dtype.name()).collect()
        }
        _ => return flag,
    };
    flag.value_parser(PossibleValuesParser::new(choices))
}
