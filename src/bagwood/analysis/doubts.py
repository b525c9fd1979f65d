"""Reasons to distrust an estimate of the error, each with what to do about it."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln
from scipy.stats import rankdata

from bagwood.analysis.scoring import Evaluation, squared_losses
from bagwood.models.forests import RandomForestClassifier, RandomForestRegressor
from bagwood.models.out_of_bag import baseline_error, weighted_mean
from bagwood.runtime.compiling import Array
from bagwood.tables.fingerprint import hash_rows
from bagwood.tables.sparse import SparseTable
from bagwood.tables.training import TrainingTable
from bagwood.trees.ballots import Replay
from bagwood.trees.planting import binary_unit

# How much of each it takes to speak up.
_NEIGHBOUR_CORRELATION = 0.25
_SHARE_OF_COPIES, _SHARE_AT_ODDS = 0.1, 0.05
_LUCK = 1e4
_GIVEN_AWAY = {"classes": 0.04, "numbers": 0.02}  # one column's error, over the baseline's
_SHARE_OF_LOSS_FROM_FEW_MEMBERS = 0.12

_ROWS_TO_PROBE, _TREES_TO_PROBE, _COLUMNS_TO_PROBE = 4000, 24, 3
_FULLEST_COLUMNS = 100


def doubts_about_table(table: TrainingTable, n_jobs: int | None) -> Iterator[str]:
    if (share := _share_of_copies(table)) > _SHARE_OF_COPIES:
        yield (
            f"{share:.0%} of the rows are duplicates of other rows. A row is easy to predict when its copy "
            "was learnt, so the error may be too low. Drop the duplicates, or give each set of them one "
            "group."
        )
    for column in _give_aways(table, n_jobs):
        yield (
            f"{table.schema.title(column)} alone gives the target away. If it is worked out from the "
            "target, or is not known when you need a prediction, it is a leak: drop it."
        )


def doubts_about_answers(answers: Array, table: TrainingTable, scores: Evaluation) -> Iterator[str]:
    if (correlation := _neighbour_correlation(answers, table)) > _NEIGHBOUR_CORRELATION:
        yield (
            f"Residuals are correlated in row order ({correlation:.2f} between neighbours), as in a time "
            "series or rows from one place or subject. The error on new data may be much higher. Test on "
            "later rows, or put related rows in groups."
        )
    if scores.confusion is not None and scores.classes is not None:
        missed = scores.classes[scores.confusion.any(axis=1) & ~scores.confusion.any(axis=0)]
        if len(missed):
            names = ", ".join(map(repr, missed[:5].tolist())) + (
                f" and {len(missed) - 5} more" if len(missed) > 5 else ""
            )
            yield (
                f"The class{'es' * (len(missed) > 1)} {names} {'are' if len(missed) > 1 else 'is'} never "
                "predicted. The error hides that of a rare class. Set class_weight='balanced', or use the "
                "probabilities."
            )
    if scores.error_interval[1] >= scores.baseline_error:
        guess = "the mean" if scores.classes is None else "the commonest class"
        yield (
            f"The model is no better than the baseline of always guessing {guess}, within the uncertainty. "
            "Look for better features or more rows"
            + ("." if scores.classes is None else "; with uneven classes, judge it by its AUC.")
        )


def too_few_members(votes: Replay, table: TrainingTable) -> Iterator[str]:
    """Half the members add twice the noise, so the halves' extra loss is what the noise costs the whole."""
    weights = table.unit_weights
    whole, *halves = (squared_losses(means, table.target) for means in (votes.means, *votes.half_means))
    n_unscored = np.count_nonzero(np.isnan(whole) & (weights > 0))
    loss = weighted_mean(whole, weights)
    half_loss = weighted_mean(np.concatenate(halves), np.tile(weights, 2))
    # Next to no loss is all noise, and nothing to worry about.
    floor = 1e-3 * (1.0 if table.n_classes else float(np.var(table.target[weights > 0])))
    if n_unscored or half_loss - loss > _SHARE_OF_LOSS_FROM_FEW_MEMBERS * loss + floor:
        why = (
            f"{n_unscored:,} rows were in every bag and are not scored"
            if n_unscored
            else "the error is still falling"
        )
        yield f"There are too few trees or members ({len(votes.curve)}): {why}. Raise n_estimators."


def _share_of_copies(table: TrainingTable) -> float:
    """The share of rows that repeat one of another group; 0 if columns of few values explain it."""
    rows = np.flatnonzero(table.unit_weights)
    units = (rows if table.groups is None else table.groups[rows]).astype(np.uint64)
    targets = hash_rows(table.target[:, None] + 0.5, rows, False) * np.uint64(3)

    def share(hashes: Array) -> float:
        return (len(np.unique(hashes + units)) - len(np.unique(hashes))) / len(rows)

    features = hash_rows(table.values, rows, False)
    found = share(features + targets)
    if found <= _SHARE_OF_COPIES:
        return found
    # Rows that meet by chance would meet in independent columns too, or at times differ in their targets.
    by_chance = share(hash_rows(table.values, rows, True) + targets)
    n_alike = np.count_nonzero(np.unique(features, return_counts=True)[1] > 1)
    n_at_odds = len(np.unique(features + targets)) - len(np.unique(features))
    return found if found - by_chance > _SHARE_OF_COPIES and n_at_odds < _SHARE_AT_ODDS * n_alike else 0.0


