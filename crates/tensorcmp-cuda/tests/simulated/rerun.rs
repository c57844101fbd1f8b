//! Running one of these tests in a process of its own, where nothing is loaded yet.

use std::{env, process::Command};

use cuda_stand_in::variables;
use tempfile::TempDir;

const MARK: &str = "TENSORCMP_TEST_CHILD";

pub(crate) struct Rerun {
    command: Command,
    cache: Option<TempDir>,
}

impl Rerun {
    pub(crate) fn of(test: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", test, "--include-ignored", "--nocapture"]).env(MARK, "1");
        Self { command, cache: None }
    }

    pub(crate) fn with(mut self, environment: &[(&str, &str)]) -> Self {
        self.command.envs(environment.iter().copied());
        self
    }

    /// Tells the stand-in where to pass its compiles on to.
    pub(crate) fn with_real_nvrtc(mut self) -> Self {
        let real = env::var_os("TENSORCMP_NVRTC").filter(|path| !path.is_empty());
        self.command.envs(real.map(|path| (variables::NVRTC, path)));
        self
    }

    /// Changes some text in the kernels' source or in the compiler's options.
    pub(crate) fn replacing(mut self, old: &str, new: &str) -> Self {
        self = self.with_real_nvrtc();
        self.command
            .env("TENSORCMP_NVRTC", cuda_stand_in::library_path())
            .env("TENSORCMP_CACHE_DIR", self.cache.insert(TempDir::new().unwrap()).path());
        self.with(&[(variables::REPLACE, old), (variables::WITH, new)])
    }

    /// For a test that reruns itself. In the first process, it asserts that the second passes.
    #[track_caller]
    pub(crate) fn runs_here(self) -> bool {
        self.says_here("")
    }

    /// As `runs_here`, and the second process must print this.
    #[track_caller]
    pub(crate) fn says_here(self, text: &str) -> bool {
        let is_rerun = env::var_os(MARK).is_some();
        if !is_rerun {
            self.assert_prints(&["ok. 1 passed", text]);
        }
        is_rerun
    }

    #[track_caller]
    pub(crate) fn assert_fails_with(self, reasons: &[&str]) {
        self.assert_prints(&[&["FAILED. 0 passed; 1 failed"], reasons].concat());
    }

    #[track_caller]
    fn assert_prints(mut self, parts: &[&str]) {
        let output = self.command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} in:\n{text}");
    }
}
