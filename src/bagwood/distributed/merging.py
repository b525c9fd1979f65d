"""Lay the fits of several partitions end to end, as the record of one ordinary forest or bag."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from bagwood.models.bag_record import BagRecord
from bagwood.trees.nodes import count_trees, join_trees, starts_of
from bagwood.trees.quantiles import Distributions, as_atoms
from bagwood.trees.stacking import require_room


def merge_records(*records: Any) -> Any:
    """The members of all, in order. What it says of its training is still that of the first."""
    first = records[0]
    if first.trees:
        n_trees = sum(count_trees(record.trees) for record in records)
        require_room(n_trees, sum(record.trees.nodes.nbytes for record in records) / n_trees)
    joined: dict[str, Any] = {"trees": first.trees and join_trees([record.trees for record in records])}
    if isinstance(first, BagRecord):
        for name in "members", "columns":
            joined[name] = list(itertools.chain(*(getattr(record, name) for record in records)))
        joined["member_weights"] = np.concatenate([record.member_weights for record in records])
    elif hasattr(first, "leaves"):
        joined["leaves"] = _join_distributions([record.leaves for record in records])
    return dataclasses.replace(first, **joined)


def _join_distributions(parts: list[Distributions]) -> Distributions:
    targets = np.unique(np.concatenate([part.targets for part in parts]))
    ranks = np.concatenate([targets.searchsorted(part.targets)[part.atoms["rank"]] for part in parts])
    shares = np.concatenate([part.atoms["share"] for part in parts])
    sizes = np.concatenate([np.diff(part.starts) for part in parts])
    return Distributions(targets, as_atoms(ranks, shares), starts_of(sizes))
