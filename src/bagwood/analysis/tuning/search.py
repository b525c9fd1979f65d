"""Search a forest's settings by their out-of-bag loss, with small forests first."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import ParameterGrid

from bagwood.analysis.evaluation.training_table import mark_scored_rows
from bagwood.models.calibration import calibrate, calibrated_log_loss, fit_calibration, fit_rough_power_law
from bagwood.models.ensemble.oob_error import require_comparable_errors
from bagwood.models.forest.random_forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    Forest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from bagwood.models.held_out import HeldOut
from bagwood.models.params.constraints import ARGUMENTS, check_argument
from bagwood.models.params.resolve import count_features
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import oob_statistics
from bagwood.trees.ranks.table import Ranks

Setting = dict[str, Any]

TUNABLE = (
    "splitter",
    "max_features",
    "min_samples_leaf",
    "min_samples_split",
    "min_weight_fraction_leaf",
    "max_depth",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "max_samples",
    "criterion",
    "feature_sampling",
)
_FINALISTS = 4
# Each round costs about this many fits of a default forest, shared among its settings.
_FIRST_ROUND, _SECOND_ROUND = 1.7, 1.9
_FEWEST_TREES = 16


class Trial(NamedTuple):
    setting: Setting
    n_estimators: int
    oob_error: float
    oob_loss: float  # recalibrated, and as it would be with the final number of trees
    strength: float
    correlation: float


def new_forest(setting: Setting, has_classes: bool, **arguments: Any) -> Forest:
    kinds = {
        "best": (RandomForestRegressor, RandomForestClassifier),
        "random": (ExtraTreesRegressor, ExtraTreesClassifier),
    }
    others = {name: value for name, value in setting.items() if name != "splitter"}
    forest = kinds[setting["splitter"]][has_classes](**others, **arguments)
    forest._check_arguments()
    return forest


def _usual_features(table: TrainingTable) -> str:
    return "sqrt" if table.n_classes else "third"


def list_settings(param_grid: Any, table: TrainingTable) -> list[Setting]:
    """Every setting of the grid, each with a `splitter`, `max_features` and `min_samples_leaf`."""
    n_usual = count_features(_usual_features(table), table.values.shape[1])
    usual = {"splitter": "best", "max_features": n_usual, "min_samples_leaf": 1}
    if param_grid is None:
        return _default_settings(n_usual, *table.values.shape)
    try:
        settings = [
            usual
            | {
                name: value.item() if isinstance(value, np.generic) else value
                for name, value in found.items()
            }
            for found in ParameterGrid(param_grid)
        ]
    except (TypeError, ValueError) as error:
        raise ValueError(f"param_grid must map arguments to lists of values. {error}") from error
    if not settings:
        raise ValueError("param_grid holds no setting.")
    for setting in settings:
        if unknown := setting.keys() - TUNABLE:
            raise ValueError(f"param_grid names {unknown.pop()!r}, but may name only {', '.join(TUNABLE)}.")
        check_argument("splitter", setting["splitter"], ARGUMENTS["splitter"])
        new_forest(setting, table.n_classes > 0)
    return settings


def _default_settings(usual: int, n_rows: int, n_features: int) -> list[Setting]:
    """Random cuts are weaker, so they are tried with more features to choose from."""
    leaf_sizes = [size for size in (1, 4, 16) if size == 1 or 20 * size <= n_rows]
    factors = {"best": (0.5, 1, 2, 3), "random": (1, 2, 4)}
    return [
        {"splitter": splitter, "max_features": count, "min_samples_leaf": size}
        for splitter in factors
        for count in sorted({min(math.ceil(usual * factor), n_features) for factor in factors[splitter]})
        for size in leaf_sizes
    ]


def _calibrated_losses(sets_of_answers: tuple[Array, ...], table: TrainingTable, n_trees: int) -> list[float]:
    """The log loss or squared error of each set, under the calibration that suits the first."""
    held_out = [HeldOut.of(table, answers) for answers in sets_of_answers]
    if table.n_classes:
        # So few trees cannot tell a share below this from none.
        law = fit_rough_power_law(held_out[0], floor=1 / n_trees)
        return [calibrated_log_loss(one, law) for one in held_out]
    line = fit_calibration(held_out[0])
    return [HeldOut.of(table, calibrate(answers, line)).error for answers in sets_of_answers]


def _try(forest: Forest, setting: Setting, table: TrainingTable, ranks: Ranks, final_trees: int) -> Trial:
    forest._fit_table(table, ranks)
    ballots = forest._ballots(table, mark_scored_rows(forest, table), None)
    votes = oob_statistics(ballots, table.target, table.relative_weights, forest.n_jobs)
    whole, *halves = _calibrated_losses((votes.means, *votes.half_means), table, forest.n_estimators)
    # A small forest's loss holds noise in proportion to 1 / trees, which would count against deep
    # and random trees. Its halves hold twice as much, and so tell how much to take off.
    noise = max(sum(halves) / 2 - whole, 0.0) if not math.isnan(sum(halves)) else 0.0
    loss = whole - min(noise, 0.8 * whole) * (1 - forest.n_estimators / final_trees)
    return Trial(
        setting, forest.n_estimators, float(votes.curve[-1]), loss, votes.strength, votes.correlation
    )


def _relative_cost(setting: Setting, table: TrainingTable) -> float:
    """A tree's cost beside a default one's. A node's other work is about that of two features."""
    tried, usual = (
        count_features(rule, table.values.shape[1])
        for rule in (setting["max_features"], _usual_features(table))
    )
    return (tried + 2) / (usual + 2)


def _finalists(trials: dict[int, Trial]) -> list[int]:
    """The best first. Each kind of cut keeps its share, since a small forest undersells random cuts."""
    ranked = sorted(trials, key=lambda number: trials[number].oob_loss)
    seen: Counter[str] = Counter()
    turns = {}
    for number in ranked:
        turns[number] = seen[trials[number].setting["splitter"]]
        seen[trials[number].setting["splitter"]] += 1
    return sorted(ranked, key=turns.__getitem__)[:_FINALISTS]


def search_settings(
    settings: list[Setting],
    table: TrainingTable,
    ranks: Ranks,
    final_trees: int,
    seed: int,
    n_jobs: int | None,
    advance: Callable[[int], None],
) -> tuple[Setting, list[Trial]]:
    """The best setting, and each one's last trial. Within a round, all grow on the same bags."""
    require_comparable_errors(table, "Tuning")
    rng, trials, running = np.random.default_rng(seed), {}, list(range(len(settings)))
    for budget in (
        (_FIRST_ROUND, _SECOND_ROUND) if len(settings) > _FINALISTS else (_FIRST_ROUND + _SECOND_ROUND,)
    ):
        cost = sum(_relative_cost(settings[number], table) for number in running)
        n_trees = max(min(int(budget * final_trees / cost), final_trees), _FEWEST_TREES)
        arguments = {
            "n_estimators": n_trees,
            "oob_score": False,
            "n_jobs": n_jobs,
            "random_state": int(rng.integers(2**63)),
        }
        for number in running:
            forest = new_forest(settings[number], table.n_classes > 0, **arguments)
            trials[number] = _try(forest, settings[number], table, ranks, max(final_trees, n_trees))
            advance(1)
        running = _finalists({number: trials[number] for number in running})
    return settings[running[0]], list(trials.values())


def count_trials(settings: list[Setting]) -> int:
    return len(settings) + _FINALISTS * (len(settings) > _FINALISTS)
