"""Gradient boosting: trees grown best leaf first on histograms, each a Newton step on the loss."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from bagwood.models.arguments import (
    BOOLEAN,
    NONE,
    Allowed,
    count_features,
    count_rows,
    draw_seed,
    is_whole,
    number_between,
    one_of,
    weigh_classes,
    whole_from,
)
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.boosted import INVERSE_LINKS, Boosted
from bagwood.models.cart import rank_table
from bagwood.models.early_stopping import Patience, hold_out
from bagwood.models.objectives import Problem, check_counts, pose_problem
from bagwood.runtime.compiling import Array, unsigned
from bagwood.runtime.progress import progress_bar
from bagwood.tables.training import TrainingTable, read_weights
from bagwood.trees.boosting.bins import bin_columns
from bagwood.trees.boosting.rounds import Rounds
from bagwood.trees.boosting.workspace import Rules
from bagwood.trees.ranking import Ranks

_ROWS_FOR_EARLY_STOPPING = 10_000
# Levels with fewer rows share a bin, unless a leaf may be smaller still.
_ROWS_FOR_A_LEVEL = 10
# Where the hessian is near zero, a Newton step on a log scale overshoots by any amount.
_LONGEST_LOG_STEP = 1.0
# Past this the penalty has long since made every step zero, and it must stay finite when scaled.
_HEAVIEST_L2 = 1e30


def _above_zero(below: float, words: str) -> Allowed:
    return Allowed(lambda value: isinstance(value, numbers.Real) and 0 < float(value) < below, words)


_SHARE = _above_zero(1, "a number above 0 and below 1")
_ARGUMENTS = {
    "learning_rate": _above_zero(math.inf, "a finite number above 0"),
    "max_leaf_nodes": NONE | whole_from(2),
    "max_bins": Allowed(
        lambda value: is_whole(value) and 2 <= value <= 65_000, "a whole number from 2 to 65000"
    ),
    "subsample": _above_zero(math.nextafter(1, 2), "a number above 0 and up to 1"),
    "l2_regularization": number_between(0, math.inf),
    "early_stopping": one_of("auto") | BOOLEAN,
    "validation_fraction": _SHARE | whole_from(1),
    "n_iter_no_change": whole_from(1),
    "tol": number_between(0, 1),
}


class GradientBoosting(Model):
    """A sum of small trees, each fitted to the gradient of the loss that those before it leave."""

    _FITTED = Boosted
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
    n_jobs: int | None
    random_state: Any
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the trees, round after round.

        Args:
            X: a NumPy array, or a pandas, Polars or Arrow table.
            y: the class or number to predict, for each row.
            sample_weight: multiplies each row's loss. A row of weight 0 takes no part.
            groups: a label for each row. Early stopping holds out whole groups.
        """
        return self._fit_table(self._read(X, y, sample_weight, groups))

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None) -> Self:
        seed = draw_seed(self.random_state)
        rows, n_training = self._arrange_rows(table, seed)
        problem = pose_problem(table, rows, n_training, self.loss, getattr(self, "quantile", 0.5))
        rules = self._growth_rules(table, problem, seed)
        bins = bin_columns(
            table.values,
            ranks or rank_table(table, False, self.n_jobs),
            rows,
            n_training,
            int(self.max_bins),
            min(rules.min_leaf, _ROWS_FOR_A_LEVEL),
            self.n_jobs,
        )
        rounds = Rounds(bins, problem.objective, rules, self.n_jobs)
        self._run(rounds)
        trees, gains = rounds.finish(table.values, problem.score_unit)
        with np.errstate(over="ignore"):
            losses = functools.reduce(np.multiply, problem.loss_factors, np.array(rounds.losses))
        self._fit_result = Boosted(
            table.schema,
            table.classes,
            trees,
            problem.initial_scores,
            problem.link,
            gains / (gains.sum() or 1.0),
            losses,
            seed,
        )
        return self

    def _arrange_rows(self, table: TrainingTable, seed: int) -> tuple[Array, int]:
        """The rows that take part, with the held-out ones last, and the number that are learnt from."""
        rows = np.arange(len(table.values)) if table.weights is None else np.flatnonzero(table.weights)
        is_automatic = self.early_stopping == "auto"
        if not (len(rows) > _ROWS_FOR_EARLY_STOPPING if is_automatic else self.early_stopping):
            return rows, len(rows)
        if is_whole(self.validation_fraction) and self.validation_fraction >= len(rows):
            raise ValueError(
                f"validation_fraction is {self.validation_fraction} rows, but there are only {len(rows)}. "
                "Hold out fewer."
            )
        is_held = hold_out(table, rows, self.validation_fraction, seed)
        if not is_held.any() and not is_automatic:
            raise ValueError(
                f"early_stopping=True needs rows to hold out, but with n_samples={len(rows)} and these "
                "classes and groups, none can be spared. Raise validation_fraction, or pass "
                "early_stopping=False."
            )
        return np.concatenate((rows[~is_held], rows[is_held])), len(rows) - int(is_held.sum())

    def _growth_rules(self, table: TrainingTable, problem: Problem, seed: int) -> Rules:
        n_rows = problem.objective.n_training
        min_leaf, max_depth = count_rows(self.min_samples_leaf, n_rows), int(self.max_depth or n_rows)
        return Rules(
            seed=unsigned(seed),
            learning_rate=float(self.learning_rate),
            max_leaves=min(
                int(self.max_leaf_nodes or n_rows), max(1, n_rows // min_leaf), 2 ** min(max_depth, 32)
            ),
            max_depth=max_depth,
            min_leaf=min_leaf,
            min_hessian=problem.min_hessian,
            l2=min(float(self.l2_regularization) / max(problem.hessian_unit, math.ulp(0)), _HEAVIEST_L2),
            max_step=math.inf if problem.link == "identity" else _LONGEST_LOG_STEP,
            subsample=float(self.subsample),
            features_per_node=count_features(self.max_features, table.values.shape[1]),
            is_weighted=table.weights is not None,
        )

    def _run(self, rounds: Rounds) -> None:
        n_rounds, patience = int(self.n_estimators), Patience(int(self.n_iter_no_change), float(self.tol))
        with progress_bar("Boosting", n_rounds, bool(self.verbose)) as advance:
            while most := min(
                n_rounds - rounds.n_done, patience.rounds_left(rounds.losses) if rounds.losses else n_rounds
            ):
                advance(rounds.run(most))

    def _answers(self, values: Array) -> Array:
        return INVERSE_LINKS[self._fitted.link](self._fitted.raw_scores(values, self.n_jobs))

    def _staged_scores(self, X: Any) -> Iterator[Array]:
        return self._fitted.staged_scores(self._align(X), self.n_jobs)

    def _staged_answers(self, X: Any) -> Iterator[Array]:
        return map(INVERSE_LINKS[self._fitted.link], self._staged_scores(X))

    @property
    def n_iter_(self) -> int:
        """The rounds that were run. Early stopping may leave it below `n_estimators`."""
        return self._fitted.n_rounds

    @property
    def n_trees_per_iteration_(self) -> int:
        """One, or one for each class where there are more than two."""
        return len(self._fitted.initial_scores)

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
        """Each feature's share of the gain of all splits. It favours many-valued features."""
        return self._fitted.importances.copy()


def _as_decisions(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores


class GradientBoostingClassifier(Classifier, GradientBoosting):
    """Gradient boosting for classes.

    Args:
        n_estimators: the most rounds. A round adds one tree, or one for each of over two classes.
        loss: "log_loss".
        learning_rate: the share of its Newton step that each leaf takes.
        max_leaf_nodes: the most leaves in a tree.
        max_depth: the most splits between a root and a leaf.
        min_samples_leaf: the fewest rows in a leaf, as a number or a fraction of the table.
        subsample: the chance that a round uses a row.
        max_features: how many features compete for a split: "sqrt", "log2", "third", a number or a
            fraction. One with no useful cut in the node does not count.
        l2_regularization: is added to each leaf's hessian, and so has the units of the weights.
        max_bins: the most bins into which a column of numbers is cut.
        early_stopping: whether to hold rows out, and stop when their loss no longer falls. "auto"
            does so with more than 10,000 rows.
        validation_fraction: the rows to hold out, as a share or a number.
        n_iter_no_change: how many rounds may pass without a new lowest held-out loss.
        tol: the share by which a new lowest loss must beat the last.
        class_weight: "balanced", or a dict from class to weight. It multiplies the rows' weights.
        categorical_features: further columns to take as categories, as names, positions or a
            mask. Text, categorical and enum columns always are.
        n_jobs: the threads to use. None is every usable core.
        random_state: the seed. It gives the same bits on any number of threads.
        verbose: whether to show a progress bar on standard error.
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = _ARGUMENTS | {"loss": one_of("log_loss")}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        subsample: float = 1.0,
        max_features: Any = 1.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None) -> Self:
        if table.classes is None or self.class_weight is None:
            return super()._fit_table(table, ranks)
        by_class: Any = weigh_classes(self.class_weight, table.classes, table.target, table.weights)
        factors = by_class[table.target]
        # Their scale matters beside `l2_regularization`: as given, or else with a mean of 1.
        if isinstance(self.class_weight, str):
            factors /= np.average(
                factors, weights=None if table.weights is None else table.weights / table.weights.max()
            )
        else:
            factors *= float(max(self.class_weight.get(label, 1.0) for label in table.classes.tolist()))
        weights = read_weights(factors if table.weights is None else factors * table.weights, len(factors))
        return super()._fit_table(dataclasses.replace(table, weights=weights))

    def decision_function(self, X: Any) -> Array:
        """The raw scores: the log odds of the second of two classes, or else rows by classes."""
        return _as_decisions(self._fitted.raw_scores(self._align(X), self.n_jobs))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """The raw scores after each round."""
        return map(_as_decisions, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """The probabilities after each round."""
        return self._staged_answers(X)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The most probable classes after each round."""
        return (self.classes_[shares.argmax(axis=1)] for shares in self._staged_answers(X))


class GradientBoostingRegressor(Regressor, GradientBoosting):
    """Gradient boosting for numbers. Its arguments are those of `GradientBoostingClassifier`, and:

    Args:
        loss: "squared_error" for the mean, "absolute_error" for the median, "quantile", or
            "poisson" for the mean of counts or rates.
        quantile: the quantile to predict, with loss="quantile".
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = _ARGUMENTS | {
        "loss": one_of("squared_error", "absolute_error", "quantile", "poisson"),
        "quantile": NONE | _SHARE,
    }
    quantile: float | None

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        subsample: float = 1.0,
        max_features: Any = 1.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None) -> Self:
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError(
                "loss='quantile' needs a quantile, but that is None. Pass one such as quantile=0.9."
            )
        if self.loss == "poisson":
            check_counts(table.target)
        return super()._fit_table(table, ranks)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        return self._staged_answers(X)
