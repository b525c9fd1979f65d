"""The feature selector's arguments and attributes. The method is in `elimination.py`."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags

from bagwood.analysis.evaluation.error_estimate import Estimate, estimate_error
from bagwood.analysis.evaluation.warnings import evaluate_estimate
from bagwood.analysis.selection.elimination import Elimination, EliminationRound, NestedSelection, Selectable
from bagwood.analysis.selection.fit import SelectionFit
from bagwood.models.access import fit_of, has_foreign_members, member_templates, rank_for, read_for, set_fit
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.base import Model
from bagwood.models.boosting.base import GradientBoosting
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.ensemble.oob_error import require_comparable_errors
from bagwood.models.folds import Fold, make_folds
from bagwood.models.forest.random_forest import RandomForestClassifier, RandomForestRegressor
from bagwood.models.held_out import HeldOut, baseline_error
from bagwood.models.params.constraints import NONE, Allowed, fraction, is_whole, one_of, whole_from
from bagwood.models.params.monotonic import directions_by_column
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import count_threads
from bagwood.tables.edit import take
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table
from bagwood.tables.training.infer_task import holds_classes
from bagwood.tables.training.table import TrainingTable
from bagwood.views import charts


def _refit_on_columns(
    model: Selectable, table: TrainingTable, columns: Array, X: Any, *fit_arguments: Any
) -> None:
    """On only those columns, as `transform` will give them. Each keeps its kind and its constraint."""
    model.set_params(categorical_features=[table.schema.kinds[column] == "category" for column in columns])
    for part in model, *member_templates(model):
        if getattr(part, "monotonic_cst", None) is not None:
            part.monotonic_cst = directions_by_column(part.monotonic_cst, table.schema)[columns].tolist()
    with Rereading():
        model.fit(take(X, columns, axis=1), *fit_arguments)


def _mark_as_selected(model: Selectable, nested: HeldOut | None) -> None:
    """Its own held-out predictions chose its columns, so its error and intervals must not use them."""
    fit: Any = fit_of(model)
    if isinstance(model, GradientBoosting):
        set_fit(model, dataclasses.replace(fit, held_out=nested and nested.of_scored_rows()))
        return
    scores = dataclasses.replace(
        fit.oob_scores(), is_selected=True, independent_predictions=nested.predictions if nested else None
    )
    set_fit(model, dataclasses.replace(fit, out_of_bag=scores))


def _record_selection(
    table: TrainingTable,
    rounds: list[EliminationRound],
    columns: Array,
    model: Selectable,
    nested: Estimate[NestedSelection] | None,
) -> SelectionFit:
    evaluation = evaluate_estimate(nested, model.n_jobs) if nested else None
    baseline = baseline_error(table.target, table.relative_weights, table.n_classes)
    return SelectionFit(
        schema=table.schema,
        classes=table.classes,
        rounds=rounds,
        columns=columns,
        estimator=model,
        baseline_error=evaluation.baseline_error if evaluation else baseline,
        nested_error=nested.believed.result.error if nested else None,
        stability=nested.of_all_rows.result.stability if nested else None,
        evaluation=evaluation,
    )


class OOBFeatureSelector(SelectorMixin, Model[SelectionFit]):
    """Keep the features with which a forest has its lowest out-of-bag loss.

    It fits, drops the least important features, and repeats. Its error, `nested_error_`, comes from
    repeating all that in folds.

    Parameters
    ----------
    estimator : forest, bag or gradient boosting, optional
        By default a random forest, of the kind that the target suggests. Boosting has no bags, so it is
        scored on the folds that it holds out.
    drop_fraction : float
        The fraction of the features to drop in a round; at least one goes.
    min_features : int
        Where to stop.
    rule : "min" or "1se"
        Keep the subset with the lowest loss, the smaller on a tie; or the smallest within one
        standard error of that.
    cv : int, splitter or None
        The folds in which the whole selection is repeated. None skips that.
    scoring : "loss" or "error"
        "loss" chooses by the Brier score or the squared error, and ranks by importance that is corrected
        for chance. "error" is the classical rule: the fraction misclassified, and Breiman's importance.
    n_jobs, random_state : optional
        Where given, they replace the estimator's.
    verbose : int
        Whether to show a progress bar on standard error.
    """

    # A search's groups are for its splitter, so scikit-learn routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _FIT = SelectionFit
    _TAKES_SPARSE = True
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "estimator": NONE
        | Allowed(
            lambda value: isinstance(value, BaggedEnsemble) and (value.bootstrap or value.max_samples),
            "one of bagwood's forests or bagging models with bootstrap=True, so that it has bags",
        )
        | Allowed(lambda value: isinstance(value, GradientBoosting), "its gradient boosting"),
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
    scoring: str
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
        model = self._new_model(y)
        table = read_for(model, X, y, sample_weight, groups)
        require_comparable_errors(table, "Selection")
        folds = [] if self.cv is None else make_folds(table, self.cv, model.random_state)
        elimination = self._elimination(model, table, X)

        with progress_bar("Selecting", len(folds) + 1, bool(self.verbose)) as advance:
            nested = self._estimate_nested_error(elimination, table, folds, advance) if folds else None
            if nested is not None and nested.of_all_rows.source == "copies held out":
                # Copies that flatter the error would mislead the selection too.
                table = nested.table
                groups = table.groups
            rounds = elimination.run(table)
            advance(1)
        columns = elimination.choose(rounds)

        _refit_on_columns(model, table, columns, X, y, sample_weight, groups)
        _mark_as_selected(model, nested.believed.held_out if nested else None)
        self._fit_result = _record_selection(table, rounds, columns, model, nested)
        return self

    def _elimination(self, model: Selectable, table: TrainingTable, X: Any) -> Elimination:
        quiet = clone(model).set_params(verbose=0)
        if not has_foreign_members(model):
            # Count the cores once, since that is slow. To other libraries' members, a count means workers.
            quiet.set_params(n_jobs=count_threads(model.n_jobs))
        return Elimination(
            model=quiet,
            X=X,
            ranks=rank_for(model, table),
            drop_fraction=self.drop_fraction,
            min_features=self.min_features,
            rule=self.rule,
            scoring=self.scoring,
        )

    def _estimate_nested_error(
        self,
        elimination: Elimination,
        table: TrainingTable,
        folds: list[Fold],
        advance: Callable[[int], None],
    ) -> Estimate[NestedSelection]:
        """A splitter is the user's own design, so only a number of folds is measured again."""
        nested = elimination.run_in_folds(table, folds, advance)
        if not is_whole(self.cv):
            return Estimate.unchecked(table, nested, "nested")

        def measure(table: TrainingTable, only_fold: Fold | None) -> NestedSelection:
            again = [only_fold] if only_fold else make_folds(table, self.cv, elimination.model.random_state)
            return elimination.run_in_folds(table, again, lambda n_done: None)

        return estimate_error(table, nested, "nested", measure, elimination.model.n_jobs)

    def _new_model(self, y: Any) -> Selectable:
        if self.estimator is not None:
            model = clone(self.estimator)
        else:
            model = RandomForestClassifier() if y is None or holds_classes(y) else RandomForestRegressor()
        # Every round gets the same bags, so that their errors differ by the features alone.
        seed = draw_seed(model.random_state if self.random_state is None else self.random_state)
        if getattr(model, "loss", None) == "quantile":
            raise ValueError(
                "The selector chooses by squared error, which does not score a quantile. Select with another "
                "loss."
            )
        if isinstance(model, BaggedEnsemble):
            model.set_params(oob_score="auto")
        return model.set_params(random_state=seed, n_jobs=self.n_jobs or model.n_jobs)

    @reads_one_fit
    def transform(self, X: Any) -> Any:
        """The kept columns, in the same kind of table and with their types as they were."""
        fit = self._fitted
        positions = match_columns(fit.schema, open_table(X), type(self).__name__, fit.columns)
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
        """The model, fitted on the kept columns. `oob_evaluation` gives a forest the nested error."""
        return self._fitted.estimator

    @property
    @reads_one_fit
    def path_(self) -> dict[str, list[Any]]:
        """For each round: `n_features`, `oob_error`, its `standard_error`, `oob_loss` and the `features`."""
        names = np.array(self._fitted.schema.display_names, object)
        rounds = self._fitted.rounds
        return {
            "n_features": [len(one.columns) for one in rounds],
            "oob_error": [one.error for one in rounds],
            "standard_error": [one.standard_error for one in rounds],
            "oob_loss": [one.loss for one in rounds],
            "features": [names[one.columns].tolist() for one in rounds],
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
        """By column, the fraction of the folds that kept it. None without `cv`."""
        stability = self._fitted.stability
        return None if stability is None else stability.copy()

    @reads_one_fit
    def plot(self, ax: Any = None) -> Any:
        """The out-of-bag error against the number of features, beside the nested error."""
        return charts.elimination_path(
            ax, self.path_, len(self._fitted.columns), self.nested_error_, is_classifier(self.estimator_)
        )
