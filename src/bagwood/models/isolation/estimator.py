"""The isolation forest (Liu, Ting and Zhou 2008): a row that few random cuts set apart is an outlier."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from bagwood.models.base import Model
from bagwood.models.ensemble.members import HasMembers, Members
from bagwood.models.ensemble.warm_start import MIXED, earlier_fit, require_same_form
from bagwood.models.isolation.fit import IsolationFit, SubsamplePlan
from bagwood.models.params.constraints import Allowed, fraction, is_whole, one_of, whole_from
from bagwood.models.params.resolve import count_features, draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.decision_tree import DecisionTreeRegressor
from bagwood.models.tree.fit import Fitted
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.tables.schema import Schema, learn_schema, match_columns
from bagwood.tables.sources import open_table
from bagwood.tables.training.table import read_weights
from bagwood.trees.format.trees import Trees, count_trees, join_trees, slice_trees
from bagwood.trees.isolation.grower import Subsamples, grow_isolation_trees
from bagwood.trees.isolation.unseen_levels import find_rarest_levels, sum_paths_with_unseen
from bagwood.trees.predict.leaf_values import add_leaf_values

_USUAL_ROWS = 256
_ROWS_FOR_THE_FENCE = 256
# The fence stands this many interquartile ranges below the lower quartile of the scores, within two bounds.
_RANGES_TO_THE_FENCE = 2.0
_HIGHEST_FENCE, _LOWEST_FENCE = -0.5, -0.65
# A score that this share of the rows have is that of a usual case, such as a level that is not rare.
_SHARE_OF_A_USUAL_CASE = 0.05


def _as_scores(sums_of_paths: Array, trees: Trees) -> Array:
    return -np.exp2(sums_of_paths / (-count_trees(trees) / trees.scale))


def _find_unseen(schema: Schema, X: Any, values: Array) -> tuple[Array, Array]:
    """The rows with a level that training did not hold, and which of their cells those are.

    Such a level is numbered 0, as a missing one is, so only the table as it came tells them apart.
    """
    columns = [column for column in schema.levels if not values[:, column].all()]
    is_unseen = np.zeros(values.shape if columns else (0, 0), bool)
    if columns:
        source = open_table(X)
        for column, position in zip(
            columns, match_columns(schema, source, "IsolationForest", columns), strict=True
        ):
            is_unseen[:, column] = (values[:, column] == 0) & (source.distinct(position).codes >= 0)
    rows = np.flatnonzero(is_unseen.any(axis=1))
    return rows, is_unseen[rows]


class IsolationForest(OutlierMixin, HasMembers, Model):
    """Finds the rows that are unlike the rest. It needs no target.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_samples : int, float or "auto"
        The rows that a tree draws, as a number or a share. "auto" is 256, or all if there are fewer.
    contamination : float or "auto"
        The share of the training rows that `predict` calls outliers. "auto" takes only the rows whose
        scores stand apart from the rest.
    max_features : int or float
        The features that a tree draws, as a number or a share.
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

    _FITTED = IsolationFit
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
    n_jobs: int | None
    random_state: Any
    verbose: int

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
        (n_rows, n_features), weights = values.shape, read_weights(sample_weight, len(values))
        earlier = earlier_fit(self)
        draws = SubsamplePlan(
            earlier.draws.seed if earlier else draw_seed(self.random_state),
            n_rows,
            self._rows_per_tree(n_rows if weights is None else int(np.count_nonzero(weights))),
            count_features(self.max_features, n_features),
            bool(self.bootstrap),
            weights,
        )
        new = range(len(self) if earlier else 0, self.n_estimators)
        if earlier:
            require_same_form(earlier, schema, None, None)
            is_same = all(map(np.array_equal, vars(draws).values(), vars(earlier.draws).values()))
            draws = dataclasses.replace(draws, is_mixed=not is_same) if new else earlier.draws
        trees = join_trees(
            ([earlier.trees] if earlier else []) + ([self._grow(schema, values, draws, new)] if new else [])
        )
        if self.contamination == "auto":
            offset = self._find_fence(trees, values, weights, draws)
        else:
            offset = self._find_offset(trees, values, weights)
        rarest = find_rarest_levels(values, schema.level_counts, weights) if schema.levels else None
        self._fit_result = IsolationFit(schema, trees, draws, offset, rarest_levels=rarest)
        return self

    def _grow(self, schema: Schema, values: Array, draws: SubsamplePlan, members: range) -> Trees:
        subsamples, seed = draws.subsamples(values.shape[1]), draws.seed_of_cuts
        with progress_bar("Growing trees", len(members), bool(self.verbose)) as advance:
            return grow_isolation_trees(
                values, schema.level_counts, subsamples, members, seed, self.n_jobs, advance
            )

    def _subsamples(self) -> Subsamples:
        if self._fitted.draws.is_mixed:
            raise AttributeError(MIXED)
        return self._fitted.draws.subsamples(self.n_features_in_)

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

    def _find_fence(self, trees: Trees, values: Array, weights: Array | None, draws: SubsamplePlan) -> float:
        """The score beyond which a row stands apart, from a sample of the rows."""
        if weights is not None or len(values) > _ROWS_FOR_THE_FENCE:
            chances = None if weights is None else weights / weights.max()
            chances = None if chances is None else chances / chances.sum()
            rows = np.random.default_rng(draws.seed).choice(len(values), _ROWS_FOR_THE_FENCE, p=chances)
            values = values[rows]
        scores = self._scores(trees, values)
        lower, upper = np.percentile(scores, [25, 75])
        fence = lower - _RANGES_TO_THE_FENCE * (upper - lower)
        # With few features, even the edges of an ordinary table are soon isolated.
        highest = _HIGHEST_FENCE + (_LOWEST_FENCE - _HIGHEST_FENCE) / math.sqrt(draws.features_per_tree)
        distinct, counts = np.unique(scores, return_counts=True)
        usual = distinct[counts > max(_SHARE_OF_A_USUAL_CASE * len(scores), 3)]
        return float(min(max(fence, _LOWEST_FENCE), highest, *usual))

    def _find_offset(self, trees: Trees, values: Array, weights: Array | None) -> float:
        scores, share = self._scores(trees, values), float(self.contamination)
        if weights is not None:
            scores, weights = scores[weights > 0], weights[weights > 0] / weights.max()
            if weights.min() < 1:
                return float(np.quantile(scores, share, weights=weights, method="inverted_cdf"))
        return float(np.quantile(scores, share))

    def _scores(self, trees: Trees, values: Array) -> Array:
        paths, n_trees = np.zeros((len(values), 1)), count_trees(trees)
        add_leaf_values(trees, values, np.zeros(n_trees, np.uint32), paths, self.n_jobs)
        return _as_scores(paths[:, 0], trees)

    def _answers(self, values: Array) -> Array:
        return self._scores(self._fitted.trees, values)

    @reads_one_fit
    def score_samples(self, X: Any) -> Array:
        """Each row's score, from -1 to 0. The lower, the stranger the row; -0.5 is neutral."""
        fitted, values = self._fitted, self._align(X)
        scores = self._answers(values)
        if self._finds_unseen_strange:
            rows, is_unseen = _find_unseen(fitted.schema, X, values)
            if len(rows):
                scores[rows] = self._scores_with_unseen(values[rows], is_unseen)
        return scores

    @property
    def _finds_unseen_strange(self) -> bool:
        return self._fitted.rarest_levels is not None

    def _scores_with_unseen(self, values: Array, is_unseen: Array) -> Array:
        fitted, shares = self._fitted, np.zeros(values.shape[1])
        for column, share in (fitted.schema.unseen_shares or {}).items():
            shares[column] = share
        values = np.where(is_unseen, fitted.rarest_levels, values)
        paths = sum_paths_with_unseen(fitted.trees, values, is_unseen, shares, self.max_samples_, self.n_jobs)
        return _as_scores(paths, fitted.trees)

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
        return self._fitted.draws.rows_per_tree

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
        fitted = self._fitted

        def view(number: int) -> DecisionTreeRegressor:
            tree = self.estimator_
            tree._fit_result = Fitted(
                fitted.schema, None, slice_trees(fitted.trees, number, number + 1), False
            )
            return tree

        return Members(count_trees(fitted.trees), view)

    @property
    @reads_one_fit
    def estimators_samples_(self) -> Sequence[Array]:
        """The rows that each tree drew, in ascending order."""
        draw = self._subsamples().draw_rows
        return Members(len(self), lambda number: np.sort(draw(number, number + 1)[0]))

    @property
    @reads_one_fit
    def estimators_features_(self) -> Sequence[Array]:
        """The features that each tree drew, in ascending order."""
        draw = self._subsamples().draw_features
        return Members(len(self), lambda number: np.sort(draw(number, number + 1)[0]))
