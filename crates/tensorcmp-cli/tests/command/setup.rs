//! Completions and the manual page.

use std::process::Command;

use super::{Folder, run, surface::flags};

#[test]
fn the_manual_page_and_each_script_have_every_flag() {
    let folder = Folder::new();
    for line in ["--man", "--completions bash", "--completions fish", "--completions zsh"] {
        let printed = folder.run(line);
        assert_eq!((printed.code, &printed.err[..]), (0, ""));
        let text = printed.out.replace(r"\-", "-").replace(" -l ", " --");
        let names = flags("").into_iter().filter_map(|flag| {
            flag.split(' ').find(|word| word.starts_with("--")).map(String::from)
        });
        for name in names.chain(["inspect".into(), "criteria".into()]) {
            assert!(text.contains(&name), "{line} lacks {name}");
        }
    }
    assert!(folder.run("--man").out.contains(".TH tensorcmp 1"));
    assert!(folder.run("--completions zsh").out.contains("{compadd inspect criteria; _files}"));
    folder.refuses("--completions tcsh", "usage", "bash, fish, zsh");
    folder.refuses("f32.npy f32.npy --man", "usage", "--man");
}

#[test]
#[cfg(unix)]
fn bash_completes_flags_values_commands_and_files() {
    let folder = Folder::new();
    folder.write("completions", folder.run("--completions bash").out.as_bytes());
    let offers = |line: &str| {
        let script = r#". ./completions; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            [[ $(complete -p tensorcmp) =~ -o\ default.*-F\ ([a-z_]+) ]] || exit
            ${BASH_REMATCH[1]} tensorcmp "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
        let mut bash = Command::new("bash");
        bash.current_dir(folder.0.path()).args(["-c", script, "bash", "tensorcmp"]);
        bash.args(line.split(' '));
        let printed = run(bash);
        assert_eq!(printed.code, 0, "{}", printed.err);
        printed.out.trim().to_owned()
    };
    assert_eq!(offers("--str"), "--strict");
    assert_eq!(offers("a e -c cu"), "cutlass");
    assert_eq!(offers("inspect a --dtype bf"), "bf16");
    assert_eq!(offers("a e --precision tf"), "tf32");
    assert_eq!(offers("i"), "inspect");
    assert!(offers("c").starts_with("criteria ") && offers("c").contains("columns.bin"));
    // With no offer, bash falls back on files.
    for line in ["f3", "f32.npy ", "f32.npy i", "--json ", "inspect "] {
        assert_eq!(offers(line), "", "{line}");
    }
}
