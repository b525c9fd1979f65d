"""What every ensemble of bags offers: its bags, and its figures from the rows that they left out."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bagwood.models.arguments import draw_seed, share_drawn
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.cart import count_taking_part
from bagwood.models.fitted import OutOfBag, Training
from bagwood.models.members import Members
from bagwood.models.out_of_bag import score_out_of_bag, with_own_score
from bagwood.models.outputs import Outputs
from bagwood.models.warm_start import MIXED, require_same_form
from bagwood.runtime.compiling import Array
from bagwood.sampling import drawn_rows
from bagwood.tables.fingerprint import fingerprint
from bagwood.tables.training import TrainingTable
from bagwood.trees.ballots import Ballots
from bagwood.trees.ranking import Ranks


class Bagged(Model):
    """An estimator whose fitted record has `training` and `out_of_bag`."""

    bootstrap: bool
    max_samples: float | None
    n_estimators: int
    oob_score: Any
    n_jobs: int | None
    random_state: Any

    @property
    def _n_members(self) -> int:
        raise NotImplementedError

    def _rank(self, table: TrainingTable) -> Ranks | None:
        """Ranks that serve every fit of this model to the table's features."""
        raise NotImplementedError

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None, X: Any = None) -> Self:
        """`X` is the table as it came, which only members from other libraries need."""
        raise NotImplementedError

    def _ballots(self, table: TrainingTable, marks: Array, X: Any) -> Ballots:
        """Each member's answers for the training rows that `marks` gives it. `X` is the table as it came."""
        raise NotImplementedError

    def _finish(self, mean_votes: Array) -> Array:
        """From the mean of some members' ballots to the answers that the model would give."""
        return mean_votes

    def _plan_training(self, table: TrainingTable, can_paste: bool, seed: int | None = None) -> Training:
        """With `can_paste`, bags may be drawn without replacement."""
        share = share_drawn(self.max_samples, count_taking_part(table))
        if not self.bootstrap and self.max_samples is not None and (share > 1 or not can_paste):
            raise ValueError(
                f"max_samples={self.max_samples} needs bootstrap=True. Without it no row is drawn twice, and "
                "a forest's trees get all the rows."
            )
        has_bags = self.bootstrap or share < 1
        if not has_bags and self.oob_score and self.oob_score != "auto":
            raise ValueError("oob_score=True needs bootstrap=True. Without it no row is left out of bag.")
        seed = draw_seed(self.random_state) if seed is None else seed
        mark = fingerprint(table.values, table.target, self.n_jobs)
        return Training(
            seed,
            len(table.values),
            share if has_bags else None,
            table.weights,
            table.groups,
            mark,
            bool(self.bootstrap),
        )

    def _resume_training(self, earlier: Any, table: TrainingTable, can_paste: bool) -> Training | None:
        """The bags of a fit that may add to an `earlier` record. None: it has nothing to add or to score."""
        if earlier is None:
            return self._plan_training(table, can_paste)
        training = self._plan_training(table, can_paste, earlier.training.seed)
        is_same = training.is_same(earlier.training)
        if not is_same and self.n_estimators == self._n_members:
            return None
        require_same_form(earlier, table.schema, table.classes, Outputs.of(table))
        if (
            not is_same
            and training.share is not None
            and (self.oob_score or getattr(self, "weighting", None) == "oob")
        ):
            raise ValueError(
                "warm_start=True would mix members from different rows, weights or bags, which have no "
                "out-of-bag error. Set warm_start=False to start afresh, or oob_score=False to add them "
                "anyway."
            )
        return dataclasses.replace(training, is_mixed=not is_same)

    def _score_answers(self, table: TrainingTable, answers: Any, spread: Array | None) -> OutOfBag:
        scores = score_out_of_bag(table, answers, spread)
        return with_own_score(scores, table, self.oob_score) if callable(self.oob_score) else scores

    def _warn_of_unscored_rows(self) -> Self:
        scores = self._fitted.out_of_bag
        if scores is not None and (n_unscored := np.count_nonzero(np.isnan(scores.fit))):
            warnings.warn(
                f"{n_unscored} of {len(scores.fit)} rows were in every bag, so they have no out-of-bag "
                "answer "
                "and are left out of the out-of-bag error. Raise n_estimators to give them one.",
                stacklevel=3,
            )
        return self

    @property
    def estimators_samples_(self) -> Sequence[Array]:
        """Each member's bag: the rows that it drew, repeats included."""
        if self._fitted.training.is_mixed:
            raise AttributeError(MIXED)
        bags = self._fitted.training.bags()
        return Members(self._n_members, lambda number: drawn_rows(bags, number))

    @property
    def _out_of_bag(self) -> OutOfBag:
        if self._fitted.training.is_mixed:
            raise AttributeError(MIXED)
        if self._fitted.out_of_bag is None:
            raise AttributeError(
                "This model has no out-of-bag figures. Fit it with bootstrap=True and oob_score left on."
            )
        return self._fitted.out_of_bag

    @property
    def oob_error_(self) -> float:
        """The share of rows misclassified, or the mean squared error, out of bag."""
        return self._out_of_bag.error

    @property
    def oob_score_(self) -> float:
        """The accuracy, or R², out of bag."""
        return self._out_of_bag.score


class BaggedClassifier(Classifier, Bagged):
    @property
    def oob_decision_function_(self) -> Array:
        """Each training row's class probabilities out of bag. NaN if it was in every bag."""
        return self._out_of_bag.answers


class BaggedRegressor(Regressor, Bagged):
    @property
    def oob_prediction_(self) -> Array:
        """Each training row's prediction out of bag. NaN if it was in every bag."""
        return self._out_of_bag.answers
