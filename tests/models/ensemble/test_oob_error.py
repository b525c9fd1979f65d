import numpy as np
import polars as pl
import pytest
from samples import answers, as_classes, mixed, numbers, oob_mask, small
from sklearn.metrics import r2_score, recall_score, roc_auc_score

from bagwood import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from bagwood.models.access import fit_table, read_for
from bagwood.models.executor import Executor


def test_classes_equal_a_slow_twin():
    frame, y = mixed()
    labels, weights = as_classes(y, 3), np.random.default_rng(0).uniform(1, 2, 300)
    forest = small(RandomForestClassifier, min_samples_leaf=3).fit(frame, labels, weights)
    votes, out = np.array([answers(tree, frame) for tree in forest.estimators_]), oob_mask(forest, 300)
    probabilities = (votes * out[:, :, None]).sum(axis=0) / out.sum(axis=0)[:, None]
    np.testing.assert_allclose(forest.oob_decision_function_, probabilities)
    assert forest.oob_error_ == pytest.approx(
        np.average(probabilities.argmax(axis=1) != labels, weights=weights)
    )
    assert forest.oob_score_ == 1 - forest.oob_error_


def test_numbers_equal_a_slow_twin():
    frame, y = mixed()
    y, weights = y + 1e6, np.random.default_rng(0).uniform(1, 2, 300)
    forest = small(ExtraTreesRegressor).fit(frame, y, weights, groups=np.arange(300) // 3)
    votes = np.where(oob_mask(forest, 300), [tree.predict(frame) for tree in forest.estimators_], np.nan)
    predictions = np.nanmean(votes, axis=0)
    np.testing.assert_allclose(forest.oob_prediction_, predictions, rtol=1e-14)
    assert forest.oob_error_ == pytest.approx(np.average((y - predictions) ** 2, weights=weights))
    assert forest.oob_score_ == pytest.approx(r2_score(y, predictions, sample_weight=weights))


def test_a_leaf_holds_the_mean_of_its_bag():
    X, y = numbers()
    forest = small(RandomForestRegressor, max_depth=2).fit(X, y)
    tree, rows = forest.estimators_[-1], forest.estimators_samples_[-1]
    leaves = tree.apply(X[rows])
    np.testing.assert_allclose(tree.predict(X[rows]), [y[rows][leaves == leaf].mean() for leaf in leaves])


@pytest.mark.parametrize("model_class", [RandomForestClassifier, RandomForestRegressor])
def test_rows_that_are_in_every_bag_are_counted_and_not_scored(model_class):
    X, y = numbers()
    y = as_classes(y)
    with pytest.warns(UserWarning, match="were in every bag") as caught:
        forest = small(model_class, n_estimators=3).fit(X, y)
    scored = oob_mask(forest, 300).any(axis=0)
    assert str(caught[0].message).startswith(f"{(~scored).sum()} of 300 rows")
    assert caught[0].filename == __file__
    predicted = (
        forest.oob_prediction_
        if model_class is RandomForestRegressor
        else forest.oob_decision_function_[:, 1]
    )
    np.testing.assert_array_equal(np.isnan(predicted), ~scored)
    predicted = predicted if model_class is RandomForestRegressor else predicted > 0.5
    assert forest.oob_error_ == pytest.approx(np.mean((predicted[scored] - y[scored]) ** 2))


def test_one_row_has_no_out_of_bag_error():
    with pytest.warns(UserWarning, match="1 of 1 rows"):
        assert np.isnan(RandomForestRegressor().fit([[1.0]], [2.0]).oob_error_)


def test_balanced_classes_raise_the_recall_of_a_rare_class_and_leave_its_bags_alone():
    rng = np.random.default_rng(0)
    y = np.arange(5000) < 50
    X = rng.normal(size=(5000, 4)) + y[:, None]
    plain, balanced = (
        RandomForestClassifier(class_weight=weight, random_state=0).fit(X, y) for weight in (None, "balanced")
    )
    recalls = [recall_score(y, forest.oob_decision_function_.argmax(axis=1)) for forest in (plain, balanced)]
    assert recalls[1] > recalls[0] + 0.4
    np.testing.assert_allclose(oob_mask(balanced, 5000)[:, y].mean(axis=0), 0.37, atol=0.1)


def test_many_thin_levels_do_not_leak_the_target():
    rng = np.random.default_rng(0)
    X, y = np.char.add("n", rng.integers(1500, size=(6000, 3)).astype(str)), rng.random(6000) < 0.2
    assert (
        0.47 < roc_auc_score(y, small(RandomForestClassifier).fit(X, y).oob_decision_function_[:, 1]) < 0.53
    )


def test_shuffled_labels_on_amazon_access_look_like_chance(data_folder):
    table = pl.read_parquet(data_folder / "amazon_access.parquet").cast({pl.String: pl.Categorical})
    y = table["target"].shuffle(0)
    forest = small(RandomForestClassifier, n_estimators=100).fit(table.drop("target"), y)
    assert 0.47 < roc_auc_score(y, forest.oob_decision_function_[:, 1]) < 0.53


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_votes_noted_tree_by_tree_have_the_bits_of_one_pass(n_classes):
    X, y = numbers()
    model_class = RandomForestClassifier if n_classes else RandomForestRegressor
    y, model = as_classes(y, n_classes) if n_classes else y, small(model_class, min_samples_leaf=4)
    table = read_for(model, X, y, None, None)
    whole = fit_table(model, table).out_of_bag
    noted = fit_table(model, table, executor=Executor(is_remote=True)).out_of_bag
    np.testing.assert_equal(vars(noted), vars(whole))
