"""Forests that choose their own settings by out-of-bag loss, and then recalibrate."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from sklearn.base import clone, is_classifier

from bagwood.analysis.tuning.search import SettingTrial, count_trials, search_settings
from bagwood.analysis.tuning.settings import Setting, list_settings, new_forest
from bagwood.models.access import fit_table, set_fit
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.calibration import fit_calibration
from bagwood.models.ensemble.oob_error import warn_of_unscored_rows
from bagwood.models.fit import FitContext
from bagwood.models.forest import intervals_and_sets
from bagwood.models.forest.base import BaseForest
from bagwood.models.forest.tuned_fit import TunedFit
from bagwood.models.held_out import HeldOut
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.state import State
from bagwood.models.tree.cart import rank_table
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import count_threads
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks
from bagwood.views import charts


def _of_one_type(column: list[Any]) -> list[Any]:
    """A column such as ["sqrt", 0.5, 2] as text, since a Polars frame would refuse it."""
    types = {type(value) for value in column if value is not None}
    return column if len(types) < 2 else list(map(str, column))


def _as_columns(trials: list[SettingTrial]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for trial in trials for name in trial.setting)
    arguments = {name: _of_one_type([trial.setting.get(name) for trial in trials]) for name in names}
    figures = {
        name: [trial._asdict()[name] for trial in trials]
        for name in SettingTrial._fields
        if name != "setting"
    }
    return arguments | figures


class TunedForest(Model[TunedFit]):
    # A search's groups are for its splitter, so scikit-learn routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _TAKES_SPARSE = True
    n_estimators: int
    param_grid: Any
    monotonic_cst: Any
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search the settings, grow the final forest, and recalibrate it. The table is ranked once."""
        fit = self._fit_table(self._read(X, y, sample_weight, groups), FitContext())
        warn_of_unscored_rows(fit.out_of_bag)
        self._fit_result = fit
        return self

    def _fit_table(self, table: TrainingTable, context: FitContext[TunedFit]) -> TunedFit:
        settings = list_settings(self.param_grid, table)
        seed = draw_seed(self.random_state)
        has_random_cuts = any(setting["splitter"] == "random" for setting in settings)
        ranks = context.ranks or rank_table(table, has_random_cuts, self.n_jobs)
        # A row whose duplicate was learnt would favour the smallest leaves and the sharpest predictions.
        grouped = with_duplicates_grouped(table)

        best, trials = self._search(settings, grouped or table, ranks, seed)

        # The final forest has bags of its own, so the luck that won the search does not lower its error.
        final = self._new_forest(best, int(self.n_estimators), seed)
        forest = fit_table(final, table, ranks=ranks)

        to_calibrate_on = forest
        if grouped is not None:
            to_calibrate_on = fit_table(clone(final).set_params(verbose=0), grouped, ranks=ranks)
        calibration = fit_calibration(HeldOut.of(table, to_calibrate_on.oob_scores().predictions))
        return TunedFit.of(forest, calibration, best, _as_columns(trials))

    def _search(
        self, settings: list[Setting], table: TrainingTable, ranks: Ranks, seed: int
    ) -> tuple[Setting, list[SettingTrial]]:
        n_threads = count_threads(self.n_jobs)
        with progress_bar("Trying settings", count_trials(settings), bool(self.verbose)) as advance:
            return search_settings(
                settings, self.monotonic_cst, table, ranks, int(self.n_estimators), seed, n_threads, advance
            )

    def _new_forest(self, setting: Setting, n_trees: int, seed: int) -> BaseForest:
        return new_forest(
            setting,
            is_classifier(self),
            n_estimators=n_trees,
            monotonic_cst=self.monotonic_cst,
            categorical_features=self.categorical_features,
            n_jobs=self.n_jobs,
            random_state=seed,
            verbose=self.verbose,
        )

    def _fit_from_state(self, state: State) -> TunedFit:
        new_forest(state.header["best"], is_classifier(self))  # Refuses a setting that no forest takes.
        return TunedFit.from_state(state)

    @property
    @reads_one_fit
    def forest_(self) -> BaseForest:
        """The final forest, whose predictions are not recalibrated."""
        fit = self._fitted
        return set_fit(self._new_forest(fit.best, fit.n_members, fit.bag_plan.seed), fit.forest)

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
        return self._fitted.importances(self.n_jobs).copy()

    @property
    def estimators_samples_(self) -> Sequence[Array]:
        """Each tree's bag: the rows that it drew, repeats included."""
        return self._fitted.drawn_rows()

    @property
    def oob_error_(self) -> float:
        """The fraction of rows misclassified, or the mean squared error, out of bag."""
        return self._fitted.oob_scores().error

    @property
    def oob_score_(self) -> float:
        """The accuracy, or R², out of bag."""
        return self._fitted.oob_scores().score

    @reads_one_fit
    def plot(self, ax: Any = None) -> Any:
        """Each setting's out-of-bag loss against `max_features`."""
        return charts.tuning_results(ax, self.results_, self.best_params_, is_classifier(self))


class TunedForestClassifier(Classifier[TunedFit], TunedForest):
    """A forest that picks its settings by out-of-bag log loss, then calibrates its probabilities.

    Parameters
    ----------
    n_estimators : int
        The trees of the final forest. The search grows a few times as many.
    param_grid : dict or list of dicts, optional
        Maps `splitter` ("best" or "random" cuts) and the forest's growing arguments to lists of
        values. By default it is made to suit the table.
    monotonic_cst, categorical_features, n_jobs, random_state, verbose
        As for `RandomForestClassifier`. The trials keep the constraints too, and so does the calibration.
    """

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        param_grid: Any = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    @property
    def oob_decision_function_(self) -> Array:
        """Each training row's class probabilities out of bag. NaN if it was in every bag."""
        return self._fitted.predictions_by_row()

    @reads_one_fit
    def predict_set(self, X: Any, coverage: float = 0.9, by_class: bool = True) -> Array:
        """Classes that include a new row's own with a given probability, as in `RandomForestClassifier`."""
        return intervals_and_sets.predict_set(self, X, coverage, by_class)


class TunedForestRegressor(Regressor[TunedFit], TunedForest):
    """A forest that picks its settings by out-of-bag squared error, then corrects its predictions by a line.

    Its arguments are those of `TunedForestClassifier`.
    """

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        param_grid: Any = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's prediction out of bag. NaN if it was in every bag."""
        return self._fitted.predictions_by_row()

    @reads_one_fit
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds that hold a new row's target with a given probability, as in `RandomForestRegressor`."""
        return intervals_and_sets.predict_interval(self, X, coverage)
