"""The steps of a blend's fit.

1. Each member is tried on the same folds, and so scores rows that it did not learn.
2. The members are weighed on those scores. Those with no weight are dropped.
3. The others learn every row. On a small table the mean of their folds' models is better, and is kept.

On a large table the first fold alone shows which members can earn a weight, and only those go on.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from bagwood.models.auto.boosters import DERIVED, QUICK, QUICK_RATE, RANDOM_CUTS
from bagwood.models.auto.fit import AutoFit, BlendFit, MemberResult, WeightedTerm
from bagwood.models.auto.forests import EXTRA_TREES, FOREST
from bagwood.models.auto.linear_path import LINEAR
from bagwood.models.auto.member import AutoJob, BlendMember, Trial
from bagwood.models.auto.terms import BoostedTerm, Term
from bagwood.models.auto.weights import Blend, HeldOutScores, fit_blend
from bagwood.models.fit import Fit
from bagwood.models.folds import Fold, make_folds
from bagwood.models.forecasting import Forecasts, make_forecasts
from bagwood.models.held_out import no_predictions, squared_losses, weighted_mean
from bagwood.runtime.arrays import Array
from bagwood.runtime.deadline import Deadline

# In the order in which they are tried, which matters if time is short.
PORTFOLIO: Sequence[BlendMember] = RANDOM_CUTS, LINEAR, DERIVED, EXTRA_TREES, FOREST
# A booster's round has a tree for each class.
_MOST_CLASSES_FOR_BOOSTING = 100

# By the fewest rows, the folds. A small table cannot spare a fifth, and a huge one need not.
_FOLDS_BY_ROWS = {0: 8, 2000: 5, 500_000: 10}
_ENOUGH_HELD_OUT = 50_000
_ROWS_FOR_A_FIRST_STAGE = 5000
_ROWS_FOR_A_REFIT = 1000
_FOLDS_FOR_WEIGHTS = 8

# With a time limit: a refit takes up to this many times as long as a fold did.
_TIME_OF_A_REFIT = 1.5


def members_for(job: AutoJob) -> list[BlendMember]:
    if job.table.n_classes > _MOST_CLASSES_FOR_BOOSTING:
        return [FOREST, EXTRA_TREES]
    return list(PORTFOLIO)


def plan_stages(job: AutoJob) -> list[list[Fold]]:
    """The folds, in the one or two sets that are run together."""
    table = job.table
    n_units = table.n_units
    if n_units < 2:
        found = f"n_samples={job.n_rows}" if table.groups is None else "they are all in 1 group"
        raise ValueError(f"A blend is weighed on held-out rows, but none can be spared: {found}.")
    n_folds = min([n for least, n in _FOLDS_BY_ROWS.items() if job.n_rows >= least][-1], n_units)
    folds = make_folds(table, n_folds, job.seed)[: math.ceil(_ENOUGH_HELD_OUT * n_folds / n_units)]
    return [folds] if n_units < _ROWS_FOR_A_FIRST_STAGE or len(folds) == 1 else [folds[:1], folds[1:]]


@dataclasses.dataclass(kw_only=True)
class _Entry:
    """A member's progress."""

    member: BlendMember
    trial: Trial
    seconds: float
    refit_seconds: float  # an estimate
    # From the last weighing in which it took part.
    loss: float = math.nan
    n_rows: int = 0
    slope: float = 1.0
    weight: float = 0.0
    share: float = 0.0

    def result(self) -> MemberResult:
        return MemberResult(
            self.member.name, self.loss, self.n_rows, self.share, self.weight, self.trial.size, self.seconds
        )


