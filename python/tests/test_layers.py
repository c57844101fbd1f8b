"""Modules depend on each other in one direction, as ARCHITECTURE.md says."""

import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "crates/tensorcmp/src"


def names_from_the_root(code):
    """The first name of each path that starts at `crate`, in a list of imports too."""
    code = re.sub(r"//.*", "", code).split("#[cfg(test)]\nmod tests {")[0]
    yield from re.findall(r"crate::(\w+)", code)
    for imports in re.findall(r"crate::\{(.*?)\};", code, re.DOTALL):
        while "{" in imports:
            imports = re.sub(r"\{[^{}]*\}", "", imports)
        yield from re.findall(r"(?:^|,)\s*(\w+)", imports)


def test_dependencies_point_one_way():
    table = (ROOT / "ARCHITECTURE.md").read_text().split("| Module | Job |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| (.*?) \|", table, re.MULTILINE)
    layer = {name: k for k, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    exports = re.findall(r"pub use (\w+)::(.*?);", (SOURCE / "lib.rs").read_text(), re.DOTALL)
    home = {name: module for module, names in exports for name in re.findall(r"\w+", names)}
    upward = set()
    for path in SOURCE.rglob("*.rs"):
        if path.name not in ("lib.rs", "tests.rs"):
            user = Path(path.relative_to(SOURCE).parts[0]).stem
            used = {home.get(name, name) for name in names_from_the_root(path.read_text())}
            upward |= {(user, module) for module in used if layer.get(module, 0) > layer[user]}
    assert len(layer) > 10 and upward == set()


def paths_in(tree, prefix=()):
    """Each path in what follows a `use`."""
    head, brace, rest = tree.partition("{")
    prefix = (*prefix, *re.findall(r"\w+", head.split(" as ")[0]))
    if not brace:
        yield prefix
        return
    depth, start, inner = 0, 0, rest[: rest.rindex("}")] + ","
    for end, mark in enumerate(inner):
        depth += (mark == "{") - (mark == "}")
        if mark == "," and depth == 0:
            yield from paths_in(inner[start:end], prefix) if inner[start:end].strip() else ()
            start = end + 1


def imports_between_files(source):
    def module(path):
        parts = path.relative_to(source).with_suffix("").parts
        return parts[:-1] if parts[-1] in ("mod", "lib") else parts

    files = {module(path): path for path in source.rglob("*.rs")}
    for own, file in files.items():
        code = re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]
        trees = re.findall(r"\b(?:crate|super)::(?:\w+::)*(?:\w+|\{[^;]*\}(?=;))", code)
        used = {(*own, child) for child in re.findall(r"\bmod (\w+);", code)}
        for path in (path for tree in trees for path in paths_in(tree)):
            ups = path.count("super")
            path = (*own[:-ups], *path[ups:]) if ups else path[1:]
            used.add(next(path[:n] for n in range(len(path), -1, -1) if path[:n] in files))
        yield own, used - {own}


def test_the_readers_have_no_import_circle():
    imports = dict(imports_between_files(ROOT / "crates/tensorcmp-io/src"))
    assert {("context",), ("npy", "array")} <= imports["npy", "archive"]
    graphlib.TopologicalSorter(imports).prepare()
