"""Random survival forests (Ishwaran et al. 2008). `trees/cart/survival/log_rank.py` has the criterion."""

import dataclasses
from typing import Any, ClassVar, cast

import numpy as np

from bagwood.models.ensemble.bags import BagPlan
from bagwood.models.ensemble.oob_record import OutOfBag
from bagwood.models.fit import Fit, FitContext
from bagwood.models.forest.base import BaseForest
from bagwood.models.forest.fit import ForestFit
from bagwood.models.forest.job import ForestJob, grow_members
from bagwood.models.held_out import HeldOut
from bagwood.models.params.constraints import ARGUMENTS, BOOLEAN, Allowed, one_of
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.survival.fit import SurvivalFit
from bagwood.models.survival.step_function import StepFunction, read_times
from bagwood.models.tree.decision_tree import DecisionTreeRegressor
from bagwood.runtime.arrays import Array
from bagwood.sampling import draw_oob_mask
from bagwood.tables.training.columns import read_weights
from bagwood.tables.training.survival_target import read_survival_target
from bagwood.tables.training.table import TrainingTable, count_weighted_rows
from bagwood.trees.format.forest_buffer import require_room
from bagwood.trees.survival.hazards import gather_hazards
from bagwood.trees.survival.times import TIME, Outcomes, has_event, rank_outcomes

_BYTES_FOR_AN_EVENT = (
    16  # A bag holds two thirds of the events, and their hazards are held twice to be joined.
)


