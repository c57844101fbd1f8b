//! Hands libFuzzer the target named in `FUZZ_TARGET`, after writing its seeds and its dictionary
//! into the current folder. Without that variable, it lists the targets.

#![no_main]

mod targets;

use std::{env, fs, process, sync::LazyLock};

use targets::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    TARGETS.iter().find(|target| target.name == name).expect("the name of a target")
});

fn prepare() {
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).unwrap();
    }
    let escaped = |word: &[u8]| String::from_iter(word.iter().map(|byte| format!("\\x{byte:02x}")));
    let lines = TARGET.words().map(|word| format!("\"{}\"\n", escaped(word)));
    fs::write("dictionary", String::from_iter(lines)).unwrap();
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
    (TARGET.run)(input);
});
