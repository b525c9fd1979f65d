"""`--scheduler`: the options that it allows, and the connection to the Dask cluster."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

_METHODS_ON_DASK = "forest", "extra-trees", "bagging"


def check_cluster_options(
    data: Path, scheduler: str | None, method: str, report: Path | None, n_partitions: int | None
) -> None:
    if data.is_dir() and not scheduler:
        raise ValueError(f"{data} is a folder, which only a Dask cluster reads. Give a file, or --scheduler.")
    if scheduler and method not in _METHODS_ON_DASK:
        raise ValueError(f"--scheduler goes with --method {', '.join(_METHODS_ON_DASK)}, not with {method}.")
    if n_partitions and not data.is_dir():
        raise ValueError("--partitions goes with a folder of Parquet files. Leave it out for one file.")
    if report and data.is_dir():
        raise ValueError("--report needs the whole training table, which a folder never is. Leave it out.")


@contextlib.contextmanager
def connected(scheduler: str | None) -> Iterator["Client | None"]:
    """A client of the scheduler, or None without one."""
    if not scheduler:
        yield None
        return
    from bagwood.distributed.api import require_dask

    try:
        require_dask()
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from error
    from distributed import CancelledError, KilledWorker

    from bagwood.distributed.cluster import connect

    with connect(scheduler) as client:
        try:
            yield client
        except KilledWorker as error:
            raise ValueError(
                "Workers keep dying at one task, as when they run out of memory. Give them more, or fewer "
                "rows each."
            ) from error
        except CancelledError as error:
            raise ValueError(f"The scheduler at {scheduler} stopped before the fit was done.") from error
