"""The seam at which an ensemble's fit hands out its members: to this process, or to a cluster.

A member depends only on the job and on its own number, so any division of the members gives the same bits.
"""

import dataclasses
from typing import Any

from bagwood.sampling import Bags
from bagwood.tables.training import TrainingTable
from bagwood.trees.ranking import Ranks


@dataclasses.dataclass(frozen=True)
class Job:
    """All that decides the members of one fit."""

    model: Any  # for its arguments
    table: TrainingTable
    ranks: Ranks | None  # None: whatever needs them ranks the table
    bags: Bags

    def fit(self, members: range) -> Any:
        """The batch of the members with these numbers."""
        raise NotImplementedError

    @property
    def keeps_tally(self) -> bool:
        """Whether the batches must also pass through `count`, in their order."""
        return False

    def count(self, batch: Any, members: range, tally: Any) -> Any:
        """A new tally: that of the members before these, or None, with the votes of these added."""
        raise NotImplementedError


class Crew:
    """Does a job in this process, as one batch."""

    def run(self, job: Job, members: range, tally: Any = None) -> tuple[list[Any], Any]:
        """The batches in their order, and the tally after the last."""
        if not members:
            return [], tally
        batch = job.fit(members)
        return [batch], job.count(batch, members, tally) if job.keeps_tally else None


THIS_PROCESS = Crew()
