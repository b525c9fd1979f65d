"""Where an ensemble's members are fitted: in this process, or on a cluster.

A member depends only on the job and on its own number, so any division of the members gives the same bits.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

from bagwood.sampling import Bags
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitJob:
    """All that decides the members of one fit. It is plain data, so that it can be sent to a worker."""

    table: TrainingTable
    ranks: Ranks | None  # None: whatever needs them ranks the table
    bags: Bags
    n_jobs: int | None
    verbose: bool

    def ranked(self) -> Self:
        """The same job with its ranks, if its members need any."""
        raise NotImplementedError

    def fit(self, members: range) -> Any:
        """The batch of the members with these numbers."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Executor:
    """Does a job in this process, as one batch."""

    is_remote: bool = False  # if so, a job should leave as little as it can to be done afterwards

    def run(self, job: FitJob, members: range, take: Callable[[Any], None]) -> None:
        """Fit the members in batches, and pass each batch to `take` in their order."""
        if members:
            take(job.fit(members))


THIS_PROCESS = Executor()
