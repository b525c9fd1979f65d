"""Fill gaps by missForest (Stekhoven and Bühlmann 2012): predict each column in turn from the others."""

import dataclasses
import warnings
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from bagwood.models.base import Model
from bagwood.models.forest.random_forest import Forest, RandomForestClassifier, RandomForestRegressor
from bagwood.models.params.constraints import Allowed, whole_from
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.runtime.threads import spans
from bagwood.tables.edit import Patch, as_column_holds, patched
from bagwood.tables.schema import Schema, learn_schema, match_columns
from bagwood.tables.sources import Distinct, open_table
from bagwood.tables.training.table import TrainingTable

# Class shares are worked out for this many rows times levels at once.
_SHARES_AT_ONCE = 4_000_000


class _Seen(NamedTuple):
    """A column's distinct training values. Filling from them keeps a count whole, and a date a date."""

    numbers: Array  # ascending
    values: Array

    def nearest(self, numbers: Array) -> Array:
        return self.values[np.searchsorted(self.numbers[:-1] / 2 + self.numbers[1:] / 2, numbers)]


def _list_seen(column: Distinct, numbers: Array, is_category: bool) -> _Seen | None:
    """None for a column of floats, which can hold any prediction."""
    if not is_category and any(isinstance(value, float | np.floating) for value in column.values):
        return None
    by_code = np.empty(len(column.values) + 1)
    by_code[column.codes] = numbers
    order = np.argsort(by_code[:-1], kind="stable")
    return _Seen(by_code[order], np.fromiter(column.values, object, len(order))[order])


def _find_gaps(schema: Schema, values: Array) -> Array:
    return np.where([kind == "category" for kind in schema.kinds], values == 0, np.isnan(values))


def _first_guess(known: Array, is_category: bool) -> float:
    """The commonest level, or the median."""
    if is_category:
        return float(np.bincount(known.astype(np.intp)).argmax())
    return float(np.quantile(known, 0.5, method="lower"))


@dataclasses.dataclass
class _Completion:
    """The training table with its gaps filled. A column's forest is grown from it when first needed.

    The forests of all the columns would be hundreds of times the table's size.
    """

    schema: Schema
    values: Array
    known: Array  # the cells that a forest may learn: neither gaps nor infinite
    guesses: dict[int, float]  # by column that has any such cell, from the best known to the least
    seen: dict[int, _Seen | None]
    arguments: dict[str, Any]  # of every forest
    seed: int
    n_rounds: int = 0
    forests: dict[int, Forest] = dataclasses.field(default_factory=dict)

    def start(self, values: Array, gaps: Array) -> list[int]:
        """Put first guesses into the gaps, and give the columns to work on."""
        n_gaps = gaps.sum(axis=0)
        columns = [column for column in self.guesses if n_gaps[column]]
        for column in columns:
            values[gaps[:, column], column] = self.guesses[column]
        return columns

    def grow_forest(self, column: int, n_jobs: int | None) -> Forest:
        values = self.values[self.known[:, column]]
        target, levels = values[:, column].copy(), None
        if column in self.schema.levels:
            levels, target = np.unique(target, return_inverse=True)
        others = np.delete(np.arange(values.shape[1]), column)
        # A column keeps its seed, so what changes from round to round is the table and not the draw.
        forest = (RandomForestRegressor if levels is None else RandomForestClassifier)(
            **self.arguments, oob_score=False, n_jobs=n_jobs, random_state=(self.seed + column) % 2**63
        )
        return forest._fit_table(TrainingTable(self.schema, values, target, levels, None, None, others))

    def kept_forest(self, column: int, n_jobs: int | None) -> Forest:
        if column not in self.forests:
            self.forests[column] = self.grow_forest(column, n_jobs)
        self.forests[column].n_jobs = n_jobs
        return self.forests[column]

    def measure_change(self, before: Array, gaps: Array, columns: list[int]) -> Array:
        """How far a round moved the fills: numbers in squared standard deviations, and levels by count."""
        change = np.zeros(2)
        for column in columns:
            old, new = before[gaps[:, column], column], self.values[gaps[:, column], column]
            if column in self.schema.levels:
                change[1] += np.count_nonzero(old != new)
            else:
                known = self.values[self.known[:, column], column]
                scale = power_of_two_scale(known)
                change[0] += ((old / scale - new / scale) ** 2).sum() / (np.var(known / scale) or np.inf)
        return change


