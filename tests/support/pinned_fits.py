"""Fits of every family and kind of input, and a hash of each one's stored arrays and answers.

When a change is meant to alter a fit, `python tests/support/pinned_fits.py` writes the new hashes.
"""

import hashlib
import io
import json
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_matrix
from sklearn.neighbors import KNeighborsRegressor

import bagwood

HASHES = Path(__file__).parents[1] / "fixtures" / "pinned_hashes.json"


def make_tables():
    """NumPy promises the stream of `RandomState`, and these sums round alike on every processor."""
    rng = np.random.RandomState(0)
    n_rows = 1500
    X = rng.random_sample((n_rows, 12))
    X[:, 3] = rng.randint(4, size=n_rows)
    level = rng.randint(9, size=n_rows)
    y = 3 * X[:, 0] + X[:, 1] * X[:, 3] + level % 3 + rng.random_sample(n_rows)
    with_missing = np.where(rng.random_sample(X.shape) < 0.15, np.nan, X)
    frame = pd.DataFrame(with_missing[:, :5], columns=list("abcde"))
    frame["level"] = pd.Series([f"level {number}" for number in level]).mask(rng.random_sample(n_rows) < 0.1)
    frame["code"] = pd.Categorical(rng.randint(200, size=n_rows))
    frame["flag"] = X[:, 5] < 0.3
    large = rng.random_sample((70_000, 6))
    return SimpleNamespace(
        X=X,
        with_missing=with_missing,
        frame=frame,
        polars=pl.from_pandas(frame.drop(columns="code")),
        dated=frame.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n_rows), unit="D")),
        sparse=csr_matrix(X * (rng.random_sample(X.shape) < 0.2)),
        large=large,
        large_y=large[:, 0] * large[:, 1] + rng.random_sample(len(large)),
        y=y,
        counts=np.floor(y),
        two=y > 4,
        five=np.array(list("vwxyz"))[np.digitize(y, [2.5, 3.5, 4.5, 5.5])],
        weights=rng.randint(4, size=n_rows) / 3,
        groups=rng.randint(300, size=n_rows),
    )


