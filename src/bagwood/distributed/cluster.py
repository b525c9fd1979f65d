"""Reach a cluster, and send things to it so that they outlive any one worker."""

import contextlib
import functools
import uuid
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import dask
from dask.delayed import Delayed
from distributed import Client, Future, get_client

_SECONDS_TO_CONNECT = 5


def connect(address: str) -> Client:
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"The Dask scheduler at {address} cannot be reached. Check that it is running, and that its "
            "address has the form tcp://HOST:PORT."
        ) from error


def current_client(client: object) -> Client:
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


def count_threads(client: Client) -> int:
    """How many tasks the cluster runs at once."""
    n_threads = sum(client.nthreads().values())
    if not n_threads:
        warnings.warn("The Dask cluster has no workers yet. The fit waits for one.", stacklevel=2)
    return max(n_threads, 1)


def _identity(value: Any) -> Any:
    return value


@contextlib.contextmanager
def allowing_large_graphs() -> Iterator[None]:
    """Dask warns of large graphs, and advises scattering. But scattered data dies with its workers."""
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        yield


def send(client: Client, value: Any) -> Future:
    """A future of the value. A worker fetches it once, and the scheduler can always supply it again."""
    with allowing_large_graphs():
        return client.submit(functools.partial(_identity, value), key=f"bagwood-send-{uuid.uuid4().hex}")


@contextlib.contextmanager
def releasing_on_error(client: Client) -> Iterator[list[Future]]:
    """A list for futures. A traceback would keep them alive, and the workers busy with a failed fit."""
    futures: list[Future] = []
    try:
        yield futures
    except BaseException:
        if client.status == "running":
            # `cancel` would follow tasks that have no future, at which the scheduler drops the client.
            for future in futures:
                future.release()
        raise


class TaskGroup:
    """Starts tasks, and adds their futures to the list from `releasing_on_error`."""

    def __init__(self, client: Client, futures: list[Future]) -> None:
        self.client = client
        self.n_threads = count_threads(client)
        self._futures = futures

    def send(self, value: Any) -> Future:
        self._futures.append(send(self.client, value))
        return self._futures[-1]

    def submit(self, task: Callable[..., Any], *arguments: Any, **keywords: Any) -> Future:
        self._futures.append(self.client.submit(task, *arguments, **keywords, pure=False))
        return self._futures[-1]

    def compute(self, delayed: list[Delayed]) -> list[Future]:
        futures = self.client.compute(delayed)
        self._futures += futures
        return futures
