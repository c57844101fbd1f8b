"""A report's JSON as typed attributes."""

import copy
import dataclasses
import json
import math
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import tensorcmp
from tensorcmp import _report_fields as fields
from tensorcmp import compare

DEFINITIONS = json.loads((Path(__file__).parents[2] / "docs/schema.json").read_text())["$defs"]
RAMP = np.arange(1, 1025, dtype=np.float32).reshape(32, 32)


@pytest.fixture
def report():
    actual = {"dk": RAMP.copy(), "dq": 2 * RAMP, "nan": RAMP[0], "zeros": np.zeros(2)}
    return compare(actual, {"dk": RAMP, "dq": RAMP, "nan": RAMP, "zeros": np.zeros(2)})


@pytest.mark.parametrize(
    ("name", "kind"),
    {
        "tensor": fields.TensorReport,
        "criterion": fields.CriterionReport,
        "metrics": fields.Metrics,
        "non_finite": fields.NonFinite,
        "worst_element": fields.WorstElement,
        "finding": fields.Finding,
        "summary": fields.Summary,
        "not_compared": fields.NotCompared,
        **dict.fromkeys(["warning", "suggestion", "error"], fields.Remark),
    }.items(),
)
def test_each_part_has_the_keys_of_the_schema(name, kind):
    assert [field.name for field in dataclasses.fields(kind)] == list(
        DEFINITIONS[name]["properties"]
    )


def test_the_report_has_the_keys_of_the_schema():
    properties = {k for k, x in vars(tensorcmp.Report).items() if isinstance(x, property)}
    assert properties - {"passed"} == set(DEFINITIONS["report"]["properties"]) - {"schema"}


def test_attributes_have_the_values_of_the_json(report):
    assert (report.verdict, report.error, report.differing_inputs) == ("fail", None, ())
    assert dataclasses.asdict(report.summary) == report.to_dict()["summary"]
    dq = report["dq"]
    assert (dq.shape, dq.compared, dq.metrics.rel_l2) == ((32, 32), 1024, 1.0)
    assert dq.findings[0].code == "scaled"
    assert dq.findings[0].evidence.factor == dq.findings[0].evidence["factor"] == 2
    assert dq.criteria[0].params == report.to_dict()["tensors"][1]["criteria"][0]["params"]
    assert dq.criteria[0].margin > 1 and report["dk"].criteria[0].margin == 0
    assert RAMP[dq.worst[0].index] == dq.worst[0].expected == 1024
    assert report["zeros"].warnings[0].code == "all_zero"
    short = report["nan"]
    assert (short.name, short.metrics, short.compared) == ("nan", None, None)
    assert (short.verdict, short.expected_shape) == ("shape_mismatch", (32, 32))
    assert compare({"m.x": 1, "m.y": 2}, {"x": 1, "y": 2}).suggestions[0].code == "prefix"


def test_numbers_that_json_lacks_come_back():
    tensor = compare([math.nan, -math.inf, 1.0], [1.0, 1.0, 0.0], criterion="exact")[0]
    assert math.isnan(tensor.worst[0].actual) and tensor.worst[1].actual == -math.inf
    assert tensor.metrics.max_rel_error == tensor.criteria[0].margin == math.inf
    assert compare(np.uint64(2**64 - 1), np.uint64(0))[0].metrics.max_abs_error == 2**64 - 1

    value = complex(math.inf, 2)
    tensor = compare(np.complex64([[value]]), np.complex64([[1j]]), criterion="xla")[0]
    first = tensor.criteria[0].figures.first_mismatches[0]
    assert (tensor.worst[0].actual, tensor.worst[0].expected) == (value, 1j)
    assert (first.actual, first.expected, first.index) == (value, 1j, (0, 0))
    tensor = compare(np.complex64(1), np.complex64(1), criterion="cutlass:epsilon=0.5+0.25j")[0]
    assert tensor.criteria[0].params.epsilon == 0.5 + 0.25j


def test_a_tensor_is_found_by_name_or_position(report):
    assert report["dq"] is report[1] is report[np.int8(-3)] is report.tensors[1]
    assert "dq" in report and "dv" not in report and tuple(report) == report.tensors
    with pytest.raises(KeyError, match="did you mean 'zeros'"):
        report["zero"]
    with pytest.raises(KeyError, match=re.escape("report[0]")):
        compare(1, 1)["x"]
    with pytest.raises(IndexError):
        report[4]
    with pytest.raises(AttributeError, match="only: rtol"):
        _ = report["dq"].criteria[0].params.rotl


def test_truth_is_the_verdict(report):
    assert not report and not report["dq"] and report["dk"] and compare(1, 1)
    assert not hasattr(report, "__len__")


def test_it_is_frozen(report):
    tensor = report["dq"]
    for owner, name in [(report, "tensors"), (tensor, "name"), (tensor.criteria[0].params, "rtol")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, None)
    with pytest.raises(TypeError):
        tensor.criteria[0].params["rtol"] = 1
    report.to_dict()["summary"]["different"] = 0
    assert report.summary.different == 2


def test_the_json_is_read_once_and_only_on_demand(report, monkeypatch):
    calls, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda text: calls.append(text) or loads(text))
    assert not report and str(report) and calls == []
    assert report.summary is report.summary and report.tensors is report.tensors
    assert len(calls) == 1


def test_it_survives_pickling(report):
    for copied in (pickle.loads(pickle.dumps(report)), copy.deepcopy(report)):
        assert (copied.tensors, copied.summary) == (report.tensors, report.summary)
    assert pickle.loads(pickle.dumps(report["dq"])) == report["dq"]
