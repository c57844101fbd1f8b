"""The HTML report, in a real browser."""

import pickle
import struct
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
        assert "undefined" not in path.read_text(encoding="utf-8") + chromium.texts("main")[0]
        return chromium

    yield show
    assert chromium.complaints == []


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tooltip(browser):
    return browser.texts(".tooltip:not([hidden]) :is(b, dd)")


def names(browser):
    return browser.texts("tbody .name")


def matching(browser, words):
    browser.point_at("[type=search]", click=True)
    browser.evaluate("document.querySelector('[type=search]').select()")
    browser.call("Input.insertText", text=words)
    return names(browser)


def with_errors(errors):
    """Actual and expected, with these relative errors."""
    expected = {name: normal(40) for name in errors}
    return {name: expected[name] * np.float32(1 + errors[name]) for name in errors}, expected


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
    actual, expected = with_errors({"h.1": 0.02, "h.2": 0, "h.10": 0.5, "h.11": 0.1})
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


def test_warnings_are_at_the_top_of_a_pass(show):
    actual, expected = with_errors({f"h.{k}": 1e-7 for k in range(40)})
    for name in ["h.17", "h.33"]:
        actual[name], expected[name] = np.zeros(4), np.zeros(4)
    browser = show(tensorcmp.compare(actual, expected), height=700)
    assert browser.texts("main > header .badge") == ["PASS", "2 with warnings"]
    [warning] = browser.texts(".warnings .remark span")
    assert warning.startswith("h.17: both tensors are all zero")
    assert browser.box(".warnings")["bottom"] < browser.box(".layers")["top"] < 150
    browser.point_at(".warnings button:last-of-type", click=True)
    assert browser.texts("h2") == ["h.33"]

    browser = show(tensorcmp.compare(*({f"b{k}": np.zeros(4) for k in range(5)} for _ in "ae")))
    assert browser.texts(".warnings button") == ["b0", "b1", "b2", "2 more"]
    browser.point_at(".warnings button:last-of-type", click=True)
    assert browser.evaluate("document.activeElement.value") == "all_zero"


@pytest.mark.parametrize(("sides", "where"), [(1, "or Inf on one side"), (2, "on both sides")])
def test_a_tensor_that_is_half_nan_is_the_worst(show, sides, where):
    inputs = with_errors({"a": 0.5, "b": 0, "half": 0, "over zero": 0})
    inputs[1]["over zero"] *= 0
    for side in inputs[:sides]:
        side["half"][20:] = np.nan
    report = tensorcmp.compare(*inputs)
    browser = show(report)
    for column in [8, 9, 10]:
        browser.point_at(f"th:nth-child({column}) button", click=True)
        assert names(browser)[0] == "half"
    assert browser.texts("tbody tr:first-child .number") == ["50%", *3 * ["NaN/Inf"]]
    browser.point_at(".layers .dots.bad", 2 / 3, 0)
    assert tooltip(browser) == ["half", "fail", "NaN/Inf"]
    browser.point_at("tbody tr", click=True)
    caveat = f"NaN {where} in 20 elements"
    assert browser.texts(".caveat, .metrics") == [f"{caveat}. All the finite pairs are equal."]
    assert f"20 of 40 elements (50%), {caveat}\n" in str(report)


def test_the_keys_start_from_the_top_row_after_a_sort_or_a_filter(show):
    browser = show(tensorcmp.compare(*with_errors({"a1": 0.1, "a2": 0.3, "b1": 0.2, "b2": 0.4})))

    def opened_by(*keys):
        for key in keys:
            browser.press(key)
        assert browser.texts("[aria-selected=true] .name") == browser.texts("h2")
        return browser.texts("h2")[0]

    browser.point_at("th:nth-child(2) button", click=True)
    assert [opened_by(key) for key in ["ArrowDown", "ArrowDown", "ArrowUp"]] == ["a1", "a2", "a1"]
    browser.point_at("th:nth-child(8) button", click=True)
    assert [opened_by(key) for key in ["Enter", "ArrowDown"]] == ["b2", "a2"]
    assert matching(browser, "b1") == ["b1"]
    assert opened_by("Enter") == "b1"
    assert matching(browser, "a") == ["b2", "a2", "b1", "a1"]
    assert opened_by("ArrowDown") == "b2"
    # From the filter to the first heading, which Enter sorts by and then reverses.
    opened_by("Tab", "Tab", "Tab", "Enter", "Enter")
    assert names(browser) == ["b2", "b1", "a2", "a1"]
    assert opened_by("ArrowDown", "ArrowDown", "Enter") == "b1"


@pytest.mark.parametrize("width", [1400, 380])
def test_long_names_are_shown_whole(show, width):
    stem = "model.language_model.decoder.layers.{}.self_attention.query_key_value.lora_adapter.{}"
    errors = {stem.format(layer, end): 0.1 for layer in [1, 2] for end in "AB"}
    browser = show(tensorcmp.compare(*with_errors(errors)), width=width)
    assert names(browser) == list(errors)
    fits = "(element) => element.scrollWidth <= element.clientWidth"
    assert browser.evaluate(f"[...document.querySelectorAll('html, td.name, h2')].every({fits})")


