"""The steps of gradient boosting: trees grown best leaf first, each a Newton step on the loss.

`boost` fits one booster on each of some folds, round by round together, until their held-out loss stops
falling. A plain fit is one fold that holds nothing out.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bagwood.models.boosting.early_stopping import Patience, whole_fold
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.boosting.losses import Loss, Problem, pose_problem
from bagwood.models.boosting.settings import BoostingSettings
from bagwood.models.folds import Fold
from bagwood.models.held_out import no_predictions
from bagwood.models.params.resolve import count_features, count_rows
from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.deadline import Deadline
from bagwood.runtime.threads import run_tasks
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.boosting.bins.binning import Bins, bin_columns
from bagwood.trees.boosting.bins.sparse import bin_sparse_columns
from bagwood.trees.boosting.categorical import least_rows_for_a_level
from bagwood.trees.boosting.rounds import Rounds
from bagwood.trees.boosting.workspace import BoostingParams
from bagwood.trees.format.nodes import feature_of

# Where the hessian is near zero, a Newton step on a log scale overshoots by any amount.
_LONGEST_LOG_STEP = 1.0
# Past this the penalty has long since made every step zero, and it must stay finite when scaled.
_HEAVIEST_L2 = 1e30


@dataclasses.dataclass(frozen=True, kw_only=True)
class BoostingJob:
    """What every booster of one fit shares."""

    table: TrainingTable  # with the weights to learn by
    n_own_rows: int  # The rest are the user's validation rows.
    offsets: Array | None
    loss: Loss
    directions: Array  # as `read_directions` gives them
    max_bins: int
    seed: int
    n_jobs: int  # counted once, since counting the cores is slow
    verbose: bool

    @functools.cached_property
    def own_table(self) -> TrainingTable:
        """The table in which validation rows have no weight, so that they decide nothing but the rounds."""
        has_validation_rows = self.n_own_rows < len(self.table.target)
        return self.table.only_rows(np.arange(self.n_own_rows)) if has_validation_rows else self.table

    @functools.cached_property
    def n_entries(self) -> Array:
        """By column, how many cells are not 0 in the rows that may be learnt."""
        values: Any = self.table.values
        rows, _ = whole_fold(self.own_table)
        if len(rows) < len(values):
            values = values[rows]
        if issparse(values):
            return np.bincount(values.indices, minlength=values.shape[1])
        return np.count_nonzero(values, axis=0)

    def predict(self, fit: BoostingFit, rows: Array) -> Array:
        offsets = None if self.offsets is None else self.offsets[rows]
        return fit.predict(self.table.values[rows], self.n_jobs, offsets)


class Booster:
    """A fit in progress on one fold."""

    def __init__(self, job: BoostingJob, settings: BoostingSettings, fold: Fold, n_folds: int) -> None:
        """The boosters of `n_folds` folds share the threads and the memory."""
        self._job = job
        self._settings = settings
        rows = np.concatenate(fold)
        n_training = len(fold[0])
        self.problem = pose_problem(job.table, job.offsets, rows, n_training, job.loss)
        params = _plain_params(job, settings, self.problem, n_folds)
        bins = _bin_table(job, rows, n_training, params)
        n_threads = max(1, job.n_jobs // n_folds)
        self.rounds = Rounds(bins, self.problem.objective, params, job.directions, n_threads)

    def finish(self, n_rounds: int) -> BoostingFit:
        """The model of the first rounds."""
        table = self._job.table
        trees, node_gains = self.rounds.finish(n_rounds, self.problem.score_unit)
        gains = np.bincount(feature_of(trees.nodes), node_gains, table.values.shape[1])
        settings = self._settings
        if settings.l2_counts_rows:
            l2 = settings.l2_regularization * self.problem.typical_hessian * self.problem.hessian_unit
            settings = dataclasses.replace(settings, l2_regularization=l2, l2_counts_rows=False)
        return BoostingFit(
            schema=table.schema,
            classes=table.classes,
            trees=trees,
            initial_scores=self.problem.initial_scores,
            link=self._job.loss.link,
            importances=gains / (gains.sum() or 1.0),
            seed=self._job.seed,
            settings=settings,
            has_offset=self._job.offsets is not None,
        )


def _bin_table(job: BoostingJob, rows: Array, n_training: int, params: BoostingParams) -> Bins:
    """A column that is 0 in all but too few rows for a leaf is left out. Most of a sparse table's are."""
    table = job.table
    is_useful = job.n_entries[table.features] >= params.min_leaf
    columns = table.features[is_useful] if is_useful.any() else table.features[:1]
    if issparse(table.values):
        return bin_sparse_columns(table.values, columns, rows, n_training, job.max_bins)
    level_counts = table.schema.level_counts
    rows_for_a_level = least_rows_for_a_level(level_counts, params.min_leaf, params.subsample)
    return bin_columns(
        table.values, level_counts, columns, rows, n_training, job.max_bins, rows_for_a_level, job.n_jobs
    )