def list_fits():
    """By name: the estimator, and what its `fit` is given."""
    b, t = bagwood, make_tables()
    classes, numbers = b.RandomForestClassifier, b.RandomForestRegressor
    two_outputs, two_labels = np.c_[t.y, t.X[:, 2]], np.c_[t.two, t.counts % 3].astype(int)
    mixed_members = [b.C45Classifier(), b.DecisionTreeClassifier(max_depth=4), b.ID3Classifier()]
    return {
        "forest, two classes": (classes(40), t.X, t.two),
        "forest, five classes": (classes(40), t.frame, t.five),
        "forest, numbers": (numbers(40), t.X, t.y),
        "forest, float32": (numbers(40), t.with_missing.astype(np.float32), t.y),
        "forest, Polars": (numbers(40), t.polars, t.y),
        "forest, dates": (numbers(40), t.dated, t.y),
        "forest, weights": (classes(40), t.frame, t.two, t.weights),
        "forest, groups": (numbers(40), t.frame, t.y, t.weights, t.groups),
        "forest, sparse classes": (classes(40), t.sparse, t.five),
        "forest, sparse numbers": (numbers(40), t.sparse, t.y),
        "forest, large": (numbers(3, oob_score=False), t.large, t.large_y),
        "forest, entropy": (classes(40, criterion="entropy"), t.with_missing, t.five),
        "forest, gain ratio": (classes(40, criterion="gain_ratio"), t.frame, t.two),
        "forest, Poisson": (numbers(40, criterion="poisson"), t.frame, t.counts),
        "forest, hard votes": (classes(40, voting="hard", class_weight="balanced"), t.X, t.five),
        "forest, small bags": (classes(40, max_samples=0.3, feature_sampling="tree"), t.X, t.two),
        "forest, large leaves": (numbers(40, min_samples_leaf=7, max_depth=6), t.frame, t.y),
        "forest, few leaves": (classes(40, max_leaf_nodes=20), t.frame, t.five),
        "forest, pruned": (numbers(40, ccp_alpha=0.002, min_impurity_decrease=0.001), t.X, t.y),
        "forest, two outputs": (numbers(40), t.frame, two_outputs),
        "forest, two labels": (classes(40), t.X, two_labels),
        "extra trees, classes": (b.ExtraTreesClassifier(40), t.frame, t.five),
        "extra trees, numbers": (b.ExtraTreesRegressor(40), t.with_missing, t.y),
        "extra trees, sparse": (b.ExtraTreesRegressor(40), t.sparse, t.y),
        "quantile forest": (b.QuantileForestRegressor(40), t.frame, t.y),
        "tree, classes": (b.DecisionTreeClassifier(class_weight="balanced"), t.frame, t.five),
        "tree, numbers": (b.DecisionTreeRegressor(min_weight_fraction_leaf=0.01), t.frame, t.y, t.weights),
        "tree, random cuts": (b.DecisionTreeRegressor(splitter="random"), t.X, t.y),
        "ID3": (b.ID3Classifier(), t.frame[["level", "flag", "code"]], t.five),
        "C4.5": (b.C45Classifier(), t.frame, t.five, t.weights),
        "bag of CART": (b.BaggingClassifier(None, 40, max_features=0.5), t.frame, t.five),
        "bag, weighted": (b.BaggingRegressor(None, 40, weighting="oob"), t.X, t.y),
        "bag, mixed": (b.BaggingClassifier(mixed_members, 30), t.frame[["level", "flag"]], t.five),
        "bag, drawn features": (b.BaggingRegressor(None, 30, bootstrap_features=True), t.X, two_outputs),
        "bag, foreign": (b.BaggingRegressor(KNeighborsRegressor(), 30, max_features=4), t.X, t.y),
        "AdaBoost, classes": (b.AdaBoostClassifier(n_estimators=20), t.frame, t.five),
        "AdaBoost, numbers": (b.AdaBoostRegressor(n_estimators=20), t.X, t.y),
        "boosting, two classes": (b.GradientBoostingClassifier(n_estimators=20), t.frame, t.two),
        "boosting, five classes": (b.GradientBoostingClassifier(n_estimators=20), t.X, t.five, t.weights),
        "boosting, numbers": (b.GradientBoostingRegressor(n_estimators=20, subsample=0.7), t.frame, t.y),
        "boosting, defaults": (b.GradientBoostingClassifier(), t.frame, t.two),
        "boosting, Poisson": (b.GradientBoostingRegressor(n_estimators=20, loss="poisson"), t.X, t.counts),
        "boosting, absolute": (b.GradientBoostingRegressor(n_estimators=20, loss="absolute_error"), t.X, t.y),
        "blend, numbers": (b.AutoRegressor(), t.dated[:300], t.y[:300], t.weights[:300]),
        "blend, classes": (b.AutoClassifier(), t.frame, t.two),
        "survival forest": (
            b.RandomSurvivalForest(40),
            t.frame,
            np.column_stack([t.counts, t.two]),
            t.weights,
        ),
        "isolation forest": (b.IsolationForest(n_estimators=40), t.frame),
        "imputer": (b.ForestImputer(10, max_iter=2), t.with_missing[:300, :5]),
        "selector": (b.OOBFeatureSelector(classes(40), cv=2), t.X[:400], t.two[:400]),
        "tuned forest": (b.TunedForestRegressor(n_estimators=40), t.X[:400], t.y[:400]),
    }


# These go through NumPy's `exp` and `log`, whose last bit depends on the processor.
ROUNDED_FAMILIES = ("AdaBoost", "blend", "boosting", "isolation")
# Their arrays are those of a forest, which is pinned by itself, or are not ours.
ANSWERS_ONLY = ("bag, foreign", "imputer", "selector")


def stored_arrays(model):
    with tempfile.TemporaryDirectory() as folder:
        bagwood.save(model, Path(folder, "model"))
        with zipfile.ZipFile(Path(folder, "model")) as archive:
            names = sorted(name for name in archive.namelist() if name.endswith(".npy"))
            return [np.load(io.BytesIO(archive.read(name))) for name in names]


def answers(model, X):
    method = next(
        getattr(model, name)
        for name in ("predict_proba", "score_samples", "predict", "transform")
        if hasattr(model, name)
    )
    return [method(X[:1]), method(X)]


def hash_of_fit(name, model, *data, is_exact=False):
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    model.fit(*data)
    results = answers(model, data[0])
    is_rounded = name.startswith(ROUNDED_FAMILIES) and not is_exact
    if name not in ANSWERS_ONLY and not is_rounded:
        results += stored_arrays(model)
    digest = hashlib.sha256()
    for result in results:
        for array in result if isinstance(result, list) else [result]:
            # A NaN's sign depends on the processor.
            numbers = np.nan_to_num(np.asarray(array, np.float64), nan=-12345.0)
            digest.update(numbers.astype(np.float32 if is_rounded else np.float64).tobytes())
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    hashes = {name: hash_of_fit(name, *fit) for name, fit in list_fits().items()}
    HASHES.write_text(json.dumps(hashes, indent=1) + "\n")
