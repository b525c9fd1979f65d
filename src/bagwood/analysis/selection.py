"""Which columns to keep? Backward elimination by out-of-bag permutation importance."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags

from bagwood.analysis.folds import make_folds
from bagwood.analysis.importance import Question
from bagwood.analysis.scoring import answers_of, standard_error
from bagwood.models.amounts import draw_seed
from bagwood.models.arguments import NONE, Allowed, fraction, one_of, whole_from
from bagwood.models.bagging import Bagging
from bagwood.models.base import Model
from bagwood.models.forests import Forest, RandomForestClassifier, RandomForestRegressor
from bagwood.models.out_of_bag import baseline_error, require_comparable_errors, row_errors, weighted_mean
from bagwood.runtime.compiling import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import count_threads
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema, match_columns
from bagwood.tables.sources import open_table, take
from bagwood.tables.targets import holds_classes
from bagwood.tables.training import TrainingTable
from bagwood.trees.ranking import Ranks
from bagwood.views import charts


class _Round(NamedTuple):
    columns: Array
    error: float
    standard_error: float


@dataclasses.dataclass(frozen=True)
class _Selection:
    schema: Schema
    classes: Array | None
    rounds: list[_Round]
    columns: Array
    estimator: Any
    baseline_error: float
    nested_error: float | None
    stability: Array | None


@dataclasses.dataclass(frozen=True)
class _Trials:
    """Fits of one forest or bag to some of one table's rows and columns. The table is ranked once."""

    forest: Any
    table: TrainingTable
    ranks: Ranks | None
    X: Any

    def on_rows(self, rows: Array) -> "_Trials":
        return dataclasses.replace(self, table=self.table.only_rows(rows))

    def fit(self, columns: Array) -> Any:
        return self.forest._fit_table(
            dataclasses.replace(self.table, usable_columns=columns), self.ranks, self.X
        )


