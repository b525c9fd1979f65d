"""All that a gradient boosting fit leaves behind, and its form in a model file."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from bagwood.models.tree.fit import State, classes_from_json, classes_to_json
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.schema import Schema
from bagwood.trees.format.serialize import pack_trees, unpack_trees
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.predict.leaf_values import add_leaf_values

# By link, what turns raw scores into predictions or class shares.
INVERSE_LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda scores: scores[:, 0],
    "log": lambda scores: np.exp(scores[:, 0]),
    "logit": lambda scores: expit(scores * [-1, 1]),
    "softmax": lambda scores: softmax(scores, axis=1),
}


@dataclasses.dataclass(frozen=True)
class BoostingFit:
    """An output's raw score is its initial score plus the answers of its trees, which are already shrunk."""

    schema: Schema
    classes: Array | None
    trees: Trees  # regression trees, round after round
    initial_scores: Array  # by output: one for each class under "softmax", and else one in all
    link: str
    importances: Array
    held_out_losses: Array  # before the first round and after each; empty without early stopping
    seed: int

    @property
    def n_rounds(self) -> int:
        return count_trees(self.trees) // len(self.initial_scores)

    @functools.cached_property
    def outputs(self) -> Array:
        """By tree, the output that it adds to."""
        return np.arange(count_trees(self.trees), dtype=np.uint32) % len(self.initial_scores)

    def _initial_sums(self, n_rows: int) -> Array:
        return np.repeat([self.initial_scores / self.trees.scale], n_rows, axis=0)

    def raw_scores(self, values: Array, n_jobs: int | None) -> Array:
        """By row and output."""
        sums = self._initial_sums(len(values))
        add_leaf_values(self.trees, values, self.outputs, sums, n_jobs)
        return sums * self.trees.scale

    def staged_scores(self, values: Array, n_jobs: int | None) -> Iterator[Array]:
        """The raw scores after each round."""
        sums, n_outputs = self._initial_sums(len(values)), len(self.initial_scores)
        for first in range(0, count_trees(self.trees), n_outputs):
            add_leaf_values(
                slice_trees(self.trees, first, first + n_outputs), values, self.outputs, sums, n_jobs
            )
            yield sums * self.trees.scale

    def to_state(self) -> State:
        header = {
            "schema": self.schema.to_json(),
            "classes": classes_to_json(self.classes),
            "link": self.link,
            "seed": self.seed,
        }
        return header, pack_trees(self.trees) | {
            "initial_scores": self.initial_scores,
            "importances": self.importances,
            "held_out_losses": self.held_out_losses,
        }

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "BoostingFit":
        schema, classes = Schema.from_json(header["schema"]), classes_from_json(header["classes"])
        link, seed = header["link"], header["seed"]
        links = ["identity", "log"] if classes is None else ["logit" if len(classes) == 2 else "softmax"]
        require(link in links, "its link does not fit its classes")
        require(type(seed) is int and 0 <= seed < 2**64, "its seed is wrong")
        n_outputs = len(classes) if classes is not None and link == "softmax" else 1
        trees = unpack_trees(arrays, schema.level_counts, 0)
        require(count_trees(trees) % n_outputs == 0, "its trees do not make whole rounds")
        return cls(
            schema,
            classes,
            trees,
            stored_array(arrays, "initial_scores", np.float64, (n_outputs,), -LARGEST, LARGEST),
            link,
            stored_array(arrays, "importances", np.float64, (len(schema.kinds),), 0, 1),
            stored_array(arrays, "held_out_losses", np.float64, (None,)),
            seed,
        )
