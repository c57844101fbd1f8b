"""What travels when a cluster compares: run it with no arguments.

Two worker processes hold two f32 arrays of 512 MiB each, chunk beside chunk. The bytes are Dask's
own counts of what workers send to each other, and the sizes of the results that reach the client.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from safetensors.numpy import save_file

import tensorcmp

SHAPE = (16384, 8192)


class Meter:
    """Counts the graphs that a client runs, and the bytes that they give."""

    def __init__(self, client: Any) -> None:
        self.client, self.graphs, self.received = client, 0, 0
        self.get, client.get = client.get, self.counting

    def counting(self, *arguments: Any, **options: Any) -> Any:
        results = self.get(*arguments, **options)
        self.graphs, self.received = self.graphs + 1, self.received + size(results)
        return results

    def moved(self) -> int:
        counts = self.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return int(sum(counts.values()))

    def show(self, title: str, call: Callable[..., Any], *inputs: Any) -> None:
        self.graphs, self.received, before = 0, 0, self.moved()
        passed = bool(call(*inputs, client=self.client))
        moved = (self.moved() - before) / 2**20
        print(f"| {title} | {passed} | {self.graphs} | {self.received / 1024:.0f} | {moved:.1f} |")


def size(results: Any) -> int:
    return len(results) if isinstance(results, bytes) else sum(map(size, results))


def arrays(meter: Meter, title: str, chunks: tuple[int, int]) -> None:
    expected = da.random.default_rng(0).standard_normal(SHAPE, chunks=chunks).astype(np.float32)
    expected = meter.client.persist(expected)
    wait(expected)
    for gain in (1.000001, 1.05):
        actual = meter.client.persist(expected * np.float32(gain))
        wait(actual)
        for call in (tensorcmp.allclose, tensorcmp.compare):
            meter.show(f"{title}, {call.__name__}", call, actual, expected)


def files(meter: Meter, folder: Path) -> None:
    weights = np.random.default_rng(0).standard_normal((2048, 1024), np.float32)
    for name, gain in [("actual", 1.05), ("expected", 1)]:
        tensors = dict.fromkeys(map(str, range(64)), weights * np.float32(gain))
        save_file(tensors, folder / name)
    meter.show("64 tensors in files", tensorcmp.compare, folder / "actual", folder / "expected")


def main() -> None:
    options: dict[str, Any] = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "threads_per_worker": 1,
    }
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        meter = Meter(client)
        print("| Case | Passed | Graphs | KiB to the client | MiB between workers |")
        arrays(meter, "2,000 rows a chunk", (2000, 8192))
        arrays(meter, "4,096 by 4,096", (4096, 4096))
        with tempfile.TemporaryDirectory() as folder:
            files(meter, Path(folder))


if __name__ == "__main__":
    main()
