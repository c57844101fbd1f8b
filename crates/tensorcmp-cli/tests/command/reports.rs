//! `--junit` and `--html` destroy nothing, and leave no earlier run's verdict.
#![cfg(unix)]

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process::{Command, Stdio},
    thread,
};

use super::{Folder, Run, command, run};

const PASS: &str = "x.safetensors e.safetensors --only x";
const FAIL: &str = "a.safetensors e.safetensors --only x";

impl Folder {
    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.at(name)).unwrap()
    }

    /// The bytes of all that is at the top and can be read.
    fn files(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = self.0.path().read_dir().unwrap().map(|item| item.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    /// Runs a script, in which `$0` is the command.
    fn shell(&self, script: &str) -> Run {
        let mut shell = Command::new("sh");
        shell.current_dir(self.0.path()).args(["-c", script, env!("CARGO_BIN_EXE_tensorcmp")]);
        run(shell)
    }

    fn verdict_in(&self, name: &str) -> &'static str {
        let text = self.text(name);
        let says = |word: &&str| {
            ["<system-out>", "<title>"].iter().any(|tag| text.contains(&format!("{tag}{word} ")))
        };
        ["PASS", "FAIL", "ERROR"].into_iter().find(says).unwrap()
    }

    #[track_caller]
    fn refuses_untouched(&self, line: &str, cause: &str) {
        let before = self.files();
        self.refuses(line, "usage", cause);
        assert!(self.files() == before, "{line}");
    }
}

#[test]
fn a_report_replaces_nothing_but_a_report() {
    let folder = Folder::new();
    symlink("void.npy", folder.at("soft.xml")).unwrap();
    fs::hard_link(folder.at("void.npy"), folder.at("hard.xml")).unwrap();
    folder.write(
        "pytest.xml",
        b"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites></testsuites>",
    );
    folder.write("notes.html", "<!doctype html><title>Notes · tensorcmp</title></html>".as_bytes());
    folder.shell(&format!("$0 {PASS} --junit /dev/stdout > ci.log"));
    for name in ["void.npy", "soft.xml", "hard.xml", "pytest.xml", "notes.html", "ci.log"] {
        for flag in ["--junit", "--html"] {
            let cause = format!("{name}: it is neither empty nor a report");
            folder.refuses_untouched(&format!("{PASS} {flag} {name}"), &cause);
        }
    }
    // The report's name was forgotten.
    folder.refuses_untouched("--html empty.npy f32.npy void.npy", "empty.npy: it is neither");
    folder.refuses_untouched("--html f32.npy void.npy", "EXPECTED");
    folder.refuses_untouched("f32.npy void.npy --junit hard.xml", "it is an input");
    folder.refuses_untouched("f32.npy absent.npy --junit ./absent.npy", "it is an input");
    folder.write("blank", b"");
    for flag in ["--where", "--atol-from", "--before", "--baseline", "--config"] {
        folder.refuses_untouched(&format!("{PASS} {flag} blank --html ./blank"), "it is an input");
    }
    folder.refuses(&format!("{PASS} --junit ."), "io", "is a directory");
    folder.refuses(&format!("{PASS} --junit absent/"), "io", "is a directory");
}

#[test]
fn a_report_keeps_the_mode_and_the_links_of_what_it_replaces() {
    let folder = Folder::new();
    folder.write("empty.xml", b"");
    // As the first release wrote them, less the page's style and script.
    folder.write("released.xml", include_bytes!("../report-1.xml"));
    folder.write("released.html", include_bytes!("../report-1.html"));
    for (name, mode) in [("empty.xml", 0o600), ("released.xml", 0o664), ("released.html", 0o444)] {
        fs::set_permissions(folder.at(name), Permissions::from_mode(mode)).unwrap();
        for flag in ["--junit", "--html"] {
            folder.expect(1, &format!("{FAIL} {flag} {name}"));
            assert_eq!(folder.verdict_in(name), "FAIL");
            assert_eq!(folder.at(name).metadata().unwrap().permissions().mode() & 0o7777, mode);
        }
    }
    symlink("later.xml", folder.at("link.xml")).unwrap();
    folder.expect(0, &format!("{PASS} --junit link.xml"));
    assert!(folder.at("link.xml").is_symlink() && folder.verdict_in("later.xml") == "PASS");
}

#[test]
fn two_reports_cannot_share_a_name() {
    let folder = Folder::new();
    symlink(".", folder.at("here")).unwrap();
    symlink("r", folder.at("link")).unwrap();
    let cause = "--junit and --html cannot both be written there";
    for other in ["r", "./r", "here/r", "link", folder.at("r").to_str().unwrap()] {
        folder.refuses_untouched(&format!("{PASS} --junit r --html {other}"), cause);
    }
    folder.refuses_untouched(&format!("{PASS} --junit /dev/stdout --html /dev/fd/1"), cause);
    assert!(
        folder.shell(&format!("$0 {PASS} --junit /dev/stdout --html r > r")).err.contains(cause)
    );
    fs::hard_link(folder.at("r"), folder.at("hard")).unwrap();
    folder.refuses_untouched(&format!("{PASS} --junit r --html hard"), cause);
    folder.expect(0, &format!("{PASS} --junit /dev/null --html /dev/null"));
}

