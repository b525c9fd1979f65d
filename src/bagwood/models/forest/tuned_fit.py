"""The record of a tuned forest: a forest whose predictions are recalibrated."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bagwood.models.additive import Additive
from bagwood.models.calibration import calibrate, is_calibration
from bagwood.models.ensemble.oob_error import score_classes, score_numbers
from bagwood.models.ensemble.oob_record import OutOfBag
from bagwood.models.fit import fields_of
from bagwood.models.forest.fit import ForestFit
from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.votes import MemberVotes


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TunedFit(ForestFit):
    """It has the trees of `forest`, and out-of-bag figures of its own."""

    forest: ForestFit
    calibration: Array
    best: dict[str, Any]  # the chosen setting
    results: dict[str, list[Any]]  # of every setting, as columns

    @classmethod
    def of(
        cls, forest: ForestFit, calibration: Array, best: dict[str, Any], results: Mapping[str, list[Any]]
    ) -> Self:
        fields = fields_of(forest)
        fields["out_of_bag"] = _calibrated_scores(forest, calibration)
        return cls(**fields, forest=forest, calibration=calibration, best=best, results=dict(results))

    def from_mean(self, mean: Array) -> Array:
        return calibrate(mean, self.calibration, self.is_monotone)

    def oob_votes(self, table: TrainingTable, oob_mask: Array, X: Any, n_jobs: int | None) -> MemberVotes:
        """For numbers each vote is corrected, since a line through their mean is the mean of the lines."""
        votes = self.forest.oob_votes(table, oob_mask, X, n_jobs)
        if self.n_classes:
            return votes
        intercept, slope = self.calibration
        return votes._replace(of_rows=lambda start, stop: intercept + slope * votes.of_rows(start, stop))

    def from_mean_vote(self, mean_votes: Array) -> Array:
        return self.from_mean(mean_votes) if self.n_classes else mean_votes

    def additive(self) -> Additive:
        return dataclasses.replace(self.forest.additive(), calibration=self.calibration)

    def importances(self, n_jobs: int | None) -> Array:
        return self.forest.importances(n_jobs)

    def prepare_for_file(self, n_jobs: int | None) -> None:
        self.forest.prepare_for_file(n_jobs)

    def to_state(self, for_file: bool) -> State:
        header = {"best": self.best, "results": self.results}
        return self.forest.to_state(for_file).plus(header, {"calibration": self.calibration})

    @classmethod
    def from_state(cls, state: State) -> Self:
        require("out_of_bag" in state.header, "it has no out-of-bag figures")
        forest = ForestFit.from_state(state)
        calibration = stored_array(state.arrays, "calibration", np.float64, (None,), -LARGEST, LARGEST)
        require(is_calibration(calibration, forest.n_classes), "its calibration is wrong")
        best = state.header["best"]
        results = state.header["results"]
        are_columns = isinstance(results, dict) and all(isinstance(one, list) for one in results.values())
        require(isinstance(best, dict) and are_columns, "the results of its search are wrong")
        return cls.of(forest, calibration, best, results)


def _calibrated_scores(forest: ForestFit, calibration: Array) -> OutOfBag:
    raw = forest.oob_scores()
    weights = forest.bag_plan.weights
    predictions = calibrate(raw.predictions, calibration)
    if forest.classes is None:
        weights = np.ones(len(predictions)) if weights is None else weights / weights.max()
        scores = score_numbers(predictions, raw.predictions + raw.row_scores, weights, raw.spread)
    elif raw.own_classes is not None:
        scores = score_classes(predictions, raw.own_classes, weights)
    else:  # Format version 1 has only an exponent, which changes no row's class.
        exponent = calibration[0]
        own_probabilities = raw.row_scores**exponent / (raw.predictions**exponent).sum(axis=1)
        scores = dataclasses.replace(raw, predictions=predictions, row_scores=own_probabilities)
    if raw.independent_predictions is None:
        return scores
    return dataclasses.replace(
        scores, independent_predictions=calibrate(raw.independent_predictions, calibration)
    )
