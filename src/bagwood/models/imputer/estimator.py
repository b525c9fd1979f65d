"""Impute by missForest (Stekhoven and Bühlmann 2012): predict each column in turn from the others."""

import dataclasses
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from bagwood.models.base import Model
from bagwood.models.imputer.fit import FOREST_ARGUMENTS, ImputerFit, refill
from bagwood.models.imputer.seen_values import SeenValues
from bagwood.models.params.constraints import Allowed, whole_from
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.edit import Patch, as_column_holds, patched
from bagwood.tables.schema import Schema, learn_schema, match_columns
from bagwood.tables.sources import open_table


def _find_missing(schema: Schema, values: Array) -> Array:
    return np.where([kind == "category" for kind in schema.kinds], values == 0, np.isnan(values))


def _first_guess(known: Array, is_category: bool) -> float:
    """The commonest level, or the median."""
    if is_category:
        return float(np.bincount(known.astype(np.intp)).argmax())
    return float(np.quantile(known, 0.5, method="lower"))


def _measure_change(fit: ImputerFit, before: Array, is_missing: Array, columns: list[int]) -> Array:
    """How far a round moved the fills: numbers in squared standard deviations, and levels by count."""
    of_numbers = of_levels = 0.0
    for column in columns:
        old = before[is_missing[:, column], column]
        new = fit.values[is_missing[:, column], column]
        if column in fit.schema.levels:
            of_levels += np.count_nonzero(old != new)
        else:
            known = fit.values[fit.is_known[:, column], column]
            scale = power_of_two_scale(known)
            of_numbers += ((old / scale - new / scale) ** 2).sum() / (np.var(known / scale) or np.inf)
    return np.array([of_numbers, of_levels])


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, Model[ImputerFit]):
    """Fill the missing values of numbers, dates and categories with what forests predict from the rest.

    Its other arguments are those of `RandomForestRegressor`.

    Parameters
    ----------
    n_estimators : int
        The trees of each column's forest.
    max_iter : int
        The most rounds through the columns. It stops sooner once the fills no longer settle.
    """

    _FIT = ImputerFit
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {"max_iter": whole_from(1)}
    max_iter: int
    verbose: int

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_iter: int = 10,
        max_features: Any = "third",
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        max_samples: float | None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Complete the training table. `y` is ignored, so that no fill can leak the target."""
        self._check_arguments()
        self._refuse_sparse(X)
        schema, values = learn_schema(X, self.categorical_features)
        is_missing = _find_missing(schema, values)
        unfilled = self._prepare(X, schema, values.astype(np.float64), ~is_missing & np.isfinite(values))
        self._fit_result = self._fill_in_rounds(unfilled, is_missing)
        return self

    def _prepare(self, X: Any, schema: Schema, values: Array, is_known: Array) -> ImputerFit:
        source = open_table(X)
        first_guesses = {}
        seen = {}
        for column in np.argsort(-is_known.sum(axis=0), kind="stable").tolist():
            numbers = values[:, column]
            is_category = column in schema.levels
            if is_known[:, column].any():
                first_guesses[column] = _first_guess(numbers[is_known[:, column]], is_category)
                seen[column] = SeenValues.of(source.distinct(column), numbers, is_category)
            else:
                warnings.warn(
                    f"{schema.title(column)} has no finite value to learn from, so its missing values will "
                    "stay. Drop it, or fill it yourself.",
                    stacklevel=3,
                )
        return ImputerFit(
            schema=schema,
            values=values,
            is_known=is_known,
            first_guesses=first_guesses,
            seen=seen,
            forest_arguments={name: getattr(self, name) for name in FOREST_ARGUMENTS},
            seed=draw_seed(self.random_state),
        )

    def _fill_in_rounds(self, fit: ImputerFit, is_missing: Array) -> ImputerFit:
        """Refill until neither numbers nor levels change less than they did before, and undo that round."""
        columns = fit.fill_first_guesses(fit.values, is_missing)
        if fit.n_features == 1:  # There is nothing to predict it from.
            return fit
        last_change = np.full(2, np.inf)
        with progress_bar(
            "Filling missing values", self.max_iter * len(columns), bool(self.verbose)
        ) as advance:
            while fit.n_rounds < self.max_iter and last_change.any():
                later = dataclasses.replace(fit, values=fit.values.copy(), n_rounds=fit.n_rounds + 1)
                for column in columns:
                    forest = later.grow_forest(column, self.n_jobs)
                    refill(forest, later.values, np.flatnonzero(is_missing[:, column]), column, self.n_jobs)
                    advance(1)
                change = _measure_change(later, fit.values, is_missing, columns)
                if (change >= last_change).all():
                    break
                fit = later
                last_change = change
        return fit

    @reads_one_fit
    def transform(self, X: Any) -> Any:
        """The training columns of `X` with their missing values filled, in its own library and types."""
        fit = self._fitted
        values = self._align(X).astype(np.float64)
        is_missing = _find_missing(fit.schema, values)
        columns = fit.fill_first_guesses(values, is_missing)
        # A row with only one missing value is settled by the first round.
        has_several = is_missing.sum(axis=1) > 1
        n_rounds = self.max_iter if fit.n_rounds else 0
        for number in range(n_rounds):
            for column in columns:
                is_open = is_missing[:, column] if number == 0 else is_missing[:, column] & has_several
                refill(
                    fit.kept_forest(column, self.n_jobs), values, np.flatnonzero(is_open), column, self.n_jobs
                )
        return self._write_back(X, values, is_missing, columns)

    def _write_back(self, X: Any, values: Array, is_missing: Array, columns: list[int]) -> Any:
        fit = self._fitted
        source = open_table(X)
        positions = match_columns(fit.schema, source, type(self).__name__)
        patches = {}
        for column in columns:
            is_category = column in fit.schema.levels
            # The forests take an unseen level as missing, but it is not to be written over.
            is_empty = source.distinct(positions[column]).codes < 0 if is_category else is_missing[:, column]
            if not is_empty.any():
                continue
            fills = values[is_empty, column]
            if seen := fit.seen[column]:
                fills = seen.nearest(fills)
            if not is_category:
                fills = as_column_holds(fills, source, positions[column])
            patches[column] = Patch(np.flatnonzero(is_empty), fills)
        return patched(X, positions, patches)

    get_feature_names_out = reads_one_fit(OneToOneFeatureMixin.get_feature_names_out)

    @property
    def n_iter_(self) -> int:
        """The rounds that the fit kept."""
        return self._fitted.n_rounds

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
