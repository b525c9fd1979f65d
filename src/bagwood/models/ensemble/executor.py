"""The seam at which an ensemble's fit hands out its members: to this process, or to a cluster.

A member depends only on the job and on its own number, so any division of the members gives the same bits.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from bagwood.sampling import Bags
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks


@dataclasses.dataclass(frozen=True)
class FitJob:
    """All that decides the members of one fit."""

    model: Any  # for its arguments
    table: TrainingTable
    ranks: Ranks | None  # None: whatever needs them ranks the table
    bags: Bags

    def fit(self, members: range) -> Any:
        """The batch of the members with these numbers."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Executor:
    """Does a job in this process, as one batch."""

    is_remote: bool = False  # if so, a job should leave as little as it can to be done afterwards

    def run(self, job: FitJob, members: range, take: Callable[[Any], None]) -> None:
        """Fit the members in batches, and pass each to `take` in their order."""
        if members:
            take(job.fit(members))


THIS_PROCESS = Executor()