def _refill(forest: Forest, values: Array, rows: Array, column: int) -> None:
    levels = forest._fitted.classes
    for start, stop in spans(len(rows), len(rows) if levels is None else _SHARES_AT_ONCE // len(levels)):
        answers = forest._answers(values[rows[start:stop]])
        values[rows[start:stop], column] = answers if levels is None else levels[answers.argmax(axis=1)]


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, Model):
    """Fill the gaps in numbers, dates and categories with what forests predict from the other columns.

    Its other arguments are those of `RandomForestRegressor`.

    Parameters
    ----------
    n_estimators : int
        The trees of each column's forest.
    max_iter : int
        The most rounds through the columns. It stops sooner once the fills no longer settle.
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {"max_iter": whole_from(1)}
    max_iter: int
    n_jobs: int | None
    random_state: Any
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
        gaps = _find_gaps(schema, values)
        completion = self._prepare(X, schema, values.astype(np.float64), ~gaps & np.isfinite(values))
        self._go_round(completion, gaps)
        self._fit_result = completion
        return self

    def _prepare(self, X: Any, schema: Schema, values: Array, known: Array) -> _Completion:
        source, guesses, seen = open_table(X), {}, {}
        for column in np.argsort(-known.sum(axis=0), kind="stable").tolist():
            numbers = values[:, column]
            if known[:, column].any():
                guesses[column] = _first_guess(numbers[known[:, column]], column in schema.levels)
                seen[column] = _list_seen(source.distinct(column), numbers, column in schema.levels)
            else:
                warnings.warn(
                    f"{schema.title(column)} has no finite value to learn from, so its gaps will stay. Drop "
                    "it, or fill it yourself.",
                    stacklevel=3,
                )
        shared = "n_estimators", "max_features", "max_depth", "min_samples_leaf", "max_samples"
        arguments = {name: getattr(self, name) for name in shared}
        return _Completion(schema, values, known, guesses, seen, arguments, draw_seed(self.random_state))

    def _go_round(self, completion: _Completion, gaps: Array) -> None:
        """Refill until neither numbers nor levels change less than they did before, and undo that round."""
        columns, last_change = completion.start(completion.values, gaps), np.full(2, np.inf)
        if gaps.shape[1] == 1:  # There is nothing to predict it from.
            return
        with progress_bar("Filling gaps", self.max_iter * len(columns), bool(self.verbose)) as advance:
            while completion.n_rounds < self.max_iter and last_change.any():
                before = completion.values.copy()
                for column in columns:
                    forest = completion.grow_forest(column, self.n_jobs)
                    _refill(forest, completion.values, np.flatnonzero(gaps[:, column]), column)
                    advance(1)
                change = completion.measure_change(before, gaps, columns)
                if (change >= last_change).all():
                    completion.values = before
                    return
                completion.n_rounds, last_change = completion.n_rounds + 1, change

    @reads_one_fit
    def transform(self, X: Any) -> Any:
        """The training columns of `X` with their gaps filled, in the library and types that it came in."""
        fitted, values = self._fitted, self._align(X).astype(np.float64)
        gaps = _find_gaps(fitted.schema, values)
        columns = fitted.start(values, gaps)
        n_gaps = gaps.sum(axis=1)
        for number in range(self.max_iter if fitted.n_rounds else 0):
            for column in columns:
                # A row with one gap is settled by the first round.
                rows = np.flatnonzero(gaps[:, column] & (n_gaps > min(number, 1)))
                _refill(fitted.kept_forest(column, self.n_jobs), values, rows, column)
        return self._write_back(X, values, gaps, columns)

    def _write_back(self, X: Any, values: Array, gaps: Array, columns: list[int]) -> Any:
        fitted, source, patches = self._fitted, open_table(X), {}
        positions = match_columns(fitted.schema, source, type(self).__name__)
        for column in columns:
            # The forests take a level that they have not seen for a gap, but it is not one to write over.
            is_category, seen = column in fitted.schema.levels, fitted.seen[column]
            is_gap = source.distinct(positions[column]).codes < 0 if is_category else gaps[:, column]
            if is_gap.any():
                fills = values[is_gap, column]
                fills = seen.nearest(fills) if seen else fills
                if not is_category:
                    fills = as_column_holds(fills, source, positions[column])
                patches[column] = Patch(np.flatnonzero(is_gap), fills)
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
