"""Search a forest's settings by their out-of-bag loss, with small forests first."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.analysis.training_table import scored_oob_votes
from bagwood.analysis.tuning.settings import Setting, default_max_features, new_forest
from bagwood.models.access import fit_table
from bagwood.models.calibration import SparseProbabilities, calibrate, calibrated_log_losses, fit_calibration
from bagwood.models.ensemble.oob_error import require_comparable_errors
from bagwood.models.forest.base import BaseForest
from bagwood.models.held_out import HeldOut
from bagwood.models.params.resolve import count_features
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import BlockMeans, OOBStatistics, oob_statistics
from bagwood.trees.oob.votes import MemberVotes
from bagwood.trees.ranks.table import Ranks

_FINALISTS = 4
# Each round costs about this many fits of a default forest, divided among its settings.
_ROUND_BUDGETS = (1.7, 1.9)
_FEWEST_TREES = 16
_MOST_NOISE = 0.8  # as a fraction of a small forest's loss


class SettingTrial(NamedTuple):
    setting: Setting
    n_estimators: int
    oob_error: float
    oob_loss: float  # recalibrated, and as it would be with the final number of trees
    strength: float
    correlation: float


def search_settings(
    settings: list[Setting],
    monotonic_cst: Any,
    table: TrainingTable,
    ranks: Ranks,
    final_trees: int,
    seed: int,
    n_jobs: int | None,
    advance: Callable[[int], None],
) -> tuple[Setting, list[SettingTrial]]:
    """The best setting, and each one's last trial. All are tried, and then the finalists with more trees."""
    require_comparable_errors(table, "Tuning")
    rng = np.random.default_rng(seed)
    budgets = _ROUND_BUDGETS if _has_two_rounds(settings) else (sum(_ROUND_BUDGETS),)
    candidates = list(range(len(settings)))
    trials = {}
    for budget in budgets:
        n_trees = _count_trees([settings[number] for number in candidates], budget, final_trees, table)
        round_seed = int(rng.integers(2**63))  # Within a round, all grow on the same bags.
        for number in candidates:
            forest = new_forest(
                settings[number],
                has_classes=table.n_classes > 0,
                n_estimators=n_trees,
                monotonic_cst=monotonic_cst,
                oob_score=False,
                n_jobs=n_jobs,
                random_state=round_seed,
            )
            trials[number] = _run_trial(forest, settings[number], table, ranks, max(final_trees, n_trees))
            advance(1)
        candidates = _finalists({number: trials[number] for number in candidates})
    return settings[candidates[0]], list(trials.values())


def count_trials(settings: list[Setting]) -> int:
    return len(settings) + (_FINALISTS if _has_two_rounds(settings) else 0)


def _has_two_rounds(settings: list[Setting]) -> bool:
    return len(settings) > _FINALISTS


def _count_trees(settings: list[Setting], budget: float, final_trees: int, table: TrainingTable) -> int:
    """The size of forest at which trying these settings spends the budget."""
    cost = sum(_relative_cost(setting, table) for setting in settings)
    n_affordable = int(budget * final_trees / cost)
    return max(min(n_affordable, final_trees), _FEWEST_TREES)


def _relative_cost(setting: Setting, table: TrainingTable) -> float:
    """A tree's cost beside a default one's. A node's other work is about that of two features."""
    n_tried = count_features(setting["max_features"], table.values.shape[1])
    return (n_tried + 2) / (default_max_features(table) + 2)


def _run_trial(
    forest: BaseForest, setting: Setting, table: TrainingTable, ranks: Ranks, final_trees: int
) -> SettingTrial:
    n_trees = forest.n_estimators
    fit = fit_table(forest, table, ranks=ranks)
    member_votes = scored_oob_votes(fit, table, None, forest.n_jobs)
    score = _score_classes if table.n_classes else _score_numbers
    statistics, (loss, *half_losses) = score(member_votes, table, forest.n_jobs)
    return SettingTrial(
        setting=setting,
        n_estimators=n_trees,
        oob_error=float(statistics.curve[-1]),
        oob_loss=_extrapolate_loss(loss, sum(half_losses) / 2, n_trees, final_trees),
        strength=statistics.strength,
        correlation=statistics.correlation,
    )


def _score_classes(
    votes: MemberVotes, table: TrainingTable, n_jobs: int | None
) -> tuple[OOBStatistics, list[float]]:
    """With the log losses of the forest and of its halves, under the calibration that suits the forest."""
    blocks = {}

    def keep(rows: slice, mean_votes: BlockMeans) -> None:
        blocks[rows.start] = [SparseProbabilities.of(means) for means in mean_votes]

    statistics = oob_statistics(votes, table.target, table.relative_weights, n_jobs, keep)
    in_order = [blocks[start] for start in sorted(blocks)]
    sets = [SparseProbabilities.join(parts) for parts in zip(*in_order, strict=True)]
    floor = 1 / len(statistics.curve)  # So few trees cannot tell a lower probability from 0.
    return statistics, calibrated_log_losses(
        sets, table.target, table.relative_weights, table.n_classes, floor
    )


def _score_numbers(
    votes: MemberVotes, table: TrainingTable, n_jobs: int | None
) -> tuple[OOBStatistics, list[float]]:
    """The same with squared errors."""
    sets = np.empty((len(BlockMeans._fields), len(table.target)))

    def keep(rows: slice, mean_votes: BlockMeans) -> None:
        sets[:, rows] = mean_votes

    statistics = oob_statistics(votes, table.target, table.relative_weights, n_jobs, keep)
    line = fit_calibration(HeldOut.of(table, sets[0]))
    return statistics, [HeldOut.of(table, calibrate(means, line)).error for means in sets]


def _extrapolate_loss(loss: float, loss_of_half: float, n_trees: int, final_trees: int) -> float:
    """A small forest's loss as it would be with `final_trees`.

    It holds noise in proportion to 1 / n_trees, which would count against deep and random trees. Half the
    trees hold twice as much, so the noise is loss_of_half - loss.
    """
    noise = 0.0 if math.isnan(loss_of_half) else max(loss_of_half - loss, 0.0)
    return loss - min(noise, _MOST_NOISE * loss) * (1 - n_trees / final_trees)


def _finalists(trials: dict[int, SettingTrial]) -> list[int]:
    """The best first. The splitters take turns, since a small forest understates random cuts."""
    by_loss = sorted(trials, key=lambda number: trials[number].oob_loss)
    n_seen: Counter[str] = Counter()
    rank_in_splitter = {}
    for number in by_loss:
        splitter = trials[number].setting["splitter"]
        rank_in_splitter[number] = n_seen[splitter]
        n_seen[splitter] += 1
    return sorted(by_loss, key=lambda number: rank_in_splitter[number])[:_FINALISTS]
