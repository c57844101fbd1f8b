"""The library's modules depend on each other in the order that ARCHITECTURE.md gives."""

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
