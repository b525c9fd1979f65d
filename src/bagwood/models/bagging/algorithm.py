"""Fit a bag's members, and score each row by those that left it out."""

import dataclasses

from bagwood.models.bagging.aggregate import mean_oob_outputs, skills, with_member_weights
from bagwood.models.bagging.base_estimators import grow_as_forest
from bagwood.models.bagging.fit import BaggingFit, CartBagFit, EstimatorBagFit
from bagwood.models.bagging.job import BaggingJob
from bagwood.models.ensemble.bags import BagSettings
from bagwood.models.ensemble.oob_error import score_out_of_bag
from bagwood.models.fit import FitContext, fields_of
from bagwood.models.foreign.adapter import is_own_tree
from bagwood.models.foreign.inputs import MemberInputs, foreign_table
from bagwood.models.foreign.known_learners import has_only_numbers, reads_only_numbers
from bagwood.models.forest.job import ForestJob, grow_members
from bagwood.models.tree.decision_tree import cart_settings
from bagwood.runtime.arrays import Array
from bagwood.sampling import draw_oob_mask
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import oob_means, oob_statistics
from bagwood.trees.oob.votes import MemberVotes, votes_of_predictions


@dataclasses.dataclass(frozen=True, kw_only=True)
class MemberFitter:
    table: TrainingTable
    context: FitContext[BaggingFit]
    settings: BagSettings
    n_jobs: int | None
    verbose: bool

    def complete(self, bag: BaggingFit) -> BaggingFit:
        """Add the members, and their out-of-bag figures, to a record that has none yet."""
        if grow_as_forest(bag.templates, bag.bootstrap_features):
            return self._grow_trees(bag)
        return self._fit_each(bag)

    def _grow_trees(self, bag: BaggingFit) -> BaggingFit:
        """A bag of CART trees is a forest whose trees each see their own features."""
        table = self.table
        earlier = self.context.earlier
        cart = cart_settings(bag.templates[0], in_forest=True)
        one_trees_view = dataclasses.replace(table, usable_columns=table.features[: bag.features_per_member])
        job = ForestJob(
            table=table,
            ranks=self.context.ranks,
            bags=bag.bag_plan.bags(),
            settings=cart,
            params=cart.params(one_trees_view)._replace(features=cart.params(table).features),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        earlier_trees = earlier.cart_trees if earlier else None
        forest = grow_members(job, bag.n_members, earlier_trees, self.context.executor, bag.hard_votes)
        bag = CartBagFit(**fields_of(bag), trees=forest.trees)
        if not self.settings.scores_oob(bag.bag_plan.draws_per_row):
            return bag
        if bag.outputs:
            return self._with_oob_error(bag, bag.outputs.numbers(forest.mean_oob_vote().mean))
        oob_mask = draw_oob_mask(job.bags, bag.n_members, self.n_jobs)
        return self._with_oob_votes(
            bag, bag.equal_votes(MemberInputs(table.values, None), oob_mask, self.n_jobs)
        )

    def _fit_each(self, bag: BaggingFit) -> BaggingFit:
        table = self.table
        earlier = self.context.earlier
        bag = dataclasses.replace(
            bag, gives_arrays=earlier.gives_arrays if earlier else self._may_give_arrays(bag)
        )
        job = BaggingJob(
            table=table,
            ranks=self.context.ranks,
            bags=bag.bag_plan.bags(),
            templates=bag.templates,
            X=bag.inputs(None, self.context.X).table,
            features_per_member=bag.features_per_member,
            bootstrap_features=bag.bootstrap_features,
            hard_votes=bag.hard_votes,
            is_scored=self.settings.scores_oob(bag.bag_plan.draws_per_row),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        batches = [job.as_batch(list(earlier.members) if earlier else [], 0)]
        self.context.executor.run(job, range(len(batches[0].members), bag.n_members), batches.append)
        members = [member for batch in batches for member in batch.members]
        bag = EstimatorBagFit(**fields_of(bag), fitted_members=members)
        if not job.is_scored:
            return bag
        votes = [its_votes for batch in batches for its_votes in batch.oob_votes]
        oob_mask = draw_oob_mask(job.bags, bag.n_members, self.n_jobs)
        n_rows = len(table.values)
        if bag.outputs:
            return self._with_oob_error(bag, mean_oob_outputs(votes, oob_mask, n_rows, bag.outputs.count))
        return self._with_oob_votes(
            bag, votes_of_predictions(votes, oob_mask, n_rows, bag.n_classes, bag.hard_votes)
        )

    def _may_give_arrays(self, bag: BaggingFit) -> bool:
        """Whether each member would turn the table into the same array, which is then done once for all."""
        foreign = [template for template in bag.templates if not is_own_tree(template)]
        if not (foreign and all(map(reads_only_numbers, foreign))):
            return False
        return has_only_numbers(foreign_table(bag.templates, bag.schema, self.context.X, "bag"))

    def _with_oob_votes(self, bag: BaggingFit, votes: MemberVotes) -> BaggingFit:
        target = self.table.target
        weights = self.table.relative_weights
        if self.settings.weighs_by_oob:
            member_errors = oob_statistics(votes, target, weights, self.n_jobs).member_errors
            bag = dataclasses.replace(bag, member_weights=skills(member_errors, self.table))
            votes = with_member_weights(votes, bag.member_weights)
        if not self.settings.oob_score:
            return bag
        return self._with_oob_error(bag, oob_means(votes, target, weights, self.n_jobs))

    def _with_oob_error(self, bag: BaggingFit, predictions: Array) -> BaggingFit:
        scores = score_out_of_bag(self.table, predictions, None, self.settings.oob_score)
        return dataclasses.replace(bag, out_of_bag=scores)
