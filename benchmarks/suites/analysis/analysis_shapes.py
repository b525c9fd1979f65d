"""Each analysis beside its fastest peer, on tables of untuned shapes, from NumPy, pandas and Polars.

Each library works on its own model, grown with the same settings. A peer gets the table coded and
filled, in the same container as bagwood if the container could matter to its time.
"""

import functools
import itertools
import math
import timeit
from functools import partial

import joblib
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
import scipy.stats
import shap
from sklearn import ensemble, feature_selection, inspection, metrics
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

import bagwood
from bagwood.models.params.resolve import count_features
from benchmarks.measuring import THREADS, Reported, print_table, seconds
from benchmarks.peers import Ranger
from benchmarks.r_process import has_r_package
from benchmarks.shapes import each_shape
from benchmarks.suites.analysis.importance import one_dal
from benchmarks.tables import Table, Tables

N_JOBS = min(THREADS, joblib.cpu_count())
# As many trees as scikit-learn grows in a few seconds.
TREES = {"tiny": 100, "wide": 100, "tall": 5, "many_classes": 8, "many_levels": 20, "gappy": 12}
SEARCHED_ROWS, SEARCHED_TREES = 1000, 16
QUICK = 0.05
HAS_RANGER = has_r_package("ranger")


class Shape:
    """A table, and the peers' models of it."""

    def __init__(self, table: Table) -> None:
        self.table, self.coded, self.y, self.n_trees = table, table.coded(), table.y, TREES[table.name]
        self.settings = True, self.n_trees, count_features("sqrt", self.coded.shape[1])

    @functools.cached_property
    def forest(self):
        forest = ensemble.RandomForestClassifier(self.n_trees, n_jobs=N_JOBS, random_state=0)
        # Its threads cost more than they save on a short table.
        return forest.fit(self.coded, self.y).set_params(n_jobs=N_JOBS if len(self.y) > 1000 else 1)

    @functools.cached_property
    def explainer(self):
        return shap.TreeExplainer(self.forest)

    @functools.cached_property
    def booster(self):
        model = lightgbm.LGBMRegressor(n_estimators=30, n_jobs=N_JOBS, verbose=-1)
        return model.fit(self.coded[:20_000], self.y[:20_000]).booster_


class Case:
    """A shape in one container: `X` for bagwood, and `coded` for a peer."""

    def __init__(self, shape: Shape, form: str) -> None:
        self.shape, self.y, frame = shape, shape.y, shape.table.frame
        coded = pd.DataFrame(shape.coded, columns=frame.columns)
        self.X, self.coded = {
            "NumPy": lambda: (shape.coded, shape.coded),
            "pandas": lambda: (frame, coded),
            "Polars": lambda: (pl.from_pandas(frame), pl.from_pandas(coded)),
        }[form]()
        self.forest = self.fit()

    def fit(self, **arguments):
        forest = bagwood.RandomForestClassifier(self.shape.n_trees, n_jobs=N_JOBS, random_state=0)
        return forest.set_params(**arguments).fit(self.X, self.y)


def evaluation(case: Case):
    """The peer finds the OOB answers and three figures. It has no curve, interval or warning."""

    def theirs():
        forest, X, y = case.shape.forest, np.asarray(case.coded, np.float32), case.y
        shares = np.full((len(y), forest.n_classes_), 1e-9)
        for tree, bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            rows = np.flatnonzero(np.bincount(bag, minlength=len(y)) == 0)
            shares[rows] += tree.predict_proba(X[rows], check_input=False)
        shares /= shares.sum(axis=1, keepdims=True)
        metrics.confusion_matrix(y, shares.argmax(axis=1))
        metrics.brier_score_loss(y, shares)
        metrics.roc_auc_score(y, shares[:, 1] if forest.n_classes_ == 2 else shares, multi_class="ovr")

    return partial(bagwood.oob_evaluation, case.forest, case.X, case.y), theirs


