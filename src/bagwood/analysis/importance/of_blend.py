"""The permutation importance of a blend.

Its final members have learnt every row. So they are fitted again without each fold, at the sizes and
weights that the blend found.
"""

import functools

import numpy as np

from bagwood.analysis.importance.in_folds import (
    FoldModel,
    choose_folds,
    permute_each_feature,
    pooled_importance,
)
from bagwood.analysis.importance.result import Importance
from bagwood.models.auto.algorithm import refit_members
from bagwood.models.auto.fit import AutoFit
from bagwood.models.auto.member import AutoJob
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import count_threads
from bagwood.tables.training.table import TrainingTable


def blend_importance(
    fit: AutoFit, table: TrainingTable, names: list[str], feature_of: Array, seed: int, n_jobs: int | None
) -> Importance:
    job = AutoJob.of(table, fit.directions, fit.bag_plan.seed, count_threads(n_jobs))
    weighted = table.take_rows(np.flatnonzero(table.relative_weights))  # the job's rows, in the user's units
    rng = np.random.default_rng(seed)
    samples = []
    for learnt, held_out in choose_folds(weighted, job.seed)[0]:
        blend = refit_members(job.on_rows(learnt), fit)
        predict = functools.partial(blend.predict, n_jobs=n_jobs)
        model = FoldModel(lambda rows: weighted.values[rows], predict, blend.importances())
        samples.append(permute_each_feature(model, weighted, held_out, rng, feature_of))
    return pooled_importance(samples, weighted, names)
