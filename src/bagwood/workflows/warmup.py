"""Run each method on made-up tables, so that all of its code is compiled and cached."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier

import bagwood
from bagwood.models.access import fit_of, fit_table, read_for
from bagwood.models.base import Model
from bagwood.models.executor import Executor
from bagwood.models.forest.base import BaseForest
from bagwood.models.forest.fit import ForestFit
from bagwood.models.tree.decision_tree import DecisionTree
from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import has_disk_cache
from bagwood.tables.training.fingerprint import hash_dense_rows
from bagwood.workflows.assess import assess
from bagwood.workflows.model_summary import impurity_importance

_N_ROWS = 120
_N_MEMBERS = 30
_LARGE_SHAPE = 30_000, 100
_FOR_BOTH_TASKS = (
    "RandomForest",
    "ExtraTrees",
    "TunedForest",
    "Bagging",
    "DecisionTree",
    "AdaBoost",
    "GradientBoosting",
    "Auto",
)


def compile_kernels(dtype: str, round_trip: Callable[[Model[Any]], Model[Any]]) -> None:
    """Kernels are compiled for each type of cell. `round_trip` saves a model and loads it again."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(_N_ROWS, 2)), rng.integers(4, size=_N_ROWS)])
    numbers = X.sum(axis=1)
    two_classes = numbers > 1
    three_classes = np.digitize(numbers, [0, 2])
    X[::10, 0] = np.nan
    X = X.astype(dtype)
    categories = [2] if dtype == "float64" else None  # A small table with a category is read as float64.
    for model in _supervised_models():
        model.set_params(categorical_features=categories)
        for y in [two_classes, three_classes] if is_classifier(model) else [numbers]:
            _use_model(round_trip(model.fit(X, y)), X, y)
    times = np.column_stack([np.abs(numbers), two_classes])
    survival = bagwood.RandomSurvivalForest(_N_MEMBERS, categorical_features=categories, random_state=0)
    _use_model(round_trip(survival.fit(X, times)), X, times)
    isolation = bagwood.IsolationForest(max_samples=0.5, categorical_features=categories).fit(X)
    round_trip(isolation).predict(X + 1)  # One of these levels is unseen.
    for statistic in "mean", np.ptp:
        bagwood.bootstrap(numbers.astype(dtype), statistic, n_resamples=99, random_state=0)
    _fit_a_sparse_table(csr_array(np.eye(_N_ROWS, dtype=dtype)), numbers)
    _fit_a_large_table(rng.integers(4, size=_LARGE_SHAPE).astype(dtype))


def is_cached() -> bool:
    """Whether compiled code has somewhere to be kept. Any kernel can tell."""
    return has_disk_cache(hash_dense_rows)


def _supervised_models() -> Iterator[Model[Any]]:
    names = [f"{family}{role}" for family in _FOR_BOTH_TASKS for role in ("Classifier", "Regressor")]
    for name in [*names, "ID3Classifier", "C45Classifier", "QuantileForestRegressor"]:
        model = getattr(bagwood, name)(random_state=0)
        if "n_estimators" in model.get_params(deep=False):
            model.set_params(n_estimators=_N_MEMBERS)
        yield model


def _use_model(model: Model[Any], X: Array, y: Array) -> None:
    """Call all that a user may call on a fitted model."""
    fit = fit_of(model)
    assess(model, X, y)
    model.predict(X[:1])  # Small trees take few rows by another kernel than many.
    impurity_importance(model)
    if fit.is_survival:
        model.predict_median_time(X)
    elif isinstance(fit, ForestFit):
        predict_at_coverage = model.predict_set if is_classifier(model) else model.predict_interval
        predict_at_coverage(X)
    if isinstance(model, BaseForest | DecisionTree):
        model.apply(X)
    if isinstance(model, bagwood.QuantileForestRegressor):
        model.predict_quantiles(X, [0.5])
    if fit.additive() is not None:
        bagwood.shap_values(model, X[:2])
        bagwood.interactions(model, X)
    if type(model) in (bagwood.RandomForestRegressor, bagwood.QuantileForestRegressor):
        for method in "breiman", "impurity", "conditional":
            bagwood.oob_importance(model, X, y, method=method)
        bagwood.proximity(model, X)
        model.predict_standard_error(X)
        model.decision_path(X)
        fit_table(model, read_for(model, X, y, None, None), executor=Executor(is_remote=True))
        clone(model).set_params(max_leaf_nodes=8, ccp_alpha=0.01).fit(X, y)


def _fit_a_sparse_table(X: csr_array, y: Array) -> None:
    forest = bagwood.RandomForestRegressor(_N_MEMBERS, random_state=0).fit(X, y)
    forest.predict(X)
    for table in X, X.toarray():
        assess(forest, table, y)
        clone(forest).set_params(monotonic_cst={0: 1}).fit(table, y)
    bagwood.GradientBoostingRegressor(1, min_samples_leaf=1).fit(X, y).predict(X)


def _fit_a_large_table(X: Array) -> None:
    """Only such a table is sorted, has its columns bundled and its leaves searched, and uses threads."""
    y = X[:, 0]
    X[:, 2] /= 8  # so that one column is not of whole numbers
    n_trees = X.shape[1]
    forest = bagwood.RandomForestClassifier(n_trees, max_depth=2, oob_score=False, categorical_features=[1])
    forest.fit(X, y).predict(X)
    forest.estimators_samples_[0]  # A bag is drawn when it is asked for.
    bagwood.GradientBoostingClassifier(1, n_jobs=2).fit(X, y)
    quantiles = bagwood.QuantileForestRegressor(2, max_depth=1, min_samples_leaf=1, oob_score=False)
    quantiles.fit(X, np.arange(len(X))).predict_quantiles(X[:1000], [0.5])
