import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from samples import CLASSIFIERS, REGRESSORS, answers, as_classes, mixed, numbers, small, target_for
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from slow_shapley import expected_prediction, shapley

import bagwood
from bagwood.tables.schema import align
from bagwood.trees.explain import shap_runner
from bagwood.trees.format.leaves import leaf_vector
from bagwood.trees.format.trees import count_trees, slice_trees


def totals(result):
    return result.values.sum(axis=1) + result.base_values


def brute_force(model, row):
    trees = [slice_trees(model._fitted.trees, i, i + 1) for i in range(count_trees(model._fitted.trees))]

    def prediction(tree, known):
        def of_leaf(value):
            return leaf_vector(tree, value) if is_classifier(model) else value

        return expected_prediction(tree.nodes, tree.positions[0], of_leaf, row, known)[1]

    return shapley(lambda known: np.mean([prediction(tree, known) for tree in trees], axis=0), len(row))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("max_depth", [1, 2, 3, None])
def test_values_are_those_of_the_definition(n_classes, max_depth):
    X, y = mixed(40)
    kind = bagwood.RandomForestClassifier if n_classes else bagwood.RandomForestRegressor
    forest = kind(2, max_depth=max_depth, max_features=2, oob_score=False, random_state=0)
    forest.fit(X, as_classes(y, n_classes) if n_classes else y, np.linspace(1, 3, 40))
    rows = mixed(4, seed=1)[0]
    rows.loc[0, "colour"], rows.loc[1, "size"], rows.loc[2, "size"] = "new", np.nan, np.inf
    result = bagwood.shap_values(forest, rows)
    for row, values, base in zip(
        align(forest.schema_, rows, "forest", 1), result.values, result.base_values, strict=True
    ):
        expected, expected_base = brute_force(forest, row)
        np.testing.assert_allclose(values, expected, atol=1e-13)
        np.testing.assert_allclose(base, expected_base, atol=1e-13)


def test_a_conjunction_is_shared_equally():
    X = np.array([[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]], np.float32)
    result = bagwood.shap_values(bagwood.DecisionTreeRegressor().fit(X, [0, 0, 0, 80]), X[3:])
    np.testing.assert_allclose([*result.values[0], *result.base_values], [30, 30, 0, 20])


@pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)
def test_values_add_up_to_the_prediction(kind):
    X, y = mixed(150)
    model = small(kind, min_samples_leaf=3).fit(X, target_for(kind, y))
    result, expected = bagwood.shap_values(model, X[X.columns[::-1]]), answers(model, X)
    assert result.values.shape == (150, 6, *expected.shape[1:])
    assert result.base_values.shape == expected.shape
    np.testing.assert_allclose(totals(result), expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_hard_votes_add_up_before_the_class_weights(n_classes):
    X, y = numbers(120)
    forest = small(bagwood.RandomForestClassifier, voting="hard", min_samples_leaf=9)
    plain = forest.fit(X, as_classes(y, n_classes)).predict_proba(X)
    forest.set_params(class_weight={0: 9}).fit(X, as_classes(y, n_classes))
    result = bagwood.shap_values(forest, X)
    np.testing.assert_allclose(totals(result), plain, atol=1e-12)
    assert (result.predicted == forest.predict(X)).all()


@pytest.mark.parametrize("kind", [bagwood.TunedForestClassifier, bagwood.TunedForestRegressor])
def test_a_tuned_forest_is_explained_before_its_recalibration(kind):
    X, y = numbers(100)
    tuned = small(kind, param_grid={"min_samples_leaf": [5]}).fit(X, target_for(kind, y))
    np.testing.assert_allclose(totals(bagwood.shap_values(tuned, X)), answers(tuned.forest_, X), atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("depths", [[4], [2, 5]])
@pytest.mark.parametrize("arguments", [{"voting": "hard"}, {"voting": "soft", "weighting": "oob"}])
def test_a_bag_of_cart_trees_adds_up(n_classes, depths, arguments):
    X, y = mixed(120)
    if n_classes:
        members = [bagwood.DecisionTreeClassifier(max_depth=depth) for depth in depths]
        bag, y = bagwood.BaggingClassifier(members, 30, **arguments), as_classes(y, n_classes)
    else:
        members = [bagwood.DecisionTreeRegressor(max_depth=depth) for depth in depths]
        bag = bagwood.BaggingRegressor(members, 30, weighting=arguments.get("weighting", "uniform"))
    bag.set_params(max_features=4, random_state=0).fit(X, y)
    np.testing.assert_allclose(totals(bagwood.shap_values(bag, X)), answers(bag, X), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_boosted_classes_add_up_to_the_raw_score(n_classes):
    X, y = mixed()
    model = small(bagwood.GradientBoostingClassifier, subsample=0.7).fit(X, as_classes(y, n_classes))
    np.testing.assert_allclose(totals(bagwood.shap_values(model, X)), model.decision_function(X), atol=1e-12)


@pytest.mark.parametrize(("loss", "link"), [("squared_error", np.positive), ("poisson", np.log)])
def test_boosted_numbers_add_up_to_the_raw_score(loss, link):
    X, y = mixed()
    model = small(bagwood.GradientBoostingRegressor, loss=loss).fit(X, 1000 * np.abs(y))
    result, scores = bagwood.shap_values(model, X), link(model.predict(X))
    np.testing.assert_allclose(totals(result), scores, rtol=1e-10)
    np.testing.assert_allclose(result.base_values, scores.mean())


@pytest.mark.parametrize("X", [np.eye(160), np.eye(160)[:, :80] - np.eye(160)[:, 80:]])
def test_depth_costs_no_precision(X):
    y = np.random.default_rng(0).permutation(160) ** 3.0
    tree = bagwood.DecisionTreeRegressor().fit(X, y)
    assert tree.get_depth() > 100
    rows = np.vstack([X, np.random.default_rng(1).integers(-1, 2, X.shape) * (np.arange(160) % 2)[:, None]])
    assert np.abs(totals(bagwood.shap_values(tree, rows)) - tree.predict(rows)).max() < 1e-12 * y.max()


def test_a_tree_of_one_leaf_has_only_a_base_value():
    X, _ = numbers(20)
    result = bagwood.shap_values(bagwood.DecisionTreeRegressor().fit(X, np.full(20, 3.0)), X)
    assert not result.values.any()
    assert (result.base_values == 3).all()


@pytest.mark.parametrize("power", [-900, 1000])
def test_units_do_not_matter(power):
    X, y = numbers(60)
    plain, scaled = (
        bagwood.shap_values(small(bagwood.RandomForestRegressor).fit(X, y * scale), X).values
        for scale in (1, 2.0**power)
    )
    assert (plain * 2.0**power == scaled).all()


def test_the_bits_depend_on_neither_threads_nor_neighbours(monkeypatch):
    monkeypatch.setattr(shap_runner, "_NODES_IN_A_GROUP", 1000)
    X, y = numbers(200)
    forest = small(bagwood.RandomForestRegressor, n_jobs=1).fit(X, y)
    expected = bagwood.shap_values(forest, X).values
    monkeypatch.setattr(shap_runner, "_WAVE_BYTES", 1)
    for n_jobs, rows in (2, slice(None)), (7, slice(3, 140)), (2, slice(77, 78)):
        assert (bagwood.shap_values(forest.set_params(n_jobs=n_jobs), X[rows]).values == expected[rows]).all()


@pytest.mark.parametrize("n_classes", [2, 40])
def test_a_row_alone_gets_the_bits_that_it_gets_among_others(n_classes):
    X, y = numbers(600, 30)
    forest = small(bagwood.RandomForestClassifier, min_samples_leaf=2).fit(X, as_classes(y, n_classes))
    together = bagwood.shap_values(forest, X[:11])
    np.testing.assert_allclose(totals(together), forest.predict_proba(X[:11]), atol=1e-13)
    for rows in slice(0, 1), slice(1, 4), slice(9, 10):
        assert (bagwood.shap_values(forest, X[rows]).values == together.values[rows]).all()


def test_what_is_prepared_lasts_as_long_as_the_fit():
    X, y = numbers(60)
    forest = small(bagwood.RandomForestRegressor)
    for target in y, -y, y + 1:
        result = bagwood.shap_values(forest.fit(X, target), X[:1])
        np.testing.assert_allclose(totals(result), forest.predict(X[:1]))
    nodes = weakref.ref(forest._fitted.trees.nodes)
    del forest
    gc.collect()
    assert nodes() is None


def test_values_beyond_any_memory_are_refused_at_once():
    X, y = numbers(40, 4096)
    tree = bagwood.DecisionTreeRegressor().fit(X, y)
    with pytest.raises(MemoryError, match="Explain a sample of the rows"):
        bagwood.shap_values(tree, np.broadcast_to(X[0], (2**42, 4096)))


def test_reasons_are_the_largest_values_with_their_signs():
    X = pd.DataFrame({"small": [0, 0, 1, 1], "none": 0, "large": [0, 1, 0, 1]})
    result = bagwood.shap_values(bagwood.DecisionTreeRegressor().fit(X, 2 * X.small - 10 * X.large), X)
    names, values = result.reasons(2)
    assert names.tolist() == [["large", "small"]] * 4
    np.testing.assert_allclose(values, [[5, -1], [-5, -1], [5, 1], [-5, 1]])
    assert result.reasons(9).features.shape == (4, 3)
    assert result.to_dict()["feature"] == ["large", "small", "none"]
    assert "large" in repr(result)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", [bagwood.RandomForestClassifier, bagwood.GradientBoostingClassifier])
def test_reasons_speak_for_the_predicted_class(kind, n_classes):
    X, _ = numbers(300)
    names, values = bagwood.shap_values(small(kind).fit(X, as_classes(X[:, 3], n_classes)), X).reasons(1)
    assert (names == "x3").mean() > 0.95
    assert (values > 0).mean() > 0.95


def test_other_models_are_refused_by_name():
    X, y = numbers(50)
    for model in (
        bagwood.C45Classifier(),
        bagwood.AdaBoostClassifier(n_estimators=2),
        bagwood.BaggingClassifier(bagwood.C45Classifier(), 2, oob_score=False),
    ):
        with pytest.raises(ValueError, match=f"cannot explain this {type(model).__name__}"):
            bagwood.shap_values(model.fit(X, as_classes(y)), X)
    with pytest.raises(TypeError, match="not a LinearRegression"):
        bagwood.shap_values(LinearRegression().fit(X, y), X)
    with pytest.raises(ValueError, match="Pass its estimator_"):
        bagwood.shap_values(bagwood.OOBFeatureSelector(), X)
    with pytest.raises(NotFittedError):
        bagwood.shap_values(bagwood.RandomForestRegressor(), X)


def tick_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_row_is_drawn_from_its_base_value_to_its_prediction():
    X, y = mixed()
    X = X.rename(columns={"size": r"$\size$"})
    forest = small(bagwood.RandomForestRegressor).fit(X, y)
    result = bagwood.shap_values(forest, X)
    ax = result.plot_row(2, max_features=4)
    ax.figure.canvas.draw()
    assert {"colour = missing or new", "when = 2020-02-28"} <= set(tick_labels(ax))
    assert f"colour = {X.colour[0]}" in tick_labels(result.plot_row(0))
    assert tick_labels(ax)[4:] == ["2 more"]
    assert ax.patches[0].get_x() + ax.patches[0].get_width() == pytest.approx(forest.predict(X)[2])
    assert ax.patches[-1].get_x() == pytest.approx(result.base_values[2])
    ax = result.plot(max_features=3)
    ax.figure.canvas.draw()
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 3 * len(X)


def test_charts_of_classes_and_their_errors():
    X, y = mixed()
    result = bagwood.shap_values(small(bagwood.RandomForestClassifier).fit(X, as_classes(y, 3) + 10), X[:1])
    assert len(result.plot().patches) == 6
    assert result.plot(of_class=11).get_xlabel().endswith("probability of 11")
    assert result.plot_row(of_class=12).get_xlabel() == "Probability of 12"
    assert result.plot_row().get_xlabel() == f"Probability of {10 + result.predicted[0]}"
    with pytest.raises(ValueError, match="not one of the classes"):
        result.plot(of_class=1)
    with pytest.raises(ValueError, match="row must be a position from 0 to 0"):
        result.plot_row(1)
    with pytest.raises(ValueError, match="k must be"):
        result.reasons(0)
