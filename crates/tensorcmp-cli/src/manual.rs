//! `--man`: the manual page, from the flags.

use std::io;

use clap::{Command, CommandFactory};
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};

use crate::flags::{EXIT_CODES, Flags};

pub(crate) fn page() -> String {
    let mut page = Vec::new();
    write(&mut page).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&page).into()
}

/// One page for all the commands, where the generator would refer to a page for each.
fn write(out: &mut Vec<u8>) -> io::Result<()> {
    let mut command = Flags::command();
    command.build();
    let man = Man::new(command.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;

    let mut synopsis = Roff::new();
    synopsis.control("SH", ["SYNOPSIS"]).control("nf", []);
    for line in usage(&mut command).lines() {
        synopsis.text([roman(line.trim())]);
    }
    synopsis.control("fi", []).to_writer(out)?;
    man.render_description_section(out)?;
    man.render_options_section(out)?;

    let mut rest = Roff::new();
    rest.control("SH", ["COMMANDS"]);
    for own in command.get_subcommands_mut() {
        let flags = own.get_arguments().filter_map(|flag| Some(format!("--{}", flag.get_long()?)));
        let flags = Vec::from_iter(flags).join(", ");
        let text = format!("{}. It takes {flags}.", own.get_about().unwrap_or_default());
        rest.control("TP", []).text([bold(usage(own))]).text([roman(text)]);
    }
    rest.control("SH", ["EXIT STATUS"]).text([roman(EXIT_CODES)]).to_writer(out)
}

fn usage(command: &mut Command) -> String {
    command.render_usage().to_string().trim_start_matches("Usage: ").into()
}
