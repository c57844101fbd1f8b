"""The published schema, held to real output: neither has a key that the other lacks."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

import tensorcmp

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)
FIXTURES = ROOT / "crates/tensorcmp-io/tests/fixtures"
METRICS = SCHEMA["$defs"]["metrics"]["properties"]

# Their keys are the parameters of a criterion, and the evidence of a finding.
FREE_FORM = {"params", "evidence"}


def command(*arguments):
    program = [sys.executable, "-m", "tensorcmp", *arguments, "--json"]
    return json.loads(subprocess.run(program, capture_output=True, check=False).stdout)


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    ramp = np.arange(1, 1025, dtype=np.float32).reshape(32, 32)
    holed = np.where(ramp > 992, 0, ramp)
    special = np.float32([np.nan, np.inf, -np.inf, 1])
    np.savez(folder / "partly.npz", x=special, z=ramp * 1j, none=np.ones(0), text=np.array("text"))
    (folder / "rules.toml").write_text("version = 1\n[[rule]]\nmatch = 'x'\ncriterion = 'exact'")
    capture = FIXTURES / "capture-1.safetensors"
    actual = {"x": ramp, "short": ramp[0], "extra": special, "model.y": 1.0}
    expected = {"x": ramp, "short": ramp, "missing": holed, "y": 1.0}
    bounds = ",".join(f"{name if name.startswith('max_') else 'max_' + name}=1" for name in METRICS)
    criteria = ["auto", "xla", "onednn", "onednn:norm=true", "migraphx", f"metric:{bounds}"]
    pairs = [(ramp, ramp), (holed, ramp), (special, ramp[0, :4]), (ramp[:0], ramp[:0])]
    reports = [tensorcmp.compare(*pair, criterion=criteria) for pair in pairs] + [
        tensorcmp.compare(holed * 1j, ramp * 1j, criterion=["auto", "xla"]),
        tensorcmp.compare(np.uint64(2**64 - 1), np.uint64(0)),
        tensorcmp.compare(holed, ramp, baseline=ramp + 1),
        tensorcmp.compare(holed, ramp, where=ramp[:, 0] > 100, allow=0.01),
        tensorcmp.compare(ramp, ramp + 1, before=ramp.copy()),
        tensorcmp.compare(holed, ramp, atol=ramp[0]),
        tensorcmp.compare((ramp * 1.0004).astype(np.float16), ramp),
        tensorcmp.compare(np.where(ramp % 32 == 0, 1.0001, 1).astype(np.float32), ramp**0 + 1e-5),
        tensorcmp.compare(FIXTURES / "quantised.gguf", FIXTURES / "quantised.gguf"),
        tensorcmp.compare(tensorcmp.Tensor.quantized(np.int16(ramp // 3), 3.0), ramp + 0.6),
        tensorcmp.compare(holed, ramp, criterion="logits", baseline=ramp + 1),
        tensorcmp.compare([0], [1], scores=ramp[0]),
        tensorcmp.compare(actual, expected, config=folder / "rules.toml"),
        tensorcmp.compare({"a": ramp.T, "b": ramp[0]}, {"x": ramp, "y": -ramp[0]}, pair="content"),
        tensorcmp.compare([{"x": ramp}, {"x": holed}], {"x": ramp}, ranks=True),
        tensorcmp.compare({"z": 1.0, "a": 1.0}, capture),
    ]
    return [report.to_dict() for report in reports] + [
        command(folder / "partly.npz", folder / "partly.npz"),
        command(folder / "absent.npy", capture),
        command("--unknown"),
        command("inspect", folder / "partly.npz"),
        command("inspect", FIXTURES / "nodes.onnx"),
        command(FIXTURES / "nodes.onnx", FIXTURES / "nodes.onnx"),
        command("inspect", folder / "absent.npy"),
        command("criteria"),
    ]


def applicable(schema, value):
    """The schema, and those that it leads to for this value."""
    yield schema
    fits = lambda part: VALIDATOR.evolve(schema=part).is_valid(value)
    parts = [part for part in schema.get("anyOf", []) + schema.get("oneOf", []) if fits(part)]
    parts += [part["then"] for part in schema.get("allOf", []) if fits(part["if"])]
    if "$ref" in schema:
        parts.append(SCHEMA["$defs"][schema["$ref"].removeprefix("#/$defs/")])
    for part in parts:
        yield from applicable(part, value)


def shown(schemas, value):
    """Each key of the value, with the identity of the `properties` that declares it."""
    schemas = [part for schema in schemas for part in applicable(schema, value)]
    if isinstance(value, list):
        for item in value:
            yield from shown([schema["items"] for schema in schemas if "items" in schema], item)
    elif isinstance(value, dict):
        for key, item in value.items():
            homes = [s["properties"] for s in schemas if key in s.get("properties", {})]
            assert homes, f"the schema lacks {key}"
            yield from ((id(home), key) for home in homes)
            if not (key in FREE_FORM and isinstance(item, dict)):
                yield from shown([home[key] for home in homes], item)


def declared(schema):
    if isinstance(schema, dict):
        yield from ((id(schema["properties"]), key) for key in schema.get("properties", ()))
        schema = [part for keyword, part in schema.items() if keyword != "if"]
    for part in schema if isinstance(schema, list) else ():
        yield from declared(part)


def test_every_shape_of_output_is_valid(outputs):
    Draft202012Validator.check_schema(SCHEMA)
    for output in outputs:
        VALIDATOR.validate(output)
    verdicts = {tensor.get("verdict") for o in outputs for tensor in o.get("tensors", ())}
    assert verdicts == {None, *SCHEMA["$defs"]["tensor"]["properties"]["verdict"]["enum"]}
    assert not VALIDATOR.is_valid({**outputs[0], "verdict": "passed"})


def test_the_schema_has_just_the_keys_that_output_shows(outputs):
    seen = {key for output in outputs for key in shown([SCHEMA], output)}
    assert [key for home, key in declared(SCHEMA) if (home, key) not in seen] == []


def test_the_stored_report_and_the_manuals_example_are_valid():
    stored = ROOT / "crates/tensorcmp-cli/tests/report-schema-1.json"
    (example,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/command.md").read_text(), re.DOTALL)
    for text in (stored.read_text(), example):
        VALIDATOR.validate(json.loads(text))


@pytest.mark.parametrize(
    ("kind", "page", "heading"),
    [
        ("finding", "diagnosis", "## Findings"),
        ("warning", "diagnosis", "## Warnings"),
        ("suggestion", "models", "### Suggestions"),
    ],
)
def test_the_schema_lists_the_codes_that_the_manual_does(kind, page, heading):
    section = (ROOT / f"docs/{page}.md").read_text().split(f"\n{heading}\n")[1].split("\n#")[0]
    codes = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)
    assert sorted(codes) == sorted(SCHEMA["$defs"][kind]["properties"]["code"]["examples"])
