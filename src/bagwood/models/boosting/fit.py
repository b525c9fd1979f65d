"""The record of gradient boosting."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from bagwood.models.additive import INVERSE_LINKS, Additive
from bagwood.models.boosting.settings import BoostingSettings
from bagwood.models.fit import Fit
from bagwood.models.forecasting import Forecasts
from bagwood.models.held_out import HeldOut
from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.trees.format.serialize import pack_trees, unpack_trees
from bagwood.trees.format.tree_sum import TreeSum
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.predict.leaf_values import add_leaf_values


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class BoostingFit(Fit):
    """A raw score is its initial score plus the leaf values of its trees, which are already shrunk."""

    trees: Trees  # regression trees, round after round
    initial_scores: Array  # one for each class under "softmax", and else one in all
    link: str
    importances: Array
    seed: int
    settings: BoostingSettings
    has_offset: bool  # in training
    # The rest is from rows that were held out, if any were.
    held_out_losses: Array = dataclasses.field(default_factory=lambda: np.empty(0))  # by round, from 0
    best_round: int | None = None
    held_out: HeldOut | None = None  # of those rows alone; format version 1 lacks it
    forecasts: Forecasts | None = None  # for numbers, if the table had dates

    @property
    def n_scores(self) -> int:
        """The raw scores of a row, and so the trees of a round."""
        return len(self.initial_scores)

    @property
    def n_rounds(self) -> int:
        return count_trees(self.trees) // self.n_scores

    @functools.cached_property
    def _score_of_tree(self) -> Array:
        return np.arange(count_trees(self.trees), dtype=np.uint32) % self.n_scores

    def _initial_sums(self, n_rows: int) -> Array:
        return np.repeat([self.initial_scores / self.trees.scale], n_rows, axis=0)

    def predict(self, values: Array, n_jobs: int | None, offsets: Array | None = None) -> Array:
        return INVERSE_LINKS[self.link](self.raw_scores(values, n_jobs, offsets))

    def raw_scores(self, values: Array, n_jobs: int | None, offsets: Array | None = None) -> Array:
        """Of shape (n_rows, n_scores)."""
        sums = self._initial_sums(len(values))
        add_leaf_values(self.trees, values, self._score_of_tree, sums, n_jobs)
        return self._scores_of(sums, offsets)

    def staged_scores(self, values: Array, n_jobs: int | None, offsets: Array | None) -> Iterator[Array]:
        """The raw scores after each round."""
        sums = self._initial_sums(len(values))
        for first in range(0, count_trees(self.trees), self.n_scores):
            of_round = slice_trees(self.trees, first, first + self.n_scores)
            add_leaf_values(of_round, values, self._score_of_tree, sums, n_jobs)
            yield self._scores_of(sums, offsets)

    def _scores_of(self, sums: Array, offsets: Array | None) -> Array:
        scores = sums * self.trees.scale
        return scores if offsets is None else scores + offsets[:, None]

    def require_no_offset(self) -> None:
        if self.has_offset:
            raise ValueError(
                "This booster was fitted with an offset, without which its error here would mislead. Use its "
                "score(X, y, offset=...), or fit the rate with weights instead."
            )

    def require_held_out(self) -> HeldOut:
        if self.held_out is None:
            raise ArgumentError(
                "Intervals and sets come from held-out rows, but this booster keeps none. Fit it again "
                "without ",
                argument("n_estimators"),
                ", so that it holds rows out to find its rounds, or with ",
                argument("early_stopping", True),
                ". A selector's booster has them from the selector's folds, and so needs its ",
                argument("cv"),
                ".",
            )
        return self.held_out

    def additive(self) -> Additive:
        tree_sum = TreeSum(
            trees=self.trees,
            weights=np.ones(count_trees(self.trees)),
            outputs=self._score_of_tree,
            constants=self.initial_scores,
        )
        return Additive(tree_sum, self.link)

    def to_state(self, for_file: bool) -> State:
        arrays = pack_trees(self.trees) | {
            "initial_scores": self.initial_scores,
            "importances": self.importances,
            "held_out_losses": self.held_out_losses,
        }
        header = {
            "link": self.link,
            "seed": self.seed,
            "settings": dataclasses.asdict(self.settings),
            "has_offset": self.has_offset,
            "best_round": self.best_round,
        }
        state = super().to_state(for_file).plus(header, arrays)
        if self.held_out is not None:
            state = state.plus({}, self.held_out.to_arrays())
        return state if self.forecasts is None else state.with_part("forecasts", self.forecasts.to_state())

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        header, arrays = state
        link = header["link"]
        link_of_classes = "logit" if shared.n_classes == 2 else "softmax"
        links = [link_of_classes] if shared.n_classes else ["identity", "log"]
        require(link in links, "its link does not fit its classes")
        seed = header["seed"]
        require(type(seed) is int and 0 <= seed < 2**64, "its seed is wrong")
        n_scores = shared.n_classes if link == "softmax" else 1
        trees = unpack_trees(arrays, shared.schema.level_counts, 0)
        require(count_trees(trees) % n_scores == 0, "its trees do not make whole rounds")
        losses = stored_array(arrays, "held_out_losses", np.float64, (None,))
        # Format version 1 kept the rounds after the best too, and did not store which that was.
        best_round = header.get("best_round", 1 + int(losses[1:].argmin()) if len(losses) > 1 else None)
        require(best_round is None or type(best_round) is int, "its best round is wrong")
        forecasts = None
        if "forecasts" in header:
            forecasts = Forecasts.from_state(state.part("forecasts"), shared.schema)
        return {
            "trees": trees,
            "initial_scores": stored_array(
                arrays, "initial_scores", np.float64, (n_scores,), -LARGEST, LARGEST
            ),
            "link": link,
            "importances": stored_array(arrays, "importances", np.float64, (shared.n_features,), 0, 1),
            "held_out_losses": losses,
            "seed": seed,
            "settings": BoostingSettings(**header["settings"]),
            "has_offset": bool(header.get("has_offset")),
            "best_round": best_round,
            "held_out": HeldOut.from_arrays(arrays, shared.classes),
            "forecasts": forecasts,
        }
