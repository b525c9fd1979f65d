"""A table in memory: every worker gets the whole job, and fits batches of its members."""

import dataclasses
import threading
from typing import Any

from distributed import as_completed
from sklearn.base import clone

from bagwood.distributed.cluster import cancelling, count_slots, send
from bagwood.models.crew import Crew, Job
from bagwood.runtime.progress import progress_bar

# A batch is this share of the members left for each thread. Large ones first keep the tasks few, and small
# ones last let the workers finish together.
_SHARE_IN_A_BATCH = 1 / 3
_MOST_BATCHES_FOR_A_THREAD = 50


class _Resident:
    """A job as one worker holds it. The first task there ranks the table for all the others."""

    def __init__(self, job: Job) -> None:
        self._as_sent, self._lock = job, threading.Lock()
        self._ranked: Job | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Resident, (self._as_sent,)

    @property
    def job(self) -> Job:
        with self._lock:
            if self._ranked is None:
                job = self._as_sent
                self._ranked = dataclasses.replace(job, ranks=job.model._rank(job.table))
            return self._ranked


def _fit_members(members: range, resident: _Resident) -> Any:
    return resident.job.fit(members)


def _count_votes(batch: Any, members: range, tally: Any, resident: _Resident) -> Any:
    return resident.job.count(batch, members, tally)


def divide(members: range, n_threads: int) -> list[range]:
    batches, least = [], max(1, len(members) // (n_threads * _MOST_BATCHES_FOR_A_THREAD))
    while members:
        size = max(least, int(len(members) / n_threads * _SHARE_IN_A_BATCH))
        batches.append(members[:size])
        members = members[size:]
    return batches


class Workers(Crew):
    """Does a job on a cluster. The tally passes from batch to batch while later ones are still growing."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def run(self, job: Job, members: range, tally: Any = None) -> tuple[list[Any], Any]:
        if not members:
            return [], tally
        client, shares = self._client, divide(members, count_slots(self._client))
        # Dask gives each task one thread.
        model = clone(job.model).set_params(n_jobs=1, verbose=0, oob_score=False)
        with (
            cancelling(client) as futures,
            progress_bar("Fitting members", len(members), job.model.verbose) as advance,
        ):
            futures.append(resident := send(client, _Resident(dataclasses.replace(job, model=model))))
            futures += (batches := client.map(_fit_members, shares, resident=resident, pure=False))
            tally = send(client, tally)
            for batch, share in zip(batches, shares, strict=True) if job.keeps_tally else ():
                tally = client.submit(_count_votes, batch, share, tally, resident, pure=False, priority=1)
            futures.append(tally)
            share_of, fitted = dict(zip(batches, shares, strict=True)), {}
            for batch in as_completed(batches, loop=client.loop):
                fitted[batch] = batch.result()
                advance(len(share_of[batch]))
            return [fitted[batch] for batch in batches], tally.result()