def importance(case: Case, method: str):
    """With the fit, since the peers measure as they grow. Neither has the conditional form."""
    shape = case.shape
    # oneDAL permutes every column in every tree, which takes half a minute on the wide table.
    by_ranger = method == "impurity" or shape.table.name == "wide"
    if by_ranger and not HAS_RANGER:
        return None

    def theirs():
        if not by_ranger:
            return one_dal(shape.settings, shape.coded, shape.y)
        kind = "impurity_corrected" if method == "impurity" else "permutation"
        return Ranger(*shape.settings, kind).fit(shape.coded, shape.y)

    return lambda: bagwood.oob_importance(case.fit(oob_score=False), case.X, case.y, method=method), theirs


def forest_shap(case: Case, n_rows: int):
    return (
        partial(bagwood.shap_values, case.forest, case.X[:n_rows]),
        lambda rows=case.coded[:n_rows]: case.shape.explainer.shap_values(
            rows.to_numpy() if isinstance(rows, pl.DataFrame) else rows, check_additivity=False
        ),
    )


def boosting_shap(case: Case, n_rows: int):
    model = bagwood.GradientBoostingRegressor(30, early_stopping=False, n_jobs=N_JOBS)
    return (
        partial(bagwood.shap_values, model.fit(case.X[:20_000], case.y[:20_000]), case.X[:n_rows]),
        lambda rows=case.coded[:n_rows]: case.shape.booster.predict(
            rows, pred_contrib=True, num_threads=N_JOBS
        ),
    )


def dependence(case: Case):
    ours = partial(bagwood.partial_dependence, case.forest, case.X[:2000], [0], grid_resolution=20)
    grid = {0: ours().grid}
    return ours, lambda: inspection.partial_dependence(
        case.shape.forest, case.shape.coded[:2000], [0], custom_values=grid, kind="both"
    )


def interactions(case: Case):
    """The peer predicts the altered rows for four given features and their pairs. bagwood also picks them."""
    rows = case.shape.coded[:60].astype(np.float32)

    def theirs():
        altered = rows.repeat(len(rows), axis=0)
        for columns in map(list, itertools.combinations_with_replacement(range(4), 2)):
            kept, altered[:, columns] = altered[:, columns], np.tile(rows[:, columns], (len(rows), 1))
            case.shape.forest.predict_proba(altered).reshape(len(rows), len(rows), -1).mean(axis=0)
            altered[:, columns] = kept

    return partial(bagwood.interactions, case.forest, case.X[:60], max_features=4), theirs


def proximity(case: Case):
    """The peer stops at the product, and finds neither the nearest rows nor the outliers."""

    def theirs(rows=case.coded[:10_000]):
        leaves = case.shape.forest.apply(rows)
        leaves += (leaves.max() + 1) * np.arange(leaves.shape[1])
        starts = np.arange(0, leaves.size + 1, leaves.shape[1])
        marks = scipy.sparse.csr_array((np.ones(leaves.size, np.float32), leaves.ravel(), starts))
        return marks @ marks.T

    return partial(bagwood.proximity, case.forest, case.X[:10_000]), theirs


def selection(case: Case):
    """Both drop a fifth at a time: RFECV of all the columns, so in far fewer rounds on a wide table."""
    y = case.y[:SEARCHED_ROWS]
    ours, theirs = (library.RandomForestClassifier(SEARCHED_TREES) for library in (bagwood, ensemble))
    return (
        partial(bagwood.OOBFeatureSelector(ours, cv=2, n_jobs=N_JOBS).fit, case.X[: len(y)], y),
        partial(feature_selection.RFECV(theirs, step=0.2, cv=2).fit, case.shape.coded[: len(y)], y),
    )


