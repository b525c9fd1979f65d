"""The boosted members of a blend."""

import dataclasses
import math

import numpy as np

from bagwood.models.auto.derived import DerivedColumns, derive_from_leading
from bagwood.models.auto.member import AutoJob, Trial, best_on_other_folds
from bagwood.models.auto.terms import BoostedTerm
from bagwood.models.boosting.algorithm import Booster, BoostingJob, run_rounds
from bagwood.models.boosting.early_stopping import Patience
from bagwood.models.boosting.losses import loss_for_classes, losses_for_numbers
from bagwood.models.boosting.settings import (
    BoostingSettings,
    settings_for_best_cuts,
    settings_for_random_cuts,
    with_limits,
)
from bagwood.models.folds import Fold
from bagwood.runtime.arrays import Array
from bagwood.runtime.deadline import Deadline
from bagwood.tables.training.table import TrainingTable

QUICK_RATE = 0.3
_MAX_BINS = 255
# The leading columns are those of a quick booster of this many rounds, on at most this many rows.
_SCREENING_ROUNDS = 15
_SCREENING_ROWS = 20_000
# Derived columns are much alike, so fewer of the columns need to compete for a split.
_SHARE_OF_DERIVED_TABLE = 0.3
# Every row supports a few more rounds than a fold's rows did.
_MORE_ROUNDS_FOR_EVERY_ROW = 1.1
# The rest of a trial's time is for scoring the held-out rows.
_SHARE_FOR_ROUNDS = 0.8


@dataclasses.dataclass(frozen=True)
class _Run:
    """A booster in progress, with the columns that were derived from the rows that it learns."""

    booster: Booster
    settings: BoostingSettings
    derived: DerivedColumns

    def term(self, n_rounds: int) -> BoostedTerm:
        return BoostedTerm(derived=self.derived, fit=self.booster.finish(n_rounds))


@dataclasses.dataclass(frozen=True, kw_only=True)
class BoostedMember:
    name: str
    splitter: str
    derives_columns: bool = False
    learning_rate: float | None = None  # None follows from the table

    def try_on(self, job: AutoJob, folds: list[Fold], deadline: Deadline) -> Trial:
        runs = [self._start(job, fold, len(folds)) for fold in folds]
        boosters = [run.booster for run in runs]
        settings = runs[0].settings
        patience = Patience(settings.n_iter_no_change, settings.tol)
        run_rounds(boosters, settings.n_estimators, patience, job.n_jobs, deadline.share(_SHARE_FOR_ROUNDS))

        losses = np.array([booster.rounds.losses[1:] for booster in boosters])
        terms = [run.term(1 + int(best)) for run, best in zip(runs, best_on_other_folds(losses), strict=True)]
        scores = [
            term.scores(job.table.values[held], job.n_jobs)
            for term, (_, held) in zip(terms, folds, strict=True)
        ]
        return Trial(terms=[*terms], scores=np.concatenate(scores), size=1 + int(losses.sum(axis=0).argmin()))

    def fit(self, job: AutoJob, size: int, deadline: Deadline | None = None) -> BoostedTerm:
        rows = np.arange(job.n_rows)
        run = self._start(job, (rows, rows[:0]), n_folds=1)
        n_rounds = round(size * _MORE_ROUNDS_FOR_EVERY_ROW)
        run_rounds([run.booster], n_rounds, None, job.n_jobs, (deadline or Deadline()).share(1))
        return run.term(run.booster.rounds.n_done)

    def _start(self, job: AutoJob, fold: Fold, n_folds: int) -> _Run:
        learnt, held = fold
        derived, table = DerivedColumns(job.calendar), job.dated_table
        if self.derives_columns:
            leading = _leading_columns(job, learnt)
            derived, table = derive_from_leading(job.table, learnt, leading, job.calendar, job.seed)
        # Each fold draws its own cuts and samples, so that the mean of the folds is smoother.
        fold_mark = int(held[0]) if len(held) else 0
        boosting = BoostingJob(
            table=table,
            n_own_rows=job.n_rows,
            offsets=None,
            loss=loss_for_classes(table.n_classes)
            if table.n_classes
            else losses_for_numbers()["squared_error"],
            directions=job.directions_for(table),
            max_bins=_MAX_BINS,
            seed=(job.seed + fold_mark) % 2**64,
            n_jobs=job.n_jobs,
            verbose=False,
        )
        settings = self._settings(boosting, has_combinations=len(derived.sources) > len(job.calendar))
        return _Run(Booster(boosting, settings, fold, n_folds), settings, derived)

    def _settings(self, boosting: BoostingJob, has_combinations: bool) -> BoostingSettings:
        table: TrainingTable = boosting.table
        settings = settings_for_random_cuts(table, boosting.loss)
        if self.splitter == "best":
            settings = settings_for_best_cuts(settings, table)
        if has_combinations:
            n_competing = math.ceil(_SHARE_OF_DERIVED_TABLE * len(table.features))
            settings = dataclasses.replace(settings, max_features=n_competing)
        if self.learning_rate:
            settings = dataclasses.replace(settings, learning_rate=self.learning_rate)
        return with_limits(settings, table)


QUICK = BoostedMember(name="quick boosting", splitter="best", learning_rate=QUICK_RATE)
RANDOM_CUTS = BoostedMember(name="boosting, random cuts", splitter="random")
DERIVED = BoostedMember(name="boosting, derived columns", splitter="best", derives_columns=True)


def _leading_columns(job: AutoJob, learnt: Array) -> list[int]:
    """The free columns that these rows show to matter, the most important first."""
    importances = QUICK.fit(job.on_rows(job.sample(learnt, _SCREENING_ROWS)), _SCREENING_ROUNDS).importances()
    columns = job.free_columns[importances[job.free_columns] > 0]
    return columns[np.argsort(-importances[columns], kind="stable")].tolist()
