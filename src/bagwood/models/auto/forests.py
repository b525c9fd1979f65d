"""The forests of a blend. Their out-of-bag predictions are held out at no cost, so they need no folds."""

import dataclasses
import math
from typing import Any

import numpy as np

from bagwood.models.auto.derived import DerivedColumns
from bagwood.models.auto.member import AutoJob, Trial
from bagwood.models.auto.terms import ForestTerm
from bagwood.models.fit import Fit
from bagwood.models.folds import Fold
from bagwood.models.tree.cart import CartSettings
from bagwood.models.tree.fit import CartFit
from bagwood.runtime.deadline import Deadline
from bagwood.sampling import Bags, draw_oob_mask, plan_bags
from bagwood.trees.cart.params import RANDOM_CUT, SPACED_CUTS, Criterion
from bagwood.trees.format.trees import count_trees, join_trees
from bagwood.trees.predict.aggregate import masked_mean_vote

_MOST_TREES = 200
_FEWEST_TREES = 60
# A longer table gets fewer trees, and then larger leaves, which bounds the time and the model's size.
_ROWS_FOR_ALL_TREES = 10_000
_ROWS_FOR_LEAVES_OF_ONE = 40_000
_FLOOR = 0.02
_LEAST_FLOOR = 1e-9
# The rest of a trial's time is for the out-of-bag votes.
_SHARE_FOR_GROWING = 0.7


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForestMember:
    name: str
    cut_strategy: int
    features_for_classes: Any  # as `max_features`
    features_for_numbers: Any

    def try_on(self, job: AutoJob, folds: list[Fold], deadline: Deadline) -> Trial:
        n_trees = min(max(_MOST_TREES * _ROWS_FOR_ALL_TREES // job.n_rows, _FEWEST_TREES), _MOST_TREES)
        term = self.fit(job, n_trees, deadline.share(_SHARE_FOR_GROWING))
        trees = term.fit.trees
        oob_mask = draw_oob_mask(self._bags(job), count_trees(trees), job.n_jobs)
        votes = masked_mean_vote(trees, job.dated_table.values, oob_mask, False, job.n_jobs).mean
        votes = np.where(np.isnan(votes), job.prior, votes)  # for a row that was in every bag
        return Trial(
            terms=[term], scores=term.scores_of(votes), size=count_trees(trees), has_learnt_every_row=True
        )

    def fit(self, job: AutoJob, size: int, deadline: Deadline | None = None) -> ForestTerm:
        table = job.dated_table
        settings = self._settings(job)
        params = settings.params(table)
        bags = self._bags(job)
        ranks = job.ranks
        deadline = (deadline or Deadline()).share(1)
        parts = []
        n_grown = 0
        while n_more := deadline.next_batch(n_grown, size - n_grown):
            parts.append(
                settings.grow(table, ranks, bags, params, range(n_grown, n_grown + n_more), job.n_jobs)
            )
            n_grown += n_more
        fit = CartFit(
            **Fit.shared_fields(table),
            trees=join_trees(parts),
            criterion=settings.criterion,
            directions=params.directions,
        )
        # A rare class has a lower floor, which would else drown it.
        floors = np.clip(job.prior[: table.n_classes] / 2, _LEAST_FLOOR, _FLOOR)
        return ForestTerm(derived=DerivedColumns(job.calendar), fit=fit, floors=floors)

    def _bags(self, job: AutoJob) -> Bags:
        seed = (job.seed + self.cut_strategy) % 2**64  # The two forests draw different bags.
        return plan_bags(seed, job.n_rows, 1.0, job.table.weights, job.table.groups)

    def _settings(self, job: AutoJob) -> CartSettings:
        has_classes = job.table.n_classes > 0
        directions = job.directions_for(job.dated_table)
        return CartSettings(
            criterion=Criterion.GINI if has_classes else Criterion.SQUARED_ERROR,
            cut_strategy=self.cut_strategy,
            in_forest=True,
            max_features=self.features_for_classes if has_classes else self.features_for_numbers,
            max_depth=None,
            min_samples_split=2,
            min_samples_leaf=math.ceil(job.n_rows / _ROWS_FOR_LEAVES_OF_ONE),
            min_weight_fraction_leaf=0.0,
            max_leaf_nodes=None,
            min_impurity_decrease=0.0,
            ccp_alpha=0.0,
            monotonic_cst=directions if len(directions) else None,
        )


FOREST = ForestMember(
    name="random forest", cut_strategy=SPACED_CUTS, features_for_classes="sqrt", features_for_numbers="third"
)
EXTRA_TREES = ForestMember(
    name="extra trees", cut_strategy=RANDOM_CUT, features_for_classes=0.7, features_for_numbers=0.7
)