def test_the_chart_labels_names_by_where_they_differ(show):
    name = "model.language_model.decoder.layers.{}.self_attention.query_key_value.output".format
    browser = show(tensorcmp.compare(*with_errors({name(k): 0.1 for k in range(2)})))
    labels = browser.texts(".layers text[text-anchor=middle]")
    assert labels == [f"…decoder.layers.{k}.self_…" for k in range(2)]


def test_the_worst_element_is_marked_and_a_tap_keeps_its_tooltip(show):
    expected = normal(300, 500)
    actual = expected + 1
    actual[123, 456] += 1
    browser = show(tensorcmp.compare(actual, expected))
    assert "worst [123, 456]" in browser.texts(".heat-map .key")
    browser.point_at(".heat-map .sights")
    assert tooltip(browser)[0] == "[123, 456] mismatch"
    browser.point_at("h1")
    assert tooltip(browser) == []
    browser.tap(".heat-map .sights")
    assert tooltip(browser)[0] == "[123, 456] mismatch"
    browser.tap("h1")
    assert tooltip(browser) == []


def test_the_filter_knows_the_words_of_the_page(show):
    actual, expected = with_errors({"t1": 0, "t2": 1e-6, "t3": 0.5})
    actual |= {"t4": normal(2), "t5": normal(2), "t7": np.zeros(3)}
    expected |= {"t4": normal(3), "t6": normal(2), "t7": np.zeros(3)}
    browser = show(tensorcmp.compare(actual, expected))
    for words, found in {
        "identical": "17",
        "close": "2",
        "Different": "34",
        "unpaired": "56",
        "warning": "7",
        "finding": "3",
        "shape mismatch": "4",
        "failing [2]": "456",
        "ff": "",
    }.items():
        assert matching(browser, words) == [f"t{k}" for k in found], words
        assert (browser.box(".no-match")["height"] > 0) == (found == "")
    assert matching(browser, "<b>") == []
    assert browser.texts(".no-match:not([hidden])") == ["No tensor matches “<b>”."]


def test_the_table_fills_a_tall_window(show):
    report = tensorcmp.compare(*with_errors({f"h.{k}": 1e-6 for k in range(300)}))
    for height in [900, 2000]:
        assert height - 200 < show(report, height=height).box("main")["height"] <= height


def test_the_page_names_the_inputs_and_what_was_not_compared(show, tmp_path):
    folders = [tmp_path / "run <a>", tmp_path / "run b"]
    for folder in folders:
        folder.mkdir()
        np.save(folder / "y.npy", normal(4))
    (folders[0] / "README.md").write_text("Notes")
    browser = show(tensorcmp.compare(*folders))
    assert browser.texts(".inputs *") == ["actual", str(folders[0]), "expected", str(folders[1])]
    assert browser.texts(".not-compared dd") == ["README.md it is documentation (in actual)"]

    for k in range(6):
        (folders[1] / f"{k}.log").write_text("Done")
    (folders[1] / "y.zst").write_bytes(b"\1\2")
    browser = show(tensorcmp.compare(*folders, ignore="*.zst"))
    assert browser.texts(".not-compared summary") == ["and 4 more"]
    assert len(browser.texts(".not-compared code")) == 7
    assert show(tensorcmp.compare(1.0, 1.0)).texts(".inputs") == []


def test_settings_and_unknown_files_show_their_cause(show, tmp_path):
    for side, value in [("a", 1), ("e", 2)]:
        (tmp_path / side).mkdir()
        (tmp_path / side / "out.zst").write_bytes(bytes([1, value]))
        # One u32 setting, and one f32 tensor of one element.
        gguf = struct.pack("<4sIQQ", b"GGUF", 3, 1, 1)
        gguf += struct.pack("<Q17sII", 17, b"llama.block_count", 4, value)
        gguf += struct.pack("<Q1sIQIQ", 1, b"w", 1, 1, 0, 0)
        (tmp_path / side / "m.gguf").write_bytes(gguf.ljust(96, b"\0") + struct.pack("<f", 1))
    command = [sys.executable, "-m", "tensorcmp", "a", "e", "-q", "--html", "out.html"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 2
    browser = show((tmp_path / "out.html").read_text(encoding="utf-8"))
    assert matching(browser, "could not be compared") == ["out.zst"]
    assert "the two differ from byte 1" in browser.texts(".cause")[0]
    browser.press("Enter")
    assert browser.texts(".detail header *") == ["out.zst", "error"]
    [setting] = matching(browser, "different")
    assert setting.endswith("llama.block_count")
    browser.press("Enter")
    assert browser.texts(".detail :is(header *, dd)") == [setting, "fail", "1 against 2"]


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
        assert browser.texts("main > header .badge")[0] == word
        assert browser.texts(".inputs dd") == ["a.npy", other]
    assert browser.texts(".notes dd")[0].startswith("no.npy: ")
