"""Times `--pair content` against the rules that it saves, in seconds of CPU. Linux only.

    python python/benchmarks/pairing.py target/release/tensorcmp [--gib 4]

It writes each pair of files to a temporary folder.
"""

import argparse
import itertools
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

Tensors = dict[str, NDArray[np.float32]]
Port = Callable[[Tensors], Tensors]
ROUNDS = 5


def model(layers: int, width: int) -> Tensors:
    """Each layer has ten tensors."""
    random = np.random.default_rng(0)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(["q", "k", "v", "o"], (width, width))
    shapes |= {"gate": (2 * width, width), "up": (2 * width, width), "down": (width, 2 * width)}
    shapes |= dict.fromkeys(["first", "second", "bias"], (width,))
    each = itertools.product(range(layers), shapes.items())
    return {f"h.{n}.{name}": random.random(shape, np.float32) - 0.5 for n, (name, shape) in each}


def renamed(tensors: Tensors) -> Tensors:
    return {f"port/{name}/w": tensor for name, tensor in tensors.items()}


def fused_and_transposed(tensors: Tensors) -> Tensors:
    rest = dict(tensors)
    for layer in {name.rpartition(".")[0] for name in tensors}:
        rest[f"{layer}.qkv"] = np.concatenate([rest.pop(f"{layer}.{name}") for name in "qkv"])
    return renamed({name: np.ascontiguousarray(tensor.T) for name, tensor in rest.items()})


def unrelated_names(tensors: Tensors) -> Tensors:
    words = ("".join(letters) for letters in itertools.product("abcdefghij", repeat=5))
    return dict(zip(words, tensors.values(), strict=False))


def seconds(*command: object) -> float:
    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([str(word) for word in command], stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(ROUNDS))


def times(command: str, tensors: Tensors, port: Port) -> tuple[float, float]:
    """With the search, and with the saved rules."""
    with tempfile.TemporaryDirectory() as folder:
        actual, expected, rules = (Path(folder, name) for name in ("a", "e", "rules.toml"))
        save_file(port(tensors), actual)
        save_file(tensors, expected)
        searching = seconds(command, actual, expected, "--pair", "content", "--save-config", rules)
        return searching, seconds(command, actual, expected, "--config", rules)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command")
    parser.add_argument("--gib", type=float, default=4)
    options = parser.parse_args()
    for port in (renamed, fused_and_transposed, unrelated_names):
        few, many = (times(options.command, model(n, 32), port)[0] for n in (100, 1000))
        print(f"{port.__name__}: 10,000 tensors take {many / few:.1f} times 1,000 ({many:.2f} s)")
    large = model(32, 64 * round((options.gib * 2**30 / 32 / 40) ** 0.5 / 64))
    size = sum(tensor.nbytes for tensor in large.values()) / 2**30
    for port in (renamed, fused_and_transposed):
        searching, told = times(options.command, large, port)
        added = searching / told - 1
        print(f"{port.__name__}: the search adds {added:.0%} to {told:.2f} s for {size:.1f} GiB")


if __name__ == "__main__":
    main()