class OOBFeatureSelector(SelectorMixin, Model):
    """Keep the features with which a forest has its lowest out-of-bag error.

    It fits, drops the least important features, and repeats. The winner's own error is too low,
    since it was chosen by it. `nested_error_` is the honest one.

    Parameters
    ----------
    estimator : forest or bag, optional
        By default a random forest, of the kind that the target suggests.
    drop_fraction : float
        The share of the features to drop in a round; at least one goes.
    min_features : int
        Where to stop.
    rule : "min" or "1se"
        Keep the subset with the lowest error, the smaller on a tie; or the smallest within one
        standard error of that.
    cv : int, splitter or None
        The folds in which the whole selection is repeated. None skips that.
    n_jobs, random_state : optional
        Where given, they replace the estimator's.
    verbose : int
        Whether to show a progress bar on standard error.
    """

    _TAKES_SPARSE = True
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "estimator": NONE
        | Allowed(
            lambda value: isinstance(value, Forest | Bagging) and (value.bootstrap or value.max_samples),
            "one of bagwood's forests or bagging models with bootstrap=True, so that it has bags",
        ),
        "drop_fraction": fraction(),
        "min_features": whole_from(1),
        "rule": one_of("min", "1se"),
        "cv": NONE
        | whole_from(2)
        | Allowed(lambda value: isinstance(value, list) or hasattr(value, "get_n_splits"), "a splitter"),
    }
    estimator: Any
    drop_fraction: float
    min_features: int
    rule: str
    cv: Any
    n_jobs: int | None
    random_state: Any
    verbose: int

    def __init__(
        self,
        estimator: Any = None,
        drop_fraction: float = 0.2,
        min_features: int = 1,
        rule: str = "min",
        cv: Any = 5,
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select features. The weights and groups go to every forest, and folds keep groups whole."""
        self._check_arguments()
        forest = self._new_forest(y)
        table = forest._read(X, y, sample_weight, groups)
        require_comparable_errors(table, "Selection")
        folds = [] if self.cv is None else make_folds(table, self.cv, forest.random_state)
        trials = _Trials(
            clone(forest).set_params(verbose=0, n_jobs=count_threads(forest.n_jobs)),
            table,
            forest._rank(table),
            X,
        )
        times_kept, errors, weights = np.zeros(table.values.shape[1]), [], []
        with progress_bar("Selecting", 1 + len(folds), bool(self.verbose)) as advance:
            rounds = self._eliminate(trials)
            advance(1)
            for training, held_out in folds:
                in_fold = trials.on_rows(training)
                columns = self._choose(self._eliminate(in_fold))
                times_kept[columns] += 1
                errors.append(
                    row_errors(
                        answers_of(in_fold.fit(columns), take(X, held_out, axis=0)), table.target[held_out]
                    )
                )
                weights.append(table.unit_weights[held_out])
                advance(1)
        columns = self._choose(rounds)
        forest.set_params(
            categorical_features=[table.schema.kinds[column] == "category" for column in columns]
        )
        with Rereading():
            forest.fit(take(X, columns, axis=1), y, sample_weight, groups)
        nested = (
            (weighted_mean(np.concatenate(errors), np.concatenate(weights)), times_kept / len(folds))
            if folds
            else (None, None)
        )
        baseline = baseline_error(table.target, table.unit_weights, table.n_classes)
        self._fit_result = _Selection(table.schema, table.classes, rounds, columns, forest, baseline, *nested)
        return self

    def _new_forest(self, y: Any) -> Any:
        if self.estimator is not None:
            forest = clone(self.estimator)
        else:
            forest = RandomForestClassifier() if y is None or holds_classes(y) else RandomForestRegressor()
        # Every round gets the same bags, so that their errors differ by the features alone.
        seed = draw_seed(forest.random_state if self.random_state is None else self.random_state)
        return forest.set_params(oob_score="auto", random_state=seed, n_jobs=self.n_jobs or forest.n_jobs)

    def _eliminate(self, trials: _Trials) -> list[_Round]:
        table, rng, rounds = trials.table, np.random.default_rng(trials.forest.random_state), []
        columns = np.arange(table.values.shape[1])
        question = Question("permutation", columns)
        while True:
            forest = trials.fit(columns)
            errors = row_errors(forest._out_of_bag.answers, table.target)
            rounds.append(
                _Round(
                    columns, forest.oob_error_, standard_error(errors, table.unit_weights, table.groups)[0]
                )
            )
            if len(columns) <= self.min_features:
                return rounds
            importance = question.ask(forest, table, trials.X, draw_seed(rng))[0][columns]
            n_dropped = min(
                max(1, int(self.drop_fraction * len(columns) + 1e-9)), len(columns) - self.min_features
            )
            # On a wide table most features tie at zero, and a column's position must not decide.
            columns = np.sort(columns[np.lexsort((rng.random(len(columns)), importance))[n_dropped:]])

    def _choose(self, rounds: list[_Round]) -> Array:
        best = min(reversed(rounds), key=lambda found: found.error)
        limit = best.error + (best.standard_error if self.rule == "1se" else 0)
        return next(found.columns for found in reversed(rounds) if not found.error > limit)

    def transform(self, X: Any) -> Any:
        """The kept columns, in the same kind of table and with their types as they were."""
        positions = match_columns(self.schema_, open_table(X), type(self).__name__, self._fitted.columns)
        return take(X, positions, axis=1)

    def _get_support_mask(self) -> Array:
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if isinstance(self.estimator, Bagging):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    @property
    def support_(self) -> Array:
        """By column, whether it is kept."""
        return np.isin(np.arange(self.n_features_in_), self._fitted.columns)

    @property
    def estimator_(self) -> Any:
        """The forest, fitted on the kept columns."""
        return self._fitted.estimator

    @property
    def path_(self) -> dict[str, list[Any]]:
        """For each round: `n_features`, `oob_error`, its `standard_error`, and the `features`."""
        names, rounds = np.array(self.schema_.display_names, object), self._fitted.rounds
        return {
            "n_features": [len(found.columns) for found in rounds],
            "oob_error": [found.error for found in rounds],
            "standard_error": [found.standard_error for found in rounds],
            "features": [names[found.columns].tolist() for found in rounds],
        }

    @property
    def nested_error_(self) -> float | None:
        """The error of the whole selection on held-out folds. None without `cv`."""
        return self._fitted.nested_error

    @property
    def baseline_error_(self) -> float:
        """The error of always guessing the commonest class, or the mean."""
        return self._fitted.baseline_error

    @property
    def stability_(self) -> Array | None:
        """By column, the share of folds that kept it. None without `cv`."""
        return self._fitted.stability

    def plot(self, ax: Any = None) -> Any:
        """The out-of-bag error against the number of features, beside the nested error."""
        return charts.elimination_path(
            ax, self.path_, len(self._fitted.columns), self.nested_error_, is_classifier(self.estimator_)
        )
