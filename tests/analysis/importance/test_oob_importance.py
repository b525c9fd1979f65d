import json

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import as_classes, mixed, numbers, oob_mask, small, target_for

from bagwood import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor, oob_importance
from bagwood.analysis.importance.conditional import bin_columns
from bagwood.analysis.importance.p_values import shuffle_rows
from bagwood.runtime.random import draw_below, start_generator
from bagwood.tables.training.table import read_training_table
from bagwood.trees.format.nodes import feature_of, is_split, left_child
from bagwood.trees.oob.feature_association import RELATED, relate

FRAME, Y = mixed(200)
WEIGHTS = np.random.default_rng(0).uniform(1, 2, 200) * (np.arange(200) % 10 > 0)


@numba.njit
def draws(seed, tree, limits):
    generator = np.empty(1, np.uint64)
    start_generator(generator, seed, tree)
    return [draw_below(generator, limit) for limit in limits]


def donors_by_group(tree, number, n_rows, group_of):
    """The product's random numbers, which are all that the twin takes from it."""
    nodes = tree._fitted.trees.nodes
    tested = list(dict.fromkeys(group_of[feature_of(nodes[is_split(nodes)])]))
    drawn, shuffled = draws(~np.uint64(5), number, np.r_[1 : n_rows + 1, [n_rows] * len(tested)]), []
    for place in range(n_rows):
        shuffled.append(place)
        shuffled[place], shuffled[drawn[place]] = shuffled[drawn[place]], place
    return {group: np.roll(shuffled, -turn) for group, turn in zip(tested, drawn[n_rows:], strict=True)}


