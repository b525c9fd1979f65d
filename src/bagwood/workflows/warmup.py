"""Run each method on made-up tables, so that all of its code is compiled and cached."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone

import bagwood
from bagwood.models.additive import as_additive
from bagwood.models.ensemble.executor import Executor
from bagwood.tables.training import fingerprint
from bagwood.workflows.assess import assess
from bagwood.workflows.model_summary import impurity_importance

_N_ROWS, _N_MEMBERS, _LARGE = 120, 30, (30_000, 100)
_FOR_BOTH_TASKS = (
    "RandomForest",
    "ExtraTrees",
    "TunedForest",
    "Bagging",
    "DecisionTree",
    "AdaBoost",
    "GradientBoosting",
)


def _models() -> Iterator[Any]:
    names = [f"{family}{role}" for family in _FOR_BOTH_TASKS for role in ("Classifier", "Regressor")]
    for name in [*names, "ID3Classifier", "C45Classifier", "QuantileForestRegressor"]:
        model = getattr(bagwood, name)(random_state=0)
        yield model.set_params(n_estimators=_N_MEMBERS) if hasattr(model, "n_estimators") else model


def _question(model: Any, X: Any, y: Any) -> None:
    assess(model, X, y)
    model.predict(X[:1])  # Small trees take few rows by another kernel than many.
    impurity_importance(model)
    for method in "predict_set", "predict_interval", "apply":
        if hasattr(model, method):
            getattr(model, method)(X)
    if hasattr(model, "predict_quantiles"):
        model.predict_quantiles(X, [0.5])
    if as_additive(model) is not None:
        bagwood.shap_values(model, X[:2])
        bagwood.interactions(model, X)
    if isinstance(model, bagwood.RandomForestRegressor):
        for method in "breiman", "impurity", "conditional":
            bagwood.oob_importance(model, X, y, method=method)
        bagwood.proximity(model, X)
        model.decision_path(X)
        clone(model)._fit_with(Executor(is_remote=True), X, y, None, None)
        clone(model).set_params(max_leaf_nodes=8, ccp_alpha=0.01).fit(X, y)


def rehearse(dtype: str, round_trip: Callable[[Any], Any]) -> None:
    """Kernels are compiled for each type of cell. `round_trip` saves a model and loads it again."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(_N_ROWS, 2)), rng.integers(4, size=_N_ROWS)])
    numbers = X.sum(axis=1)
    X[::10, 0] = np.nan
    # A small table with a category is read as float64.
    X, categories = X.astype(dtype), [2] if dtype == "float64" else None
    for model in _models():
        model.set_params(categorical_features=categories)
        targets = (
            [numbers > 1, np.digitize(numbers, [0, 2])] if hasattr(model, "predict_proba") else [numbers]
        )
        for y in targets:
            _question(round_trip(model.fit(X, y)), X, y)
    isolation = bagwood.IsolationForest(max_samples=0.5, categorical_features=categories).fit(X)
    round_trip(isolation).predict(X + 1)  # One of these levels is unseen.
    for statistic in "mean", np.ptp:
        bagwood.bootstrap(numbers.astype(dtype), statistic, n_resamples=99, random_state=0)
    _fit_a_sparse_table(csr_array(np.eye(_N_ROWS, dtype=dtype)), numbers)
    _fit_a_large_table(rng.integers(4, size=_LARGE).astype(dtype))


def _fit_a_sparse_table(X: Any, y: Any) -> None:
    forest = bagwood.RandomForestRegressor(_N_MEMBERS, random_state=0).fit(X, y)
    forest.predict(X)
    for form in X, X.toarray():
        assess(forest, form, y)


def _fit_a_large_table(X: Any) -> None:
    """Only such a table is sorted, has its levels placed and its columns bundled, and is shared out."""
    y, X[:, 2] = X[:, 0], X[:, 2] / 8
    forest = bagwood.RandomForestClassifier(len(X[0]), max_depth=2, oob_score=False, categorical_features=[1])
    forest.fit(X, y).predict(X)
    forest.estimators_samples_[0]
    bagwood.GradientBoostingClassifier(1, n_jobs=2).fit(X, y)


def is_cached() -> bool:
    """Whether compiled code has somewhere to be kept."""
    probe: Any = fingerprint._hash_rows
    return probe.stats.cache_path is not None
