"""Which columns to keep? Backward elimination by out-of-bag permutation importance."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags

from bagwood.analysis.diagnostics.warnings import evaluate_estimate
from bagwood.analysis.evaluation.error_estimate import Estimate, estimate_error
from bagwood.analysis.evaluation.folds import Fold, make_folds
from bagwood.analysis.evaluation.metrics import Evaluation, answers_of
from bagwood.analysis.importance.oob import Question
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.base import Model
from bagwood.models.ensemble.oob_error import require_comparable_errors
from bagwood.models.forest.random_forest import Forest, RandomForestClassifier, RandomForestRegressor
from bagwood.models.held_out import HeldOut, baseline_error, no_answers, row_errors, weighted_mean
from bagwood.models.params.constraints import NONE, Allowed, fraction, is_whole, one_of, whole_from
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import count_threads
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema, match_columns
from bagwood.tables.sources import open_table, take
from bagwood.tables.training.infer_task import holds_classes
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks
from bagwood.views import charts


class _Round(NamedTuple):
    columns: Array
    error: float
    standard_error: float
    loss: float = np.nan  # the Brier score, or the squared error
    standard_error_of_loss: float = np.nan


class _Nested(NamedTuple):
    """The outcome of selecting afresh in each of some folds."""

    answers: Array  # from the last fold that held each row out
    error: float  # over all the folds, which a splitter may let overlap
    stability: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Selection:
    schema: Schema
    classes: Array | None
    rounds: list[_Round]
    columns: Array
    estimator: Any
    baseline_error: float
    nested_error: float | None
    stability: Array | None
    evaluation: Evaluation | None = None  # of the nested answers


@dataclasses.dataclass(frozen=True)
class _Trials:
    """Fits of one forest or bag to some of one table's rows and columns. The table is ranked once."""

    forest: Any
    table: TrainingTable
    ranks: Ranks | None
    X: Any

    def on(self, table: TrainingTable) -> "_Trials":
        """The same, with other weights or groups."""
        return dataclasses.replace(self, table=table)

    def fit(self, columns: Array) -> Any:
        return self.forest._fit_table(
            dataclasses.replace(self.table, usable_columns=columns), self.ranks, self.X
        )


def _score_round(columns: Array, forest: Any, table: TrainingTable) -> _Round:
    held_out = HeldOut.of(table, forest._out_of_bag.answers)
    losses = held_out.losses
    return _Round(
        columns=columns,
        error=forest.oob_error_,
        standard_error=held_out.standard_error(held_out.errors),
        loss=held_out.mean(losses),
        standard_error_of_loss=held_out.standard_error(losses),
    )


def _note_selection(forest: Any, nested_answers: Array | None) -> None:
    """Its own out-of-bag answers chose its columns, so its error, intervals and sets must not use them."""
    scores = dataclasses.replace(forest._out_of_bag, is_selected=True, independent_answers=nested_answers)
    forest._fit_result = dataclasses.replace(forest._fitted, out_of_bag=scores)


