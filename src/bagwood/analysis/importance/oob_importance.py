"""Feature importance on the rows that each member left out. `permutation.py` shows the usual method."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.analysis.importance.conditional import bin_columns
from bagwood.analysis.importance.methods import ImportanceMethod
from bagwood.analysis.importance.p_values import p_values
from bagwood.analysis.importance.result import MEANINGS, Importance
from bagwood.analysis.training_table import is_blend, refit, verified_training_table
from bagwood.models.access import fit_of
from bagwood.models.forest.tuned_fit import TunedFit
from bagwood.models.params.constraints import ARGUMENTS, check_argument, one_of, whole_from
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.columns import find_columns
from bagwood.tables.schema import Schema
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.duplicates import with_duplicates_grouped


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
    """Measure how much a forest, a bag or a blend relies on each feature, on its own training table.

    Parameters
    ----------
    model, X, y
        As for `oob_evaluation`.
    method : "permutation", "breiman", "conditional" or "impurity"
        "permutation" shuffles a feature among each member's out-of-bag rows, and gives the rise in its
        error less the rise that unrelated targets would see. "breiman" gives the plain rise. "conditional"
        shuffles only among rows that are alike in related features. "impurity" checks each split
        against the out-of-bag rows. A blend has only "permutation", on held-out folds. A survival
        forest has that and "conditional", which give the fall in the correlation of its risks with events.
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
    check_argument("method", method, one_of(*MEANINGS))
    check_argument("n_permutations", n_permutations, whole_from(0))
    check_argument("random_state", random_state, ARGUMENTS["random_state"])
    if method == "conditional":
        refuse_sparse(X, "method='conditional'")

    table = verified_training_table(model, X, y)
    seed = draw_seed(random_state)
    names, group_of = _group_columns(table.schema, feature_groups)
    if is_blend(model):
        from bagwood.analysis.importance.of_blend import blend_importance  # A forest need not wait for this.

        if method != "permutation" or n_permutations:
            raise ValueError(
                "A blend has only method='permutation', with no n_permutations. The rest need the bags of a "
                "forest."
            )
        return blend_importance(fit_of(model), table, names, group_of, seed, model.n_jobs)

    ensemble = model.forest_ if isinstance(fit_of(model), TunedFit) else model
    if method in ("conditional", "impurity") and fit_of(ensemble).cart_trees is None:
        raise ValueError(
            f"method={method!r} reads the splits of CART trees. For this bag, use 'permutation'."
        )

    if table.is_survival and method in ("breiman", "impurity"):
        raise ValueError(f"A survival forest has no method={method!r}. Use 'permutation' or 'conditional'.")

    # Any column would seem to matter, if it helps a member to find the copy of a row that it left out.
    if method != "breiman" and (grouped := with_duplicates_grouped(table)):
        table = grouped
        ensemble = refit(ensemble, table, X)

    associations = bin_columns(table, group_of) if method == "conditional" else None
    chosen_method = ImportanceMethod(method, group_of, associations)
    observed = chosen_method.measure(fit_of(ensemble), table, X, seed, ensemble.n_jobs)
    p_value = None
    if n_permutations:
        p_value = p_values(chosen_method, ensemble, table, X, observed.mean, n_permutations, seed)
    return Importance(
        features=np.array(names, object),
        mean=observed.mean,
        standard_error=observed.standard_error,
        p_value=p_value,
        method=method,
        basis="risks" if table.is_survival else "members",
        is_squared=not (table.n_classes or table.is_survival),
    )


def _group_columns(schema: Schema, feature_groups: Mapping[str, Any] | None) -> tuple[list[str], Array]:
    """The groups' names and each column's group. A group stands where its first column does."""
    if not isinstance(feature_groups, Mapping | None):
        raise ValueError(f"feature_groups must map a name to a list of columns, but is {feature_groups!r}.")
    names = list(schema.display_names)
    first_in_group = np.arange(len(names))
    grouped: set[int] = set()
    for name, chosen in (feature_groups or {}).items():
        listed = [chosen] if np.isscalar(chosen) else chosen
        columns = set(find_columns(listed, schema.names, len(names), f"feature_groups[{name!r}]"))
        if not columns:
            raise ValueError(f"feature_groups[{name!r}] lists no column.")
        if repeated := columns & grouped:
            raise ValueError(
                f"{schema.title(min(repeated))} is in two of feature_groups. It may be in only one."
            )
        grouped |= columns
        first_in_group[list(columns)] = min(columns)
        names[min(columns)] = str(name)
    firsts, group_of = np.unique(first_in_group, return_inverse=True)
    return [names[first] for first in firsts.tolist()], group_of