class RandomSurvivalForest(BaseForest):
    """A random forest for the time until an event, where some rows were censored before theirs.

    `y` has two columns, in either order: whether the event happened, and the time of the event or of
    censoring. It is a table, or scikit-survival's record array. The other arguments are those of
    `RandomForestClassifier`.

    Parameters
    ----------
    max_features : default "sqrt"
        How many features compete for a split.
    min_samples_leaf : "auto", int or float, default "auto"
        The fewest distinct in-bag rows in a leaf, whether censored or not. "auto" is the cube root of the
        rows, or 2.5 times the rows for each event if that is more. It is at least 3, and at most 50 or a
        fifteenth of the rows.
    max_leaf_nodes : int, optional
        The most leaves in a tree. The splits that part the risks most are the ones kept.
    low_memory : bool, default False
        Whether to keep only the risks, and no curves.

    Attributes
    ----------
    oob_score_, oob_error_ : float
        Harrell's C out of bag, and 1 less that.
    oob_prediction_ : array
        Each training row's risk from the trees that left it out.
    estimators_ : sequence
        The trees, as regression trees that predict a risk.
    """

    _FIT = SurvivalFit
    _MEMBER = DecisionTreeRegressor
    _SEVERAL_OUTPUTS = False
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "oob_score": one_of("auto") | BOOLEAN,
        "low_memory": BOOLEAN,
        "min_samples_leaf": one_of("auto") | ARGUMENTS["min_samples_leaf"],
    }
    # Other forests have these as arguments. Log-rank is no impurity, so there is none to prune by.
    criterion = "log_rank"
    min_impurity_decrease = ccp_alpha = 0.0
    min_samples_leaf: Any
    low_memory: bool

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        max_features: Any = "sqrt",
        feature_sampling: str = "node",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = "auto",
        low_memory: bool = False,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._take_arguments(locals())

    @property
    def _fitted(self) -> SurvivalFit:
        return cast(SurvivalFit, super()._fitted)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _fit_table(self, table: TrainingTable, context: FitContext[ForestFit]) -> SurvivalFit:
        """Grow the trees, note the hazards in their leaves, and score each row out of bag."""
        earlier = context.earlier
        bag_plan = self._plan_bags(table, earlier)
        outcomes = rank_outcomes(table.target, table.relative_weights)
        self._require_room_and_one_table(bag_plan, outcomes)
        settings = self._settings()
        if self.min_samples_leaf == "auto":
            settings = dataclasses.replace(settings, min_samples_leaf=_usual_leaf_size(table, outcomes))
        job = dataclasses.replace(self._job(settings, table, bag_plan, context), finds_oob_leaves=False)
        earlier_trees = earlier.trees if earlier else None
        trees = grow_members(job, self.n_estimators, earlier_trees, context.executor, False).trees
        hazards = gather_hazards(trees, job.bags, table.values, outcomes, self.n_jobs)
        times = np.unique(table.target[table.relative_weights > 0, TIME])
        is_event_time = np.zeros(len(times), bool)
        is_event_time[times.searchsorted(outcomes.event_times)] = True
        fit = SurvivalFit(
            **Fit.shared_fields(table),
            trees=trees,
            criterion=job.settings.criterion,
            bag_plan=bag_plan,
            times=times,
            is_event_time=is_event_time,
            hazards=None if self.low_memory else hazards,
        )
        if not self._scores_oob(bag_plan):
            return fit
        return dataclasses.replace(fit, out_of_bag=_score_out_of_bag(fit, job, outcomes))

    def _require_room_and_one_table(self, bag_plan: BagPlan, outcomes: Outcomes) -> None:
        if bag_plan.is_mixed:
            raise ValueError(
                "A survival forest's leaves hold the times of one table, so warm_start=True needs the same "
                "rows, weights and bags as before. Set warm_start=False."
            )
        n_events = np.count_nonzero(has_event(outcomes.keys)) * min(bag_plan.draws_per_row or 1, 1)
        require_room(self.n_estimators, _BYTES_FOR_AN_EVENT * min(n_events, bag_plan.n_rows))

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's risk out of bag. NaN if it was in every bag."""
        return self._fitted.predictions_by_row()

    @property
    def unique_times_(self) -> Array:
        """The distinct training times, of events or of censoring, in ascending order."""
        return self._fitted.times.copy()

    @property
    def is_event_time_(self) -> Array:
        """For each of `unique_times_`, whether some row had its event then."""
        return self._fitted.is_event_time.copy()

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """Each row's risk: its cumulative hazard, summed over the event times. The higher, the sooner."""
        return self._fitted.predict(self._align(X), self.n_jobs)

    @reads_one_fit
    def predict_survival(self, X: Any, times: Any) -> Array:
        """The chance that a row has had no event by a time: the mean of its leaves' Kaplan-Meier curves.

        Parameters
        ----------
        X : table
            The rows to predict.
        times : float or list of float
            In any order. Past the last training time nothing is known, and a curve stays as it was.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
            A single number gives a flat array.
        """
        return self._curves(X, times, of_survival=True)

    @reads_one_fit
    def predict_cumulative_hazard(self, X: Any, times: Any) -> Array:
        """The mean of a row's leaves' Nelson-Aalen curves. The rest is as in `predict_survival`."""
        return self._curves(X, times, of_survival=False)

    @reads_one_fit
    def predict_median_time(self, X: Any) -> Array:
        """The first time at which a row's chance of surviving is a half or less. NaN if it never is."""
        return self._fitted.median_times(self._align(X), self.n_jobs)

    @reads_one_fit
    def predict_survival_function(self, X: Any, return_array: bool = False) -> Array:
        """`predict_survival` at all of `unique_times_`, as scikit-survival gives it.

        Returns
        -------
        ndarray
            By row, a function of time that holds the times in `x` and the chances in `y`. With
            `return_array`, the chances alone, as (n_rows, n_times).
        """
        return self._whole_curves(X, return_array, of_survival=True)

    @reads_one_fit
    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> Array:
        """`predict_cumulative_hazard`, in the form of `predict_survival_function`."""
        return self._whole_curves(X, return_array, of_survival=False)

    @reads_one_fit
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's C: of the pairs of rows whose order is known, the fraction that the risks put in it."""
        risks = self.predict(X)
        weights = read_weights(sample_weight, len(risks))
        target = read_survival_target(y, len(risks), weights)
        return 1 - HeldOut(predictions=risks, target=target, classes=None, weights=weights, groups=None).error

    def _curves(self, X: Any, times: Any, of_survival: bool) -> Array:
        fit = self._fitted
        times = read_times(times)
        curves = fit.curves(self._align(X), times.ravel(), of_survival, self.n_jobs)
        return curves if times.ndim else curves[:, 0]

    def _whole_curves(self, X: Any, return_array: bool, of_survival: bool) -> Array:
        times = self.unique_times_
        curves = self._curves(X, times, of_survival)
        if return_array:
            return curves
        start = 1.0 if of_survival else 0.0
        return np.fromiter((StepFunction(times, curve, start) for curve in curves), object, len(curves))


def _usual_leaf_size(table: TrainingTable, outcomes: Outcomes) -> int:
    """A leaf's curve needs a few events, and a longer table can afford it more."""
    n_rows = count_weighted_rows(table)
    rows_for_an_event = n_rows / np.count_nonzero(has_event(outcomes.keys))
    size = max(n_rows ** (1 / 3), 2.5 * rows_for_an_event)
    return int(max(min(size, n_rows / 15, 50), 3))


def _score_out_of_bag(fit: SurvivalFit, job: ForestJob, outcomes: Outcomes) -> OutOfBag:
    oob_mask = draw_oob_mask(job.bags, fit.n_members, job.n_jobs)
    risks, _ = fit.oob_predictions(job.table, oob_mask, None, job.n_jobs)
    error = HeldOut.of(job.table, risks).error
    keys = np.where(np.isnan(risks), np.nan, outcomes.keys)
    return OutOfBag(predictions=risks, row_scores=keys, error=error, score=1 - error)
