"""The strength of the interaction in each pair of features: Friedman's H statistic, not normalised."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from bagwood.analysis.explain.checks import require_model
from bagwood.analysis.explain.grid_predictions import GridPredictor
from bagwood.analysis.importance.impurity import impurity_importances
from bagwood.models.access import fit_of
from bagwood.models.params.constraints import ARGUMENTS, NONE, check_argument, whole_from
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.sparse import refuse_sparse
from bagwood.views.canvas import MUTED
from bagwood.views.charts import ranked_bars
from bagwood.views.shown import Shown
from bagwood.views.tabular import format_number

# The work grows with the square of the sample, and is far less for a sum of trees.
_ROWS_FOR_TREES = 200
_ROWS_FOR_OTHERS = 60
_CANDIDATES_FOR_A_FEATURE = 3
# With many classes, fewer rows' curves are read to find the leading features.
_PREDICTIONS_FOR_A_CANDIDATE = 1 << 17
_FEWEST_CURVES = 16
_ROWS_FOR_THE_SPREAD = 64
_NEGLIGIBLE = 0.1  # of the predictions' standard deviation


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Interactions(Shown):
    """Pairs of features, the strongest interaction first.

    Attributes
    ----------
    pairs : array
        By pair, its two features' names.
    strength : array
        By pair, in the units of the model's prediction.
    spread : float
        The standard deviation of the rows' own predictions, in the same units.
    """

    pairs: Array
    strength: Array
    spread: float = 0.0

    @property
    def is_negligible(self) -> Array:
        """By pair, whether it accounts for under 1% of the variance of the predictions."""
        return self.strength <= _NEGLIGIBLE * self.spread

    def _notes(self) -> list[str]:
        if not self.is_negligible.any():
            return []
        bound = format_number(_NEGLIGIBLE * self.spread)
        which = "All are" if self.is_negligible.all() else f"Those up to {bound} are"
        return [f"{which} negligible: each accounts for under 1% of the variance of the predictions."]

    def _heading(self) -> str:
        return "The part of each pair's joint effect that its two separate effects do not explain."

    def to_dict(self) -> dict[str, list[Any]]:
        first, second = self.pairs.T.tolist()
        return {"first": first, "second": second, "strength": self.strength.tolist()}

    def plot(self, ax: Any = None, max_pairs: int = 10) -> Any:
        """Bars for the strongest pairs. Negligible ones are grey."""
        check_argument("max_pairs", max_pairs, whole_from(1))
        names = [" \N{MULTIPLICATION SIGN} ".join(pair) for pair in self.pairs[:max_pairs]]
        ax = ranked_bars(ax, names, self.strength[:max_pairs], None, "Strength of interaction (H)")
        for bar, is_negligible in zip(ax.containers[-1], self.is_negligible, strict=False):
            if is_negligible:
                bar.set_color(MUTED)
        ax.locator_params("x", nbins=3)
        return ax


def interactions(
    model: Any, X: Any, *, max_features: int = 8, n_rows: int | None = None, random_state: Any = 0
) -> Interactions:
    """Measure how far each pair of the leading features is from acting separately.

    A pair's strength is the root mean square, over a sample of rows, of its centred partial
    dependence less that of each of its two features.

    Parameters
    ----------
    model : estimator
        Any fitted one of bagwood's. Those that `shap_values` takes are measured on its scale.
    X : table
        The rows to sample.
    max_features : int
        How many features to pair. Those that move the rows' predictions most are taken.
    n_rows : int, optional
        The size of the sample: by default 200 for the models that `shap_values` takes, and 60 for others.
    random_state : int, NumPy generator or None
        The seed of the sample.

    Returns
    -------
    Interactions
    """
    model = snapshot(model)
    require_model(model, "interactions")
    check_argument("max_features", max_features, whole_from(2))
    check_argument("n_rows", n_rows, NONE | whole_from(2))
    check_argument("random_state", random_state, ARGUMENTS["random_state"])
    refuse_sparse(X, "interactions")

    predictor = GridPredictor.of(model, X)
    n_rows = n_rows or (_ROWS_FOR_TREES if predictor.additive else _ROWS_FOR_OTHERS)
    rng = np.random.default_rng(draw_seed(random_state))
    sample = predictor.for_rows(rng.permutation(len(predictor.values))[:n_rows])
    leading = _leading_features(sample, max_features)

    def effect(*columns: int) -> Array:
        """The centred partial dependence at each sampled row's values."""
        return _centred(sample.mean_scores(dict.fromkeys(columns, sample.rows)))

    alone = {column: effect(column) for column in leading}
    pairs = list(itertools.combinations(leading, 2))
    strength = np.array([_root_mean_square(effect(i, j) - alone[i] - alone[j]) for i, j in pairs])

    order = np.argsort(-strength, kind="stable")
    names = np.array(fit_of(model).schema.display_names, object)
    pair_names = names[np.array(pairs, np.intp).reshape(-1, 2)]
    return Interactions(pair_names[order], strength[order], _spread_of_scores(sample))


def _spread_of_scores(sample: GridPredictor) -> float:
    """A row's own score is on its own curve, at its own value."""
    few = sample.for_rows(sample.rows[:_ROWS_FOR_THE_SPREAD])
    own_scores = few.scores({0: few.rows}).diagonal().T
    return _root_mean_square(_centred(own_scores))


def _leading_features(sample: GridPredictor, n_features: int) -> list[int]:
    """Those that move the rows' own curves most, in which even an effect that averages out shows."""
    candidates = _candidates(sample.model, _CANDIDATES_FOR_A_FEATURE * n_features)
    if len(candidates) <= n_features:
        return candidates
    n_outputs = 1 if sample.classes is None else len(sample.classes)
    n_curves = max(_PREDICTIONS_FOR_A_CANDIDATE // (len(sample.rows) * n_outputs), _FEWEST_CURVES)
    predictor = sample.for_rows(sample.rows[:n_curves])

    def variation(column: int) -> float:
        return _root_mean_square(_centred(predictor.scores({column: sample.rows})))

    most_varying_first = sorted(candidates, key=variation, reverse=True)
    return sorted(most_varying_first[:n_features])


def _candidates(model: Any, n_wanted: int) -> list[int]:
    """On a wide table, the model's own importances spare most features from being tried."""
    n_features = fit_of(model).n_features
    importances = impurity_importances(model) if n_features > n_wanted else None
    if importances is None:
        return list(range(n_features))
    return np.argsort(-importances, kind="stable")[:n_wanted].tolist()


def _root_mean_square(numbers: Array) -> float:
    scale = np.abs(numbers).max() or 1.0  # The scaled squares neither overflow nor vanish.
    return float(scale * np.sqrt(np.mean((numbers / scale) ** 2)))


def _centred(curves: Array) -> Array:
    """Curves by point and output, less their means. A flat one gives exactly zero, whatever its height."""
    curves = curves - curves[..., :1, :]
    curves -= curves.mean(axis=-2, keepdims=True)
    return curves
