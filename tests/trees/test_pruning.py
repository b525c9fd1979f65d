"""Pruned trees, and trees on counts, against scikit-learn's."""

import numpy as np
import pytest
import sklearn.tree
from samples import answers, as_classes, mixed, numbers, small

import bagwood

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]


def both_trees(criterion, n_outputs, **arguments):
    """Our tree and theirs, with a table on which weights and large leaves leave no two splits equal."""
    X, y = numbers(400)
    y = np.column_stack([y, X[:, 2] + y / 4])[:, :n_outputs]
    X = X.astype(np.float32)
    has_classes = criterion in ("gini", "entropy")
    y = np.apply_along_axis(as_classes, 0, y, 3) if has_classes else 100 * np.exp(y / 3)
    name = "DecisionTreeClassifier" if has_classes else "DecisionTreeRegressor"
    trees = [
        getattr(library, name)(
            criterion=criterion, min_samples_leaf=12, max_depth=4, random_state=0, **arguments
        )
        for library in (bagwood, sklearn.tree)
    ]
    return *trees, (X, y.squeeze(), np.random.default_rng(1).uniform(1, 2, 400))


def assert_alike(ours, theirs, data):
    ours.fit(*data)
    theirs.fit(*data)
    # Rounding can make them split a pure node, which changes no prediction.
    impure = theirs.tree_.impurity[theirs.tree_.children_left > 0] > 1e-12
    assert ours.get_n_leaves() == impure.sum() + 1
    np.testing.assert_allclose(answers(ours, data[0]), answers(theirs, data[0]), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_trees_and_their_pruning_are_scikit_learns(criterion, n_outputs):
    ours, theirs, data = both_trees(criterion, n_outputs)
    path, expected = (tree.cost_complexity_pruning_path(*data) for tree in (ours, theirs))
    for name in "ccp_alphas", "impurities":
        # Their splits of pure nodes come first, and remove only rounding error.
        steps = np.append(0, np.flatnonzero(expected.ccp_alphas > 1e-12))
        np.testing.assert_allclose(path[name], expected[name][steps], rtol=1e-5, atol=1e-9)
    middle = np.mean(path.ccp_alphas[-5:-3])
    for arguments in (
        {},
        {"ccp_alpha": middle},
        {"min_impurity_decrease": middle},
        {"max_leaf_nodes": 6},
        {"max_leaf_nodes": 9, "ccp_alpha": middle, "min_impurity_decrease": middle / 2},
    ):
        assert_alike(*both_trees(criterion, n_outputs, **arguments))


def test_each_alpha_of_the_path_gives_the_impurity_beside_it():
    frame, y = mixed(60)
    tree = bagwood.DecisionTreeRegressor(random_state=0)
    path = tree.cost_complexity_pruning_path(frame, y)
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        errors = tree.set_params(ccp_alpha=alpha).fit(frame, y).predict(frame) - y
        assert np.mean(errors**2) == pytest.approx(impurity, abs=1e-12)
    assert tree.get_n_leaves() == 1


@pytest.mark.parametrize("n_classes", [1, 2, 5])
def test_a_pruned_leaf_holds_the_class_fractions_of_its_rows_and_survives_a_file(n_classes, tmp_path):
    frame, y = mixed()
    y = as_classes(y, n_classes)
    bagwood.save(bagwood.DecisionTreeClassifier(max_leaf_nodes=20).fit(frame, y), tmp_path / "tree")
    tree = bagwood.load(tmp_path / "tree")
    leaves = tree.apply(frame)
    expected = [np.bincount(y[leaves == leaf], minlength=n_classes) / sum(leaves == leaf) for leaf in leaves]
    np.testing.assert_allclose(tree.predict_proba(frame), expected)


@pytest.mark.parametrize(
    "model",
    [
        bagwood.RandomForestRegressor(130, max_leaf_nodes=5),
        bagwood.ExtraTreesRegressor(40, max_leaf_nodes=5, oob_score=False, criterion="poisson"),
        bagwood.BaggingRegressor(bagwood.DecisionTreeRegressor(max_leaf_nodes=5)),
        bagwood.AdaBoostRegressor(bagwood.DecisionTreeRegressor(max_leaf_nodes=5, criterion="poisson")),
    ],
)
def test_every_ensemble_prunes_its_trees(model):
    X, y = numbers()
    assert {tree.get_n_leaves() for tree in model.set_params(random_state=0).fit(X, y + 20)} == {5}


@pytest.mark.parametrize(("criterion", "power"), [("squared_error", 2), ("poisson", 1)])
def test_alpha_has_the_units_of_the_criterion(criterion, power):
    X, y = numbers()
    plain, scaled = (
        small(bagwood.RandomForestRegressor, criterion=criterion, ccp_alpha=0.01 * scale**power)
        .fit(X, np.exp(y / 3) * scale)
        .predict(X)
        for scale in (1, 2.0**-200)
    )
    np.testing.assert_array_equal(plain * 2.0**-200, scaled)


def test_poisson_leaves_never_predict_zero():
    X, y = numbers()
    counts = np.random.default_rng(0).poisson(np.exp(y / 2 - 1))
    assert bagwood.DecisionTreeRegressor().fit(X, counts).predict(X).min() == 0
    assert bagwood.DecisionTreeRegressor(criterion="poisson").fit(X, counts).predict(X).min() > 0
    with pytest.raises(ValueError, match=r"poisson.* negative value -1"):
        bagwood.DecisionTreeRegressor(criterion="poisson").fit(X, counts - 1)
