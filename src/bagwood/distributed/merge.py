"""Lay the fits of several partitions end to end, as the record of one ordinary forest or bag."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from bagwood.models.bagging.fit import BaggingFit
from bagwood.runtime.arrays import starts_of
from bagwood.trees.format.forest_buffer import require_room
from bagwood.trees.format.trees import count_trees, join_trees
from bagwood.trees.predict.leaf_distributions import LeafDistributions, as_atoms


def merge_records(*records: Any) -> Any:
    """The members of all, in order. What it says of its training is still that of the first."""
    first = records[0]
    if first.trees:
        n_trees = sum(count_trees(record.trees) for record in records)
        require_room(n_trees, sum(record.trees.nodes.nbytes for record in records) / n_trees)
    joined: dict[str, Any] = {"trees": first.trees and join_trees([record.trees for record in records])}
    if isinstance(first, BaggingFit):
        for name in "members", "columns":
            joined[name] = list(itertools.chain(*(getattr(record, name) for record in records)))
        joined["member_weights"] = np.concatenate([record.member_weights for record in records])
    elif hasattr(first, "leaves"):
        joined["leaves"] = _join_distributions([record.leaves for record in records])
    return dataclasses.replace(first, **joined)


def _join_distributions(parts: list[LeafDistributions]) -> LeafDistributions:
    targets = np.unique(np.concatenate([part.targets for part in parts]))
    ranks = np.concatenate([targets.searchsorted(part.targets)[part.atoms["rank"]] for part in parts])
    shares = np.concatenate([part.atoms["share"] for part in parts])
    sizes = np.concatenate([np.diff(part.starts) for part in parts])
    return LeafDistributions(targets, as_atoms(ranks, shares), starts_of(sizes))
