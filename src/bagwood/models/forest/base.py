"""How a forest is fitted (Breiman 2001), and what every kind of forest offers."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

from sklearn.base import clone

from bagwood.models.ensemble.bags import BagPlan
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.ensemble.oob_error import score_out_of_bag
from bagwood.models.fit import Fit, FitContext
from bagwood.models.forest.fit import ForestFit
from bagwood.models.forest.intervals_and_sets import prepare_intervals_and_sets
from bagwood.models.forest.job import ForestJob, grow_members
from bagwood.models.params.monotonic import require_same_directions
from bagwood.models.params.multi_output import Outputs
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import CartSettings
from bagwood.models.tree.decision_tree import DecisionTree, tree_views
from bagwood.runtime.arrays import Array
from bagwood.runtime.memory import require_memory
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.params import RANDOM_CUT, SPACED_CUTS
from bagwood.trees.predict.traverse import find_leaves
from bagwood.trees.ranks.table import Ranks


class BaseForest(BaggedEnsemble[ForestFit]):
    """Many CART trees. Each grows on its own bag of rows, and draws the features that compete for a split."""

    _FIT: ClassVar[Any] = ForestFit
    _SEVERAL_OUTPUTS = True
    _CUTS: ClassVar[int] = SPACED_CUTS
    _MEMBER: ClassVar[type[DecisionTree]]
    feature_sampling: str

    def _fit_table(self, table: TrainingTable, context: FitContext[ForestFit]) -> ForestFit:
        """Plan the bags, grow a tree on each, and score each row by the trees that left it out."""
        earlier = context.earlier
        hard_votes, class_weights = self._voting(table)
        bag_plan = self._plan_bags(table, earlier)
        if earlier and self._adds_nothing(bag_plan, earlier):
            return earlier
        job = self._plan_trees(table, bag_plan, context)
        if earlier:
            require_same_directions(earlier.directions, job.params.directions)
        earlier_trees = earlier.trees if earlier else None
        forest = grow_members(job, self.n_estimators, earlier_trees, context.executor, hard_votes)
        fit = ForestFit(
            **Fit.shared_fields(table),
            trees=forest.trees,
            criterion=job.settings.criterion,
            hard_votes=hard_votes,
            class_weights=class_weights,
            directions=job.params.directions,
            bag_plan=bag_plan,
        )
        if self._scores_oob(bag_plan):
            votes = forest.mean_oob_vote()
            scores = score_out_of_bag(table, fit.from_mean(votes.mean), votes.spread, self.oob_score)
            fit = prepare_intervals_and_sets(dataclasses.replace(fit, out_of_bag=scores), job)
        return self._with_leaf_data(fit, job)

    def _voting(self, table: TrainingTable) -> tuple[bool, Array | None]:
        """Whether a tree votes for one class and not with probabilities; and the classes' weights."""
        return False, None

    def _settings(self) -> CartSettings:
        return CartSettings.of(self, self._CUTS, in_forest=True)

    def _rank(self, table: TrainingTable) -> Ranks:
        return self._settings().rank(table, self.n_jobs)

    def _plan_trees(
        self, table: TrainingTable, bag_plan: BagPlan, context: FitContext[ForestFit]
    ) -> ForestJob:
        return self._job(self._settings(), table, bag_plan, context)

    def _job(
        self, settings: CartSettings, table: TrainingTable, bag_plan: BagPlan, context: FitContext[ForestFit]
    ) -> ForestJob:
        settings.check_target(table)
        if self._scores_oob(bag_plan):
            _require_room_for_oob(table)
        params = settings.params(table)
        if self.feature_sampling == "tree":
            params = params._replace(features_per_tree=params.features_per_node)
        is_remote = context.executor.is_remote
        job = ForestJob(
            table=table,
            ranks=context.ranks,
            bags=bag_plan.bags(),
            settings=settings,
            params=params,
            finds_oob_leaves=is_remote and self._scores_oob(bag_plan),
            n_jobs=self.n_jobs,
            verbose=bool(self.verbose),
        )
        return job if is_remote else job.ranked()  # Each worker ranks the table for itself.

    def _with_leaf_data(self, fit: ForestFit, job: ForestJob) -> ForestFit:
        """Add whatever else a kind of forest keeps in its leaves."""
        return fit

    @reads_one_fit
    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches, as (n_rows, n_trees)."""
        return find_leaves(self._fitted.trees, self._align(X), self.n_jobs)

    @reads_one_fit
    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix of rows by the nodes that they pass, and the column at which each tree starts."""
        fit = self._fitted
        return fit.decision_paths(self._align(X), self.n_jobs), fit.trees.node_starts.copy()

    @property
    def feature_importances_(self) -> Array:
        """Each feature's fraction of the in-bag impurity decrease. It favours many-valued features."""
        return self._fitted.importances(self.n_jobs).copy()

    @property
    @reads_one_fit
    def estimator(self) -> DecisionTree:
        """An unfitted tree with the members' arguments."""
        shared = vars(self._MEMBER()).keys() - {"splitter", "class_weight", "random_state"}
        arguments = {name: getattr(self, name) for name in shared if name in vars(self)}
        if arguments["min_samples_leaf"] == "auto":  # It depends on the table.
            del arguments["min_samples_leaf"]
        return self._MEMBER(splitter="random" if self._CUTS == RANDOM_CUT else "best", **arguments)

    @property
    def estimator_(self) -> DecisionTree:
        """`estimator`, once the forest is fitted."""
        return clone(self.estimators_[0])

    @property
    @reads_one_fit
    def estimators_(self) -> Sequence[Any]:
        """The trees. Each is a view of the forest's memory, and takes the same tables."""
        fit = self._fitted
        return tree_views(self.estimator, fit, fit.trees, fit.criterion)


def _require_room_for_oob(table: TrainingTable) -> None:
    outputs = Outputs.of(table)
    n_probabilities = len(table.target) * (outputs.width if outputs else table.n_classes)
    require_memory(
        8 * n_probabilities, "The out-of-bag probabilities of each row and class", "Pass oob_score=False."
    )
