//! The flags that have been released. Add to these lists; never change or remove an entry.

use super::{Folder, command, root, run};

const _: fn(Vec<std::ffi::OsString>) -> u8 = tensorcmp_cli::run;

const SHARED: &str = "-h, --help; --json";
const READING: &str = "--format <NAME>; --dtype <TYPE>; --shape <SHAPE>; --layout <TAG>; --threads <N>; --tier <TIER>";
const COMPARING: &str = "-V, --version; -c, --criterion <SPEC>; --rtol <RTOL>; --atol <ATOL>; \
    --equal-nan; --baseline <PATH>; --strict; --only <GLOB>; --ignore <GLOB>; \
    --rename <REGEX=NEW>; --config <FILE>; --actual-dtype <TYPE>; --actual-shape <SHAPE>; \
    --actual-layout <TAG>; --expected-dtype <TYPE>; --expected-shape <SHAPE>; \
    --expected-layout <TAG>; --junit <FILE>; --html <FILE>; -q, --quiet; \
    --completions <SHELL>; --man; --actual-format <NAME>; --expected-format <NAME>; \
    --where <PATH>; --atol-from <PATH>; --atol-dtype <TYPE>; --before <PATH>; --precision <TYPE>; \
    --allow <SHARE>; --scores <PATH>; --pair <BY>; --ranks; --common; --save-config <FILE>";

/// As a command's help lists them, sorted.
pub(crate) fn flags(name: &str) -> Vec<String> {
    let help = run(command(&root(), &format!("{name} --help"))).out;
    let lines = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      -"));
    let mut flags: Vec<_> =
        lines.filter_map(|line| line.trim().split("  ").next().map(String::from)).collect();
    flags.sort();
    flags
}

#[test]
fn each_command_has_just_the_released_flags() {
    for (name, lists) in [
        ("", &[SHARED, READING, COMPARING][..]),
        ("inspect", &[SHARED, READING]),
        ("criteria", &[SHARED]),
    ] {
        let mut released: Vec<_> = lists.iter().flat_map(|list| list.split("; ")).collect();
        released.sort();
        assert_eq!(flags(name), released, "tensorcmp {name}");
    }
}

#[test]
fn the_flags_that_may_be_repeated_add_up() {
    let line = "e.safetensors e.safetensors -c xla -c exact --rename x=p --rename p=x \
        --only x --only y --ignore y --ignore z";
    let report = Folder::new().expect(0, line);
    assert_eq!(report["tensors"][0]["criteria"].as_array().unwrap().len(), 2);
    assert_eq!(report["summary"]["ignored"], 1);
}

#[test]
fn the_environment_can_choose_the_tier() {
    let folder = Folder::new();
    let mut forced = command(folder.0.path(), "f32.npy f32.npy");
    forced.env("TENSORCMP_TIER", "avx3");
    assert!(run(forced).err.contains(r#"unknown tier "avx3""#));
}
