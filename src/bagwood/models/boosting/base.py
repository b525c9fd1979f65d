"""How gradient boosting is fitted, and what it offers for classes and numbers alike."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from bagwood.models.additive import INVERSE_LINKS
from bagwood.models.base import Model
from bagwood.models.boosting.algorithm import Boosted, BoostingJob
from bagwood.models.boosting.early_stopping import holds_rows_out, search_folds, stopping_fold, whole_fold
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.boosting.inputs import (
    check_validation_arguments,
    join_tables,
    read_offsets,
    read_validation_table,
)
from bagwood.models.boosting.losses import Loss, check_offsets, check_target
from bagwood.models.boosting.search import (
    boost_on_folds,
    forecast_errors,
    refit_on_every_row,
    with_quantile_corrected,
)
from bagwood.models.boosting.settings import BoostingSettings
from bagwood.models.fit import FitContext
from bagwood.models.folds import Fold
from bagwood.models.held_out import HeldOut
from bagwood.models.params.class_weight import with_row_factors
from bagwood.models.params.monotonic import read_directions
from bagwood.models.params.resolve import draw_seed
from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import count_threads
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.tables.training.table import TrainingTable


class GradientBoosting(Model[BoostingFit]):
    """A sum of small trees, each fitted to the gradient of the loss that those before it leave."""

    # A search's groups are for its splitter, so scikit-learn routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _FIT = BoostingFit
    _TAKES_SPARSE = True
    loss: str
    n_estimators: int | str
    max_bins: int
    monotonic_cst: Any
    early_stopping: bool | str
    validation_fraction: float | str
    verbose: int

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Grow the trees, round after round.

        Parameters
        ----------
        X : table
            A NumPy array, a sparse matrix, or a pandas, Polars or Arrow table.
        y : array-like
            The class or number to predict, for each row.
        sample_weight : array-like, optional
            Multiplies each row's loss. A row of weight 0 takes no part.
        groups : array-like, optional
            A label for each row. Whole groups are held out.
        offset : array-like, optional
            Is added to each row's raw score, as the logarithm of an exposure is.
        X_val, y_val, sample_weight_val, offset_val : optional
            Rows that choose the round at which to stop. They turn early stopping on, and are never learnt.
        """
        validation = {
            "X_val": X_val,
            "y_val": y_val,
            "sample_weight_val": sample_weight_val,
            "offset_val": offset_val,
        }
        check_validation_arguments(validation, has_offset=offset is not None)
        table = self._read(X, y, sample_weight, groups)
        offsets = read_offsets(offset, len(table.target), table.n_classes)
        if X_val is None:
            self._fit_result = self._fit_alone(table, offsets)
            return self
        held = read_validation_table(table, X_val, y_val, sample_weight_val, type(self).__name__)
        if offsets is not None:
            held_offsets: Any = read_offsets(offset_val, len(held.target), table.n_classes, "offset_val")
            offsets = np.append(offsets, held_offsets)
        self._fit_result = self._fit_beside(table, held, offsets)
        return self

    def _fit_table(self, table: TrainingTable, context: FitContext[BoostingFit]) -> BoostingFit:
        return self._fit_alone(table, None)

    def _fit_alone(self, table: TrainingTable, offsets: Array | None) -> BoostingFit:
        """Where the rounds are found and not given, the rows that found them are learnt in the end too."""
        finds_rounds = self.n_estimators == "auto"
        if holds_rows_out(table, self.early_stopping, finds_rounds):
            table = _with_duplicates_together(table)
            job = self._job(table, table, offsets)
            folds = self._folds(job, finds_rounds)
        else:
            job = self._job(table, table, offsets)
            folds = [whole_fold(job.table)]
        stops_early = len(folds[0][1]) > 0
        trial = boost_on_folds(job, folds, vars(self), stops_early)
        if not stops_early:
            return trial.fits[0]
        if not finds_rounds:
            return _with_held_out(trial.fits[0], trial, table)
        fit = _with_held_out(refit_on_every_row(trial), trial, table)
        return with_quantile_corrected(fit, job.loss.parameter) if self.loss == "quantile" else fit

    def _fit_beside(self, table: TrainingTable, held: TrainingTable, offsets: Array | None) -> BoostingFit:
        """Stop on the user's own rows."""
        check_target(self._loss(table), held.target, "y_val")
        joined = join_tables(table, held)
        job = self._job(table, joined, offsets)
        rows, _ = whole_fold(job.table)
        is_held = rows >= len(table.target)
        if is_held.all() or not is_held.any():
            raise ValueError(f"class_weight leaves no row of {'X' if is_held.any() else 'X_val'} any weight.")
        trial = boost_on_folds(job, [(rows[~is_held], rows[is_held])], vars(self), stops_early=True)
        return _with_held_out(trial.fits[0], trial, joined)

    def _boost_on_folds(self, table: TrainingTable) -> Boosted:
        """Boosters that each miss a fold, whatever `early_stopping` says. There is no refit."""
        table = _with_duplicates_together(table)
        job = self._job(table, table, None)
        folds = search_folds(job.table, job.seed)
        if not folds:
            raise ValueError("Rows must be held out, but these classes and groups can spare none.")
        stops_early = self.n_estimators == "auto" if self.early_stopping == "auto" else self.early_stopping
        return boost_on_folds(job, folds, vars(self), bool(stops_early))

    def _job(self, training: TrainingTable, table: TrainingTable, offsets: Array | None) -> BoostingJob:
        """`table` is the training table, with any validation rows after it."""
        loss = self._loss(training)
        check_target(loss, training.target, "y")
        check_offsets(loss, offsets)
        class_weights = self._class_weights(training)
        return BoostingJob(
            table=table if class_weights is None else with_row_factors(table, class_weights[table.target]),
            n_own_rows=len(training.target),
            offsets=offsets,
            loss=loss,
            directions=read_directions(self.monotonic_cst, training),
            max_bins=int(self.max_bins),
            seed=draw_seed(self.random_state),
            n_jobs=count_threads(self.n_jobs),
            verbose=bool(self.verbose),
        )

    def _folds(self, job: BoostingJob, finds_rounds: bool) -> list[Fold]:
        """At least one, which may hold nothing out."""
        table = job.table
        if finds_rounds and self.validation_fraction == "auto" and (folds := search_folds(table, job.seed)):
            return folds
        is_required = self.early_stopping != "auto"
        return [stopping_fold(table, self.validation_fraction, job.seed, is_required)]

    def _loss(self, table: TrainingTable) -> Loss:
        raise NotImplementedError

    def _class_weights(self, table: TrainingTable) -> Array | None:
        """By class, a factor of its rows' weights."""
        return None

    def _fit_from_state(self, state: State) -> BoostingFit:
        """Format version 1 does not store the settings, since its arguments had none to choose."""
        if "settings" not in state.header:
            settings = BoostingSettings().overridden_by(vars(self))
            state = state.plus({"settings": dataclasses.asdict(settings)}, {})
        return super()._fit_from_state(state)

    def _rows_and_offsets(self, X: Any, offset: Any) -> tuple[Array, Array | None]:
        values = self._align(X)
        return values, read_offsets(offset, len(values), self._fitted.n_classes)

    def _warn_of_missing_offset(self, offset: Any) -> None:
        if offset is None and self._fitted.has_offset:
            warnings.warn(
                "This booster was fitted with an offset, but is scored without one, so the score misleads. "
                "Pass offset.",
                stacklevel=4,
            )

    def _predictions(self, X: Any, offset: Any) -> Array:
        values, offsets = self._rows_and_offsets(X, offset)
        return self._fitted.predict(values, self.n_jobs, offsets)

    def _staged_scores(self, X: Any, offset: Any) -> Iterator[Array]:
        values, offsets = self._rows_and_offsets(X, offset)
        return self._fitted.staged_scores(values, self.n_jobs, offsets)

    def _staged_predictions(self, X: Any, offset: Any) -> Iterator[Array]:
        return map(INVERSE_LINKS[self._fitted.link], self._staged_scores(X, offset))

    @property
    def learning_rate_(self) -> float:
        """`learning_rate` as it was given or chosen."""
        return self._fitted.settings.learning_rate

    @property
    def max_leaf_nodes_(self) -> int | None:
        """`max_leaf_nodes` as it was given or chosen."""
        return self._fitted.settings.max_leaf_nodes

    @property
    def min_samples_leaf_(self) -> float:
        """`min_samples_leaf` as it was given or chosen."""
        return self._fitted.settings.min_samples_leaf

    @property
    def subsample_(self) -> float:
        """`subsample` as it was given or chosen."""
        return self._fitted.settings.subsample

    @property
    def max_features_(self) -> Any:
        """`max_features` as it was given or chosen."""
        return self._fitted.settings.max_features

    @property
    def splitter_(self) -> str:
        """`splitter` as it was given or chosen."""
        return self._fitted.settings.splitter

    @property
    def l2_regularization_(self) -> float:
        """`l2_regularization` as it was given or chosen."""
        return self._fitted.settings.l2_regularization

    @property
    def n_estimators_(self) -> int:
        """The rounds that the model keeps. Early stopping may leave it below `n_estimators`."""
        return self._fitted.n_rounds

    @property
    def n_iter_(self) -> int:
        """The same as `n_estimators_`."""
        return self._fitted.n_rounds

    @property
    def best_iteration_(self) -> int | None:
        """The round with the least held-out loss, counted from 1. None if no rows were held out."""
        return self._fitted.best_round

    @property
    def n_trees_per_iteration_(self) -> int:
        """One, or one for each class where there are more than two."""
        return self._fitted.n_scores

    @property
    def do_early_stopping_(self) -> bool:
        """Whether rows were held out."""
        return len(self._fitted.held_out_losses) > 0

    @property
    def validation_score_(self) -> Array:
        """Minus the held-out rows' mean loss, if there are any, before the first round and after each."""
        return -self._fitted.held_out_losses

    @property
    def feature_importances_(self) -> Array:
        """Each feature's fraction of the gain of all splits. It favours many-valued features."""
        return self._fitted.importances.copy()


def _with_duplicates_together(table: TrainingTable) -> TrainingTable:
    """A held-out row whose copy is learnt would reward every further round."""
    return with_duplicates_grouped(table) or table


def _with_held_out(fit: BoostingFit, trial: Boosted, table: TrainingTable) -> BoostingFit:
    """Add what the held-out rows showed. `table` has the user's weights, without those of the classes."""
    return dataclasses.replace(
        fit,
        held_out_losses=trial.losses,
        best_round=fit.n_rounds,
        held_out=HeldOut.of(table, trial.predictions()).of_scored_rows(),
        forecasts=None if table.n_classes else forecast_errors(trial),
    )
