import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import answers, as_classes, mixed, numbers, small, target_for
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bagwood
from bagwood.analysis.explain import grid_predictions, partial_dependence
from bagwood.workflows.assess import assess
from bagwood.workflows.report_plots import highlight

MODELS = [
    small(bagwood.RandomForestRegressor),
    small(bagwood.RandomForestClassifier, class_weight={0: 3}, min_samples_leaf=4),
    small(bagwood.ExtraTreesClassifier, voting="hard", min_samples_leaf=4),
    small(bagwood.DecisionTreeRegressor),
    small(bagwood.TunedForestClassifier, param_grid={"min_samples_leaf": [5]}),
    small(bagwood.TunedForestRegressor, param_grid={"min_samples_leaf": [5]}),
    small(bagwood.AdaBoostClassifier),
    small(bagwood.AdaBoostRegressor),
    small(bagwood.GradientBoostingClassifier),
    small(bagwood.GradientBoostingRegressor),
    bagwood.C45Classifier(),
    small(bagwood.BaggingClassifier, weighting="oob"),
    small(bagwood.BaggingClassifier, estimator=bagwood.C45Classifier(), n_estimators=3, oob_score=False),
]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_curves_are_the_predictions_for_altered_rows(model, n_classes):
    X, y = mixed(120)
    model.fit(X, target_for(type(model), y, n_classes))
    for name in "size", "colour", "when", "wait":
        result = bagwood.partial_dependence(model, X, name, grid_resolution=4)
        expected = np.stack([answers(model, X.assign(**{name: value})) for value in result.grid], axis=1)
        np.testing.assert_allclose(result.individual, expected, atol=1e-12)
        np.testing.assert_allclose(result.average, expected.mean(axis=0), atol=1e-12)
    result = bagwood.partial_dependence(model, X[X.columns[::-1]], ["colour", "size"], grid_resolution=3)
    for i, j in np.ndindex(3, 3):
        altered = X.assign(colour=result.grid[0][i], size=result.grid[1][j])
        np.testing.assert_allclose(result.individual[:, i, j], answers(model, altered), atol=1e-12)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
def test_an_isolation_forest_gives_scores_for_any_kind_of_table(convert, monkeypatch):
    monkeypatch.setattr(grid_predictions, "_CELLS_IN_A_BATCH", 200)
    X = mixed(60)[0][["size", "colour", "count"]].set_axis([5] * 60)
    forest = bagwood.IsolationForest(n_estimators=10, random_state=0).fit(X)
    result = bagwood.partial_dependence(forest, convert(X), 1)
    assert result.grid.tolist() == ["blue", "green", "grey", "red"]
    assert (result.individual[:, 2] == forest.score_samples(X.assign(colour="grey"))).all()


def test_members_of_another_library_get_the_table_as_it_came():
    X = mixed(80)[0][["count", "colour"]].fillna("red")
    member = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"])), LinearRegression())
    model = bagwood.AdaBoostRegressor(member, n_estimators=2, random_state=0).fit(X, X.colour.str.len() * 1.0)
    np.testing.assert_allclose(bagwood.partial_dependence(model, X, "colour").average, [4, 5, 4, 3])


def grid_of(column, **arguments):
    X = pd.DataFrame({"x": column})
    tree = bagwood.DecisionTreeRegressor(max_depth=1).fit(X, np.arange(len(X)))
    return bagwood.partial_dependence(tree, X, "x", **arguments).grid


def test_the_grid_suits_the_column():
    assert grid_of([3, np.nan, 1, np.inf, 3]).tolist() == [1, 3]
    assert grid_of(list("abbccd"), grid_resolution=2).tolist() == ["b", "c"]
    assert grid_of([*range(1, 1000), 1e9], grid_resolution=3).tolist() == [10, 500, 990]
    assert len(grid_of([0] * 20_000 + list(range(100)))) == 50
    days = pd.to_datetime(["2020-01-01", "2021-05-06"])
    assert (grid_of(days) == days).all()


def test_the_average_is_of_all_rows_when_only_some_curves_are_kept(monkeypatch):
    X, y = numbers(500)
    forest = small(bagwood.RandomForestRegressor, n_jobs=1).fit(X, y)
    whole = bagwood.partial_dependence(forest, X, "x0")
    assert (bagwood.partial_dependence(forest.set_params(n_jobs=7), X, [0]).average == whole.average).all()
    monkeypatch.setattr(partial_dependence, "_PREDICTIONS_KEPT", 50 * 30)
    monkeypatch.setattr(partial_dependence, "_PREDICTIONS_IN_A_BATCH", 50 * 70)
    part = bagwood.partial_dependence(forest, X, 0)
    assert len(part.rows) == 30
    assert (part.individual == whole.individual[part.rows]).all()
    np.testing.assert_allclose(part.average, whole.average)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("color", "no column 'color'. Did you mean 'colour'"),
        (6, "by position from 0 to 5"),
        (["size", "size"], "two different ones"),
        ([0, 1, 2], "one column or two"),
        ([], "one column or two"),
        ("count", "'count' holds no known, finite value"),
    ],
)
def test_a_wrong_feature_is_named(features, message):
    X, y = mixed(30)
    with pytest.raises(ValueError, match=message):
        bagwood.partial_dependence(
            bagwood.DecisionTreeRegressor().fit(X, y), X.assign(count=np.nan), features
        )


