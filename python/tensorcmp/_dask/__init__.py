"""Comparisons on Dask. Only a call with one of its arrays, or with a client, imports this."""

from typing import Any

from tensorcmp._arrays import is_instance

__tracebackhide__ = True


def is_client(value: Any) -> bool:
    return is_instance(value, "distributed", "Client")


def check_client(client: Any) -> None:
    if not is_client(client):
        raise TypeError(f"client must be a distributed.Client, not a {type(client).__name__}")
    if client.asynchronous:
        raise TypeError("client must not be asynchronous")
