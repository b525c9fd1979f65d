"""Forests that choose their own settings by out-of-bag loss, and then recalibrate."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from bagwood.analysis.tuning.search import Setting, count_trials, list_settings, new_forest, search_settings
from bagwood.models.calibration import calibrate, fit_calibration, is_calibration
from bagwood.models.ensemble.base import Bagged
from bagwood.models.ensemble.oob_error import score_classes, score_numbers
from bagwood.models.forest.forecasting import Forecasts
from bagwood.models.forest.intervals_and_sets import GivesIntervals, GivesSets
from bagwood.models.forest.random_forest import Forest
from bagwood.models.held_out import HeldOut
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit, snapshot
from bagwood.models.tree.cart import rank_table
from bagwood.models.tree.fit import OutOfBag, State
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.runtime.threads import count_threads
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import MemberVotes
from bagwood.trees.ranks.table import Ranks
from bagwood.views import charts


def _of_one_type(column: list[Any]) -> list[Any]:
    """A column such as ["sqrt", 0.5, 2] as text, since a Polars frame would refuse it."""
    return (
        column if len({type(value) for value in column if value is not None}) < 2 else list(map(str, column))
    )


def _with_shares(raw: OutOfBag, shares: Array, calibration: Array, weights: Array | None) -> OutOfBag:
    """A forest's out-of-bag figures, once its class shares are recalibrated."""
    if raw.own_classes is None:  # Format version 1 has only an exponent, which changes no row's class.
        own_shares = raw.fit ** calibration[0] / (raw.answers ** calibration[0]).sum(axis=1)
        return dataclasses.replace(raw, answers=shares, fit=own_shares)
    return score_classes(shares, raw.own_classes, weights)


class _Tuning:
    """The fit of a tuned forest."""

    def __init__(
        self, forest: Forest, calibration: Array, best: Setting, results: dict[str, list[Any]]
    ) -> None:
        self.forest, self.calibration, self.best, self.results = forest, calibration, best, results
        self.trees = forest._fitted.trees
        self.schema = forest._fitted.schema
        self.classes = forest._fitted.classes
        self.training = forest._fitted.training

    @property
    def forecasts(self) -> Forecasts | None:
        return self.forest._fitted.forecasts

    @functools.cached_property
    def out_of_bag(self) -> OutOfBag:
        raw, weights = self.forest._out_of_bag, self.training.weights
        answers = calibrate(raw.answers, self.calibration)
        if self.classes is None:
            weights = np.ones(len(answers)) if weights is None else weights / weights.max()
            scores = score_numbers(answers, raw.answers + raw.fit, weights, raw.spread)
        else:
            scores = _with_shares(raw, answers, self.calibration, weights)
        if raw.independent_answers is None:
            return scores
        return dataclasses.replace(
            scores, independent_answers=calibrate(raw.independent_answers, self.calibration)
        )

    def to_state(self) -> State:
        header, arrays = self.forest._to_state()
        return header | {"best": self.best, "results": self.results}, arrays | {
            "calibration": self.calibration
        }

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "_Tuning":
        has_classes = header["classes"] is not None
        require("out_of_bag" in header, "it has no out-of-bag figures")
        forest = new_forest(
            header["best"],
            has_classes,
            n_estimators=len(arrays["node_counts"]),
            random_state=header["training"]["seed"],
        )
        forest._from_state(header, arrays)
        calibration = stored_array(arrays, "calibration", np.float64, (None,), -LARGEST, LARGEST)
        require(is_calibration(calibration, forest._fitted.trees.n_classes), "its calibration is wrong")
        return cls(
            forest,
            calibration,
            header["best"],
            dict(header["results"]),
        )


