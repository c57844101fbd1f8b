//! Makes `kernels/lists.h` from the enums that the host and the kernels share.

use std::{fmt::Debug, fs};

use tensorcmp::unstable::{Magnitude, RuleKind, TallyKind};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/lists.h");

/// `LineDoubt` becomes `line_doubt`.
fn snake_case(variant: &impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

fn enumerator(prefix: &str, variant: &impl Debug) -> String {
    format!("{prefix}_{}", snake_case(variant).to_uppercase())
}

fn lines<T>(all: &[T], line: impl Fn(&T) -> String) -> String {
    all.iter().map(line).collect()
}

fn declaration(prefix: &str, all: &[impl Debug]) -> String {
    format!("enum {{\n{}}};\n\n", lines(all, |kind| format!("  {},\n", enumerator(prefix, kind))))
}

fn header() -> String {
    let rule = |kind: &RuleKind| {
        format!(" \\\n  X({}, {kind:?}Rule, {})", enumerator("RULE", kind), snake_case(kind))
    };
    [
        "// Generated from the enums of `tensorcmp/src/backend/rule.rs` by `tests/simulated/lists.rs`.\n",
        "// clang-format off\n#pragma once\n",
        &lines(RuleKind::ALL, |kind| format!("#include \"rules/{}.h\"\n", snake_case(kind))),
        "\n",
        &declaration("RULE", RuleKind::ALL),
        &declaration("TALLY", TallyKind::ALL),
        &declaration("MAGNITUDE", Magnitude::ALL),
        "#define EACH_RULE(X)",
        &lines(RuleKind::ALL, rule),
        "\n",
    ]
    .concat()
}

#[test]
fn the_header_is_fresh() {
    assert!(
        fs::read_to_string(PATH).unwrap() == header(),
        "kernels/lists.h is out of date; to write it again, run\n\
         cargo test -p tensorcmp-cuda --test simulated -- --ignored lists::write"
    );
}

#[test]
#[ignore = "it changes the source"]
fn write() {
    fs::write(PATH, header()).unwrap();
}
