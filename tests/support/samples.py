"""The estimators, generated tables and comparisons that several tests use."""

import functools
import zipfile
from unittest import mock

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

import bagwood
from bagwood.models.auto import weights

ESTIMATORS = [
    exported
    for exported in (getattr(bagwood, name) for name in bagwood.__all__)
    if isinstance(exported, type) and issubclass(exported, BaseEstimator)
]
CLASSIFIERS = [bagwood.RandomForestClassifier, bagwood.ExtraTreesClassifier, bagwood.DecisionTreeClassifier]
REGRESSORS = [bagwood.RandomForestRegressor, bagwood.ExtraTreesRegressor, bagwood.DecisionTreeRegressor]
# Given to each estimator that has them, so that it fits quickly and still learns.
_QUICK_ARGUMENTS = {
    "n_estimators": 10,
    "random_state": 0,
    "learning_rate": 0.5,
    "max_iter": 2,
    "param_grid": {"splitter": ["best", "random"]},
    "drop_fraction": 0.6,
    "cv": 2,
}


def small(model_class, **arguments):
    """A seeded estimator that fits quickly, with enough trees to give every row an out-of-bag prediction."""
    size = {"n_estimators": 40} if "n_estimators" in model_class().get_params() else {}
    return model_class(**{**size, "random_state": 0, **arguments})


def quick(model_class, **arguments):
    """Any estimator, seeded and smaller still than `small`. Some rows may be in every bag."""
    names = model_class().get_params()
    model = model_class(**{name: value for name, value in _QUICK_ARGUMENTS.items() if name in names})
    if model_class is bagwood.OOBFeatureSelector:
        model.set_params(estimator=quick(bagwood.RandomForestRegressor), min_features=2)
    if model_class is bagwood.BorutaSelector:
        model.set_params(estimator=quick(bagwood.RandomForestRegressor), max_iter=12)
    return model.set_params(**arguments)


def numbers(n_rows=300, n_features=5, seed=0):
    """Features, and a noisy target that depends on the first two."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, 2 * X[:, 0] + X[:, 1] + rng.normal(scale=0.5, size=n_rows)


def as_classes(y, n_classes=2):
    return np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)


def as_survival(y):
    """Events that come sooner as y rises. Every fourth row is censored."""
    ranks = np.searchsorted(np.sort(y), y, side="right")
    return pd.DataFrame({"event": np.arange(len(y)) % 4 > 0, "time": len(y) - ranks})


def censored(n_rows=300, n_features=5, seed=0, n_times=None):
    """Features, and a record array of events and times whose hazard depends on the first two."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    lives = rng.exponential(np.exp(-X[:, 0] - X[:, 1] / 2))
    ends = rng.exponential(2, n_rows)
    times = np.minimum(lives, ends)
    if n_times:
        times = as_classes(times, n_times).astype(float)
    return X, np.rec.fromarrays([lives <= ends, times], names="event,time").view(np.ndarray)


def target_for(model_class, y, n_classes=3):
    return as_classes(y, n_classes) if model_class.__name__.endswith("Classifier") else y


def mixed(n_rows=300, seed=0):
    """A frame with a column of every kind, missing values in half, and a numeric target."""
    rng = np.random.default_rng(seed)
    size, colour, days = rng.normal(size=n_rows), rng.integers(4, size=n_rows), rng.integers(900, size=n_rows)
    frame = pd.DataFrame(
        {
            "size": size,
            "colour": np.array(["red", "green", "blue", "grey"])[colour],
            "count": rng.integers(20, size=n_rows),
            "sold": rng.random(n_rows) < 0.5,
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D"),
            "wait": pd.to_timedelta(rng.integers(5000, size=n_rows), unit="s"),
        }
    )
    for name in "size", "colour", "when":
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.1)
    return frame, size + 2 * (colour % 2) + days / 300 + rng.normal(scale=0.3, size=n_rows)


