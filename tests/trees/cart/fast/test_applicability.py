from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import bagwood
from bagwood.trees.cart import forest
from bagwood.trees.cart.fast.applicability import Shortcuts, choose_shortcuts
from bagwood.trees.cart.params import CartParams, Criterion
from bagwood.trees.format.nodes import feature_of, missing_goes_right

ALL = set(Shortcuts._fields)
MONOTONE = {0: 1, 1: 1, 3: -1, 10: -1}


def make_table(n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 9))).mask(rng.random((n_rows, 9)) < [0.2, 0, 0] * 3)
    X[9] = rng.choice(list("abcdef"), n_rows)
    X[10] = rng.integers(2, size=n_rows)
    y = X[0].fillna(1) + X[1] + (X[9] < "c") + rng.normal(size=n_rows)
    return X, y.to_numpy()


def names_of(shortcuts):
    return {name for name in ALL if getattr(shortcuts, name)}


@pytest.fixture
def asked(monkeypatch):
    """The arguments of each call of the predicate."""
    calls = []

    def note_call(*arguments):
        calls.append(arguments)
        return choose_shortcuts(*arguments)

    monkeypatch.setattr(forest, "choose_shortcuts", note_call)
    return calls


@pytest.mark.parametrize(
    ("arguments", "form", "lost"),
    [
        ({}, "dense", set()),
        ({"criterion": "entropy"}, "dense", {"two_channels"}),
        ({"criterion": "gain_ratio"}, "dense", {"two_channels", "small_nodes"}),
        ({"splitter": "random"}, "dense", {"small_nodes", "presorted"}),
        ({"min_samples_split": 3}, "dense", {"two_rows"}),
        ({"min_samples_leaf": 2}, "dense", {"two_rows", "two_channels"}),
        ({"min_weight_fraction_leaf": 0.1}, "dense", {"two_rows", "two_channels"}),
        ({"max_leaf_nodes": 3}, "dense", {"two_rows"}),
        ({"monotonic_cst": [1] * 8}, "dense", {"two_rows"}),
        ({}, "two outputs", {"single_row", "two_rows", "cache_blocking"}),
        ({}, "sparse", {"two_rows", "small_nodes", "cache_blocking", "presorted"}),
    ],
)
def test_a_fit_loses_only_the_shortcuts_that_cannot_handle_it(asked, arguments, form, lost):
    X = np.eye(8)
    y = np.arange(8) % 2
    bagwood.DecisionTreeClassifier(**arguments).fit(
        csr_array(X) if form == "sparse" else X, np.c_[y, y] if form == "two outputs" else y
    )
    # A single tree tries every cut, and for that keeps all the bits of its sums.
    not_for_every_cut = set() if arguments.get("splitter") == "random" else {"packed_sums"}
    assert names_of(choose_shortcuts(*asked[0])) == ALL - lost - not_for_every_cut


def test_a_new_criterion_way_to_cut_or_rule_gets_no_shortcut(asked):
    bagwood.DecisionTreeRegressor().fit(np.eye(8), np.arange(8.0))
    table, targets, params = asked[0]
    with_new_rule = namedtuple("CartParams", [*CartParams._fields, "new_rule"])(*params, np.zeros(8))
    for new in params._replace(criterion=max(Criterion) + 1), params._replace(cut_strategy=99), with_new_rule:
        assert not any(choose_shortcuts(table, targets, new))


def fit_without(monkeypatch, names, model, X, y):
    def choose(*arguments):
        shortcuts = choose_shortcuts(*arguments)
        assert names <= names_of(shortcuts)
        return shortcuts._replace(**dict.fromkeys(names, False))

    monkeypatch.setattr(forest, "choose_shortcuts", choose)
    return model.set_params(random_state=0).fit(X, y)._fitted.trees


@pytest.mark.parametrize(
    ("model", "n_classes", "names"),
    [
        (bagwood.RandomForestClassifier(5), 2, {"single_row", "two_rows", "small_nodes", "two_channels"}),
        (bagwood.RandomForestClassifier(5), 3, {"packed_sums"}),
        (bagwood.RandomForestRegressor(5), 0, {"packed_sums", "two_channels"}),
        (bagwood.ExtraTreesRegressor(5), 0, {"packed_sums"}),
        (
            bagwood.RandomForestClassifier(5, criterion="entropy"),
            4,
            {"single_row", "two_rows", "small_nodes"},
        ),
        (bagwood.RandomForestRegressor(5), 0, {"single_row", "two_rows", "small_nodes", "two_channels"}),
        (bagwood.RandomForestRegressor(5, min_samples_leaf=2, criterion="poisson"), 0, {"small_nodes"}),
        (bagwood.ExtraTreesRegressor(5), 0, {"single_row", "two_rows", "two_channels"}),
        (bagwood.RandomForestClassifier(5, monotonic_cst=MONOTONE), 2, {"small_nodes", "packed_sums"}),
        (bagwood.RandomForestRegressor(5, monotonic_cst=MONOTONE), 0, {"small_nodes", "packed_sums"}),
        (
            bagwood.AdaBoostClassifier(bagwood.DecisionTreeClassifier(max_depth=3), n_estimators=3),
            4,
            {"presorted"},
        ),
    ],
)
def test_the_plain_path_gives_the_same_bits(monkeypatch, model, n_classes, names):
    X, y = make_table(600)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else np.exp(y / 3)
    if "oob_score" in model.get_params():
        model.set_params(oob_score=False)
    fast = fit_without(monkeypatch, set(), model, X, y)
    for left_off in [names, *({name} for name in sorted(names))]:
        plain = fit_without(monkeypatch, left_off, model, X, y)
        assert plain.nodes.tobytes() == fast.nodes.tobytes(), left_off
        np.testing.assert_array_equal(plain.leaf_vectors, fast.leaf_vectors)


@pytest.mark.parametrize("limit", [{"max_leaf_nodes": 12}, {"min_impurity_decrease": 0.004}])
@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_pre_pruning_spares_only_what_pruning_removes(monkeypatch, name, limit):
    """It changes the order in which features are drawn, so the leaves are too large for any two to tie."""
    X, y = make_table(600)
    y = y > 0.5 if name.endswith("Classifier") else y
    tree = getattr(bagwood, name)(min_samples_leaf=20, **limit)
    fast, plain = (fit_without(monkeypatch, names, tree, X, y).nodes for names in (set(), {"pre_pruning"}))
    assert len(fast) > 5
    np.testing.assert_array_equal(feature_of(fast), feature_of(plain))
    np.testing.assert_array_equal(missing_goes_right(fast), missing_goes_right(plain))
    np.testing.assert_allclose(fast["value"], plain["value"])