#[test]
fn a_stream_is_appended_to() {
    let folder = Folder::new();
    folder.expect(1, &format!("{FAIL} --junit r.xml"));
    let (xml, text) = (folder.text("r.xml"), folder.run(FAIL).out);
    symlink("/dev/stderr", folder.at("link")).unwrap();
    for (name, number) in [("/dev/stdout", 1), ("/dev/stderr", 2), ("link", 2), ("/dev/fd/7", 7)] {
        for (redirection, kept) in [(">>", "earlier\n"), (">", "")] {
            folder.write("ci.log", b"earlier\n");
            folder.shell(&format!(
                "{{ echo before >&{number}; $0 {FAIL} --junit {name}; echo after >&{number}; }} \
                 {number}{redirection} ci.log"
            ));
            let text = if number == 1 { &text[..] } else { "" };
            assert_eq!(
                folder.text("ci.log"),
                format!("{kept}before\n{xml}{text}after\n"),
                "{name}"
            );
        }
    }
    assert_eq!(folder.run(&format!("{FAIL} -q --junit /dev/stdout")).out, xml);
    assert_eq!(
        folder.shell(&format!("mkfifo pipe; $0 {FAIL} -q --junit pipe & cat pipe")).out,
        xml
    );

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut piped = command(folder.0.path(), &format!("{FAIL} --junit /dev/stdout"));
    piped.stdout(writer);
    assert_eq!(run(piped).code, 1);
}

#[test]
fn a_descriptor_that_is_not_for_writing_is_an_error() {
    let folder = Folder::new();
    let before = folder.files();
    for flags in ["--junit /dev/stdin < void.npy", "--junit /dev/stderr --html /dev/fd/3 3>&-"] {
        let run = folder.shell(&format!("$0 {PASS} {flags}"));
        assert!(run.code == 2 && run.err.contains("cannot be written"), "{flags}: {}", run.err);
    }
    assert!(folder.files() == before);
}

#[test]
fn no_earlier_pass_is_left_after_an_error() {
    let folder = Folder::new();
    for (line, name) in [
        (format!("{PASS} --junit r.xml --html missing/r.html"), "r.xml"),
        (format!("{PASS} --junit missing/r.xml --html r.html"), "r.html"),
        (format!("{PASS} --junit void.npy --html r.html"), "r.html"),
        (format!("{PASS} --junit r.xml --html ./r.xml"), "r.xml"),
        (format!("{PASS} --junit r.xml --html /dev/full"), "r.xml"),
        (format!("{PASS} --junit /dev/full --html r.html"), "r.html"),
        (format!("{PASS} --strcit --junit r.xml"), "r.xml"),
        (format!("{PASS} -c xal --junit r.xml"), "r.xml"),
        ("f32.npy --html=r.html".into(), "r.html"),
        ("absent.npy f32.npy --html r.html".into(), "r.html"),
    ] {
        assert_eq!(folder.run(&format!("{PASS} --junit r.xml --html r.html")).code, 0);
        assert_eq!((folder.run(&line).code, folder.verdict_in(name)), (2, "ERROR"), "{line}");
    }
    assert_eq!(folder.run("--junit r.xml --help").code, 0);
    assert_eq!(folder.verdict_in("r.xml"), "PASS");

    // As on a full disk, not even the error can be written.
    let run = folder.shell(&format!("trap '' XFSZ; ulimit -f 0; $0 {PASS} --junit r.xml"));
    assert!(run.code == 2 && !folder.at("r.xml").exists(), "{}", run.err);
}

#[test]
fn no_earlier_pass_is_left_by_a_run_that_is_killed() {
    let folder = Folder::new();
    folder.run(&format!("{PASS} --junit r.xml"));
    folder.shell("mkfifo rules.toml");
    let mut waiting =
        command(folder.0.path(), &format!("{PASS} --junit r.xml --config rules.toml"));
    let mut waiting = waiting.stdout(Stdio::null()).spawn().unwrap();
    let rules = folder.at("rules.toml");
    // This opens once the command has come to read its rules.
    let opening = thread::spawn(|| fs::File::create(rules).unwrap());
    while !opening.is_finished() {
        assert!(waiting.try_wait().unwrap().is_none());
        thread::yield_now();
    }
    waiting.kill().unwrap();
    waiting.wait().unwrap();
    assert!(folder.text("r.xml").contains(r#"<error message="the comparison has not finished">"#));
}

#[test]
fn a_report_inside_an_input_is_no_part_of_it() {
    let folder = Folder::new();
    folder.shell("mkdir a b; cp f32.npy a; cp f32.npy b; touch b/r.xml a/.tensorcmp-draft-left");
    folder.write("b/released.html", include_bytes!("../report-1.html"));
    folder.write("a/r.json", folder.run(&format!("{FAIL} --json")).out.as_bytes());
    let report = folder.expect(0, "a b --html a/r.html --junit b/r.xml");
    let left_out = report["not_compared"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(left_out.iter().map(|file| file["name"].as_str().unwrap())),
        [".tensorcmp-draft-left", "r.html", "r.json", "r.xml", "released.html"]
    );
    assert!(left_out.iter().all(|file| file["reason"] == "it is a report of tensorcmp's"));

    folder.refuses("a f32.npy --junit a/f32.npy", "usage", "a/f32.npy: it is neither");
    folder.write("a/results.html", b"<!doctype html><p>0.5</p></html>");
    folder.refuses("a b", "invalid_file", "results.html");
}

#[test]
fn junit_shows_warnings_and_what_is_no_tensor() {
    let folder = Folder::new();
    folder.shell("mkdir a b; cp empty.npy a; cp empty.npy b; printf '\\1\\2' > a/out.zst");
    folder.expect(2, "a b --junit r.xml");
    let xml = folder.text("r.xml");
    let case = |name| xml.lines().find(|line| line.contains(&format!("name={name:?}"))).unwrap();
    assert!(
        case("empty").contains("<system-out>PASS") && case("empty").contains("warning   empty: ")
    );
    assert!(case("out.zst").contains(r#"">ERROR out.zst&#10;  cause     a/out.zst: "#), "{xml}");
}
