"""`monotonic_cst` holds exactly in every model of CART trees, and is refused where it cannot."""

import pickle

import numpy as np
import pandas as pd
import pytest
from monotone_grids import DIRECTIONS, assert_monotone, steps_along, wavy_table
from samples import answers, as_classes, small
from scipy.sparse import csr_array
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier

import bagwood
from bagwood.models.calibration import calibrate
from bagwood.models.params.class_weight import weigh_probabilities
from bagwood.report.repeat_code import python_to_repeat

pytestmark = pytest.mark.filterwarnings("ignore:.*in every bag")

FAMILIES = ["DecisionTree", "RandomForest", "ExtraTrees", "TunedForest"]
TASKS = ["Classifier", "Regressor"]


def constrained(name, **arguments):
    return small(getattr(bagwood, name), **{"monotonic_cst": DIRECTIONS} | arguments)


def suited(model, y):
    if is_classifier(model):
        return as_classes(y)
    return np.exp(y / 3).round() if getattr(model, "criterion", None) == "poisson" else y


def check(model, X):
    assert_monotone(lambda rows: answers(model, rows), X)


def fit_and_check(model, seed=0, weighted=False, n_rows=300):
    X, y = wavy_table(seed, n_rows)
    weights = np.random.default_rng(seed).exponential(size=n_rows) * (np.arange(n_rows) % 9 > 0)
    check(model.fit(X, suited(model, y), weights if weighted else None), X)
    return X


def test_the_grids_catch_a_model_without_constraints():
    X, y = wavy_table()
    forest = small(bagwood.RandomForestRegressor).fit(X, y)
    for column in np.flatnonzero(DIRECTIONS):
        assert (DIRECTIONS[column] * steps_along(forest.predict, X, column)).min() < 0


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_it_holds_and_is_kept_by_files_and_pickles(family, task, tmp_path):
    for seed in range(3):
        model = constrained(family + task)
        X = fit_and_check(model, seed, weighted=seed == 1)
    bagwood.save(model, tmp_path / "model")
    for copy in bagwood.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.monotonic_cst == DIRECTIONS
        np.testing.assert_array_equal(answers(copy, X), answers(model, X))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("DecisionTreeClassifier", {"criterion": "entropy", "class_weight": {0: 1, 1: 7}}),
        ("DecisionTreeClassifier", {"criterion": "gain_ratio", "splitter": "random"}),
        ("DecisionTreeRegressor", {"criterion": "poisson"}),
        ("RandomForestClassifier", {"criterion": "gain_ratio", "voting": "hard"}),
        ("RandomForestClassifier", {"class_weight": {0: 3, 1: 1e4}, "min_samples_leaf": 3}),
        ("RandomForestClassifier", {"class_weight": "balanced", "ccp_alpha": 0.002}),
        ("RandomForestRegressor", {"criterion": "poisson", "max_leaf_nodes": 20}),
        ("RandomForestRegressor", {"max_leaf_nodes": 30, "feature_sampling": "tree", "max_features": 3}),
        ("RandomForestRegressor", {"min_impurity_decrease": 0.01, "min_weight_fraction_leaf": 0.01}),
        ("ExtraTreesRegressor", {"ccp_alpha": 0.01, "bootstrap": False}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_it_holds_with_the_other_arguments(name, arguments, weighted):
    fit_and_check(constrained(name, **arguments), weighted=weighted)


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "RandomForestClassifier"])
def test_it_holds_where_nodes_are_too_large_for_a_bucket_for_each_rank(name):
    model = constrained(name)
    fit_and_check(model.set_params(n_estimators=5) if is_classifier(model) else model, n_rows=2000)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_targets_unit_does_not_matter(scale):
    X, y = wavy_table()
    model = constrained("DecisionTreeRegressor", min_samples_leaf=5)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y * scale).predict(X) / scale, expected)
    check(model, X)


@pytest.mark.parametrize("task", TASKS)
def test_a_sparse_table_gives_the_dense_tree(task):
    X, y = wavy_table()
    X[np.random.default_rng(0).random(X.shape) < 0.6] = 0
    model = constrained("DecisionTree" + task, min_samples_leaf=10)
    weights = np.random.default_rng(1).uniform(1, 2, len(y))  # so that no two cuts tie
    dense = answers(clone(model).fit(X, suited(model, y), weights), X)
    np.testing.assert_allclose(answers(model.fit(csr_array(X), suited(model, y), weights), X), dense)
    check(model, X)


