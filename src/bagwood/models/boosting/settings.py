"""A booster's settings, and how those that the user leaves at "auto" follow from the table."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bagwood.models.boosting.losses import Loss
from bagwood.tables.training.table import TrainingTable, count_weighted_rows
from bagwood.trees.boosting.categorical import MANY_LEVELS
from bagwood.trees.boosting.losses import QUANTILE

# With fewer rows, the choice between two kinds of tree would mostly be chance.
_ROWS_FOR_A_CHOICE = 500
_SMALL_TABLE = 5000
_MANY_FEATURES = 500
# The rounds that a search may run, and that may pass without a gain, each times the learning rate.
_MOST_STEPS = 160
_STEPS_OF_PATIENCE = 2.4
_MOST_ROUNDS = 20_000
# Each tree stores its order of all the levels.
_MOST_LEVELS_STORED = 1 << 27


@dataclasses.dataclass(frozen=True, kw_only=True)
class BoostingSettings:
    """The estimators' arguments of the same names, with none left at "auto"."""

    n_estimators: int = 100
    learning_rate: float = 0.1
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: float = 20
    subsample: float = 1.0
    max_features: Any = 1.0
    splitter: str = "best"
    l2_regularization: float = 0.0
    n_iter_no_change: int = 10
    tol: float = 1e-7
    l2_counts_rows: bool = False  # the penalty is in typical rows' hessians, and so has no units

    def overridden_by(self, arguments: Mapping[str, Any]) -> Self:
        """With those of an estimator's arguments that are not "auto"."""
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in arguments.items()
            if name in vars(self) and value != "auto"
        }
        if "l2_regularization" in given:
            given["l2_counts_rows"] = False
        return dataclasses.replace(self, **given)


def settings_for_given_rounds(table: TrainingTable, arguments: Mapping[str, Any]) -> BoostingSettings:
    """The usual settings of other libraries, with which a given number of rounds means what it does there."""
    min_leaf = _clip(count_weighted_rows(table) // 10, 1, BoostingSettings.min_samples_leaf)
    return BoostingSettings(min_samples_leaf=min_leaf).overridden_by(arguments)


def settings_to_try(table: TrainingTable, loss: Loss, arguments: Mapping[str, Any]) -> list[BoostingSettings]:
    """The settings among which held-out rows choose. Their `n_estimators` is only a limit."""
    candidates = [settings_for_random_cuts(table, loss)]
    splitter = arguments["splitter"]
    if splitter == "best":
        candidates = [settings_for_best_cuts(candidates[0], table)]
    elif splitter == "auto" and count_weighted_rows(table) >= _ROWS_FOR_A_CHOICE:
        candidates.append(settings_for_best_cuts(candidates[0], table))
    # The limits follow from the learning rate, which may itself be given.
    limited = [with_limits(settings.overridden_by(arguments), table) for settings in candidates]
    return [settings.overridden_by(arguments) for settings in limited]


def settings_for_random_cuts(table: TrainingTable, loss: Loss) -> BoostingSettings:
    """Large trees of random cuts. Their sum is smooth, which suits few rows and smooth targets."""
    n_rows = count_weighted_rows(table)
    n_features = len(table.features)
    subsample = 0.8 if n_rows < _SMALL_TABLE else 1.0
    if table.schema.level_counts[table.features].max() > MANY_LEVELS:
        subsample = 0.7  # The other rows order those levels.
    min_leaf = 2 if n_rows >= 50 else 1
    is_large_and_wide = n_rows >= _SMALL_TABLE and n_features > _MANY_FEATURES
    if is_large_and_wide:  # Most one-hot columns are then too rare to be searched.
        min_leaf = 10
    if loss.code == QUANTILE:  # A leaf needs a row or two beyond its quantile.
        rows_for_the_tail = math.ceil(1.5 / min(loss.parameter, 1 - loss.parameter))
        min_leaf = max(min_leaf, min(n_rows // 10, rows_for_the_tail))
    return BoostingSettings(
        learning_rate=_learning_rate(n_rows, table.n_classes, is_large_and_wide),
        max_leaf_nodes=_clip(math.isqrt(n_rows) // 3, 8, 127),
        min_samples_leaf=min_leaf,
        subsample=subsample,
        max_features=_clip(n_rows // 1000, math.ceil(0.4 * n_features), n_features),
        splitter="random",
        l2_regularization=2 / max(table.n_classes - 1, 1),  # A class's hessians shrink with its share.
        l2_counts_rows=True,
    )


def _learning_rate(n_rows: int, n_classes: int, is_large_and_wide: bool) -> float:
    """Shorter steps are better, but take longer. A small table cannot show the gain."""
    has_slow_rounds = is_large_and_wide or (n_classes > 5 and n_rows >= 1000)
    if has_slow_rounds:
        return 0.16
    if n_rows < _SMALL_TABLE:
        return 0.08
    return round(min(max(math.sqrt(n_rows) / 3000, 0.05), 0.12), 2)


def settings_for_best_cuts(random_cuts: BoostingSettings, table: TrainingTable) -> BoostingSettings:
    """Smaller trees of the best cuts, with larger leaves. They suit sharp thresholds and noisy targets."""
    n_rows = count_weighted_rows(table)
    return dataclasses.replace(
        random_cuts,
        max_leaf_nodes=_clip(math.isqrt(n_rows) // 6, 4, 63),
        min_samples_leaf=max(random_cuts.min_samples_leaf, min(n_rows // 50, 10)),
        max_features=min(random_cuts.max_features, math.ceil(0.6 * len(table.features))),
        splitter="best",
        l2_regularization=2 * random_cuts.l2_regularization,
    )


def with_limits(settings: BoostingSettings, table: TrainingTable) -> BoostingSettings:
    """Smaller steps need more rounds, and more patience."""
    levels_in_a_round = int(table.schema.level_counts.sum()) * max(table.n_classes - 1, 1)
    most_rounds = min(_MOST_STEPS / settings.learning_rate, _MOST_LEVELS_STORED / max(levels_in_a_round, 1))
    return dataclasses.replace(
        settings,
        n_estimators=_clip(most_rounds, BoostingSettings.n_estimators, _MOST_ROUNDS),
        n_iter_no_change=_clip(_STEPS_OF_PATIENCE / settings.learning_rate, 20, _MOST_ROUNDS),
        tol=0.03 / math.sqrt(count_weighted_rows(table)),  # Less is lost in the held-out rows' noise.
    )


def _clip(number: float, least: float, most: float) -> int:
    return round(min(max(number, least), most))