@functools.cache
def every_kind_of_term(n_classes):
    """A blend whose members all have weight, with its table. It derives each kind of column."""
    X, y = mixed(200)
    X["shop"] = [f"shop {number}" for number in np.random.default_rng(1).integers(30, size=200)]
    model = bagwood.AutoClassifier(random_state=0) if n_classes else bagwood.AutoRegressor(random_state=0)
    y = as_classes(y, n_classes) if n_classes else y
    with mock.patch.object(weights, "_EVENNESS_PENALTY", 1e4):
        model.fit(X, y)
    assert all(model.results_["weight"])
    return model, X, y


def oob_mask(model, n_rows):
    """By member and row, whether the row is out of bag."""
    return np.array([np.bincount(rows, minlength=n_rows) == 0 for rows in model.estimators_samples_])


def answers(model, X):
    """The finest output that a model has."""
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def bits(value):
    """An array, a frame or a container of them, in a form that is equal only if types and bits are."""
    if isinstance(value, list):
        return list(map(bits, value))
    if isinstance(value, dict):
        return {key: bits(item) for key, item in value.items()}
    if hasattr(value, "columns"):
        return pd.DataFrame(value.rows() if hasattr(value, "rows") else value).to_csv()
    array = np.asarray(value.toarray() if issparse(value) else value)
    return repr(array.tolist()) if array.dtype.kind in "OU" else (array.dtype, array.shape, array.tobytes())


def rare_event(seed, n_rows=8000):
    """Five near-duplicates of one noise column, and a count that raises the chance of a rare event."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n_rows, 1)) + rng.normal(scale=0.1, size=(n_rows, 5))
    late = rng.poisson(0.4, n_rows)
    return np.c_[noise, late], rng.random(n_rows) < 1 / (1 + np.exp(4.5 - late))


def shops(seed, drift, n_days=400, n_shops=5):
    """Daily sales, shop after shop, whose level rises, wanders or stays. Gives each row's day too."""
    rng = np.random.default_rng(seed)
    day, shop = np.tile(np.arange(n_days), n_shops), np.repeat(np.arange(n_shops), n_days)
    level = {"trend": 0.1 * day, "walk": rng.normal(size=n_days).cumsum()[day], "none": 0}[drift]
    offer = rng.random(len(day)) < 0.2
    frame = pd.DataFrame(
        {"date": pd.Timestamp("2022-01-01") + pd.to_timedelta(day, unit="D"), "shop": shop, "offer": offer}
    ).astype({"shop": "category"})
    return frame, 10 * shop + 8 * offer + level + rng.normal(scale=3, size=len(day)), day


def series(seed, n_rows=1500):
    """Rows in time order, with no date. The features and the noise all move slowly."""
    walks = lfilter([0.3], [1, -0.95], np.random.default_rng(seed).normal(size=(n_rows, 7)), axis=0)
    return walks[:, 1:], walks[:, 0] + walks[:, 1]


def pasted_noise(seed, n_copies=2, n_rows=200):
    """Rows whose classes cannot be learnt, pasted under themselves."""
    rng = np.random.default_rng(seed)
    return np.tile(rng.normal(size=(n_rows, 5)), (n_copies, 1)), np.tile(
        rng.integers(2, size=n_rows), n_copies
    )


def rare_defaults(data_folder, seed):
    """The public credit table, with its defaults thinned to 2.5% and its rows shuffled."""
    table, rng = pd.read_parquet(data_folder / "credit_default.parquet"), np.random.default_rng(seed)
    y = (table["target"] == table["target"].value_counts().idxmin()).to_numpy()
    kept = rng.choice(np.flatnonzero(y), np.count_nonzero(~y) // 39, replace=False)
    rows = rng.permutation(np.r_[np.flatnonzero(~y), kept])
    codes = dict.fromkeys(["SEX", "EDUCATION", "MARRIAGE"], "category")
    return table.drop(columns="target").astype(codes).iloc[rows], y[rows]


def unpacked(path):
    """What a model file holds. ISA-L may deflate the same contents to other bytes."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
