import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_files import load_with_array, load_with_header
from samples import CLASSIFIERS, REGRESSORS, answers, as_classes, mixed, numbers, oob_mask, small, target_for
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import bagwood


def two_outputs(model_class, y):
    return np.column_stack([target_for(model_class, y, 3), target_for(model_class, -np.sin(y), 3)])


@pytest.mark.parametrize("model_class", [*CLASSIFIERS, *REGRESSORS, bagwood.BaggingRegressor])
def test_any_threads_and_a_file_give_the_same_bits(model_class, tmp_path):
    frame, y = mixed(1500)
    y = two_outputs(model_class, y)
    model = small(model_class, n_jobs=1).fit(frame, y)
    assert model.n_outputs_ == 2
    assert np.mean(np.abs(model.predict(frame) - y)) < 0.2
    bagwood.save(small(model_class, n_jobs=3).fit(frame, y), tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    np.testing.assert_array_equal(answers(loaded, frame), answers(model, frame))
    for name in "oob_error_", "oob_prediction_", "oob_decision_function_":
        np.testing.assert_array_equal(getattr(loaded, name, 0), getattr(model, name, 0))


@pytest.mark.parametrize(
    "model",
    [
        small(bagwood.RandomForestRegressor, max_leaf_nodes=30),
        small(bagwood.BaggingRegressor),
        small(bagwood.BaggingRegressor, bootstrap_features=True),
        small(bagwood.BaggingRegressor, estimator=Ridge()),
    ],
)
def test_numbers_are_scored_by_the_members_that_did_not_learn_them(model):
    X, y = numbers()
    y = np.column_stack([y, 1000 * X[:, 2], np.zeros(300)])
    is_out = oob_mask(model.fit(X, y), 300)[:, :, None]
    expected = (is_out * [member.predict(X) for member in model]).sum(axis=0) / is_out.sum(axis=0)
    np.testing.assert_allclose(model.oob_prediction_, expected, atol=1e-9)
    assert model.oob_score_ == pytest.approx(r2_score(y, expected))
    assert model.oob_error_ == pytest.approx(np.mean((y - expected) ** 2))


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_each_output_keeps_its_own_labels(frame_class):
    X, y = numbers()
    labels = frame_class({"side": np.where(y > 0, "up", "down"), "size": as_classes(X[:, 0], 3) * 10})
    forest = small(bagwood.RandomForestClassifier).fit(X, labels)
    assert forest.n_classes_ == [2, 3]
    assert forest.predict(X)[:, 0].tolist() == list(labels["side"])
    assert forest.predict(X)[:, 1].tolist() == list(labels["size"])
    chosen = forest.oob_decision_function_.argmax(axis=1)
    right = (forest.classes_[0][chosen[:, 0]] == np.array(labels["side"])) & (
        chosen[:, 1] * 10 == np.array(labels["size"])
    )
    assert forest.oob_score_ == pytest.approx(right.mean())
    assert "classes: up, 20" in forest[0].export_text()


def test_class_weights_act_on_their_own_output():
    X, y = numbers()
    y, weights = two_outputs(bagwood.RandomForestClassifier, y), [{0: 5}, {}]
    plain, weighted = (
        small(bagwood.RandomForestClassifier, class_weight=given).fit(X, y).predict_proba(X)
        for given in (None, weights)
    )
    expected = plain[0] * [5, 1, 1]
    np.testing.assert_allclose(weighted, [expected / expected.sum(axis=1, keepdims=True), plain[1]])
    tree = small(bagwood.DecisionTreeClassifier, max_depth=2)
    expected = tree.fit(X, y, np.where(y[:, 0] == 0, 5, 1)).predict_proba(X)
    np.testing.assert_allclose(tree.set_params(class_weight=weights).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**1015])
def test_units_do_not_matter(scale):
    X, y = numbers()
    y, forest = np.column_stack([y, X[:, 2]]), small(bagwood.RandomForestRegressor)
    np.testing.assert_array_equal(forest.fit(X, y).predict(X) * scale, forest.fit(X, y * scale).predict(X))


@pytest.mark.parametrize(
    "ask",
    [
        bagwood.oob_evaluation,
        bagwood.oob_importance,
        lambda model, X, y: bagwood.write_report(model, X, y, os.devnull),
        lambda model, X, _: model.predict_interval(X),
        lambda model, X, _: bagwood.shap_values(model, X),
        lambda model, X, _: bagwood.partial_dependence(model, X, [0]),
        lambda model, X, _: bagwood.interactions(model, X),
        lambda model, X, _: bagwood.proximity(model, X),
    ],
)
def test_what_needs_one_output_says_so(ask):
    X, y = numbers()
    y = np.column_stack([y, y])
    with pytest.raises(ValueError, match="has several outputs"):
        ask(small(bagwood.RandomForestRegressor).fit(X, y), X, y)


@pytest.mark.parametrize(
    "model",
    [
        bagwood.RandomForestClassifier(voting="hard"),
        bagwood.BaggingRegressor(weighting="oob"),
        bagwood.BaggingClassifier(),
        bagwood.AdaBoostRegressor(),
        bagwood.TunedForestRegressor(),
        bagwood.QuantileForestRegressor(),
        bagwood.GradientBoostingRegressor(),
        bagwood.OOBFeatureSelector(bagwood.RandomForestRegressor()),
    ],
)
def test_a_fit_that_needs_one_output_says_so(model):
    X, _ = numbers()
    with pytest.raises(ValueError, match=r"needs one output|must be one column"):
        model.fit(X, X[:, :2] > 0)


@pytest.mark.parametrize("fault", [{"count": 1}, {"count": 2.0}, {"unit": 0}, {"classes": [None, None]}])
def test_a_file_with_wrong_outputs_is_refused(fault, tmp_path):
    X, _ = numbers()
    tree = bagwood.DecisionTreeRegressor().fit(X, X[:, :2])
    with pytest.raises(ValueError, match=r"outputs (is|are) wrong|classes do not fit"):
        load_with_header(tree, tmp_path, fault, within="outputs")


def test_a_file_whose_leaves_name_a_column_that_is_not_there_is_refused(tmp_path):
    X, _ = numbers()
    tree = bagwood.DecisionTreeRegressor().fit(X, X[:, :2])
    with pytest.raises(ValueError, match="do not form trees"):
        load_with_array(tree, tmp_path, "mixtures", lambda vectors: np.r_[vectors[0], -1, vectors[2:]])
