import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import mixed, numbers, small
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from bagwood import DecisionTreeRegressor, OOBFeatureSelector, RandomForestClassifier, RandomForestRegressor
from bagwood.models.folds import make_folds
from bagwood.models.tree import cart
from bagwood.tables.training.table import read_training_table

X, Y = numbers(200, 12)


def selector(**arguments):
    return OOBFeatureSelector(**{"estimator": small(RandomForestRegressor), "cv": None, **arguments})


def test_friedmans_five_columns_are_found_among_200():
    kept = np.flatnonzero(
        selector(estimator=small(RandomForestRegressor, n_estimators=60))
        .fit(*make_friedman1(1000, 200, noise=1, random_state=0))
        .support_
    )
    assert kept[:5].tolist() == [0, 1, 2, 3, 4]
    assert len(kept) <= 7


def test_on_noise_the_nested_error_is_honest_and_the_winners_own_is_not():
    errors = []
    for seed in range(5):
        noise = np.random.default_rng(seed).normal(size=(60, 2000))
        found = OOBFeatureSelector(small(RandomForestClassifier, n_estimators=100), drop_fraction=0.5).fit(
            noise, np.arange(60) % 2
        )
        errors.append([min(found.path_["oob_error"]), found.nested_error_])
    own, nested = np.mean(errors, axis=0)
    assert own < 0.3
    assert nested > 0.35


@pytest.mark.parametrize(
    ("arguments", "sizes"),
    [
        ({}, [12, 10, 8, 7, 6, 5, 4, 3, 2, 1]),
        ({"drop_fraction": 0.5, "min_features": 4}, [12, 6, 4]),
        ({"min_features": 99}, [12]),
    ],
)
def test_the_path_shrinks_as_asked(arguments, sizes):
    path = selector(**arguments).fit(X, Y).path_
    assert path["n_features"] == list(map(len, path["features"])) == sizes
    assert all(
        set(later) < set(earlier)
        for earlier, later in zip(path["features"], path["features"][1:], strict=False)
    )
    assert pl.DataFrame(path).shape == pd.DataFrame(path).shape


def test_each_round_equals_a_forest_on_those_columns_alone():
    frame, y = mixed()
    found = selector().fit(frame, y)
    assert found.path_["oob_loss"] == pytest.approx(found.path_["oob_error"])
    for names, error in zip(found.path_["features"], found.path_["oob_error"], strict=True):
        assert small(RandomForestRegressor).fit(frame[names], y).oob_error_ == error
    assert found.estimator_.oob_error_ == min(found.path_["oob_error"])


def test_the_rules():
    y = X[:, :8] @ 0.75 ** np.arange(8) + np.random.default_rng(3).normal(size=200)
    lowest, simplest = (selector(rule=rule).fit(X, y) for rule in ("min", "1se"))
    path = pd.DataFrame(lowest.path_)
    best = path.loc[path["oob_error"].idxmin()]
    assert lowest.support_.sum() == best["n_features"]
    assert (
        simplest.support_.sum()
        == path["n_features"][path["oob_error"] <= best["oob_error"] + best["standard_error"]].min()
        < best["n_features"]
    )


def test_classes_are_chosen_by_the_brier_score_or_by_the_error():
    y = Y + np.random.default_rng(3).normal(scale=2, size=200) > 0
    for scoring, key in ("loss", "oob_loss"), ("error", "oob_error"):
        found = selector(estimator=small(RandomForestClassifier), scoring=scoring).fit(X, y)
        kept = found.path_["n_features"].index(found.support_.sum())
        assert found.path_[key][kept] == min(found.path_[key])
        misses = found.estimator_.oob_decision_function_ - np.c_[~y, y]
        assert found.path_["oob_loss"][kept] == pytest.approx((misses**2).sum(axis=1).mean())


def test_a_tie_goes_to_the_smaller_subset():
    assert OOBFeatureSelector(cv=None, random_state=0).fit(
        np.sign(X), X[:, 3] > 0
    ).get_feature_names_out().tolist() == ["x3"]


def test_the_nested_error_equals_whole_selections_on_the_folds():
    folds = KFold(3)
    found, kept, errors = selector(cv=folds, drop_fraction=0.5).fit(X, Y), [], []
    for training, held_out in folds.split(X):
        inner = selector(drop_fraction=0.5).fit(X[training], Y[training])
        kept.append(inner.support_)
        errors.extend((inner.estimator_.predict(inner.transform(X[held_out])) - Y[held_out]) ** 2)
    assert found.nested_error_ == pytest.approx(np.mean(errors))
    np.testing.assert_array_equal(found.stability_, np.mean(kept, axis=0))
    assert found.plot().lines[-1].get_ydata()[0] == np.sqrt(found.nested_error_)


def test_the_table_is_ranked_once_for_the_search(monkeypatch):
    shapes, rank = [], cart.rank_columns
    monkeypatch.setattr(
        cart, "rank_columns", lambda values, *rest: shapes.append(values.shape) or rank(values, *rest)
    )
    assert selector(cv=3).fit(X, Y).support_.sum() == 2
    assert shapes[:2] == [(200, 12), (200, 2)]
    assert set(shapes[2:]) <= {(200, 1)}  # the check for a leak


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_frame_is_passed_on_with_its_types(form):
    frame, y = mixed(600)
    frame["colour"] = frame["colour"].astype("category")
    pipeline = make_pipeline(selector(rule="1se"), small(RandomForestRegressor)).fit(form(frame), y)
    assert pipeline[0].get_feature_names_out().tolist() == ["size", "colour", "when"]
    assert (
        pipeline[0]
        .transform(form(frame.iloc[:, ::-1].drop(columns="wait")))
        .equals(form(frame[["size", "colour", "when"]]))
    )
    assert pipeline[1].schema_.kinds == ["number", "category", "date"]


def test_folds_keep_groups_whole_and_stratify_the_classes():
    groups = np.arange(120) // 3
    table = read_training_table(
        np.ones((120, 1)), groups < 8, None, groups, classify=True, categorical_features=None
    )
    folds = make_folds(table, 4, 0)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(120))
    for training, held_out in folds:
        assert not set(groups[training]) & set(groups[held_out])
        assert table.target[held_out].sum() == 6


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("estimator", DecisionTreeRegressor()),
        ("estimator", RandomForestRegressor(bootstrap=False)),
        ("drop_fraction", 0.0),
        ("min_features", 0),
        ("cv", 1),
        ("cv", 999),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        selector(**{name: value}).fit(X, Y)