def tuning(case: Case):
    """The peer fits each setting once, and scores it out of bag."""
    y, grid = case.y[:SEARCHED_ROWS], {"max_features": ["sqrt", "log2"], "min_samples_leaf": [1, 4, 16]}
    ours = bagwood.TunedForestClassifier(2 * SEARCHED_TREES, param_grid=grid, n_jobs=N_JOBS)
    theirs = ensemble.RandomForestClassifier(2 * SEARCHED_TREES, oob_score=True)
    return partial(ours.fit, case.X[: len(y)], y), lambda: [
        clone(theirs).set_params(**setting).fit(case.shape.coded[: len(y)], y)
        for setting in ParameterGrid(grid)
    ]


def bootstrap(data, statistic, peer_data, peer_statistic):
    """Percentile intervals, since SciPy's BCa takes hours on a long table."""
    shared = {"n_resamples": min(max(20_000_000 // peer_data.size, 50), 1999), "method": "percentile"}
    n_jobs = N_JOBS if isinstance(statistic, str) else None
    return partial(bagwood.bootstrap, data, statistic, n_jobs=n_jobs, **shared), partial(
        scipy.stats.bootstrap,
        (peer_data,),
        peer_statistic,
        batch=max(1, 500_000 // peer_data.size),
        rng=np.random.default_rng(0),
        **shared,
    )


def column_means(case: Case):
    return bootstrap(case.coded, "mean", case.shape.coded, np.mean)


def of_a_column(case: Case, function):
    column = case.coded[:, 0] if isinstance(case.coded, np.ndarray) else case.coded["x0"]
    return bootstrap(column, function, case.shape.coded[:, 0].copy(), function)


def trimmed_mean(x, axis=0):
    return scipy.stats.trim_mean(x, 0.1, axis=axis)


def root_mean_square(x):
    return math.sqrt(np.mean(np.square(np.asarray(x))))


FEATURES = {
    "OOB evaluation": evaluation,
    "fit, permutation importance": partial(importance, method="permutation"),
    "fit, conditional importance": partial(importance, method="conditional"),
    "fit, impurity importance": partial(importance, method="impurity"),
    "SHAP, 16 rows": partial(forest_shap, n_rows=16),
    "SHAP, one row": partial(forest_shap, n_rows=1),
    "boosting SHAP, 400 rows": partial(boosting_shap, n_rows=400),
    "boosting SHAP, one row": partial(boosting_shap, n_rows=1),
    "partial dependence": dependence,
    "interactions": interactions,
    "proximity": proximity,
    "selection": selection,
    "tuning": tuning,
    "bootstrap, column means": column_means,
    "bootstrap, `numpy.median`": partial(of_a_column, function=np.median),
    "bootstrap, batched function": partial(of_a_column, function=trimmed_mean),
    "bootstrap, plain function": partial(of_a_column, function=root_mean_square),
}


def best_time(call) -> float:
    """A quick call is repeated for a while. A slow one gains nothing by a warm-up, and runs once."""
    result = []
    first = seconds(lambda: result.append(call()) or result[0])
    if first > 10 * QUICK or isinstance(first, Reported):
        return first
    return min(timeit.repeat(call, number=1, repeat=min(int(QUICK / first) + 1, 200)))


def ratios(feature, cases: list[Case]) -> str:
    if not all(races := [feature(case) for case in cases]):
        return ""
    found, peer_time = [], 0.0
    for ours, theirs in races:
        ours()
        if not found:
            peer_time = best_time(theirs)
        found.append((best_time(theirs) if found and peer_time < QUICK else peer_time) / best_time(ours))
    return " / ".join(f"{ratio:.0f}" if ratio > 9.95 else f"{ratio:.1f}" for ratio in found)


def run(tables: Tables) -> None:
    rows = {name: {"times as fast: NumPy / pandas / Polars": name} for name in FEATURES}
    for shape in map(Shape, each_shape(tables, has_classes=True)):
        cases = [Case(shape, form) for form in ("NumPy", "pandas", "Polars")]
        shape.explainer, shape.booster  # noqa: B018 (built outside the timings)
        for name, feature in FEATURES.items():
            rows[name][shape.table.name] = ratios(feature, cases)
    print_table(list(rows.values()))
