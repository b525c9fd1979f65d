import pickle

import numpy as np
import pandas as pd
import pytest
from samples import CLASSIFIERS, REGRESSORS, WEIGHTS_STEER_A_DRAW, answers, mixed, numbers, small, target_for
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import bagwood


def expected_failures(estimator):
    if type(estimator).__name__.startswith("DecisionTree"):
        return {}
    return WEIGHTS_STEER_A_DRAW


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [small(model_class) for model_class in CLASSIFIERS + REGRESSORS]
    + [
        small(bagwood.TunedForestClassifier, param_grid={"splitter": ["best", "random"]}),
        small(bagwood.TunedForestRegressor, param_grid={"min_samples_leaf": [1, 3]}),
        bagwood.OOBFeatureSelector(small(bagwood.RandomForestRegressor), drop_fraction=0.6, cv=2),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model_class", CLASSIFIERS + REGRESSORS)
def test_any_number_of_threads_gives_the_same_bits(model_class):
    frame, y = mixed(4000)
    weights, results = np.random.default_rng(0).uniform(1, 2, 4000), set()
    for n_jobs in 1, 2, 7:
        model = small(model_class, min_samples_leaf=2, n_jobs=n_jobs).fit(
            frame, target_for(model_class, y), weights
        )
        out_of_bag = [
            getattr(model, name, 0) for name in ("oob_error_", "oob_prediction_", "oob_decision_function_")
        ]
        results.add(
            b"".join(
                np.asarray(part).tobytes()
                for part in (answers(model, frame), model.feature_importances_, *out_of_bag)
            )
        )
    assert len(results) == 1


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    X, y = numbers()
    forest = small(bagwood.RandomForestRegressor)
    with pytest.raises(NotFittedError):
        forest.predict(X)
    before = forest.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="negative"):
        forest.fit(X[:, :2], y, sample_weight=y)
    np.testing.assert_array_equal(forest.predict(X), before)


def test_fit_and_predict_leave_their_inputs_alone():
    X, y = numbers()
    weights = np.arange(300.0)
    small(bagwood.RandomForestRegressor, n_estimators=200).fit(X, y, weights).predict(X)
    for given, original in zip((X, y, weights), (*numbers(), np.arange(300.0)), strict=True):
        np.testing.assert_array_equal(given, original)
        assert given.flags.writeable


def test_members_are_views_that_take_the_forests_tables():
    frame, y = mixed()
    forest = small(bagwood.RandomForestClassifier).fit(frame, np.where(y > 2, "high", "low"))
    trees = forest.estimators_
    assert np.shares_memory(trees[3]._fitted.trees.nodes, forest._fitted.trees.nodes)
    assert set(trees[-1].predict(frame)) == {"high", "low"}
    np.testing.assert_array_equal(
        np.transpose([tree.apply(frame) for tree in trees[2:5]]), forest.apply(frame)[:, 2:5]
    )
    np.testing.assert_allclose(
        np.mean([tree.feature_importances_ for tree in trees], axis=0), forest.feature_importances_
    )
    assert len(pickle.dumps(trees[0])) < len(pickle.dumps(forest)) / 10


def test_export_text_speaks_in_the_tables_own_words():
    frame = pd.DataFrame(
        {
            "colour": ["red", "red", "red", "blue", "\x1b[2J"],
            "when": pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-03", "2024-01-01", "2024-01-01"]),
        }
    )
    tree = bagwood.DecisionTreeClassifier(random_state=0).fit(frame, ["b", "b", "c", "a", "a"])
    assert tree.export_text() == (
        "|--- colour in {red} or missing\n"
        "|   |--- when <= 2024-01-02 or missing\n"
        "|   |   |--- class: b\n"
        "|   |--- when > 2024-01-02\n"
        "|   |   |--- class: c\n"
        "|--- colour in {\\x1b[2J, blue}\n"
        "|   |--- class: a\n"
    )
    assert tree.export_text(max_depth=1).splitlines()[1] == "|   |--- ..."


def test_export_text_of_gaps_and_numbers():
    tree = bagwood.DecisionTreeRegressor().fit([[1.0], [2.0], [np.nan]], [0.5, 0.5, 9])
    assert (
        tree.export_text()
        == "|--- x0 is present\n|   |--- value: 0.5\n|--- x0 is missing\n|   |--- value: 9\n"
    )
