"""The isolation forest (Liu, Ting and Zhou 2008): a row that few random cuts set apart is an outlier."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from bagwood.models.base import Model
from bagwood.models.ensemble.members import LazySequence, acts_as_its_members
from bagwood.models.ensemble.warm_start import MIXED, earlier_fit, is_same_plan, require_same_form
from bagwood.models.fit import Fit
from bagwood.models.isolation.fit import IsolationFit, SubsamplePlan, find_unseen, isolation_scores
from bagwood.models.isolation.threshold import find_fence, score_quantile
from bagwood.models.params.constraints import Allowed, fraction, is_whole, one_of, whole_from
from bagwood.models.params.resolve import count_features, draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.decision_tree import DecisionTreeRegressor, tree_views
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.tables.schema import Schema, learn_schema
from bagwood.tables.training.columns import read_weights
from bagwood.trees.cart.params import Criterion
from bagwood.trees.format.trees import Trees, join_trees
from bagwood.trees.isolation.grower import Subsamples, grow_isolation_trees
from bagwood.trees.isolation.unseen_levels import find_rarest_levels

_USUAL_ROWS = 256


@acts_as_its_members
class IsolationForest(OutlierMixin, Model[IsolationFit]):
    """Finds the rows that are unlike the rest. It needs no target.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_samples : int, float or "auto"
        The rows that a tree draws, as a number or a fraction. "auto" is 256, or all if there are fewer.
    contamination : float or "auto"
        The fraction of the training rows that `predict` calls outliers. "auto" takes only the rows whose
        scores stand apart from the rest.
    max_features : int or float
        The features that a tree draws, as a number or a fraction.
    bootstrap : bool
        Whether a tree draws its rows with replacement.
    categorical_features : names, positions or a mask
        Further columns to take as categories. Text, categorical and enum columns always are.
    n_jobs : int or None
        The threads to use. None is every usable core.
    random_state : int or None
        The seed. It gives the same bits on any number of threads.
    verbose : int
        Whether to show a progress bar on standard error.
    warm_start : bool
        Whether `fit` keeps the trees that there are, and adds to them.
    """

    _FIT = IsolationFit
    _TAKES_SPARSE = True
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "max_samples": one_of("auto") | whole_from(1) | fraction(),
        "contamination": one_of("auto") | fraction(0.5),
    }
    n_estimators: int
    max_samples: Any
    contamination: Any
    max_features: Any
    bootstrap: bool
    verbose: int
    warm_start: bool

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: Any = 1.0,
        bootstrap: bool = False,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._take_arguments(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees. `y` is ignored. Rows are drawn in proportion to `sample_weight`."""
        self._check_arguments()
        schema, values = learn_schema(X, self.categorical_features)
        weights = read_weights(sample_weight, len(values))
        earlier = earlier_fit(self)
        n_weighted_rows = len(values) if weights is None else int(np.count_nonzero(weights))
        plan = SubsamplePlan(
            seed=earlier.plan.seed if earlier else draw_seed(self.random_state),
            n_rows=len(values),
            rows_per_tree=self._rows_per_tree(n_weighted_rows),
            features_per_tree=count_features(self.max_features, values.shape[1]),
            replace=bool(self.bootstrap),
            weights=weights,
        )
        if earlier is None:
            trees = self._grow(schema, values, plan, first_member=0)
        else:
            trees, plan = self._add_trees(earlier, schema, values, plan)
        self._fit_result = IsolationFit(
            schema=schema,
            trees=trees,
            plan=plan,
            offset=self._find_offset(trees, values, weights, plan),
            rarest_levels=find_rarest_levels(values, schema.level_counts, weights) if schema.levels else None,
        )
        return self

    def _grow(self, schema: Schema, values: Array, plan: SubsamplePlan, first_member: int) -> Trees:
        members = range(first_member, self.n_estimators)
        subsamples = plan.subsamples(values.shape[1])
        with progress_bar("Growing trees", len(members), bool(self.verbose)) as advance:
            return grow_isolation_trees(
                values, schema.level_counts, subsamples, members, plan.seed_of_cuts, self.n_jobs, advance
            )

    def _add_trees(
        self, earlier: IsolationFit, schema: Schema, values: Array, plan: SubsamplePlan
    ) -> tuple[Trees, SubsamplePlan]:
        require_same_form(earlier, Fit(schema=schema))
        if self.n_estimators == earlier.n_members:
            return earlier.trees, earlier.plan
        plan = dataclasses.replace(plan, is_mixed=not is_same_plan(plan, earlier.plan))
        return join_trees([earlier.trees, self._grow(schema, values, plan, earlier.n_members)]), plan

    def _find_offset(self, trees: Trees, values: Array, weights: Array | None, plan: SubsamplePlan) -> float:
        if self.contamination == "auto":
            return find_fence(trees, values, weights, plan, self.n_jobs)
        return score_quantile(
            isolation_scores(trees, values, self.n_jobs), weights, float(self.contamination)
        )

    def _rows_per_tree(self, n_rows: int) -> int:
        if isinstance(self.max_samples, str):
            return min(_USUAL_ROWS, n_rows)
        if not is_whole(self.max_samples):
            return max(1, int(self.max_samples * n_rows))
        if self.max_samples > n_rows:
            message = (
                f"max_samples is {self.max_samples}, but there are {n_rows} rows. Each tree draws {n_rows}."
            )
            warnings.warn(message, stacklevel=3)
        return min(int(self.max_samples), n_rows)

    @reads_one_fit
    def score_samples(self, X: Any) -> Array:
        """Each row's score, from -1 to 0. The lower, the stranger the row; -0.5 is neutral."""
        fit = self._fitted
        values = self._align(X)
        scores = fit.predict(values, self.n_jobs)
        rows, is_unseen = find_unseen(fit, X, values)
        if len(rows):
            scores[rows] = fit.scores_with_unseen(values[rows], is_unseen, self.n_jobs)
        return scores

    @reads_one_fit
    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`. It is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def offset_(self) -> float:
        """The score below which a row is an outlier."""
        return self._fitted.offset

    @property
    def max_samples_(self) -> int:
        """The number of rows that each tree drew."""
        return self._fitted.plan.rows_per_tree

    @property
    @reads_one_fit
    def estimator_(self) -> DecisionTreeRegressor:
        """An unfitted tree of the members' kind and depth."""
        depth = max((self.max_samples_ - 1).bit_length(), 1)
        return DecisionTreeRegressor(splitter="random", max_features=1, max_depth=depth, n_jobs=self.n_jobs)

    @property
    @reads_one_fit
    def estimators_(self) -> Sequence[Any]:
        """The trees. Each takes the whole table, and predicts a row's path length over the average."""
        fit = self._fitted
        return tree_views(self.estimator_, fit, fit.trees, Criterion.SQUARED_ERROR)

    @property
    def estimators_samples_(self) -> Sequence[Array]:
        """The rows that each tree drew, in ascending order."""
        fit = self._fitted
        return _each_draw(fit, _subsamples(fit).draw_rows)

    @property
    def estimators_features_(self) -> Sequence[Array]:
        """The features that each tree drew, in ascending order."""
        fit = self._fitted
        return _each_draw(fit, _subsamples(fit).draw_features)


def _subsamples(fit: IsolationFit) -> Subsamples:
    if fit.plan.is_mixed:
        raise AttributeError(MIXED)
    return fit.plan.subsamples(fit.n_features)


def _each_draw(fit: IsolationFit, draw: Callable[[int, int], Array]) -> Sequence[Array]:
    return LazySequence(fit.n_members, lambda number: np.sort(draw(number, number + 1)[0]))
