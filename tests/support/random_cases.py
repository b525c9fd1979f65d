"""Random tables, targets and arguments, all from one generator, with the awkward cases made common."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import bagwood

WHOLE = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
WORDS = ["red", "Red", "", " ", "NA", "nan", "1", "1.0", "森林", "a\nb", "<b>", "$x$", "é" * 300]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _floats(rng, n_rows, dtype):
    limits, normal = np.finfo(dtype), rng.normal(size=n_rows)
    values = pick(
        rng,
        normal,
        normal,
        normal.round(),
        normal.round() * (rng.random(n_rows) < 0.2),
        np.full(n_rows, normal[0]),
        np.tanh(normal) * limits.max,
        normal.round() * limits.smallest_subnormal,
        1 + limits.eps * rng.integers(3, size=n_rows),
        rng.choice([-np.inf, np.inf, 0.0, -0.0, 1.0], n_rows),
        np.where(normal > 1, np.inf, normal),
    )
    return values.astype(dtype)


def _numbers(rng, n_rows, dtype):
    if dtype == "?":
        return rng.random(n_rows) < pick(rng, 0.5, 0.05, 1)
    if dtype not in WHOLE:
        return _floats(rng, n_rows, dtype)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    low, high = pick(rng, (0, 1), (0, 20), (least, most), (most - 3, most))
    return rng.integers(low, high, n_rows, dtype, endpoint=True)


def _missing_mask(rng, n_rows):
    return rng.random(n_rows) < pick(rng, 0, 0, 0, 0.1, 0.1, 0.6, 1)


def _cells(rng, n_rows):
    kind = pick(rng, "number", "number", "number", "text", "text", "time")
    if kind == "number":
        return _numbers(rng, n_rows, pick(rng, "f8", "f8", "f8", "f4", "?", pick(rng, *WHOLE)))
    if kind == "text":
        levels = pick(rng, WORDS, WORDS[:2], WORDS[:1], [f"id{i}" for i in range(n_rows)])
        return rng.choice(levels, n_rows)
    return rng.integers(-(10**4), 10**4, n_rows).astype(pick(rng, "M8[D]", "M8[ms]", "M8[ns]", "m8[us]"))


def _for_pandas(rng, cells, is_missing):
    column = pd.Series(cells)
    if cells.dtype.kind in "iub" and rng.random() < 0.5:
        column = column.convert_dtypes()
    elif cells.dtype.kind == "b" and is_missing.any():
        column = column.astype(object)
    elif cells.dtype.kind == "M" and rng.random() < 0.3:
        column = column.dt.tz_localize("UTC")
    return column.mask(is_missing).astype(pick(rng, *[column.mask(is_missing).dtype] * 5, "category", object))


def _for_polars(rng, cells, is_missing):
    column = pl.Series(cells)
    column = pl.select(pl.when(pl.Series(~is_missing)).then(column)).to_series()
    if cells.dtype.kind == "U":
        return column.cast(pick(rng, pl.String, pl.Categorical, pl.Enum(sorted(set(cells.tolist())))))
    return column


def _matrix(rng, n_rows, n_columns, dtypes):
    dtype = pick(rng, *dtypes)
    matrix = np.column_stack([_numbers(rng, n_rows, dtype) for _ in range(n_columns)])
    if matrix.dtype.kind == "f":
        matrix[np.column_stack([_missing_mask(rng, n_rows) for _ in range(n_columns)])] = np.nan
    return matrix


def random_table(rng, n_rows, takes_sparse):
    n_columns = pick(rng, 1, 2, 3, 5, 9, 17)
    form = pick(rng, "numpy", "pandas", "polars", "sparse" if takes_sparse else "pandas")
    if form == "numpy":
        matrix = _matrix(rng, n_rows, n_columns, ["f8", "f8", "f4", "f2", ">f8", "?", pick(rng, *WHOLE)])
        return pick(rng, matrix, np.asfortranarray(matrix), matrix[::-1, ::-1], matrix.astype(object))
    if form == "sparse":
        matrix = _matrix(rng, n_rows, n_columns, ["f8", "f8", "f4", "?", pick(rng, *WHOLE)])
        matrix[rng.random(matrix.shape) < 0.6] = 0
        return pick(rng, sparse.csr_array, sparse.csc_array, sparse.csr_matrix, sparse.lil_array)(matrix)
    convert, frame = (_for_pandas, pd.DataFrame) if form == "pandas" else (_for_polars, pl.DataFrame)
    return frame(
        {f"c{i}": convert(rng, _cells(rng, n_rows), _missing_mask(rng, n_rows)) for i in range(n_columns)}
    )


def _classes(rng, n_rows):
    n_classes = pick(rng, 1, 2, 2, 2, 3, 3, 9)
    codes = rng.choice(n_classes, n_rows, p=rng.dirichlet(np.ones(n_classes)))
    return pick(rng, codes, codes > 0, codes * 7.0 - 7, np.array(WORDS)[codes], codes.astype("M8[D]"))


def _amounts(rng, n_rows, are_counts):
    normal, counts = rng.normal(size=n_rows), rng.poisson(2, n_rows)
    amounts = pick(rng, normal, normal, counts, np.full(n_rows, 3), normal + 1e15, np.exp(10 * normal))
    return (np.abs(amounts) if are_counts else amounts) * pick(rng, 1, 1, 1, 1e-250, 1e250)


def _target(rng, n_rows, model):
    names = {value for value in model.get_params().values() if isinstance(value, str)}
    are_counts = bool(names & {"poisson", "tweedie"})
    if isinstance(model, bagwood.RandomSurvivalForest):
        events = rng.random(n_rows) < pick(rng, 0.05, 0.6, 1)
        return pd.DataFrame({"time": _amounts(rng, n_rows, are_counts=True), "event": events})
    task = model.estimator if isinstance(model, SelectorMixin) else model
    columns = [_classes(rng, n_rows) if is_classifier(task) else _amounts(rng, n_rows, are_counts)]
    if get_tags(model).target_tags.multi_output and rng.random() < 0.15:
        return np.column_stack([*columns, rng.permutation(columns[0])])
    return columns[0]


def _weights(rng, n_rows):
    counts, spread = rng.integers(4, size=n_rows), rng.exponential(size=n_rows)
    return pick(rng, counts, spread, spread**30, spread * 1e-200, spread * 1e200, rng.random(n_rows) < 0.2)


def _member(rng, classify):
    names = (
        ["DecisionTreeClassifier", "C45Classifier", "ID3Classifier"]
        if classify
        else ["DecisionTreeRegressor"]
    )
    return random_model(rng, getattr(bagwood, pick(rng, names[0], *names)))


_VALUES = {
    "bootstrap": [False, True],
    "bootstrap_features": [True],
    "ccp_alpha": [0.001, 0.1, 1e9],
    "class_weight": ["balanced"],
    "confidence": [0.001, 0.5],
    "contamination": [0.001, 0.5],
    "drop_fraction": [0.5, 1.0],
    "early_stopping": [True, False],
    "feature_sampling": ["tree"],
    "l2_regularization": [1.0, 1e30],
    "learning_rate": [1e-9, 1.0, 5.0],
    "max_bins": [2, 16, 1000],
    "max_depth": [1, 3, 2**40],
    "max_features": [None, "sqrt", "log2", "third", 1, 100, 0.01, 0.5],
    "max_leaf_nodes": [None, 2, 7, 2**40],
    "max_samples": [1, 0.01, 0.5, 1.0],
    "min_cases": [1, 20],
    "min_features": [2, 100],
    "min_impurity_decrease": [0.001, 1e9],
    "min_samples_leaf": [1, 1, 3, 0.2, 2**40],
    "min_samples_split": [10, 0.5, 1.0],
    "min_weight_fraction_leaf": [0.05, 0.5],
    "n_iter_no_change": [1],
    "oob_score": [False],
    "prune": [False],
    "rule": ["1se"],
    "splitter": ["random"],
    "subsample": [0.01, 0.5],
    "validation_fraction": [0.5, 1],
    "voting": ["soft", "hard"],
    "weighting": ["oob"],
}


def _own_values(rng, model):
    """The arguments whose values depend on the kind of model."""
    name, classify = type(model).__name__, is_classifier(model)
    if name.startswith("AdaBoost"):
        tree = bagwood.DecisionTreeClassifier if classify else bagwood.DecisionTreeRegressor
        return {"estimator": [random_model(rng, tree)], "loss": ["square", "exponential"]}
    if name.startswith("Bagging"):
        return {"estimator": [_member(rng, classify), [_member(rng, classify), _member(rng, classify)]]}
    if name == "GradientBoostingRegressor":
        return {"loss": ["absolute_error", "quantile", "poisson", "huber", "tweedie"]}
    return {"criterion": ["entropy", "gain_ratio"] if classify else ["poisson"]}


def random_model(rng, model_class):
    model = model_class(random_state=int(rng.integers(2**63)))
    names, chance_of_change = model.get_params(deep=False), pick(rng, 0.1, 0.3, 0.5)
    values = _VALUES | _own_values(rng, model)
    chosen = {
        name: pick(rng, *values[name]) for name in names if name in values and rng.random() < chance_of_change
    }
    always = {"n_estimators": pick(rng, 1, 3, 12, 33), "max_iter": 2, "cv": pick(rng, None, 2)}
    if chosen.get("loss") == "quantile":
        always["quantile"] = pick(rng, 0.01, 0.5, 0.9)
    if model_class is bagwood.BorutaSelector:
        always["max_iter"] = 10
    if isinstance(model, SelectorMixin):
        forest = pick(rng, bagwood.RandomForestClassifier, bagwood.ExtraTreesRegressor)
        always["estimator"] = forest(12, random_state=0)
    if "param_grid" in names and rng.random() < 0.8:
        always["param_grid"] = {"min_samples_leaf": [1, 5], "splitter": [pick(rng, "best", "random")]}
    return model.set_params(**{name: value for name, value in (chosen | always).items() if name in names})


class Case(NamedTuple):
    model: object
    X: object
    y: object
    extras: dict  # weights and groups
    later: object  # the training rows and some others, which may hold new levels


def random_case(model_class, seed):
    rng = np.random.default_rng([seed, *model_class.__name__.encode()])
    model, n_rows = random_model(rng, model_class), pick(rng, 1, 2, 7, 31, 64, 65, 130, 257, 700)
    later = random_table(rng, n_rows + 9, get_tags(model).input_tags.sparse)
    if hasattr(model, "categorical_features") and not sparse.issparse(later) and rng.random() < 0.15:
        model.categorical_features = [int(rng.integers(later.shape[1]))]
    extras = {}
    if has_fit_parameter(model, "sample_weight") and rng.random() < 0.4:
        extras["sample_weight"] = _weights(rng, n_rows)
    if has_fit_parameter(model, "groups") and rng.random() < 0.25:
        extras["groups"] = rng.integers(pick(rng, 1, 3, 20, n_rows), size=n_rows)
    is_supervised = get_tags(model).target_tags.required
    return Case(model, later[:n_rows], _target(rng, n_rows, model) if is_supervised else None, extras, later)
