"""Whole models: pairing, baselines and reports."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import save_file

import tensorcmp
from tensorcmp import allclose, assert_close, compare
from tensorcmp.criteria import Baseline

W = np.arange(6.0).reshape(2, 3)


def test_keywords_choose_and_pair_leaves():
    actual, expected = {"model": {"w": W, "step": 1}}, {"w": W, "step": 2}
    assert r"--rename '^model\.='" in str(compare(actual, expected))
    for rename in ({r"^model\.": ""}, r"^model\.=", ["model=m", r"m\.(.*)=\1"]):
        assert not allclose(actual, expected, rename=rename)
        assert allclose(actual, expected, rename=rename, only="w")
        assert_close(actual, expected, rename=rename, ignore=["step"])
    for keywords in ({"only": "x"}, {"only": []}, {"ignore": "*"}, {"rename": "x"}):
        with pytest.raises(ValueError):
            allclose(actual, expected, **keywords)


def test_a_rules_file_applies_to_containers_and_lone_arrays(tmp_path):
    config = tmp_path / "rules.toml"
    config.write_text("version = 1\n[[rule]]\nmatch = '*'\ntranspose = true")
    assert_close({"w": W.T}, {"w": W}, config=config)
    assert_close(W.T, W, config=str(config))
    with pytest.raises(OSError, match=r"absent\.toml"):
        compare(W, W, config=tmp_path / "absent.toml")


def test_a_baseline_takes_any_form_that_expected_does(tmp_path):
    trusted, path = W * 1.01, tmp_path / "trusted.safetensors"
    save_file({"w": trusted}, path)
    for wrap, baseline in [(np.array, trusted), (np.array, path), (lambda w: {"w": w}, path)]:
        assert_close(wrap(W * 1.019), wrap(W), baseline=baseline)
        assert not compare(wrap(W * 1.021), wrap(W), baseline=baseline)
        assert allclose(wrap(W * 1.021), wrap(W), baseline=baseline, criterion=Baseline(factor=3))
    for function in (compare, tensorcmp.isclose):
        with pytest.raises(ValueError, match="needs a baseline"):
            function(W, W, criterion="baseline")


def test_many_failures_print_on_one_screen():
    report = compare({f"w{k}": 0.0 for k in range(500)}, {f"w{k}": 1.0 for k in range(500)})
    assert len(str(report).splitlines()) <= 30


def test_junit_is_well_formed_whatever_the_names():
    name = '<a b="c">&amp;]]>\n\ud7ff'
    actual = {name: 1.0, "\x00\x1b\uffff": 1.0, "same": 1.0}
    report = compare(actual, {name: 2.0, "same": 1.0})
    suite = ElementTree.fromstring(pickle.loads(pickle.dumps(report)).to_junit())[0]
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "2", "0"]
    kinds = {case.get("name"): [x.get("type") for x in case] for case in suite.iter("testcase")}
    assert kinds == {name: ["fail"], r"\u{0}\u{1b}\u{ffff}": ["unexpected"], "same": []}