class Search:
    """A blend's fit in progress."""

    def __init__(self, job: AutoJob, deadline: Deadline, advance: Callable[[int], None]) -> None:
        self._job = job
        self._deadline = deadline
        self._advance = advance
        self._entries: list[_Entry] = []
        self._held_rows = np.empty(0, np.intp)

    def run(self, members: list[BlendMember], stages: list[list[Fold]]) -> BlendFit:
        first_stage, *later_stages = stages
        self._try_members(members, first_stage)
        self._weigh(self._entries, first_stage)
        for folds in later_stages:
            self._go_on(folds)
        terms = []
        for entry in sorted(self._entries, key=lambda entry: -entry.share):
            its_terms = self._final_terms(entry)
            terms += [WeightedTerm(entry.weight / len(its_terms), term) for term in its_terms]
            self._advance(entry.member is not QUICK)
        job = self._job
        return BlendFit(
            **Fit.shared_fields(job.table), terms=terms, intercepts=self._blend.intercepts, scale=job.scale
        )

    def _try_members(self, members: list[BlendMember], folds: list[Fold]) -> None:
        """With a time limit a quick booster goes first, so that there is a good model whenever time ends."""
        deadline = self._deadline
        has_quick_start = math.isfinite(deadline.seconds) and RANDOM_CUTS in members
        if has_quick_start:
            self._try(QUICK, folds)
        for member in members:
            # Before it can stop, a member may need nearly as long as the first did.
            if not self._entries or deadline.left > self._entries[0].seconds:
                self._try(member, folds)
            self._advance(1)
        if has_quick_start and deadline.left > deadline.elapsed:
            del self._entries[0]

    def _try(self, member: BlendMember, folds: list[Fold]) -> None:
        clock = self._deadline.share(1)
        trial = member.try_on(self._job, folds, clock)
        seconds = clock.elapsed
        fold_seconds = seconds * min(self._job.n_jobs, len(folds)) / len(folds)
        refit_seconds = 0 if trial.has_learnt_every_row else _TIME_OF_A_REFIT * fold_seconds
        self._entries.append(_Entry(member=member, trial=trial, seconds=seconds, refit_seconds=refit_seconds))

    def _go_on(self, folds: list[Fold]) -> None:
        """Try the members that have weight on further folds, if there is time for that and the refits."""
        entries = [entry for entry in self._entries if entry.weight]
        has_time = self._deadline.left > (1 + len(folds)) * sum(entry.refit_seconds for entry in entries)
        for entry in self._entries:
            if has_time and entry.weight and not entry.trial.has_learnt_every_row:
                clock = self._deadline.share(1)
                entry.trial = entry.trial.followed_by(entry.member.try_on(self._job, folds, clock))
                entry.seconds += clock.elapsed
            self._advance(entry.member is not QUICK)
        if has_time:
            self._weigh(entries, folds)

    def _weigh(self, entries: list[_Entry], new_folds: list[Fold]) -> None:
        table = self._job.table
        rows = self._held_rows = np.concatenate([self._held_rows, *(held for _, held in new_folds)])
        held = self._held = HeldOutScores(
            scores=np.array([entry.trial.scores_for(rows) for entry in entries]),
            target=table.target[rows],
            row_weights=table.relative_weights[rows],
            groups=None if table.groups is None else table.groups[rows],
            n_classes=table.n_classes,
            prior=self._job.prior,
        )
        for number, entry in enumerate(entries):
            alone = held.of_member(number)
            calibration = fit_blend(alone)
            entry.slope = float(calibration.weights[0])
            losses = squared_losses(alone.predictions(calibration), held.target)
            entry.loss = weighted_mean(losses, held.row_weights)
            entry.n_rows = len(rows)
        self._slopes = np.array([entry.slope for entry in entries])
        self._blend: Blend = fit_blend(held, self._slopes)
        for entry, weight, share in zip(entries, self._blend.weights, self._blend.shares, strict=True):
            entry.weight = float(weight)
            entry.share = float(share)

    def _final_terms(self, entry: _Entry) -> list[Term]:
        if not entry.weight:
            return []
        gains_by_a_refit = self._job.n_rows >= _ROWS_FOR_A_REFIT and not entry.trial.has_learnt_every_row
        if not gains_by_a_refit or self._deadline.left < entry.refit_seconds:
            return entry.trial.terms
        clock = Deadline()
        term = entry.member.fit(self._job, entry.trial.size)
        entry.seconds += clock.elapsed
        return [term]

    def results(self) -> list[MemberResult]:
        return [entry.result() for entry in self._entries]

    def held_out_predictions(self) -> Array:
        """By row of the job's table, or NaN. A row's weights are those that the other rows would give."""
        job = self._job
        predictions = no_predictions(job.table)
        places = np.empty(job.n_rows, np.intp)
        places[self._held_rows] = np.arange(len(self._held_rows))
        held_table = job.table.only_rows(self._held_rows)
        for others, rows in make_folds(held_table, min(_FOLDS_FOR_WEIGHTS, held_table.n_units), job.seed):
            blend = fit_blend(self._held.of_rows(places[others]), self._slopes)
            predictions[rows] = self._held.of_rows(places[rows]).predictions(blend)
        return predictions * job.scale

    def forecasts(self, deadline: Deadline) -> Forecasts | None:
        """For intervals past the training dates. Quick boosters go as far as the first member did."""
        job = self._job
        trial = self._entries[0].trial
        term = trial.terms[0]
        if job.table.n_classes or not isinstance(term, BoostedTerm):
            return None
        n_rounds = math.ceil(trial.size * term.fit.settings.learning_rate / QUICK_RATE)

        def forecast(_: int, learnt: Array, asked: Array) -> Array:
            earlier = QUICK.fit(job.on_rows(learnt), n_rounds, deadline.share(1 / 3))
            return earlier.scores(job.table.values[asked], job.n_jobs)[:, 0] * job.scale

        in_units = dataclasses.replace(job.table, target=job.table.target * job.scale)
        return make_forecasts(in_units, job.seed, forecast)


def refit_members(job: AutoJob, blend: AutoFit) -> BlendFit:
    """A blend's members, with their sizes and weights, fitted to the rows of another job."""
    by_name = {member.name: member for member in (QUICK, *PORTFOLIO)}
    terms = [
        WeightedTerm(result.weight, by_name[result.name].fit(job, result.size))
        for result in blend.members
        if result.weight
    ]
    return BlendFit(
        **Fit.shared_fields(job.table), terms=terms, intercepts=blend.intercepts, scale=blend.scale
    )
