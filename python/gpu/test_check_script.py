"""The script for real cards, with parts that only pretend."""

import sys
import time

import check

PARTS = """
import os, sys, time

name = sys.argv[1]
if name == "parts":
    print("A card\\nchecks: crashes passes\\ntables: hangs fails measures\\nA warning")
else:
    print(name, "began", file=sys.stderr)
if name == "hangs":
    time.sleep(600)
if name == "crashes":
    os.kill(os.getpid(), 9)
sys.exit(name == "fails")
"""


def test_it_goes_on_after_any_failure_and_keeps_what_was_printed(monkeypatch):
    # The table that hangs is left the first four seconds.
    monkeypatch.setattr(check, "TABLES_END", 4 + 2 * check.KEPT_FOR_A_TABLE)
    texts = []
    command = [sys.executable, "-c", PARTS]
    assert check.run_all(command, lambda _, text: texts.append(text), checks=True, tables=True)
    outcomes = dict(text.split(",")[0].split(": ") for text in texts)
    assert outcomes == {
        "parts": "ok",
        "crashes": "FAILED",
        "passes": "ok",
        "hangs": "OUT OF TIME",
        "fails": "FAILED",
        "measures": "ok",
    }
    assert "crashes began" in texts[1]


def test_a_part_whose_time_is_up_is_not_waited_for():
    passed, text = check.run_apart([sys.executable, "-c", PARTS], "hangs", time.monotonic() - 1)
    assert not passed and text.startswith("hangs: OUT OF TIME")