def _probe_sample(table: TrainingTable) -> TrainingTable:
    """Some rows, with all that a rare class has. Numbers become ranks, so that no long tail decides."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(table.unit_weights))
    if table.n_classes:
        rows = rows[np.argsort(table.target[rows], kind="stable")]
        places = np.arange(len(rows)) - np.searchsorted(table.target[rows], table.target[rows])
        rows = rows[np.argsort(places, kind="stable")]
    rows = rows[:_ROWS_TO_PROBE]
    target = table.target[rows] if table.n_classes else rankdata(table.target[rows])
    return TrainingTable(
        table.schema,
        table.values[rows],
        target,
        table.classes,
        None,
        None if table.groups is None else table.groups[rows],
    )


def _give_aways(table: TrainingTable, n_jobs: int | None) -> Iterator[int]:
    """Try each leading column of a quick forest alone."""
    sample, n_columns = _probe_sample(table), table.values.shape[1]
    counts = np.unique(sample.target, return_counts=True)[1]
    # Among many columns, one can sort a few rows by luck. There must be far more orders than columns.
    log_orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    if n_columns == 1 or log_orders < math.log(_LUCK * n_columns):
        return
    if isinstance(sample.values, SparseTable):
        # A column that is nearly all zeros cannot give the target away.
        n_entries = np.bincount(sample.values.indices, minlength=table.values.shape[1])
        fullest = np.argsort(-n_entries, kind="stable")[:_FULLEST_COLUMNS]
        sample = dataclasses.replace(sample, usable_columns=fullest)
    forest_class = RandomForestClassifier if table.n_classes else RandomForestRegressor
    forest = forest_class(_TREES_TO_PROBE, max_features="third", random_state=0, n_jobs=n_jobs)
    ranks = forest._rank(sample)
    baseline = baseline_error(sample.target, sample.unit_weights, table.n_classes)
    importances = forest._fit_table(sample, ranks).feature_importances_
    for column in np.argsort(-importances, kind="stable")[:_COLUMNS_TO_PROBE].tolist():
        forest._fit_table(dataclasses.replace(sample, usable_columns=np.array([column])), ranks)
        if forest.oob_error_ < _GIVEN_AWAY["classes" if table.n_classes else "numbers"] * baseline:
            yield column


def _neighbour_correlation(answers: Array, table: TrainingTable) -> float:
    """Between the residuals of neighbouring rows of different groups; 0 if it could be chance.

    A table that is merely sorted by its target shows one too. There the residuals of rows with
    like targets are centred first.
    """
    rows = np.flatnonzero((table.unit_weights > 0) & ~np.isnan(answers.reshape(len(answers), -1)[:, 0]))
    are_pairs = (
        np.ones(max(len(rows) - 1, 0), bool) if table.groups is None else np.diff(table.groups[rows]) != 0
    )
    if (n_pairs := np.count_nonzero(are_pairs)) < 2:
        return 0.0
    target, residuals = table.target[rows], -answers[rows].reshape(len(rows), -1)
    if table.n_classes:
        residuals[np.arange(len(rows)), target] += 1
    else:
        residuals = (residuals + target[:, None]) / binary_unit(target)
        # A few wild rows that happen to be neighbours must not decide it.
        residuals = residuals.clip(*np.quantile(residuals, [0.01, 0.99]))
    sets = _sets_of_like_targets(target, table.n_classes)
    sums = np.transpose([np.bincount(sets, column) for column in residuals.T])
    residuals -= sums[sets] / np.bincount(sets)[sets, None]
    variance = (residuals**2).sum() / len(rows)
    found = float((residuals[1:] * residuals[:-1])[are_pairs].sum() / n_pairs / variance) if variance else 0.0
    return found if found > 4 / math.sqrt(n_pairs) else 0.0


def _sets_of_like_targets(target: Array, n_classes: int) -> Array:
    """One set for all the rows, unless they come sorted by their target, whole or in a few parts."""
    rises, falls = np.count_nonzero(target[1:] > target[:-1]), np.count_nonzero(target[1:] < target[:-1])
    if n_classes:
        return target * (rises + falls < 3 * n_classes)
    quantiles = np.quantile(target, np.linspace(0, 1, len(target) // 10))
    return np.searchsorted(quantiles, target) * (min(rises, falls) <= 0.02 * max(rises, falls))
