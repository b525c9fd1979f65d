"""Which columns matter? An answer from the rows that each member left out."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from bagwood.analysis.evaluation.training_table import mark_scored_rows, recall_training_table, refit
from bagwood.analysis.importance.any_member import member_rises
from bagwood.analysis.importance.association import bin_columns
from bagwood.models.params.constraints import ARGUMENTS, check_argument, one_of, whole_from
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.columns import find_columns
from bagwood.tables.matrix import as_matrix
from bagwood.tables.schema import Schema
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.feature_association import Associations, relate
from bagwood.trees.oob.impurity_importance import oob_impurity_decreases
from bagwood.trees.oob.permutation_importance import permutation_importance
from bagwood.trees.oob.rows import OOBData
from bagwood.views import charts
from bagwood.views.shown import Shown

_MEANINGS = {
    "permutation": "Rise in a member's OOB error when the feature is permuted, corrected for chance",
    "breiman": "Rise in a member's OOB error when the feature is permuted",
    "conditional": "Rise in a tree's OOB error when the feature is permuted among like rows, corrected for "
    "chance",
    "impurity": "Decrease in impurity that holds on a tree's OOB rows",
}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Importance(Shown):
    """How much a model leans on each feature. The table and the chart put the most important first.

    Attributes
    ----------
    features, mean : array
        The names and the importances, in column order.
    standard_error : array
        Over the members. It tells whether there are enough of them, and no more.
    p_value : array or None
        From shuffled targets, if they were asked for.
    method : str
    """

    features: Array
    mean: Array
    standard_error: Array
    p_value: Array | None
    method: str

    _SOURCE = "OOB"

    def _heading(self) -> str:
        return f"{_MEANINGS[self.method]}."

    def to_dict(self) -> dict[str, list[Any]]:
        order = np.argsort(-self.mean, kind="stable")
        columns = {
            "feature": self.features,
            "mean": self.mean,
            "standard_error": self.standard_error,
            "p_value": self.p_value,
        }
        return {name: column[order].tolist() for name, column in columns.items() if column is not None}

    def plot(self, ax: Any = None, max_features: int = 20) -> Any:
        """Bars for the leading features, each with two standard errors to either side."""
        table = {name: column[:max_features] for name, column in self.to_dict().items()}
        return charts.ranked_bars(
            ax,
            table["feature"],
            table["mean"],
            2 * np.array(table["standard_error"]),
            f"{self._SOURCE} {self.method} importance",
        )


@dataclasses.dataclass(frozen=True)
class Question:
    """What is to be measured, on any fit to the same features."""

    method: str
    group_of: Array  # by column
    relations: Associations | None = None  # for the conditional method

    def ask(self, ensemble: Any, table: TrainingTable, X: Any, seed: int) -> tuple[Array, Array]:
        """By group, the importance and its standard error."""
        trees, weights, marks = (
            ensemble._fitted.trees,
            table.relative_weights,
            mark_scored_rows(ensemble, table),
        )
        corrected = self.method != "breiman"
        if trees is None:
            return member_rises(ensemble, table, X, marks, self.group_of, corrected, seed)
        target = np.where(weights > 0, table.target, 0) / trees.scale
        study = OOBData(
            trees,
            as_matrix(table.values),
            target,
            weights,
            marks,
            self.group_of.astype(np.uint32),
            int(self.group_of.max()) + 1,
        )
        if self.method == "impurity":
            mean, error = oob_impurity_decreases(study, ensemble.n_jobs)
        else:
            related = None if self.relations is None else relate(trees, self.relations, ensemble.n_jobs)
            mean, error = permutation_importance(study, related, corrected, seed, ensemble.n_jobs)
        return mean * trees.scale * trees.scale, error * trees.scale * trees.scale


def oob_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    method: str = "permutation",
    feature_groups: Mapping[str, Any] | None = None,
    n_permutations: int = 0,
    random_state: Any = None,
) -> Importance:
    """Measure how much a forest or a bag leans on each feature, on its own training table.

    Parameters
    ----------
    model, X, y
        As for `oob_evaluation`.
    method : "permutation", "breiman", "conditional" or "impurity"
        "permutation" shuffles a feature among each member's out-of-bag rows, and gives the rise in its
        error less the rise that unrelated targets would see. "breiman" gives the plain rise. "conditional"
        shuffles only among rows that are alike in related features. "impurity" checks each split
        against the out-of-bag rows.
    feature_groups : dict, optional
        Maps a name to columns that count as one feature.
    n_permutations : int
        How many times to refit on a shuffled target, for p-values (Altmann et al. 2010).
    random_state : int or NumPy generator, optional
        The seed of the shuffles.

    Returns
    -------
    Importance
    """
    model = snapshot(model)
    check_argument("method", method, one_of(*_MEANINGS))
    check_argument("n_permutations", n_permutations, whole_from(0))
    check_argument("random_state", random_state, ARGUMENTS["random_state"])
    if method == "conditional":
        refuse_sparse(X, "method='conditional'")
    table = recall_training_table(model, X, y)
    ensemble, seed = getattr(model, "forest_", model), draw_seed(random_state)
    if method in ("conditional", "impurity") and ensemble._fitted.trees is None:
        raise ValueError(
            f"method={method!r} reads the splits of CART trees. For this bag, use 'permutation'."
        )
    names, group_of = _group_columns(table.schema, feature_groups)
    # Any column would seem to matter, if it helps a member to find the copy of a row that it left out.
    if method != "breiman" and (grouped := with_duplicates_grouped(table)):
        ensemble, table = refit(ensemble, grouped, X), grouped
    question = Question(method, group_of, bin_columns(table, group_of) if method == "conditional" else None)
    mean, standard_error = question.ask(ensemble, table, X, seed)
    p_value = _p_values(question, ensemble, table, X, mean, n_permutations, seed) if n_permutations else None
    return Importance(np.array(names, object), mean, standard_error, p_value, method)


def _group_columns(schema: Schema, feature_groups: Mapping[str, Any] | None) -> tuple[list[str], Array]:
    """The groups' names and each column's group. A group stands where its first column does."""
    if not isinstance(feature_groups, Mapping | None):
        raise ValueError(f"feature_groups must map a name to a list of columns, but is {feature_groups!r}.")
    names, leaders, grouped = list(schema.display_names), np.arange(len(schema.kinds)), set[int]()
    for name, chosen in (feature_groups or {}).items():
        listed = [chosen] if np.isscalar(chosen) else chosen
        columns = set(find_columns(listed, schema.names, len(leaders), f"feature_groups[{name!r}]"))
        if not columns:
            raise ValueError(f"feature_groups[{name!r}] lists no column.")
        if columns & grouped:
            raise ValueError(
                f"{schema.title(min(columns & grouped))} is in two of feature_groups. It may be in only one."
            )
        grouped |= columns
        leaders[list(columns)], names[min(columns)] = min(columns), str(name)
    firsts, group_of = np.unique(leaders, return_inverse=True)
    return [names[first] for first in firsts.tolist()], group_of


def _p_values(
    question: Question,
    ensemble: Any,
    table: TrainingTable,
    X: Any,
    observed: Array,
    n_permutations: int,
    seed: int,
) -> Array:
    """The share of fits, the real one among them, in which a feature looks at least as important."""
    rng, n_as_high = np.random.default_rng(seed), np.ones(len(observed))
    ranks = ensemble._rank(table)
    second = clone(ensemble).set_params(oob_score=False, verbose=0)
    for _ in range(n_permutations):
        shuffled = dataclasses.replace(table, target=shuffle_target(table, rng))
        second.set_params(random_state=draw_seed(rng))._fit_table(shuffled, ranks, X)
        n_as_high += question.ask(second, shuffled, X, draw_seed(rng))[0] >= observed
    return n_as_high / (n_permutations + 1)


def shuffle_target(table: TrainingTable, rng: np.random.Generator) -> Array:
    """Shuffle among the rows that have weight. A group's targets move together, since they are alike."""
    rows, shuffled = np.flatnonzero(table.relative_weights), table.target.copy()
    units = (
        np.arange(len(rows))
        if table.groups is None
        else np.unique(table.groups[rows], return_inverse=True)[1]
    )
    target, new_places = table.target[rows], rng.permutation(units.max() + 1)
    by_unit = np.empty(len(new_places), target.dtype)
    by_unit[units] = target
    if (by_unit[units] == target).all():
        shuffled[rows] = by_unit[new_places][units]
    else:
        shuffled[rows[np.argsort(units, kind="stable")]] = target[
            np.argsort(new_places[units], kind="stable")
        ]
    return shuffled