class OOBFeatureSelector(SelectorMixin, Model):
    """Keep the features with which a forest has its lowest out-of-bag loss.

    It fits, drops the least important features, and repeats. Its error, `nested_error_`, comes from
    repeating all that in folds.

    Parameters
    ----------
    estimator : forest or bag, optional
        By default a random forest, of the kind that the target suggests.
    drop_fraction : float
        The share of the features to drop in a round; at least one goes.
    min_features : int
        Where to stop.
    rule : "min" or "1se"
        Keep the subset with the lowest loss, the smaller on a tie; or the smallest within one
        standard error of that.
    cv : int, splitter or None
        The folds in which the whole selection is repeated. None skips that.
    scoring : "loss" or "error"
        "loss" chooses by the Brier score or the squared error, and ranks by importance that is corrected
        for chance. "error" is the classical rule: the share misclassified, and Breiman's importance.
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
        "scoring": one_of("loss", "error"),
        "cv": NONE
        | whole_from(2)
        | Allowed(lambda value: isinstance(value, list) or hasattr(value, "get_n_splits"), "a splitter"),
    }
    estimator: Any
    drop_fraction: float
    min_features: int
    rule: str
    cv: Any
    scoring: str = "error"  # for a pickle from before this argument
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
        scoring: str = "loss",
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
        quiet = clone(forest).set_params(verbose=0, n_jobs=count_threads(forest.n_jobs))
        trials = _Trials(quiet, table, forest._rank(table), X)
        with progress_bar("Selecting", len(folds) + 1, bool(self.verbose)) as advance:
            estimate = self._estimate(trials, folds, advance) if folds else None
            if estimate is not None and estimate.of_all_rows.source == "copies held out":
                table, groups = estimate.table, estimate.table.groups
            rounds = self._eliminate(trials.on(table))
            advance(1)
        columns = self._choose(rounds)
        is_category = [table.schema.kinds[column] == "category" for column in columns]
        forest.set_params(categorical_features=is_category)
        with Rereading():
            forest.fit(take(X, columns, axis=1), y, sample_weight, groups)
        _note_selection(forest, None if estimate is None else estimate.believed.held_out.answers)
        evaluation = None if estimate is None else evaluate_estimate(estimate, quiet.n_jobs)
        baseline = baseline_error(table.target, table.relative_weights, table.n_classes)
        self._fit_result = _Selection(
            schema=table.schema,
            classes=table.classes,
            rounds=rounds,
            columns=columns,
            estimator=forest,
            baseline_error=baseline if evaluation is None else evaluation.baseline_error,
            nested_error=None if estimate is None else estimate.believed.result.error,
            stability=None if estimate is None else estimate.of_all_rows.result.stability,
            evaluation=evaluation,
        )
        return self

    def _estimate(
        self, trials: _Trials, folds: list[Fold], advance: Callable[[int], None]
    ) -> Estimate[_Nested]:
        """A splitter is the user's own design, so only a number of folds is measured again."""
        nested = self._select_in_folds(trials, folds, advance)
        if not is_whole(self.cv):
            return Estimate.unchecked(trials.table, nested, "nested")

        def measure(table: TrainingTable, only_fold: Fold | None) -> _Nested:
            again = [only_fold] if only_fold else make_folds(table, self.cv, trials.forest.random_state)
            return self._select_in_folds(trials.on(table), again, lambda _: None)

        return estimate_error(trials.table, nested, "nested", measure, trials.forest.n_jobs)

    def _select_in_folds(self, trials: _Trials, folds: list[Fold], advance: Callable[[int], None]) -> _Nested:
        table = trials.table
        answers, times_kept = no_answers(table), np.zeros(table.values.shape[1])
        errors = []
        for learnt, held_out in folds:
            in_fold = trials.on(table.only_rows(learnt))
            columns = self._choose(self._eliminate(in_fold))
            times_kept[columns] += 1
            answers[held_out] = answers_of(in_fold.fit(columns), take(trials.X, held_out, axis=0))
            errors.append(row_errors(answers[held_out], table.target[held_out]))
            advance(1)
        weights = table.relative_weights[np.concatenate([held_out for _, held_out in folds])]
        return _Nested(answers, weighted_mean(np.concatenate(errors), weights), times_kept / len(folds))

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
        question = Question("permutation" if self.scoring == "loss" else "breiman", columns)
        while True:
            forest = trials.fit(columns)
            rounds.append(_score_round(columns, forest, table))
            if len(columns) <= self.min_features:
                return rounds
            importance = question.ask(forest, table, trials.X, draw_seed(rng))[0][columns]
            n_dropped = min(
                max(1, int(self.drop_fraction * len(columns) + 1e-9)), len(columns) - self.min_features
            )
            # On a wide table most features tie at zero, and a column's position must not decide.
            columns = np.sort(columns[np.lexsort((rng.random(len(columns)), importance))[n_dropped:]])

    def _choose(self, rounds: list[_Round]) -> Array:
        by_loss = self.scoring == "loss"
        scores = [found.loss if by_loss else found.error for found in rounds]
        best = min(reversed(range(len(rounds))), key=scores.__getitem__)
        spread = rounds[best].standard_error_of_loss if by_loss else rounds[best].standard_error
        limit = scores[best] + (spread if self.rule == "1se" else 0)
        return rounds[max(place for place, score in enumerate(scores) if not score > limit)].columns

    @reads_one_fit
    def transform(self, X: Any) -> Any:
        """The kept columns, in the same kind of table and with their types as they were."""
        positions = match_columns(
            self._fitted.schema, open_table(X), type(self).__name__, self._fitted.columns
        )
        return take(X, positions, axis=1)

    get_support = reads_one_fit(SelectorMixin.get_support)
    get_feature_names_out = reads_one_fit(SelectorMixin.get_feature_names_out)
    inverse_transform = reads_one_fit(SelectorMixin.inverse_transform)

    def _get_support_mask(self) -> Array:
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if isinstance(self.estimator, Bagging):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    @property
    @reads_one_fit
    def support_(self) -> Array:
        """By column, whether it is kept."""
        return np.isin(np.arange(self.n_features_in_), self._fitted.columns)

    @property
    def estimator_(self) -> Any:
        """The forest, fitted on the kept columns. `oob_evaluation` gives it the nested error."""
        return self._fitted.estimator

    @property
    @reads_one_fit
    def path_(self) -> dict[str, list[Any]]:
        """For each round: `n_features`, `oob_error`, its `standard_error`, `oob_loss` and the `features`."""
        names, rounds = np.array(self._fitted.schema.display_names, object), self._fitted.rounds
        return {
            "n_features": [len(found.columns) for found in rounds],
            "oob_error": [found.error for found in rounds],
            "standard_error": [found.standard_error for found in rounds],
            "oob_loss": [found.loss for found in rounds],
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
        stability = self._fitted.stability
        return None if stability is None else stability.copy()

    @reads_one_fit
    def plot(self, ax: Any = None) -> Any:
        """The out-of-bag error against the number of features, beside the nested error."""
        return charts.elimination_path(
            ax, self.path_, len(self._fitted.columns), self.nested_error_, is_classifier(self.estimator_)
        )