@pytest.mark.parametrize(
    ("model_class", "n_classes"),
    [(RandomForestClassifier, 2), (RandomForestClassifier, 4), (ExtraTreesRegressor, 0)],
)
@pytest.mark.parametrize(
    ("feature_groups", "group_of"), [(None, range(6)), ({"both": ["when", "colour"]}, [0, 1, 2, 3, 1, 4])]
)
@pytest.mark.parametrize("method", ["permutation", "breiman"])
def test_permutation_equals_a_slow_twin(method, model_class, n_classes, feature_groups, group_of):
    y, group_of = as_classes(Y, n_classes) if n_classes else Y, np.array(group_of)
    forest = small(model_class, n_estimators=5, min_samples_leaf=2, oob_score=False).fit(
        FRAME, y, WEIGHTS, np.arange(200) // 2
    )
    rises = np.zeros((5, group_of.max() + 1))
    for number, (tree, out) in enumerate(
        zip(forest.estimators_, oob_mask(forest, 200) & (WEIGHTS > 0), strict=True)
    ):

        def error(table, tree=tree, out=out):
            weights = WEIGHTS[out] / WEIGHTS[out].sum()
            # Each row's prediction against each row's target. The diagonal has the real pairs.
            if n_classes and method == "permutation":
                errors = 1 - tree.predict_proba(table)[:, y[out]]
            else:
                misses = tree.predict(table)[:, None] - y[out]
                errors = misses != 0 if n_classes else misses**2
            chance_error = weights @ errors @ weights if method == "permutation" else 0
            return weights @ errors.diagonal() - chance_error

        for group, donors in donors_by_group(tree, number, out.sum(), group_of).items():
            permuted = FRAME[out].assign(
                **{name: FRAME[name][out].array[donors] for name in FRAME.columns[group_of == group]}
            )
            rises[number, group] = error(permuted) - error(FRAME[out])
    result = oob_importance(forest, FRAME, y, method=method, feature_groups=feature_groups, random_state=5)
    assert result.features.tolist() == (
        ["size", "both", "count", "sold", "wait"] if feature_groups else list(FRAME)
    )
    np.testing.assert_allclose(result.mean, rises.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(result.standard_error, rises.std(axis=0, ddof=1) / 5**0.5, atol=1e-9)


@pytest.mark.parametrize(
    ("model_class", "n_classes"),
    [(RandomForestClassifier, 2), (RandomForestClassifier, 3), (RandomForestRegressor, 0)],
)
def test_held_out_impurity_equals_a_slow_twin(model_class, n_classes):
    y = as_classes(Y, n_classes) if n_classes else Y
    forest = small(model_class, n_estimators=4, max_depth=5, oob_score=False).fit(FRAME, y, WEIGHTS)
    targets, scores = np.eye(n_classes)[y] if n_classes else y[:, None], np.zeros((4, 6))
    for number, (tree, rows) in enumerate(zip(forest.estimators_, forest.estimators_samples_, strict=True)):
        nodes, leaves, in_bag = tree._fitted.trees.nodes, tree.apply(FRAME), np.bincount(rows, minlength=200)
        reaches, out = {}, WEIGHTS * (in_bag == 0)
        for index, node in reversed(list(enumerate(nodes))):
            if not is_split(node):
                reaches[index] = leaves == index
                continue
            child = left_child(node, index)
            sides = reaches[child], reaches[child + 1]
            reaches[index] = sides[0] | sides[1]
            if all(out[side].any() for side in sides):
                differences = [
                    np.subtract(*(np.average(targets, 0, weights * side) for side in sides))
                    for weights in (in_bag, out)
                ]
                left, right = (in_bag[side].sum() for side in sides)
                scores[number, feature_of(node)] += (
                    left * right / (left + right) * differences[0] @ differences[1] / in_bag.sum()
                )
    np.testing.assert_allclose(
        oob_importance(forest, FRAME, y, method="impurity").mean, scores.mean(axis=0), atol=1e-12
    )


@pytest.mark.parametrize("name", ["iris", "diabetes", "vehicle", "glass", "spam"])
def test_permutation_agrees_with_ranger(name, data_folder):
    theirs = json.loads((data_folder.parent / "reference" / "ranger_importance.json").read_text())[name]
    table = pl.read_parquet(data_folder / f"{name}.parquet")
    X = table.select(list(theirs["importance"]))
    y = table["target"]
    expected = list(theirs["importance"].values())
    # A larger table gives each tree more out-of-bag rows, and so needs fewer trees.
    n_trees = 1000 if len(y) < 2000 else 150
    forest = RandomForestClassifier(n_trees, max_features=theirs["max_features"], random_state=0).fit(X, y)
    ours = oob_importance(forest, X, y, method="breiman", random_state=0).mean
    assert np.corrcoef(ours, oob_importance(forest, X, y, random_state=0).mean)[0, 1] >= 0.99
    assert np.corrcoef(ours, expected)[0, 1] >= 0.98
    assert ours.sum() == pytest.approx(sum(expected), rel=0.1)


@pytest.mark.parametrize("method", ["permutation", "impurity"])
@pytest.mark.parametrize("as_levels", [False, True])
def test_a_weak_binary_signal_beats_noise_of_many_values(method, as_levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"noise_{n}": rng.integers(n, size=2000) for n in (2, 10, 50)}).astype(
        "category" if as_levels else int
    )
    X = X.assign(continuous=rng.normal(size=2000), signal=rng.integers(2, size=2000))
    y = rng.random(2000) < 0.35 + 0.3 * X["signal"]
    forest = RandomForestClassifier(150, random_state=0).fit(X, y)
    *noise, signal = oob_importance(forest, X, y, method=method, random_state=0).mean
    assert np.abs(noise).max() < signal / 3
    assert forest.feature_importances_.argmax() != 4


@pytest.mark.parametrize("model_class", [RandomForestClassifier, RandomForestRegressor])
def test_the_conditional_form_discounts_proxies_and_keeps_causes(model_class):
    X, y = numbers(2000, 3)
    proxies = X[:, :1] + np.random.default_rng(1).normal(scale=0.6, size=(2000, 4))
    frame, y = pd.DataFrame(np.c_[X, proxies]), target_for(model_class, y)
    frame[6] = pd.Categorical(np.digitize(frame[6], [-1, 0, 1]))
    forest = small(model_class, n_estimators=100, max_features=2).fit(frame, y)
    plain, conditional = (
        oob_importance(forest, frame, y, method=method, random_state=0).mean
        for method in ("permutation", "conditional")
    )
    assert conditional[3:].sum() < plain[3:].sum() / 5
    assert conditional[0] > 3 * conditional[3:].max()
    assert conditional[1] == pytest.approx(plain[1], rel=0.1)