@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 9}, {"min_impurity_decrease": 0.003}])
@pytest.mark.parametrize(
    ("task", "criterion"),
    [
        ("Classifier", "gini"),
        ("Classifier", "entropy"),
        ("Regressor", "squared_error"),
        ("Regressor", "poisson"),
    ],
)
def test_a_tree_is_scikit_learns(task, criterion, limit):
    arguments = {"criterion": criterion, "monotonic_cst": DIRECTIONS, "min_samples_leaf": 12, **limit}
    for seed in range(3):
        X, y = wavy_table(seed, 500, missing=0)
        X = X.astype(np.float32)
        ours, theirs = (getattr(module, "DecisionTree" + task)(**arguments) for module in (bagwood, tree))
        y = suited(ours, y)
        weights = np.random.default_rng(seed).uniform(1, 2, len(y))  # so that no two cuts tie
        found, expected = (answers(model.fit(X, y, weights), X) for model in (ours, theirs))
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_pruning_path_is_scikit_learns():
    X, y = wavy_table(missing=0)
    ours, theirs = (
        module.DecisionTreeRegressor(
            monotonic_cst=DIRECTIONS, min_samples_leaf=12
        ).cost_complexity_pruning_path(X.astype(np.float32), y)
        for module in (bagwood, tree)
    )
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas)
    np.testing.assert_allclose(ours.impurities, theirs.impurities)


def test_a_forest_is_as_accurate_as_scikit_learns():
    X, y = wavy_table(n_rows=3000, missing=0)
    losses = []
    for module in bagwood, ensemble:
        forest = module.RandomForestRegressor(60, max_features=1.0, monotonic_cst=DIRECTIONS, random_state=0)
        losses.append(np.mean((forest.fit(X[:800], y[:800]).predict(X[800:]) - y[800:]) ** 2))
    assert losses[0] < 1.02 * losses[1]


@pytest.mark.parametrize("n_rows", [12, 600])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_missing_values_may_lie_on_either_side_of_all_the_others(splitter, n_rows):
    x = np.where(np.arange(n_rows) % 2, np.nan, np.arange(n_rows))[:, None]
    y = np.isnan(x[:, 0]).astype(float)
    for direction in 1, -1:
        model = bagwood.DecisionTreeRegressor(splitter=splitter, monotonic_cst=[direction], random_state=0)
        np.testing.assert_array_equal(model.fit(x, y).predict(x), y)


def test_a_feature_that_goes_the_wrong_way_is_not_used_and_has_no_importance():
    X = np.column_stack([np.arange(100), np.arange(100) % 2])
    model = bagwood.DecisionTreeRegressor(monotonic_cst=[-1, 0]).fit(X, X.sum(axis=1))
    assert model.feature_importances_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "finish",
    [
        lambda p, exactly: weigh_probabilities(p, np.array([1, 0.37]), exactly),
        lambda p, exactly: calibrate(p, np.array([0.3, 0.004, 1.3, 0.8]), exactly),
    ],
)
def test_the_steps_after_the_mean_keep_the_order_of_neighbouring_floats(finish):
    starts = np.linspace(0.001, 0.999, 500)[:, None]
    second = np.r_[0, (starts + np.spacing(starts) * np.arange(600)).ravel(), 1]
    plain, exact = (finish(np.column_stack([1 - second, second]), exactly) for exactly in (False, True))
    assert (np.diff(plain, axis=0) * [-1, 1]).min() < 0
    assert (np.diff(exact, axis=0) * [-1, 1]).min() >= 0
    np.testing.assert_allclose(exact, plain, atol=1e-12, rtol=0)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("family", "arguments", "of_tree"),
    [
        ("Bagging", {}, {}),
        ("Bagging", {"max_features": 3, "weighting": "oob"}, {"max_leaf_nodes": 20}),
        ("Bagging", {"bootstrap_features": True}, {}),
        ("AdaBoost", {}, {"max_depth": 4}),
        ("AdaBoost", {}, {"max_leaf_nodes": 8}),
    ],
)
def test_an_ensemble_keeps_its_templates_constraints(family, arguments, of_tree, task):
    template = constrained("DecisionTree" + task, **of_tree)
    fit_and_check(small(getattr(bagwood, family + task), estimator=template, n_estimators=15, **arguments))


@pytest.mark.parametrize("columns", [{"max_features": 3}, {"bootstrap_features": True}])
def test_a_member_that_gets_only_some_columns_gets_their_constraints(columns):
    forest = constrained("RandomForestRegressor", n_estimators=2, oob_score=False)
    fit_and_check(small(bagwood.BaggingRegressor, estimator=forest, n_estimators=6, **columns))


