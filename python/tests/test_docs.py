"""The manual, followed as a user would: its examples run, and its links lead somewhere."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import users_files

import tensorcmp

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", *sorted(ROOT.glob("docs/**/*.md"))]
CANNOT_RUN = {"gpu", "network", "slow"}

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page):
    """Each block's language, marks and text, and the output that is shown right after it."""
    pattern = r"^```(\w*)([^\n]*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"
    for language, marks, text, output in re.findall(
        pattern, page.read_text(), re.DOTALL | re.MULTILINE
    ):
        # A block that is marked with a file's name is built by the tests of the C library.
        if "." not in marks:
            yield language, set(marks.split()), text, output


def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    users_files.make_all()
    program = Path("test_examples.py")
    program.write_text(
        "".join(t for kind, marks, t, _ in blocks(page) if kind == "python" and not marks)
    )
    runpy.run_path(str(program))
    for language, marks, text, output in blocks(page):
        assert marks <= CANNOT_RUN | {"fails"}
        if marks & CANNOT_RUN:
            for path in re.findall(r"(?<![\w/.])(?:crates|examples|python|scripts)/[\w/.-]+", text):
                assert (ROOT / path).exists()
        elif language == "sh":
            printed = ""
            for line in text.replace("\\\n", "").splitlines():
                done = subprocess.run(
                    ["bash", "-c", line], capture_output=True, text=True, check=False
                )
                assert done.returncode == ("fails" in marks), f"{line}\n{done.stdout}{done.stderr}"
                printed += done.stdout
            assert output in ("", printed)
        elif language == "toml":
            Path("rules.toml").write_text(text)
            assert tensorcmp.allclose({"layers.0": 1}, {"h.0": 1}, config="rules.toml")
        elif language == "python" and "fails" in marks:
            (failing := Path("failing.py")).write_text(text)
            with pytest.raises(tensorcmp.MismatchError) as failure:
                runpy.run_path(str(failing))
            assert output and output in str(failure.value)
        else:
            assert language != "cpp", "only a block that names its file is built"
            assert language != "rust" or page.name == "rust.md", "only those are doctests"


def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