class _TunedForest(Bagged):
    _FITTED = _Tuning
    _TAKES_SPARSE = True
    n_estimators: int
    param_grid: Any
    random_state: Any
    verbose: int

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        param_grid: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search the settings, grow the final forest, and recalibrate it. The table is ranked once."""
        return self._fit_table(self._read(X, y, sample_weight, groups))._warn_of_unscored_rows()

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None, X: Any = None) -> Self:
        settings = list_settings(self.param_grid, table)
        seed = draw_seed(self.random_state)
        n_trees = int(self.n_estimators)
        ranks = ranks or rank_table(
            table, any(setting["splitter"] == "random" for setting in settings), self.n_jobs
        )
        # A row whose copy was learnt would speak for the smallest leaves and the sharpest answers.
        grouped = with_duplicates_grouped(table)
        with progress_bar("Trying settings", count_trials(settings), bool(self.verbose)) as advance:
            best, trials = search_settings(
                settings, grouped or table, ranks, n_trees, seed, count_threads(self.n_jobs), advance
            )
        # The final forest has bags of its own, so the luck that won the search does not flatter its error.
        forest = new_forest(
            best,
            table.n_classes > 0,
            n_estimators=n_trees,
            n_jobs=self.n_jobs,
            random_state=seed,
            verbose=self.verbose,
        )
        forest._fit_table(table, ranks)
        judged = forest if grouped is None else clone(forest).set_params(verbose=0)._fit_table(grouped, ranks)
        calibration = fit_calibration(HeldOut.of(table, judged._out_of_bag.answers))
        names = dict.fromkeys(name for setting in settings for name in setting)
        results = {name: _of_one_type([trial.setting.get(name) for trial in trials]) for name in names}
        results |= {name: [getattr(trial, name) for trial in trials] for name in trials[0]._fields[1:]}
        self._fit_result = _Tuning(forest, calibration, best, results)
        return self

    def _answers(self, values: Array) -> Array:
        return calibrate(self.forest_._answers(values), self._fitted.calibration)

    @property
    def _n_members(self) -> int:
        return self.forest_._n_members

    @property
    @reads_one_fit
    def forest_(self) -> Forest:
        """The final forest, whose answers are not recalibrated."""
        forest = snapshot(self._fitted.forest)
        forest.n_jobs, forest.categorical_features = self.n_jobs, self.categorical_features
        return forest

    @property
    def best_params_(self) -> Setting:
        """The chosen `splitter` ("best" or "random" cuts), `max_features` and `min_samples_leaf`."""
        return dict(self._fitted.best)

    @property
    def results_(self) -> dict[str, list[Any]]:
        """Each setting with the figures of its last trial, as columns of equal length."""
        return {name: list(column) for name, column in self._fitted.results.items()}

    @property
    def feature_importances_(self) -> Array:
        """Those of `forest_`."""
        return self.forest_.feature_importances_

    @reads_one_fit
    def plot(self, ax: Any = None) -> Any:
        """Each setting's out-of-bag loss against `max_features`."""
        return charts.tuning_results(ax, self.results_, self.best_params_, self._fitted.classes is not None)


class TunedForestClassifier(GivesSets, _TunedForest):
    """A forest that picks its settings by out-of-bag log loss, then calibrates its probabilities.

    Parameters
    ----------
    n_estimators : int
        The trees of the final forest. The search grows a few times as many.
    param_grid : dict or list of dicts, optional
        Maps `splitter` ("best" or "random" cuts) and the forest's growing arguments to lists of
        values. By default it is made to suit the table.
    categorical_features, n_jobs, random_state, verbose
        As for `RandomForestClassifier`.
    """

    def _ballots(self, table: TrainingTable, marks: Array, X: Any) -> MemberVotes:
        return self.forest_._ballots(table, marks, X)

    def _finish(self, mean_votes: Array) -> Array:
        return calibrate(mean_votes, self._fitted.calibration)


class TunedForestRegressor(GivesIntervals, _TunedForest):
    """A forest that picks its settings by out-of-bag squared error, then corrects its predictions by a line.

    Its arguments are those of `TunedForestClassifier`.
    """

    def _from_mean(self, mean_votes: Array) -> Array:
        return calibrate(mean_votes, self._fitted.calibration)

    def _ballots(self, table: TrainingTable, marks: Array, X: Any) -> MemberVotes:
        # A line through the mean of the ballots is the mean of the line through each.
        ballots, (intercept, slope) = self.forest_._ballots(table, marks, X), self._fitted.calibration
        return ballots._replace(of_rows=lambda start, stop: intercept + slope * ballots.of_rows(start, stop))
