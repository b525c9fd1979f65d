"""A table in memory: every worker gets the whole job, and fits batches of its members."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any

from distributed import Client, LocalCluster

from bagwood.distributed.cluster import count_threads, releasing_on_error, send
from bagwood.models.access import check_model, fit_table, read_for, set_fit
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.ensemble.oob_error import warn_of_unscored_rows
from bagwood.models.ensemble.warm_start import earlier_fit
from bagwood.models.executor import Executor, FitJob
from bagwood.runtime.progress import progress_bar

# A batch is this fraction of the members left for each thread. Large ones first keep the tasks few, and small
# ones last let the workers finish together.
_BATCH_FRACTION = 1 / 3
_MAX_BATCHES_PER_THREAD = 50
# Members times rows. The memory of a small batch serves the next, where a large one takes fresh pages.
_MAX_CELLS_PER_BATCH = 1_000_000


class _WorkerJob:
    """A job as one worker holds it. The first task there ranks the table for all the others."""

    def __init__(self, job: FitJob) -> None:
        self._unranked = job
        self._ranked: FitJob | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _WorkerJob, (self._unranked,)

    def ranked(self) -> FitJob:
        with self._lock:
            if self._ranked is None:
                self._ranked = self._unranked.ranked()
            return self._ranked


def _fit_members(members: range, job: _WorkerJob) -> Any:
    return job.ranked().fit(members)


def plan_batches(members: range, n_threads: int, n_rows: int) -> list[range]:
    min_size = max(1, len(members) // (n_threads * _MAX_BATCHES_PER_THREAD))
    max_size = _MAX_CELLS_PER_BATCH // n_rows
    batches = []
    while members:
        size = max(min_size, min(int(len(members) / n_threads * _BATCH_FRACTION), max_size))
        batches.append(members[:size])
        members = members[size:]
    return batches


@dataclasses.dataclass(frozen=True, kw_only=True)
class DaskExecutor(Executor):
    """Does a job on a cluster."""

    client: Client
    is_remote: bool = True

    def run(self, job: FitJob, members: range, take: Callable[[Any], None]) -> None:
        if not members:
            return
        client = self.client
        batches = plan_batches(members, count_threads(client), job.bags.n_rows)
        # Dask gives each task one thread.
        on_one_thread = dataclasses.replace(job, n_jobs=1, verbose=False)
        # Results pass through the scheduler, unless the workers are sure to be within the client's reach.
        is_direct = isinstance(client.cluster, LocalCluster) or None
        with (
            releasing_on_error(client) as futures,
            progress_bar("Fitting members", len(members), job.verbose) as advance,
        ):
            sent_job = send(client, _WorkerJob(on_one_thread))
            futures += client.map(_fit_members, batches, job=sent_job, pure=False)
            for batch in batches:
                take(client.gather(futures[0], direct=is_direct))
                del futures[0]  # Its worker can now let it go.
                advance(len(batch))


def fit_on_workers(
    model: BaggedEnsemble[Any], client: Client, X: Any, y: Any, sample_weight: Any, groups: Any
) -> None:
    """The steps of the model's own `fit`, with its members fitted on the cluster."""
    check_model(model)
    earlier = earlier_fit(model)
    table = read_for(model, X, y, sample_weight, groups, several_outputs=True, earlier=earlier)
    fit = fit_table(model, table, X=X, earlier=earlier, executor=DaskExecutor(client=client))
    warn_of_unscored_rows(fit.out_of_bag)
    set_fit(model, fit)
