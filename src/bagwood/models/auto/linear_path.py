"""The linear member of a blend: its penalty falls step by step, while the held-out loss falls too."""

import numpy as np

from bagwood.models.additive import INVERSE_LINKS
from bagwood.models.auto.linear import Descent, LinearModel
from bagwood.models.auto.member import AutoJob, Trial, best_on_other_folds
from bagwood.models.auto.terms import LinearTerm, count_scores, link_for
from bagwood.models.boosting.early_stopping import Patience
from bagwood.models.folds import Fold
from bagwood.models.held_out import squared_losses
from bagwood.runtime.arrays import Array
from bagwood.runtime.deadline import Deadline
from bagwood.runtime.threads import run_tasks

_MOST_STEPS = 12
_FALL_IN_A_STEP = 3.0
_L1_SHARE = 0.1
_PATIENCE = Patience(rounds=2, tolerance=1e-3)
# A linear model gains little from more rows than give it this many cells for all its scores.
_MOST_CELLS = 1_000_000
_FEWEST_ROWS = 2000
_WORK_FOR_A_CELL = 30  # in one step
# The rest of a trial's time is for scoring the held-out rows.
_SHARE_FOR_STEPS = 0.8


class _Path:
    """One fold's models, from the heaviest penalty down."""

    def __init__(self, job: AutoJob, learnt: Array) -> None:
        self._cells_in_a_row = job.table.values.shape[1] * count_scores(job.table.n_classes)
        self.most_rows = max(_MOST_CELLS // self._cells_in_a_row, _FEWEST_ROWS)
        self._table = job.table.take_rows(job.sample(learnt, self.most_rows))
        self.descent = Descent(self._table, job.directions)
        self.models: list[LinearModel] = []

    @property
    def step_work(self) -> int:
        return _WORK_FOR_A_CELL * self._cells_in_a_row * len(self._table.target)

    def step(self) -> None:
        penalty = _FALL_IN_A_STEP ** -len(self.models)
        self.models.append(self.descent.run(_L1_SHARE * penalty, (1 - _L1_SHARE) * penalty))

    def term(self, step: int) -> LinearTerm:
        return LinearTerm.of(self.models[step], self._table.values, self._table.relative_weights)


class _Judge:
    """Some of one fold's held-out rows, ready to score each model of its path."""

    def __init__(self, job: AutoJob, path: _Path, held: Array) -> None:
        rows = job.sample(held, path.most_rows)
        self._matrix = path.descent.design.matrix(job.table.values[rows])
        self._target = job.table.target[rows]
        self._weights = job.table.relative_weights[rows]
        self._link = INVERSE_LINKS[link_for(job.table.n_classes)]

    def summed_loss(self, model: LinearModel) -> float:
        predictions = self._link(self._matrix @ model.coefficients + model.intercepts)
        return float((self._weights * squared_losses(predictions, self._target)).sum())


class LinearMember:
    name = "linear model"

    def try_on(self, job: AutoJob, folds: list[Fold], deadline: Deadline) -> Trial:
        paths = [_Path(job, learnt) for learnt, _ in folds]
        judges = [_Judge(job, path, held) for path, (_, held) in zip(paths, folds, strict=True)]
        deadline = deadline.share(_SHARE_FOR_STEPS)
        losses = np.empty((len(folds), 0))
        while deadline.next_batch(losses.shape[1], min(1, _MOST_STEPS - losses.shape[1])):
            run_tasks(_Path.step, paths, job.n_jobs, sum(path.step_work for path in paths))
            latest = [judge.summed_loss(path.models[-1]) for path, judge in zip(paths, judges, strict=True)]
            losses = np.column_stack([losses, latest])
            if _PATIENCE.rounds_left(losses.sum(axis=0)) <= 0:
                break
        terms = [path.term(best) for path, best in zip(paths, best_on_other_folds(losses), strict=True)]
        scores = [
            term.scores(job.table.values[held], 1) for term, (_, held) in zip(terms, folds, strict=True)
        ]
        return Trial(terms=[*terms], scores=np.concatenate(scores), size=1 + int(losses.sum(axis=0).argmin()))

    def fit(self, job: AutoJob, size: int) -> LinearTerm:
        path = _Path(job, np.arange(job.n_rows))
        for _ in range(size):
            path.step()
        return path.term(-1)


LINEAR = LinearMember()
