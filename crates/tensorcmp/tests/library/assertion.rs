//! The warnings of `assert_close!`, as `cargo test` shows them.

use std::{env, process::Command};

use tensorcmp::assert_close;

#[test]
#[ignore = "the next test runs it, and reads what it prints"]
fn weak_passes() {
    assert_close!(vec![1_f32, 2.0], [1.0, 2.0]);
    for len in 1..4 {
        assert_close!(vec![0_f32; len], vec![0_f64; len]);
    }
}

#[test]
fn a_test_that_passes_shows_each_warning_once() {
    let arguments = ["--ignored", "--exact", "assertion::weak_passes"];
    let output = Command::new(env::current_exe().unwrap()).args(arguments).output().unwrap();
    assert!(output.status.success());
    let printed = String::from_utf8(output.stderr).unwrap();
    let [claim, warning, place] = printed.lines().collect::<Vec<_>>()[..] else {
        panic!("{printed}");
    };
    assert!(claim.starts_with("warning: `vec![0_f32; len]` is close to `vec![0_f64; len]`, but"));
    assert!(warning.starts_with("  all_zero: both tensors are all zero"));
    assert!(place.starts_with(&format!("  at {}:12:9", file!())), "{place}");
}
