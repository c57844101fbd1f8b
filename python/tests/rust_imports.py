"""Which files of a Rust crate use each other's items, through any re-exports."""

import re

USE = re.compile(r"^\s*(pub(?:\([\w: ]+\))? )?use ([^;]+);", re.MULTILINE)
ITEM = re.compile(
    r"^(?:\s*pub(?:\(\w+\))? )?(?:const |unsafe )?(?:struct|enum|trait|fn|const|static|type) (\w+)",
    re.MULTILINE,
)
MACRO = re.compile(r"macro_rules! (\w+)")


def paths_in(tree, prefix=()):
    """Each path in what follows a `use`, with the name that it gets."""
    head, brace, rest = tree.partition("{")
    head, _, alias = head.partition(" as ")
    prefix = (*prefix, *re.findall(r"\w+|\*", head))
    if not brace:
        path = prefix[:-1] if prefix[-1] == "self" else prefix
        yield alias.strip() or path[-1], path
        return
    depth, start, inner = 0, 0, rest[: rest.rindex("}")] + ","
    for end, mark in enumerate(inner):
        depth += (mark == "{") - (mark == "}")
        if mark == "," and depth == 0:
            yield from paths_in(inner[start:end], prefix) if inner[start:end].strip() else ()
            start = end + 1


class Crate:
    """Modules are tuples of names, and the root is the empty one."""

    def __init__(self, source):
        self.code = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            if parts[-1] not in ("tests", "main"):
                code = re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]
                self.code[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = code
        self.items = {
            own: {*ITEM.findall(code), *MACRO.findall(code)} for own, code in self.code.items()
        }
        self.uses = {
            own: [
                (bool(public), *named)
                for public, tree in USE.findall(code)
                for named in paths_in(tree)
            ]
            for own, code in self.code.items()
        }

    def find(self, module, path, seen=frozenset()):
        """The module that defines what a path names, and whether that is the module itself."""
        if not path:
            return module, True
        name, rest = path[0], path[1:]
        inner = {"crate": (), "self": module, "super": module[:-1]}.get(name, (*module, name))
        if inner in self.code:
            return self.find(inner, rest, seen)
        if name in self.items[module]:
            return module, False
        if (module, name) not in seen:
            for _, own, source in self.uses[module]:
                longer = (*source, *rest) if own == name else (*source[:-1], *path)
                if own in (name, "*") and (
                    found := self.find(module, longer, seen | {(module, name)})
                ):
                    return found
        return None

    def imports(self, module):
        """Neither declaring a module nor passing its items on is a use of it."""
        body = USE.sub("", self.code[module])
        paths = [path for public, name, path in self.uses[module] if not public and name != "*"]
        paths += [
            tuple(path.split("::")) for path in re.findall(r"(?<![.:\w])[a-z_]+(?:::\w+)+", body)
        ]
        paths += [(name,) for name in set(re.findall(r"(?<![.:\w])\w+(?=[(!])|\b[A-Z]\w+", body))]
        found = filter(None, (self.find(module, path) for path in paths))
        return {home for home, is_module in found if not is_module} - {module}
