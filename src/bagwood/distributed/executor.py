"""A table in memory: every worker gets the whole job, and fits batches of its members."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any

from distributed import LocalCluster
from sklearn.base import clone

from bagwood.distributed.cluster import cancelling, count_slots, send
from bagwood.models.ensemble.executor import Executor, FitJob
from bagwood.runtime.progress import progress_bar

# A batch is this share of the members left for each thread. Large ones first keep the tasks few, and small
# ones last let the workers finish together.
_SHARE_IN_A_BATCH = 1 / 3
_MOST_BATCHES_FOR_A_THREAD = 50
# Members times rows. The memory of a small batch serves the next, where a large one takes fresh pages.
_MOST_CELLS_IN_A_BATCH = 1_000_000


class _Resident:
    """A job as one worker holds it. The first task there ranks the table for all the others."""

    def __init__(self, job: FitJob) -> None:
        self._as_sent, self._lock = job, threading.Lock()
        self._ranked: FitJob | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Resident, (self._as_sent,)

    @property
    def job(self) -> FitJob:
        with self._lock:
            if self._ranked is None:
                job = self._as_sent
                self._ranked = dataclasses.replace(job, ranks=job.model._rank(job.table))
            return self._ranked


def _fit_members(members: range, resident: _Resident) -> Any:
    return resident.job.fit(members)


def divide(members: range, n_threads: int, n_rows: int) -> list[range]:
    batches, least = [], max(1, len(members) // (n_threads * _MOST_BATCHES_FOR_A_THREAD))
    while members:
        size = max(
            least, min(int(len(members) / n_threads * _SHARE_IN_A_BATCH), _MOST_CELLS_IN_A_BATCH // n_rows)
        )
        batches.append(members[:size])
        members = members[size:]
    return batches


@dataclasses.dataclass(frozen=True, kw_only=True)
class Workers(Executor):
    """Does a job on a cluster."""

    client: Any
    is_remote: bool = True

    def run(self, job: FitJob, members: range, take: Callable[[Any], None]) -> None:
        if not members:
            return
        client, shares = self.client, divide(members, count_slots(self.client), job.bags.n_rows)
        # Dask gives each task one thread.
        model = clone(job.model).set_params(n_jobs=1, verbose=0, oob_score=False)
        # Results pass through the scheduler, unless the workers are sure to be within the client's reach.
        is_direct = isinstance(client.cluster, LocalCluster) or None
        with (
            cancelling(client) as batches,
            progress_bar("Fitting members", len(members), job.model.verbose) as advance,
        ):
            resident = send(client, _Resident(dataclasses.replace(job, model=model)))
            batches += client.map(_fit_members, shares, resident=resident, pure=False)
            for share in shares:
                take(client.gather(batches[0], direct=is_direct))
                del batches[0]  # Its worker can now let it go.
                advance(len(share))
