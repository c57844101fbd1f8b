"""Files whose tensors are dealt out to a client's workers."""

import os
from collections.abc import Sequence
from typing import Any

from tensorcmp._arrays import _is_instance
from tensorcmp._dask import tasks
from tensorcmp._files import File

__tracebackhide__ = True

#: Several for each thread even out the load, and keep small what is lost with a worker.
_BATCHES_PER_THREAD = 4


def is_client(value: Any) -> bool:
    return _is_instance(value, "distributed", "Client")


class Dealer:
    """The engine calls this once it has paired the names."""

    def __init__(self, recipe: tasks.Recipe, client: Any, files: Sequence[File]) -> None:
        # A worker has a working directory of its own.
        sent = [(os.path.join(os.getcwd(), file.path), file.description) for file in files]
        self.client, self.task = client, tasks.task(tasks.compare_batch, recipe, sent)

    def batches(self) -> int:
        # A cluster that scales on demand has no workers until it has work.
        return _BATCHES_PER_THREAD * max(4, int(sum(self.client.nthreads().values())))

    def deal(self, orders: Sequence[bytes]) -> list[bytes]:
        name = f"tensorcmp-compare-{os.urandom(16).hex()}"
        graph = {(name, k): (self.task, order) for k, order in enumerate(orders)}
        return list(self.client.get(graph, list(graph))) if graph else []