def test_a_forests_trees_have_its_constraints():
    forest = constrained("RandomForestRegressor")
    X = fit_and_check(forest)
    assert forest.estimators_[3].monotonic_cst == DIRECTIONS
    check(forest.estimators_[3], X)


@pytest.mark.parametrize("in_a_bag", [False, True])
def test_a_warm_start_adds_only_under_the_same_constraints(in_a_bag, tmp_path):
    X, y = wavy_table()
    model = constrained("RandomForestRegressor")
    if in_a_bag:
        model = small(bagwood.BaggingRegressor, estimator=constrained("DecisionTreeRegressor"))
    expected = model.fit(X, y).predict(X)
    bagwood.save(clone(model).set_params(n_estimators=20, warm_start=True).fit(X, y), tmp_path / "model")
    grown = bagwood.load(tmp_path / "model").set_params(n_estimators=40).fit(X, y)
    np.testing.assert_array_equal(grown.predict(X), expected)
    for other in None, [1, 0, 0, 0, 0]:
        (grown.estimator if in_a_bag else grown).set_params(monotonic_cst=other)
        with pytest.raises(ValueError, match="grown under another monotonic_cst"):
            grown.set_params(n_estimators=50).fit(X, y)


def test_names_positions_and_no_constraint_mean_what_they_say():
    X, y = wavy_table()
    frame = pd.DataFrame(X, columns=list("abcde"))

    def predictions(monotonic_cst):
        model = constrained("RandomForestRegressor", monotonic_cst=monotonic_cst)
        return model.fit(frame, y).predict(frame).tolist()

    for same in {"d": 1, "a": 1, "b": -1}, {0: 1, 1: -1, 3: 1}, np.array(DIRECTIONS, float):
        assert predictions(same) == predictions(DIRECTIONS)
    assert predictions([0] * 5) == predictions({}) == predictions(None) != predictions(DIRECTIONS)


def test_categories_may_stand_beside_constrained_columns():
    X, y = wavy_table()
    X[:, 2] = np.sign(X[:, 2]) + (X[:, 4] > 1) + 1
    check(constrained("RandomForestRegressor", categorical_features=[2]).fit(X, y), X)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("monotonic_cst", "n_classes", "message"),
    [
        ({"size": 1}, 3, "monotonic_cst needs numbers or two classes, but the target has 3 classes"),
        ({"shade": -1}, 2, "monotonic_cst constrains 'shade', which is a category"),
        ({"sise": 1}, 2, "monotonic_cst: The table has no column 'sise'. Did you mean 'size'"),
        ([1], 2, "monotonic_cst has 1 items, but the table has 2 columns"),
        ([2, 0], 2, "monotonic_cst must hold -1, 0 or 1, but has 2 for 'size'"),
        ("size", 2, "monotonic_cst must be a list by position or a dict by name"),
        (pd.Series({"shade": 0, "size": 1}), 2, "must be a list by position or a dict by name"),
    ],
)
def test_what_cannot_hold_is_refused(family, monotonic_cst, n_classes, message):
    X = pd.DataFrame({"size": np.arange(60), "shade": ["dark", "pale"] * 30})
    with pytest.raises(ValueError, match=message):
        constrained(family + "Classifier", monotonic_cst=monotonic_cst).fit(X, np.arange(60) % n_classes)


def test_several_outputs_and_quantiles_take_no_constraints():
    X, y = wavy_table()
    with pytest.raises(ValueError, match="monotonic_cst needs one output"):
        constrained("RandomForestRegressor").fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="monotonic_cst"):
        bagwood.QuantileForestRegressor().set_params(monotonic_cst=DIRECTIONS)


@pytest.mark.parametrize("monotonic_cst", [np.ones(40, int), {np.int64(i): np.int8(1) for i in range(40)}])
def test_the_code_that_repeats_a_fit_has_every_constraint(monotonic_cst):
    X = np.random.default_rng(0).normal(size=(50, 40))
    y = X.sum(axis=1)
    one_tree = constrained("DecisionTreeRegressor", monotonic_cst=monotonic_cst)
    for model in one_tree, small(bagwood.BaggingRegressor, estimator=one_tree):
        names = {"X": X, "y": y}
        exec(python_to_repeat(model.fit(X, y)).rpartition("\n")[0], names)
        np.testing.assert_array_equal(names["model"].predict(X), model.predict(X))
    assert one_tree.monotonic_cst is monotonic_cst
