"""The out-of-bag error of a merged model.

A row is judged by every member that never saw it: those of its own partition that left it out, and all those
of the others. Its own alone are a small ensemble, and would make the error look too high.
"""

import copy
from typing import Any, NamedTuple

import numpy as np

from bagwood.distributed.shuffle import Shard, ShufflePlan
from bagwood.models.tree.fit import Training
from bagwood.runtime.arrays import Array
from bagwood.sampling import draw_oob_mask
from bagwood.tables.training.table import TrainingTable

# Past this many rows a random sample is judged. It fixes an error rate to 0.05 points, and keeps what the
# model stores of its rows from growing with the table.
MOST_ROWS_JUDGED = 1_000_000


class Verdicts(NamedTuple):
    """Some rows without their features, and what the members that never saw them say of each."""

    target: Array
    weights: Array | None
    groups: Array | None
    answers: Array
    spread: Array | None


def judge(
    hand: Shard, deal: ShufflePlan, merged: Any, own: Training, members: range, share: float, n_jobs: int
) -> Verdicts:
    """Judge a `share` of one partition's rows. It fitted these `members` of `merged`, as `own` tells."""
    model = copy.copy(deal.model).set_params(n_jobs=n_jobs)
    model._fit_result = merged
    n_judged = max(1, int(share * own.n_rows))
    rows = np.sort(np.random.default_rng(own.seed).choice(own.n_rows, n_judged, replace=False))
    marks = np.tile(_pack(np.ones(n_judged, bool)), (model._n_members, 1))
    for member, left_out in zip(members, draw_oob_mask(own.bags(), len(members), n_jobs), strict=True):
        marks[member] = _pack(np.unpackbits(left_out.view(np.uint8), bitorder="little")[rows])
    hand = hand if n_judged == own.n_rows else hand.take(rows)
    return Verdicts(*hand[1:4], *model._answer_marked(deal.as_table(hand), marks, hand.X))


def _pack(bits: Array) -> Array:
    return np.packbits(np.pad(bits, (0, -len(bits) % 64)), bitorder="little").view(np.uint64)


def gather_verdicts(deal: ShufflePlan, parts: list[Verdicts]) -> tuple[TrainingTable, Array, Array | None]:
    """The judged rows as a table of no columns, their answers, and the spread of those."""
    joined: list[Any] = [
        None if some[0] is None else np.concatenate(some) for some in zip(*parts, strict=True)
    ]
    target, weights, groups, answers, spread = joined
    return deal.as_table(Shard(np.empty((len(target), 0)), target, weights, groups, None)), answers, spread
