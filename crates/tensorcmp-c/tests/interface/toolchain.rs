//! The installed headers, and the programs that are run on them.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Cargo leaves it beside the test.
pub(crate) fn shared_library() -> PathBuf {
    env::current_exe().unwrap().with_file_name("libtensorcmp_c.so")
}

/// Standard output, if the command succeeds, and otherwise its errors.
pub(crate) fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    if output.status.success() { Ok(out) } else { Err(errors) }
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    output(command).unwrap_or_else(|errors| panic!("{command:?}\n{errors}"))
}

pub(crate) struct Prefix(TempDir);

impl Prefix {
    pub(crate) fn with_headers() -> Self {
        let folder = TempDir::new().unwrap();
        succeed(
            Command::new(in_repository("scripts/install-c"))
                .arg(folder.path())
                .arg("--headers-only"),
        );
        Self(folder)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A strict compiler for `source`, as C or C++ by the extension of `name`.
    pub(crate) fn compiler(&self, name: &str, source: &str) -> Command {
        fs::write(self.path(name), source).unwrap();
        let [program, standard] =
            if name.ends_with(".c") { ["cc", "-std=c11"] } else { ["c++", "-std=c++17"] };
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).args([standard, "-Iinclude", name]);
        command.args(["-Werror", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion"]);
        command
    }
}
