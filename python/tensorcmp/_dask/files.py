"""Files whose tensors are compared in batches by a client's workers."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tensorcmp._dask import check_client, tasks
from tensorcmp._files import File
from tensorcmp._inputs import operands, read
from tensorcmp._native import Goal, Link, Options, run

__tracebackhide__ = True

#: Several for each thread even out the load, and keep small what is lost with a worker.
_BATCHES_PER_THREAD = 4


def run_on_files(options: Options, values: Mapping[str, Any], goal: Goal, client: Any) -> Any:
    check_client(client)
    if others := [role for role, value in values.items() if not isinstance(value, File)]:
        raise ValueError(
            "client needs a Dask array among the inputs, or paths for all of them, "
            f"but {others[0]} is no path"
        )
    link = Link(BatchRunner(options.checks, client, values), runs_batches=True)
    return run(options, operands(read(values), by_name=True), goal, link)


class BatchRunner:
    """The engine calls this once it has paired the names."""

    def __init__(self, checks: tasks.Checks, client: Any, files: Mapping[str, File]) -> None:
        # A worker has a working directory of its own.
        here = os.getcwd()
        sent = {role: (os.path.join(here, f.path), f.description) for role, f in files.items()}
        self.client, self.task = client, tasks.task(tasks.compare_batch, checks, sent)

    def batches(self) -> int:
        # A cluster that scales on demand has no workers until it has work.
        return _BATCHES_PER_THREAD * max(4, int(sum(self.client.nthreads().values())))

    def run_batches(self, requests: Sequence[bytes]) -> list[bytes]:
        name = f"tensorcmp-compare-{os.urandom(16).hex()}"
        graph = {(name, k): (self.task, request) for k, request in enumerate(requests)}
        return list(self.client.get(graph, list(graph))) if graph else []
