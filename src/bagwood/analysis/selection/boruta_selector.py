"""The arguments and attributes of Boruta, and its record. The method is in `boruta.py`."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from bagwood.analysis.selection.base import CV, Selector
from bagwood.analysis.selection.boruta import CONFIRMED, REJECTED, TENTATIVE, Boruta, BorutaRounds
from bagwood.analysis.selection.fit import SelectionFit
from bagwood.analysis.selection.search import Selectable
from bagwood.models.fit import Fit, fields_of
from bagwood.models.forest.base import BaseForest
from bagwood.models.params.constraints import NONE, Allowed, fraction, whole_from
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.training.table import TrainingTable
from bagwood.views import charts

_DECISIONS = {CONFIRMED: "confirmed", TENTATIVE: "tentative", REJECTED: "rejected"}
# The forest of a round.
_TREES = 100
_LEAF_SIZE = 3
_MOST_DRAWS = 20_000


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class BorutaFit(SelectionFit):
    rounds: BorutaRounds

    def to_state(self, for_file: bool) -> State:
        return super().to_state(for_file).plus({}, self.rounds._asdict())

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        best_shadows = stored_array(state.arrays, "best_shadows", np.float64, (None,))
        require(len(best_shadows), "it has no round")
        rounds = BorutaRounds(
            stored_array(state.arrays, "importances", np.float64, (len(best_shadows), shared.n_features)),
            best_shadows,
            stored_array(state.arrays, "decisions", np.int8, (shared.n_features,), REJECTED, CONFIRMED),
        )
        return super()._restore_fields(state, shared) | {"rounds": rounds}


class BorutaSelector(Selector[BorutaFit]):
    """Keep every feature that is more important than shuffled copies of the features can be by luck.

    Where `OOBFeatureSelector` finds a few that suffice, this finds all that matter, related ones too.

    Parameters
    ----------
    estimator : forest, optional
        The forest of each round, and of `estimator_`. By default a random forest, of the kind that the
        target suggests. Where these are left at their defaults, a round has 100 trees, with leaves of 3 rows
        and bags of at most 20,000.
    alpha : float, default 0.05
        The most that the chance may be of keeping anything from a table of noise.
    n_jobs, random_state : optional
        Where given, they replace the estimator's.
    max_iter : int, default 100
        The most rounds. A feature that is still undecided then is tentative, and is not kept.
    cv : int, splitter or None
        The folds in which the whole selection is repeated, for `nested_error_`. None skips that.
    verbose : int
        Whether to show a progress bar on standard error.
    """

    _FIT = BorutaFit
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "estimator": NONE
        | Allowed(
            lambda value: isinstance(value, BaseForest) and value.bootstrap,
            "one of bagwood's forests with bootstrap=True, so that it has bags",
        ),
        "alpha": fraction(0.5),
        "max_iter": whole_from(10),
        "cv": CV,
    }
    alpha: float
    max_iter: int

    def __init__(
        self,
        estimator: Any = None,
        alpha: float = 0.05,
        n_jobs: int | None = None,
        random_state: Any = None,
        *,
        max_iter: int = 100,
        cv: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _search(self, model: Selectable, table: TrainingTable, X: Any) -> Boruta:
        small = {"n_estimators": _TREES, "max_samples": min(_MOST_DRAWS / table.n_units, 1.0)}
        if not table.is_survival:
            small["min_samples_leaf"] = _LEAF_SIZE
        defaults = type(model)().get_params()
        model.set_params(
            **{name: size for name, size in small.items() if getattr(model, name) == defaults[name]}
        )
        return Boruta(model=model, X=X, ranks=None, alpha=self.alpha, max_iter=self.max_iter)

    def _record(self, selection: SelectionFit, findings: BorutaRounds) -> BorutaFit:
        return BorutaFit(**fields_of(selection), rounds=findings)

    @property
    def tentative_(self) -> Array:
        """By column, whether it was neither confirmed nor rejected."""
        return self._fitted.rounds.decisions == TENTATIVE

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        return len(self._fitted.rounds.best_shadows)

    @property
    @reads_one_fit
    def results_(self) -> dict[str, list[Any]]:
        """By `feature`, the leading first: its `decision`, mean `importance`, `hits` and `rounds`."""
        importances, best_shadows, decisions = self._fitted.rounds
        order = self._ranking()
        return {
            "feature": [self._fitted.schema.display_names[column] for column in order],
            "decision": [_DECISIONS[decision] for decision in decisions[order]],
            "importance": np.nanmean(importances, axis=0)[order].tolist(),
            "hits": (importances > best_shadows[:, None]).sum(axis=0)[order].tolist(),
            "rounds": (~np.isnan(importances)).sum(axis=0)[order].tolist(),
        }

    def _ranking(self) -> Array:
        rounds = self._fitted.rounds
        return np.lexsort((-np.nanmean(rounds.importances, axis=0), -rounds.decisions))

    @reads_one_fit
    def plot(self, ax: Any = None, max_features: int = 20) -> Any:
        """The leading features' importances over the rounds, beside the best shadow's."""
        importances, best_shadows, _ = self._fitted.rounds
        results = {name: column[:max_features] for name, column in self.results_.items()}
        shown = importances[:, self._ranking()[:max_features]]
        return charts.boruta_rounds(ax, results["feature"], results["decision"], shown, best_shadows)
