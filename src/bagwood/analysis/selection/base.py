"""What the selectors share: the steps around a search for columns, and its results."""

import dataclasses
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin

from bagwood.analysis.evaluation.error_estimate import Estimate, estimate_error
from bagwood.analysis.evaluation.warnings import evaluate_estimate
from bagwood.analysis.selection.fit import SelectionFit
from bagwood.analysis.selection.search import Advance, ColumnSearch, NestedSelection, Selectable
from bagwood.models.access import fit_of, has_foreign_members, member_templates, read_for, set_fit
from bagwood.models.base import Model
from bagwood.models.boosting.base import GradientBoosting
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.ensemble.oob_error import require_comparable_errors
from bagwood.models.folds import Fold, make_folds
from bagwood.models.forest.random_forest import RandomForestClassifier, RandomForestRegressor
from bagwood.models.held_out import HeldOut, baseline_error
from bagwood.models.params.constraints import NONE, Allowed, is_whole, whole_from
from bagwood.models.params.monotonic import directions_by_column
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.survival.estimator import RandomSurvivalForest
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import count_threads
from bagwood.tables.edit import take
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table
from bagwood.tables.training.infer_task import holds_classes
from bagwood.tables.training.survival_target import holds_survival
from bagwood.tables.training.table import TrainingTable

AnySelection = TypeVar("AnySelection", bound=SelectionFit)
CV = (
    NONE
    | whole_from(2)
    | Allowed(lambda value: isinstance(value, list) or hasattr(value, "get_n_splits"), "a splitter")
)


def _quiet_copy(model: Selectable) -> Selectable:
    quiet = clone(model).set_params(verbose=0)
    if not has_foreign_members(model):
        # Count the cores once, since that is slow. To other libraries' members, a count means workers.
        quiet.set_params(n_jobs=count_threads(model.n_jobs))
    return quiet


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
    columns: Array,
    model: Selectable,
    nested: Estimate[NestedSelection] | None,
) -> SelectionFit:
    evaluation = evaluate_estimate(nested, model.n_jobs) if nested else None
    baseline = baseline_error(table.target, table.relative_weights, table.n_classes)
    return SelectionFit(
        schema=table.schema,
        classes=table.classes,
        columns=columns,
        estimator=model if len(columns) else None,
        baseline_error=evaluation.baseline_error if evaluation else baseline,
        nested_error=nested.believed.result.error if nested else None,
        stability=nested.of_all_rows.result.stability if nested else None,
        evaluation=evaluation,
        has_times=table.is_survival,
    )


class Selector(SelectorMixin, Model[AnySelection]):
    # A search's groups are for its splitter, so scikit-learn routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    estimator: Any
    cv: Any
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select features. The weights and groups go to every forest, and folds keep groups whole."""
        self._check_arguments()
        self._refuse_sparse(X)
        model = self._new_model(y)
        table = read_for(model, X, y, sample_weight, groups)
        require_comparable_errors(table, "Selection")
        folds = [] if self.cv is None else make_folds(table, self.cv, model.random_state)
        search = self._search(_quiet_copy(model), table, X)

        with progress_bar(
            "Selecting", (len(folds) + 1) * search.steps_in_a_run, bool(self.verbose)
        ) as advance:
            nested = self._estimate_nested_error(search, table, folds, advance) if folds else None
            if nested is not None and nested.of_all_rows.source == "copies held out":
                # Copies that flatter the error would mislead the selection too.
                table = nested.table
                groups = table.groups
            findings = search.run(table, advance)
        columns = search.choose(findings)

        if len(columns):
            _refit_on_columns(model, table, columns, X, y, sample_weight, groups)
            _mark_as_selected(model, nested.believed.held_out if nested else None)
        self._fit_result = self._record(_record_selection(table, columns, model, nested), findings)
        return self

    def _search(self, model: Selectable, table: TrainingTable, X: Any) -> ColumnSearch[Any]:
        raise NotImplementedError

    def _record(self, selection: SelectionFit, findings: Any) -> AnySelection:
        """With what the search found."""
        raise NotImplementedError

    def _estimate_nested_error(
        self,
        search: ColumnSearch[Any],
        table: TrainingTable,
        folds: list[Fold],
        advance: Advance,
    ) -> Estimate[NestedSelection]:
        """A splitter is the user's own design, so only a number of folds is measured again."""
        nested = search.run_in_folds(table, folds, advance)
        if not is_whole(self.cv):
            return Estimate.unchecked(table, nested, "nested")

        def measure(table: TrainingTable, only_fold: Fold | None) -> NestedSelection:
            again = [only_fold] if only_fold else make_folds(table, self.cv, search.model.random_state)
            return search.run_in_folds(table, again, lambda n_done: None)

        return estimate_error(table, nested, "nested", measure, search.model.n_jobs)

    def _new_model(self, y: Any) -> Selectable:
        if self.estimator is not None:
            model = clone(self.estimator)
        elif y is not None and holds_survival(y):
            model = RandomSurvivalForest()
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
        return tags

    @property
    @reads_one_fit
    def support_(self) -> Array:
        """By column, whether it is kept."""
        return np.isin(np.arange(self.n_features_in_), self._fitted.columns)

    @property
    def estimator_(self) -> Any:
        """The model, fitted on the kept columns. `oob_evaluation` gives a forest the nested error."""
        estimator = self._fitted.estimator
        if estimator is None:
            raise AttributeError("No column was kept, so there is no model.")
        return estimator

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
