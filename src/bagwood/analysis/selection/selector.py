"""The elimination selector's arguments and attributes. The method is in `elimination.py`."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import get_tags

from bagwood.analysis.selection.base import CV, Selector
from bagwood.analysis.selection.elimination import Elimination, EliminationRound
from bagwood.analysis.selection.fit import EliminationFit, SelectionFit
from bagwood.analysis.selection.search import Selectable
from bagwood.models.access import rank_for
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.boosting.base import GradientBoosting
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.fit import fields_of
from bagwood.models.params.constraints import NONE, Allowed, fraction, one_of, whole_from
from bagwood.models.snapshots import reads_one_fit
from bagwood.tables.training.table import TrainingTable
from bagwood.views import charts
from bagwood.views.error_units import ERROR_UNITS


class OOBFeatureSelector(Selector[EliminationFit]):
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

    _FIT = EliminationFit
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
        "cv": CV,
    }
    drop_fraction: float
    min_features: int
    rule: str
    scoring: str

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

    def _search(self, model: Selectable, table: TrainingTable, X: Any) -> Elimination:
        return Elimination(
            model=model,
            X=X,
            ranks=rank_for(model, table),
            drop_fraction=self.drop_fraction,
            min_features=self.min_features,
            rule=self.rule,
            scoring=self.scoring,
        )

    def _record(self, selection: SelectionFit, findings: list[EliminationRound]) -> EliminationFit:
        return EliminationFit(**fields_of(selection), rounds=findings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, Bagging):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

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

    @reads_one_fit
    def plot(self, ax: Any = None) -> Any:
        """The out-of-bag error against the number of features, beside the nested error."""
        return charts.elimination_path(
            ax,
            self.path_,
            len(self._fitted.columns),
            self.nested_error_,
            ERROR_UNITS[self._fitted.task],
        )
