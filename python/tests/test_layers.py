"""Files depend on each other in one direction, as ARCHITECTURE.md says."""

import ast
import graphlib
import re
from pathlib import Path

import pytest
from rust_imports import Crate

ROOT = Path(__file__).parents[2]
LIBRARY = Crate(ROOT / "crates/tensorcmp/src")


def test_imports_are_traced_to_the_file_that_defines_them():
    assert {("operands",), ("scan", "pair"), ("criteria", "allclose")} <= LIBRARY.imports(
        ("extras",)
    )
    assert ("criteria", "parts") in LIBRARY.imports(("criteria", "paddle"))


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "crates").iterdir()))
def test_no_rust_files_import_each_other(name):
    crate = Crate(ROOT / "crates" / name / "src")
    graphlib.TopologicalSorter({module: crate.imports(module) for module in crate.code}).prepare()


def test_no_python_files_import_each_other():
    def module(path):
        return tuple(
            part
            for part in path.relative_to(ROOT / "python").with_suffix("").parts
            if part != "__init__"
        )

    def imports(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                start = path.parents[node.level - 1] if node.level else ROOT / "python"
                source = module(start.joinpath(*(node.module or "").split(".")))
                yield from (
                    (*source, name.name) if (*source, name.name) in files else source
                    for name in node.names
                )

    files = {module(path): path for path in (ROOT / "python/tensorcmp").rglob("*.py")}
    graph = {
        own: set(imports(path)) & set(files) - {own, ("tensorcmp",)} for own, path in files.items()
    }
    assert ("tensorcmp", "_report") in graph["tensorcmp", "_api"]
    graphlib.TopologicalSorter(graph).prepare()


def test_modules_use_only_the_layers_below_them():
    table = (ROOT / "ARCHITECTURE.md").read_text().split("| Module | Job |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| (.*?) \|", table, re.MULTILINE)
    layer = {name: k for k, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    uses = {
        (user[0], used[0])
        for user in LIBRARY.code
        if user
        for used in LIBRARY.imports(user)
        if used
    }
    assert {(user, used) for user, used in uses if layer[used] > layer[user]} == set()


def test_the_baseline_is_named_only_by_its_rules_its_role_and_the_front_end():
    unquoted = {module: re.sub(r'"(.|\\\n)*"', "", code) for module, code in LIBRARY.code.items()}
    naming = {module for module, code in unquoted.items() if "baseline" in code.lower()}
    assert {module[:2] for module in naming} <= {
        ("criteria",),
        ("criteria", "criterion"),
        ("criteria", "baseline"),
        ("criteria", "logits"),
        ("operands",),
        ("comparison",),
    }
