"""Reach a cluster, and send things to it so that they outlive any one worker."""

import contextlib
import functools
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

import dask
from distributed import Client, get_client

_SECONDS_TO_CONNECT = 5


def connect(address: str) -> Any:
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"The Dask scheduler at {address} cannot be reached. Check that it is running, and that its "
            "address has the form tcp://HOST:PORT."
        ) from error


def current_client(client: Any) -> Any:
    if client is None:
        try:
            client = get_client()
        except ValueError:
            raise ValueError(
                "There is no Dask client. Start one with dask.distributed.Client(), or pass client=."
            ) from None
    if not isinstance(client, Client):
        raise TypeError(
            f"client must be a dask.distributed.Client, such as Client(address), but is {client!r}."
        )
    if client.status != "running":
        raise ConnectionError(f"The Dask client is {client.status}, and reaches no scheduler. Start another.")
    return client


def count_slots(client: Any) -> int:
    """How many tasks the cluster runs at once."""
    if not (n_threads := sum(client.nthreads().values())):
        warnings.warn("The Dask cluster has no workers yet. The fit waits for one.", stacklevel=2)
    return max(n_threads, 1)


def _itself(value: Any) -> Any:
    return value


@contextlib.contextmanager
def sending_much() -> Iterator[None]:
    """Dask warns of large graphs, and advises scattering. But scattered data dies with its workers."""
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        yield


def send(client: Any, value: Any) -> Any:
    """A future of the value. A worker fetches it once, and the scheduler can always supply it again."""
    with sending_much():
        return client.submit(functools.partial(_itself, value), key=f"bagwood-send-{uuid.uuid4().hex}")


@contextlib.contextmanager
def cancelling(client: Any) -> Iterator[list[Any]]:
    """A list for futures. A traceback would keep them alive, and the workers at a fit that has failed."""
    futures: list[Any] = []
    try:
        yield futures
    except BaseException:
        if client.status == "running":
            # `cancel` would follow tasks that have no future, at which the scheduler drops the client.
            for future in futures:
                future.release()
        raise
