"""The steps of gradient boosting: trees grown best leaf first, each a Newton step on the loss."""

import functools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from bagwood.models.additive import INVERSE_LINKS
from bagwood.models.base import Model
from bagwood.models.boosting.early_stopping import Patience, arrange_rows
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.boosting.losses import Problem, pose_problem
from bagwood.models.fit import FitContext
from bagwood.models.params.resolve import count_features, count_rows, draw_seed
from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.progress import progress_bar
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.boosting.binning import bin_columns
from bagwood.trees.boosting.rounds import Rounds
from bagwood.trees.boosting.workspace import BoostingParams

# Levels with fewer rows share a bin, unless a leaf may be smaller still.
_ROWS_FOR_A_LEVEL = 10
# Where the hessian is near zero, a Newton step on a log scale overshoots by any amount.
_LONGEST_LOG_STEP = 1.0
# Past this the penalty has long since made every step zero, and it must stay finite when scaled.
_HEAVIEST_L2 = 1e30


class GradientBoosting(Model[BoostingFit]):
    """A sum of small trees, each fitted to the gradient of the loss that those before it leave."""

    # A search's groups are for its splitter, so scikit-learn routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _FIT = BoostingFit
    loss: str
    n_estimators: int
    learning_rate: float
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: float
    subsample: float
    max_features: Any
    l2_regularization: float
    max_bins: int
    early_stopping: bool | str
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the trees, round after round.

        Parameters
        ----------
        X : table
            A NumPy array, or a pandas, Polars or Arrow table.
        y : array-like
            The class or number to predict, for each row.
        sample_weight : array-like, optional
            Multiplies each row's loss. A row of weight 0 takes no part.
        groups : array-like, optional
            A label for each row. Early stopping holds out whole groups.
        """
        self._fit_result = self._fit_table(self._read(X, y, sample_weight, groups), FitContext())
        return self

    def _fit_table(self, table: TrainingTable, context: FitContext[BoostingFit]) -> BoostingFit:
        table = self._prepare(table)
        seed = draw_seed(self.random_state)
        rows, n_training = arrange_rows(table, self.early_stopping, self.validation_fraction, seed)
        problem = pose_problem(table, rows, n_training, self.loss, self._quantile())
        params = self._params(table, problem, seed)
        level_counts = table.schema.level_counts
        rows_for_a_level = min(params.min_leaf, _ROWS_FOR_A_LEVEL)
        bins = bin_columns(
            table.values, level_counts, rows, n_training, int(self.max_bins), rows_for_a_level, self.n_jobs
        )
        rounds = Rounds(bins, problem.objective, params, self.n_jobs)
        self._run(rounds)
        trees, gains = rounds.finish(problem.score_unit)
        with np.errstate(over="ignore"):
            losses = functools.reduce(np.multiply, problem.loss_factors, np.array(rounds.losses))
        return BoostingFit(
            schema=table.schema,
            classes=table.classes,
            trees=trees,
            initial_scores=problem.initial_scores,
            link=problem.link,
            importances=gains / (gains.sum() or 1.0),
            held_out_losses=losses,
            seed=seed,
        )

    def _prepare(self, table: TrainingTable) -> TrainingTable:
        """Check the table against the loss, and give it the weights to learn by."""
        raise NotImplementedError

    def _quantile(self) -> float:
        """Only the quantile loss reads it."""
        return 0.5

    def _params(self, table: TrainingTable, problem: Problem, seed: int) -> BoostingParams:
        n_rows = problem.objective.n_training
        min_leaf = count_rows(self.min_samples_leaf, n_rows)
        max_depth = int(self.max_depth or n_rows)
        most_leaves = min(max(1, n_rows // min_leaf), 2 ** min(max_depth, 32))
        l2 = float(self.l2_regularization) / max(problem.hessian_unit, math.ulp(0))
        return BoostingParams(
            seed=unsigned(seed),
            learning_rate=float(self.learning_rate),
            max_leaves=min(int(self.max_leaf_nodes or n_rows), most_leaves),
            max_depth=max_depth,
            min_leaf=min_leaf,
            min_hessian=problem.min_hessian,
            l2=min(l2, _HEAVIEST_L2),
            max_step=math.inf if problem.link == "identity" else _LONGEST_LOG_STEP,
            subsample=float(self.subsample),
            features_per_node=count_features(self.max_features, table.values.shape[1]),
            is_weighted=table.weights is not None,
        )

    def _run(self, rounds: Rounds) -> None:
        n_rounds = int(self.n_estimators)
        patience = Patience(int(self.n_iter_no_change), float(self.tol))
        with progress_bar("Boosting", n_rounds, bool(self.verbose)) as advance:
            while True:
                n_left = n_rounds - rounds.n_done
                if rounds.losses:
                    n_left = min(n_left, patience.rounds_left(rounds.losses))
                if not n_left:
                    return
                advance(rounds.run(n_left))

    def _staged_scores(self, X: Any) -> Iterator[Array]:
        return self._fitted.staged_scores(self._align(X), self.n_jobs)

    def _staged_predictions(self, X: Any) -> Iterator[Array]:
        return map(INVERSE_LINKS[self._fitted.link], self._staged_scores(X))

    @property
    def n_iter_(self) -> int:
        """The rounds that were run. Early stopping may leave it below `n_estimators`."""
        return self._fitted.n_rounds

    @property
    def n_trees_per_iteration_(self) -> int:
        """One, or one for each class where there are more than two."""
        return self._fitted.n_scores

    @property
    def do_early_stopping_(self) -> bool:
        """Whether rows were held out."""
        return len(self._fitted.held_out_losses) > 0

    @property
    def validation_score_(self) -> Array:
        """Minus the held-out rows' mean loss, if there are any, before the first round and after each."""
        return -self._fitted.held_out_losses

    @property
    def feature_importances_(self) -> Array:
        """Each feature's fraction of the gain of all splits. It favours many-valued features."""
        return self._fitted.importances.copy()
