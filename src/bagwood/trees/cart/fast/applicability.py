"""Which shortcuts a fit may take.

Each shortcut lists what it can handle, and applies only if the fit asks for nothing else. So a new
criterion, way to cut or field of `CartParams` takes the plain path until it is added here.

A shortcut that applies still looks at sizes: those of the node or the table decide whether it pays.
"""

from typing import NamedTuple

from bagwood.trees.cart.params import EVERY_CUT, RANDOM_CUT, SPACED_CUTS, CartParams, Criterion
from bagwood.trees.cart.targets import Targets
from bagwood.trees.ranks.sparse import SparseRanks
from bagwood.trees.ranks.table import Ranks


class Shortcuts(NamedTuple):
    """Whether each applies. A field is named after the shortcut's module."""

    single_row: bool
    two_rows: bool
    small_nodes: bool
    two_channels: bool
    packed_sums: bool
    pre_pruning: bool
    cache_blocking: bool
    presorted: bool


class _ShortcutScope(NamedTuple):
    """What a shortcut can handle."""

    criteria: set[Criterion]
    cuts: set[int]
    rules: set[str]  # as `_rules_in_force` names them


# These are spelled out, so that they do not grow with `Criterion` or `CartParams`.
_VARIANCES = {Criterion.GINI, Criterion.SQUARED_ERROR}
_GAINS = _VARIANCES | {Criterion.ENTROPY, Criterion.POISSON}
_CRITERIA = _GAINS | {Criterion.GAIN_RATIO}
_SURVIVAL = {Criterion.LOG_RANK}
_CUTS = {SPACED_CUTS, EVERY_CUT, RANDOM_CUT}
_SIZE_LIMITS = {"min_split", "min_leaf", "min_leaf_fraction"}
_PRUNING = {"max_splits", "min_decrease"}
_MONOTONE = {"directions"}
_LIMITS = _SIZE_LIMITS | _PRUNING | _MONOTONE

_SCOPES = {
    "single_row": _ShortcutScope(_CRITERIA, _CUTS, _LIMITS | {"sparse"}),
    "two_rows": _ShortcutScope(_CRITERIA, _CUTS, set()),
    "small_nodes": _ShortcutScope(_GAINS | _SURVIVAL, {SPACED_CUTS, EVERY_CUT}, _LIMITS | {"columns"}),
    "two_channels": _ShortcutScope(
        _VARIANCES, _CUTS, _PRUNING | _MONOTONE | {"min_split", "columns", "sparse"}
    ),
    "packed_sums": _ShortcutScope(
        _VARIANCES, {SPACED_CUTS, RANDOM_CUT}, _PRUNING | _MONOTONE | {"min_split"}
    ),
    "pre_pruning": _ShortcutScope(_CRITERIA, _CUTS, _LIMITS | {"columns", "sparse"}),
    "cache_blocking": _ShortcutScope(_CRITERIA | _SURVIVAL, _CUTS, _LIMITS),
    "presorted": _ShortcutScope(_CRITERIA, {EVERY_CUT}, _LIMITS | {"columns"}),
}

# The fields of `CartParams` that every shortcut handles, or that have their own place in a scope.
_NOT_RULES = {
    "criterion",
    "cut_strategy",
    "features",
    "features_per_tree",
    "features_per_node",
    "max_depth",
    "mix_level_orders",
    "ordering_channels",
}
# The value at which a rule has no effect. A rule that is not listed is in force unless it is None.
_OFF = {"min_split": 2, "min_leaf": 1, "min_leaf_fraction": 0, "max_splits": 0, "min_decrease": 0}


def choose_shortcuts(table: Ranks, targets: Targets, params: CartParams) -> Shortcuts:
    rules = _rules_in_force(table, targets, params)

    def applies(scope: _ShortcutScope) -> bool:
        return (
            params.criterion in scope.criteria and params.cut_strategy in scope.cuts and rules <= scope.rules
        )

    return Shortcuts(**{name: applies(scope) for name, scope in _SCOPES.items()})


def _rules_in_force(table: Ranks, targets: Targets, params: CartParams) -> set[str]:
    rules = set()
    for name, value in params._asdict().items():
        is_off = value is None or (name in _OFF and value == _OFF[name])
        if name not in _NOT_RULES and not is_off:
            rules.add(name)
    if isinstance(table, SparseRanks):
        rules.add("sparse")
    if len(targets.outputs):
        rules.add("columns")  # several outputs, or counts
    return rules
