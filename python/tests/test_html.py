"""The HTML report, in a real browser."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from browser import Browser
from ml_dtypes import bfloat16

import tensorcmp

MARKUP = [
    "</script><script>window.hacked = 1</script>",
    "<!--<script>",
    '<img src="absent.png" onerror="window.hacked = 1">',
    "</pre></textarea></iframe></title><b id=hacked>",
    "\"' onmouseover='window.hacked = 1",
    "&lt;&amp; {data} ${window.hacked = 1} \\u003c 名前 🙂",
]


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def show(chromium, tmp_path):
    """Opens a page, which must fetch nothing and raise nothing."""

    def show(page, **options):
        path = tmp_path / "report.html"
        path.write_text(page if isinstance(page, str) else page.to_html(), encoding="utf-8")
        chromium.open(path, **options)
        assert chromium.requests == [path.as_uri()]
        assert chromium.complaints == []
        return chromium

    yield show
    assert chromium.complaints == []


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tooltip(browser):
    return browser.texts(".tooltip:not([hidden]) :is(b, dd)")


def names(browser):
    return browser.texts("tbody .name")


def test_names_full_of_markup_stay_text(show):
    expected = {name: normal(8, 8) for name in [*MARKUP, "line\nbreak\u202e"]}
    actual = {name: -tensor for name, tensor in expected.items()}
    actual[f"{MARKUP[2]}."] = actual.pop(MARKUP[2])
    report = tensorcmp.compare(actual, expected)
    browser = show(report)
    listed = names(browser)
    assert set(listed) == {*MARKUP, f"{MARKUP[2]}.", r"line\nbreak\u{202e}"}
    for row, name in enumerate(listed, 1):
        browser.evaluate(f"document.querySelector('tbody tr:nth-child({row})').click()")
        assert browser.texts("h2") == [name]
    browser.point_at(".layers .dots.bad", 0, 0)
    assert tooltip(browser)[0] in listed
    assert browser.evaluate("[window.hacked, document.scripts.length]") == [None, 2]
    assert browser.texts("img") == []

    # With no script, the text is left.
    browser = show(report.to_html().replace('<script>\n"use strict"', '<script type="off">'))
    assert MARKUP[0] in browser.texts("main > pre")[0]
    assert browser.texts("pre *") == []


def test_one_bad_element_stays_visible_among_larger_errors_that_pass(show):
    expected = 1000 + normal(3, 700, 1001)
    actual = expected + 5
    actual[2, 345, 678], expected[2, 345, 678] = 0.1, 0.25
    browser = show(tensorcmp.compare(actual, expected, rtol=0.01))
    assert len(browser.texts(".heat-map .ring")) == 1
    browser.point_at(".heat-map .ring")
    assert tooltip(browser) == ["[2, 345, 678] mismatch", "0.1", "0.25", "0.15"]
    browser.point_at(".scatter .dots.bad")
    assert tooltip(browser)[0] == "[2, 345, 678] mismatch"
    browser.point_at(".histogram .bar:last-of-type")
    assert tooltip(browser)[:2] == ["8,388,608 to 16,777,215 ULP", "1"]


@pytest.mark.parametrize(
    ("actual", "expected", "shown"),
    [
        (np.int64(2**62 + 1), np.int64(2**62), [str(2**62 + 1), str(2**62), "1"]),
        (np.uint64(2**64 - 1), np.uint8(0), [str(2**64 - 1), "0", "1.84e19"]),
        (np.complex64(0.1 - 4j), np.complex128(0.1 + 3j), ["0.1-4j", "0.1+3j", "7"]),
        (np.float64(1e308), np.float64(-1e308), ["1e308", "-1e308", "inf"]),
        (np.float64(5e-324), np.float64(0), ["5e-324", "0", "5e-324"]),
        (np.float16("nan"), np.float32(1), ["nan", "1", "inf"]),
        (np.float32("nan"), np.float32("nan"), ["nan", "nan", "0"]),
        (np.True_, np.False_, ["1", "0", "1"]),
    ],
)
def test_extreme_values_are_shown_exactly(show, actual, expected, shown):
    browser = show(tensorcmp.compare(actual, expected, criterion="exact"))
    browser.point_at(".heat-map .equal")
    assert tooltip(browser) == ["[] mismatch", *shown]


def test_the_table_sorts_and_filters(show):
    expected = {f"h.{k}": normal(40) for k in [1, 2, 10, 11]}
    errors = {"h.1": 0.02, "h.2": 0, "h.10": 0.5, "h.11": 0.1}
    actual = {name: expected[name] * np.float32(1 + error) for name, error in errors.items()}
    browser = show(tensorcmp.compare(actual, {**expected, "gone": normal(2)}))
    assert names(browser) == ["gone", "h.1", "h.2", "h.10", "h.11"]
    assert browser.texts("h2") == ["h.10"]
    assert browser.texts(".finding b") == ["scaled"]
    assert "1.5" in browser.texts(".finding span")[0]
    assert browser.texts(".layers h3") == ["Error by tensor"]

    browser.point_at("th:nth-child(8) button", click=True)
    assert names(browser) == ["h.10", "h.11", "h.1", "h.2", "gone"]
    browser.point_at("th:nth-child(8) button", click=True)
    assert names(browser) == ["h.2", "h.1", "h.11", "h.10", "gone"]
    browser.point_at("[type=checkbox]", click=True)
    assert names(browser) == ["h.1", "h.11", "h.10", "gone"]
    browser.point_at("[type=search]", click=True)
    browser.call("Input.insertText", text="H.11 fail")
    assert names(browser) == ["h.11"]
    browser.point_at("tbody tr", click=True)
    assert browser.texts("h2") == ["h.11"]


def test_layers_come_in_the_order_of_execution(show, tmp_path):
    import torch

    model = torch.nn.ModuleDict({name: torch.nn.Identity() for name in "abc"})
    for path, fault in [("actual", 2), ("expected", 1)]:
        with tensorcmp.capture(model, tmp_path / f"{path}.safetensors"):
            model.b(model.a(fault * model.c(torch.arange(9.0))))
    browser = show(tensorcmp.compare(*sorted(tmp_path.glob("*.safetensors"))))
    assert browser.texts(".layers h3") == ["Error by layer"]
    assert browser.texts(".layers text[text-anchor=middle]") == ["c", "a", "b"]
    assert browser.texts("h2") == ["a"]
    browser.point_at(".layers .dots.good", click=True)
    assert browser.texts("h2") == ["c"]


def test_a_thousand_failures_make_a_page_under_ten_megabytes(show):
    # Each has far more elements than its share of the page can hold.
    expected = normal(2, 2, 2, 4, 32, 1, 32)
    actual = (expected[..., ::-1] * 1e-7).astype(bfloat16)
    name = "model.language_model.decoder.layers.{}.self_attention.query_key_value.output".format
    sides = ({name(k): side for k in range(1001)} for side in [actual, expected])
    page = tensorcmp.compare(*sides, criterion=["auto", "ulp:max=1"]).to_html()
    assert len(page.encode()) < 10_000_000
    browser = show(page)
    browser.point_at("[type=search]", click=True)
    for k, figures in [(999, 3), (1000, 0)]:
        browser.evaluate("document.querySelector('[type=search]').select()")
        browser.call("Input.insertText", text=f".{k}.")
        browser.point_at("tbody tr", click=True)
        assert len(browser.texts(".detail figure svg")) == figures
    assert "only the worst 1,000 tensors have them" in browser.texts(".facts dd")


def test_a_notebook_shows_several_reports_and_keeps_its_own_styles(show):
    reports = [
        tensorcmp.compare({name: normal(20)}, {name: -normal(20)}) for name in MARKUP[3:5]
    ] + [tensorcmp.compare(1.0, 1.0)]
    notebook = "<!doctype html><meta charset=utf-8><h1>Notes</h1><main><dl><dd>x</dl></main>"
    styles = """[...document.querySelectorAll('body, h1, main, dd')].map((element) => {
        const { font, margin, display, backgroundColor } = getComputedStyle(element);
        return [font, margin, display, backgroundColor];
    })"""
    before = show(notebook).evaluate(styles)
    outputs = [pickle.loads(pickle.dumps(report))._repr_html_() for report in reports]
    browser = show(notebook + "".join(outputs), height=3000)
    assert browser.evaluate(styles) == before
    frames = browser.evaluate("""[...document.querySelectorAll('iframe')].map((frame) => {
        const page = frame.contentDocument;
        const spare = frame.clientHeight - page.querySelector('main').offsetHeight;
        return [page.querySelector('h1').textContent, page.querySelectorAll('svg').length, spare];
    })""")
    titles = [f"{name}  f32 [20]" for name in MARKUP[3:5]]
    assert frames == [[titles[0], 3, 1], [titles[1], 3, 1], ["f64 []", 0, 1]]


def test_the_command_writes_a_page_whatever_the_outcome(show, tmp_path):
    np.save(tmp_path / "a.npy", normal(3, 4))
    np.save(tmp_path / "e.npy", normal(4, 5))
    for other, code, word in [("a.npy", 0, "PASS"), ("e.npy", 1, "FAIL"), ("no.npy", 2, "ERROR")]:
        command = [sys.executable, "-m", "tensorcmp", "a.npy", other, "-q", "--html", "out.html"]
        assert subprocess.run(command, cwd=tmp_path, check=False).returncode == code
        browser = show((tmp_path / "out.html").read_text(encoding="utf-8"), scheme="dark")
        assert browser.texts("main > header .badge") == [word]
    assert browser.texts(".notes dd")[0].startswith("no.npy: ")