@pytest.mark.parametrize(
    ("features", "n_classes", "of_class", "label"),
    [
        ("when", 0, None, "Prediction"),
        ("colour", 2, None, "Probability of 1"),
        ("wait", 3, None, "Average probability"),
        ("size", 3, 0, "Probability of 0"),
        (["colour", "when"], 3, None, "when"),
    ],
)
def test_results_print_and_plot(features, n_classes, of_class, label):
    X, y = mixed(80)
    tree = bagwood.DecisionTreeClassifier() if n_classes else bagwood.DecisionTreeRegressor()
    result = bagwood.partial_dependence(
        tree.fit(X, as_classes(y, n_classes) if n_classes else y), X, features
    )
    ax = result.plot(of_class=of_class)
    ax.figure.canvas.draw()
    assert ax.get_ylabel() == label
    table = pl.DataFrame(result.to_dict())
    assert (table[:, len(result.features) :].to_numpy().ravel() == result.average.ravel()).all()
    assert result.features[0] in repr(result)


def test_friedmans_pair_stands_out_and_an_additive_target_has_none():
    X, y = make_friedman1(2000, noise=1, random_state=0)
    additive = y + 10 * (X[:, 0] + X[:, 1] - np.sin(np.pi * X[:, 0] * X[:, 1]))
    found, none = (
        bagwood.interactions(small(bagwood.RandomForestRegressor).fit(X, target), X, max_features=6)
        for target in (y, additive * y.std() / additive.std())
    )
    assert found.pairs[0].tolist() == ["x0", "x1"]
    assert len(found.pairs) == 15
    assert (np.diff(found.strength) <= 0).all()
    assert none.strength[0] < found.strength[0] / 3
    assert len(found.plot(max_pairs=4).patches) == 4
    assert "x0" in repr(found)


@pytest.mark.parametrize("scale", [1, 2.0**-700, 2.0**700])
def test_a_product_without_main_effects_has_its_known_strength(scale):
    X = np.array(list(np.ndindex(2, 2, 2, 2))) * 2.0 - 1
    tree = bagwood.DecisionTreeRegressor().fit(X, (3 * X[:, 1] * X[:, 3] + X[:, 0]) * scale)
    result = bagwood.interactions(tree, X, max_features=3)
    assert result.pairs[0].tolist() == ["x1", "x3"]
    np.testing.assert_allclose(result.strength / scale, [3, 0, 0], atol=1e-12)


def test_interactions_of_any_model_a_wide_table_and_a_narrow_one():
    X, _ = numbers(400, 12)
    y = (X[:, 4] > 0) & (X[:, 9] > 0)
    for model in bagwood.C45Classifier(), small(bagwood.RandomForestClassifier):
        assert bagwood.interactions(model.fit(X, y), X, max_features=2).pairs.tolist() == [["x4", "x9"]]
    strengths = [
        bagwood.interactions(model, X, max_features=2, n_rows=n_rows, random_state=seed).strength[0]
        for n_rows, seed in [(20, 0), (20, 0), (20, 1), (21, 0)]
    ]
    assert len(set(strengths)) == 3
    alone = bagwood.interactions(model.fit(X[:, :1], y), X[:, :1])
    assert alone.to_dict() == {"first": [], "second": [], "strength": []}


@pytest.mark.parametrize("predictions_kept", [1 << 25, 100])
def test_weights_count_as_repeated_rows(predictions_kept, monkeypatch):
    monkeypatch.setattr("bagwood.analysis.explain.partial_dependence._PREDICTIONS_KEPT", predictions_kept)
    X, y = numbers()
    counts, forest = np.arange(300) % 4, small(bagwood.RandomForestRegressor).fit(X, y)
    weighted = bagwood.partial_dependence(forest, X, 0, sample_weight=counts)
    repeated = bagwood.partial_dependence(forest, X.repeat(counts, axis=0), 0)
    np.testing.assert_allclose(weighted.grid, repeated.grid, atol=0.05)
    np.testing.assert_allclose(weighted.average, repeated.average, atol=0.05)


def test_the_report_weighs_rows_as_the_fit_did():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=4000), rng.random(4000) < 0.1]
    y, weights = np.where(X[:, 1], 1, -1) * X[:, 0], np.where(X[:, 1], 1000.0, 1.0)
    forest = bagwood.RandomForestRegressor(random_state=0).fit(X, y, weights)
    found = assess(forest, X, y)
    curves = highlight(forest, X, found.importance, found.table.weights).dependences
    (curve,) = (curve for curve in curves if curve.features[0] == "x0")
    assert np.polyfit(curve.grid, curve.average, 1)[0] == pytest.approx(1, abs=0.1)