def test_columns_are_related_through_any_shape_and_not_by_chance():
    X, y = numbers(1500, 3)
    frame = pd.DataFrame(X).assign(square=X[:, 0] ** 2, rare=np.where(X[:, 1] > 1.5, "high", "low"), flat=1.0)
    table = read_training_table(frame, y, None, None, classify=False, categorical_features=None)
    trees = small(RandomForestRegressor).fit(frame, y)._fitted.trees
    related = relate(trees, bin_columns(table, np.arange(6)), 2) == RELATED
    assert np.argwhere(related).tolist() == [[0, 3], [1, 4], [3, 0], [4, 1]]
    grouped = relate(trees, bin_columns(table, np.array([0, 0, 1, 0, 2, 3])), 2) == RELATED
    assert np.argwhere(grouped).tolist() == [[0, 4], [2, 1]]


@pytest.mark.parametrize("n_rows", [1, 2, 5, 6, 61, 700])
def test_a_number_is_binned_by_the_middle_of_its_ties(n_rows):
    rng = np.random.default_rng(0)
    X = np.round(rng.exponential(size=(n_rows, 40)) * np.geomspace(0.2, 100, 40))
    X[rng.random(X.shape) < np.linspace(1, -1, 40)] = np.nan
    table = read_training_table(X, np.zeros(n_rows), None, None, classify=False, categorical_features=None)
    bits = np.unpackbits(bin_columns(table, np.arange(40)).bits.view(np.uint8), axis=2)
    for cells, bins in zip(X.T, bits[:, :, :n_rows].argmax(axis=1), strict=True):
        twice_middles = (cells[:, None] > cells).sum(axis=1) + (cells[:, None] >= cells).sum(axis=1)
        expected = 6 * twice_middles // (2 * np.isfinite(cells).sum() + 1)
        assert (bins == np.where(np.isnan(cells), 6, expected)).all()


def test_p_values_find_the_signal_and_are_even_on_noise():
    X, y = numbers(120, 42)
    p_values = oob_importance(
        small(RandomForestRegressor).fit(X, y), X, y, n_permutations=39, random_state=0
    ).p_value
    assert p_values[:2].tolist() == [1 / 40, 1 / 40]
    noise = np.random.default_rng(5).normal(size=120)
    p_values = oob_importance(
        small(RandomForestRegressor).fit(X, noise), X, noise, n_permutations=39, random_state=0
    ).p_value
    assert 0.35 < p_values.mean() < 0.65
    assert (p_values <= 0.05).mean() < 0.15


def test_a_shuffle_keeps_a_groups_targets_together():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), np.arange(30) % 3 + 1)
    table = read_training_table(
        groups[:, None], groups * 1.0, groups > 0, groups, classify=False, categorical_features=None
    )
    shuffled = shuffle_rows(table.target, table, rng)
    assert len(set(zip(groups, shuffled, strict=True))) == len(set(shuffled)) == 30
    assert shuffled[0] == 0
    assert (shuffled != groups).mean() > 0.7
    table = read_training_table(
        np.ones((40, 1)), np.arange(40.0), None, np.arange(40) % 10, classify=False, categorical_features=None
    )
    assert (np.diff(shuffle_rows(table.target, table, rng).reshape(4, 10), axis=0) == 10).all()


def test_trees_that_never_split_give_no_importance():
    forest = small(RandomForestRegressor).fit(FRAME, np.ones(200))
    for method in "permutation", "conditional", "impurity":
        assert not oob_importance(forest, FRAME, np.ones(200), method=method).mean.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "gain"}, "method must be"),
        ({"n_permutations": -1}, "n_permutations must be"),
        ({"feature_groups": ["size"]}, "must map a name"),
        ({"feature_groups": {"a": ["sise"]}}, "Did you mean 'size'"),
        ({"feature_groups": {"a": []}}, "lists no column"),
        ({"feature_groups": {"a": [0, 1], "b": "colour"}}, "'colour' is in two"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        oob_importance(small(RandomForestRegressor).fit(FRAME, Y), FRAME, Y, **arguments)
