"""What an AdaBoost fit leaves behind: members of unequal weight, and their form in a model file."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.models.tree.fit import State, classes_from_json, classes_to_json
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.schema import Schema
from bagwood.trees.format.serialize import pack_trees, unpack_trees
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.weighted import with_hard_predictions


@dataclasses.dataclass(frozen=True)
class AdaBoostFit:
    schema: Schema
    classes: Array | None
    members: Trees | list[Any]  # CART trees, or fitted estimators of any other kind
    weights: Array
    errors: Array
    n_rounds: int  # as many as were asked for; there may be fewer members
    by_entropy: bool

    @functools.cached_property
    def voters(self) -> Trees | None:
        """The members with a verdict in each leaf, if they are CART trees."""
        return with_hard_predictions(self.members) if isinstance(self.members, Trees) else None

    def to_state(self) -> State:
        if not isinstance(self.members, Trees):
            raise TypeError(
                "A model file can hold AdaBoost only over bagwood's DecisionTreeClassifier or "
                f"DecisionTreeRegressor, not over {type(self.members[0]).__name__}. Use pickle."
            )
        header = {
            "schema": self.schema.to_json(),
            "classes": classes_to_json(self.classes),
            "n_rounds": self.n_rounds,
            "by_entropy": self.by_entropy,
        }
        return header, pack_trees(self.members) | {
            "member_weights": self.weights,
            "member_errors": self.errors,
        }

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "AdaBoostFit":
        schema, classes = Schema.from_json(header["schema"]), classes_from_json(header["classes"])
        trees = unpack_trees(arrays, schema.level_counts, 0 if classes is None else len(classes))
        n_trees, n_rounds = count_trees(trees), header["n_rounds"]
        require(type(n_rounds) is int and n_rounds >= n_trees, "it has more members than rounds")
        weights = stored_array(arrays, "member_weights", np.float64, (n_trees,), 1e-200, 1e200)
        errors = stored_array(arrays, "member_errors", np.float64, (n_trees,), 0, 1)
        return cls(schema, classes, trees, weights, errors, n_rounds, bool(header["by_entropy"]))