def _plain_params(
    job: BoostingJob, settings: BoostingSettings, problem: Problem, n_folds: int
) -> BoostingParams:
    n_rows = problem.objective.n_training
    min_leaf = count_rows(settings.min_samples_leaf, n_rows)
    max_depth = int(settings.max_depth or n_rows)
    most_leaves = min(max(1, n_rows // min_leaf), 2 ** min(max_depth, 32))
    if settings.l2_counts_rows:
        l2 = settings.l2_regularization * problem.typical_hessian
    else:
        l2 = float(settings.l2_regularization) / max(problem.hessian_unit, math.ulp(0))
    return BoostingParams(
        seed=unsigned(job.seed),
        learning_rate=float(settings.learning_rate),
        max_leaves=min(int(settings.max_leaf_nodes or n_rows), most_leaves),
        max_depth=max_depth,
        min_leaf=min_leaf,
        min_hessian=problem.min_hessian,
        l2=min(l2, _HEAVIEST_L2),
        max_step=math.inf if job.loss.link == "identity" else _LONGEST_LOG_STEP,
        subsample=float(settings.subsample),
        features_per_node=count_features(settings.max_features, len(job.table.features)),
        has_random_cuts=settings.splitter == "random",
        is_weighted=job.table.weights is not None,
        is_constrained=len(job.directions) > 0,
        memory_share=1 / n_folds,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Boosted:
    """What boosting on some folds gave."""

    job: BoostingJob
    settings: BoostingSettings  # with the number of rounds that were kept
    folds: list[Fold]
    fits: list[BoostingFit]  # by fold
    losses: Array  # the held-out rows' mean, before the first round and after each; empty with no such rows
    least_loss: float  # on the kernels' scale, where it cannot overflow

    def predictions(self) -> Array:
        """By row, that of the booster which missed it. NaN if none did."""
        predictions = no_predictions(self.job.table)
        for (_, rows), fit in zip(self.folds, self.fits, strict=True):
            predictions[rows] = self.job.predict(fit, rows)
        return predictions


def boost(
    job: BoostingJob,
    settings: BoostingSettings,
    folds: list[Fold],
    stops_early: bool,
    advance: Callable[[int], None],
) -> Boosted:
    """With `stops_early` the boosters keep the rounds up to the best, and else all."""
    patience = Patience(int(settings.n_iter_no_change), float(settings.tol)) if stops_early else None
    boosters = [Booster(job, settings, fold, len(folds)) for fold in folds]
    run_rounds(boosters, settings.n_estimators, patience, job.n_jobs, Deadline(), advance)
    losses = _mean_losses(boosters)
    n_kept = patience.best_round(losses) if patience else boosters[0].rounds.n_done
    with np.errstate(over="ignore"):
        in_units = functools.reduce(np.multiply, boosters[0].problem.loss_factors, losses)
    return Boosted(
        job=job,
        settings=dataclasses.replace(settings, n_estimators=n_kept),
        folds=folds,
        fits=[booster.finish(n_kept) for booster in boosters],
        losses=in_units,
        least_loss=losses[n_kept] if len(losses) else math.nan,
    )


def run_rounds(
    boosters: list[Booster],
    most_rounds: int,
    patience: Patience | None,
    n_jobs: int,
    deadline: Deadline,
    advance: Callable[[int], None] = lambda n_rounds: None,
) -> None:
    """Take the boosters through the same rounds, until the rounds, the patience or the time run out."""
    runs = [booster.rounds for booster in boosters]
    while True:
        n_left = most_rounds - runs[0].n_done
        if patience:
            n_left = min(n_left, patience.rounds_left(_mean_losses(boosters)))
        n_rounds = deadline.next_batch(runs[0].n_done, min(n_left, runs[0].rounds_in_a_batch))
        if n_rounds <= 0:
            return
        _run_together(runs, n_rounds, n_jobs)
        advance(n_rounds)


def _mean_losses(boosters: list[Booster]) -> Array:
    weight = sum(booster.problem.held_out_weight for booster in boosters)
    return np.sum([booster.rounds.losses for booster in boosters], axis=0) / weight


def _run_together(runs: list[Rounds], n_rounds: int, n_jobs: int | None) -> None:
    if len(runs) == 1:  # On this thread, where Ctrl-C stops it at once.
        runs[0].run(n_rounds)
    else:
        run_tasks(lambda run: run.run(n_rounds), runs, n_jobs, len(runs) * n_rounds * runs[0].round_work)
