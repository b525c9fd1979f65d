"""The out-of-bag predictions of a merged model.

A row is predicted by every member that never saw it: those of its own shard that left it out, and all those
of the others. Its own alone are a small ensemble, and would make the error look too high.
"""

from typing import NamedTuple

import numpy as np

from bagwood.distributed.shuffle import Shard, ShufflePlan, concatenate, join_shards
from bagwood.models.ensemble.bags import BagPlan
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.runtime.arrays import Array
from bagwood.sampling import draw_oob_mask

# Past this many rows a random sample is scored. It fixes an error rate to 0.05 points, and keeps what the
# model stores of its rows from growing with the table.
MAX_SCORED_ROWS = 1_000_000


class OOBSample(NamedTuple):
    """Some rows, and what the members that never saw them predict."""

    rows: Shard  # of no columns, since features are never sent to the client
    predictions: Array
    spread: Array | None


def predict_out_of_bag(
    shard: Shard,
    plan: ShufflePlan,
    merged: BaggedFit,
    own_members: range,
    own_bags: BagPlan,
    fraction: float,
    n_jobs: int,
) -> OOBSample:
    """For a random `fraction` of a shard's rows. The shard fitted `own_members` of `merged` on `own_bags`."""
    n_sampled = max(1, int(fraction * own_bags.n_rows))
    rows = np.sort(np.random.default_rng(own_bags.seed).choice(own_bags.n_rows, n_sampled, replace=False))
    oob_mask = np.tile(_pack_bits(np.ones(n_sampled, bool)), (merged.n_members, 1))
    own_masks = draw_oob_mask(own_bags.bags(), len(own_members), n_jobs)
    for member, mask in zip(own_members, own_masks, strict=True):
        oob_mask[member] = _pack_bits(np.unpackbits(mask.view(np.uint8), bitorder="little")[rows])
    sample = shard if n_sampled == own_bags.n_rows else shard.take(rows)
    predictions, spread = merged.oob_predictions(plan.as_table(sample), oob_mask, sample.X, n_jobs)
    return OOBSample(sample._replace(values=np.empty((n_sampled, 0)), X=None), predictions, spread)


def _pack_bits(bits: Array) -> Array:
    return np.packbits(np.pad(bits, (0, -len(bits) % 64)), bitorder="little").view(np.uint64)


def join_oob_samples(samples: list[OOBSample]) -> OOBSample:
    rows, predictions, spreads = zip(*samples, strict=True)
    return OOBSample(join_shards(*rows), concatenate(predictions), concatenate(spreads))
