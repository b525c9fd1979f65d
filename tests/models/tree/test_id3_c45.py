import dataclasses
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_files import load_with_array
from samples import as_classes, mixed, numbers
from scipy.stats import entropy
from sklearn.base import clone

import bagwood
from bagwood import C45Classifier, ID3Classifier
from bagwood.models.access import fit_table, read_for, set_fit
from bagwood.models.tree.cart import rank_table

both = pytest.mark.parametrize("model_class", [ID3Classifier, C45Classifier])
FRAME, Y = mixed()
Y = as_classes(Y, 3)
WEATHER = pd.DataFrame(
    {
        name: [words[int(digit)] for digit in digits]
        for name, words, digits in [
            ("outlook", ["sunny", "overcast", "rain"], "00122210020112"),
            ("temperature", ["hot", "mild", "cool"], "00012221211101"),
            ("humidity", ["high", "normal"], "00001110111010"),
            ("windy", ["false", "true"], "01000110001101"),
        ]
    }
)
PLAY = list("NNPPPNPNPPPPPN")


@both
def test_quinlans_weather_tree(model_class):
    model = model_class().fit(WEATHER, PLAY)
    assert model.export_text() == (
        "|--- outlook = overcast\n"
        "|   |--- class: P (4 of 4)\n"
        "|--- outlook = rain\n"
        "|   |--- windy = false\n"
        "|   |   |--- class: P (3 of 3)\n"
        "|   |--- windy = true\n"
        "|   |   |--- class: N (2 of 2)\n"
        "|--- outlook = sunny\n"
        "|   |--- humidity = high\n"
        "|   |   |--- class: N (3 of 3)\n"
        "|   |--- humidity = normal\n"
        "|   |   |--- class: P (2 of 2)\n"
    )
    assert model.export_text(max_depth=1).count("...") == 2
    assert (model.get_n_leaves(), model.get_depth()) == (5, 2)
    below = 5 * entropy([2, 3]) / (14 * entropy([5, 9]))
    np.testing.assert_allclose(model.feature_importances_, [1 - 2 * below, 0, below, below])


@pytest.mark.parametrize("outlook", [None, "foggy"])
def test_an_unknown_value_stops_in_id3_and_spreads_in_c45(outlook):
    row = WEATHER[:1].assign(outlook=outlook)
    np.testing.assert_allclose(ID3Classifier().fit(WEATHER, PLAY).predict_proba(row), [[5 / 14, 9 / 14]])
    row = row.assign(windy="true")
    np.testing.assert_allclose(C45Classifier().fit(WEATHER, PLAY).predict_proba(row), [[10 / 14, 4 / 14]])


def test_id3_gives_missing_values_a_branch_and_splits_without_gain():
    text = ID3Classifier().fit([[1.0], [3.0], [np.nan]], list("abc")).export_text()
    assert text.splitlines()[::2] == ["|--- x0 <= 2", "|--- x0 > 2", "|--- x0 is missing"]
    assert "x0 is present" in ID3Classifier().fit([[1.0], [np.nan]], list("ab")).export_text()
    corners, parity = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert ID3Classifier().fit(corners, parity).score(corners, parity) == 1


@pytest.mark.parametrize(("n_empty", "line"), [(1, "kind = z0"), (30, "kind is one of 30 other levels")])
def test_empty_leaves_count_and_predict_as_their_parent(n_empty, line):
    others = [f"z{i % n_empty}" for i in range(60)]
    frame = pd.DataFrame(
        {"side": [0] * 30 + [1] * 120, "kind": ["a"] * 20 + ["b"] * 10 + ["a", "b"] * 30 + others}
    )
    model = C45Classifier().fit(frame, list("p" * 20 + "q" * 10 + "r" * 120))
    assert f"|   |--- {line}\n|   |   |--- class: p (no cases)\n" in model.export_text()
    assert model.get_n_leaves() == 3 + n_empty
    np.testing.assert_allclose(model.predict_proba(frame[:1].assign(kind="z0")), [[2 / 3, 1 / 3, 0]])


def test_c45_cuts_at_a_training_value_that_rounding_puts_above_the_midpoint():
    assert (0.1 + 0.7) / 2 < 0.4
    X = [[0, 0.1]] * 5 + [[0, 0.7]] * 5 + [[1, 0.4]] * 20 + [[1, 0.1], [1, 0.7]] * 5
    assert "x1 <= 0.4\n" in C45Classifier().fit(X, [0] * 5 + [1] * 5 + [2] * 30).export_text()


@both
@pytest.mark.parametrize(
    "pair",
    [(1.7e9, 1.7e9 + 1), (1, 1 + 2**-52), (1e308, 1.7e308), (0, np.inf), (-np.inf, np.inf), (0, 5e-324)],
)
def test_any_two_values_are_split_apart(model_class, pair):
    X, y = np.repeat(pair, 5)[:, None], np.repeat([0, 1], 5)
    assert model_class().fit(X, y).score(X, y) == 1


@both
@pytest.mark.parametrize("seed", range(3))
def test_weights_are_counts_even_on_ranks_of_the_whole_table(model_class, seed):
    frame, counts = FRAME.copy(), np.random.default_rng(seed).poisson(1, 300)
    frame.loc[np.flatnonzero(counts == 0)[:20], "colour"] = "only outside the bag"
    model, drawn = model_class(max_features=3, random_state=seed), np.repeat(np.arange(300), counts)
    repeated, weighted = clone(model).fit(frame.iloc[drawn], Y[drawn]), clone(model).fit(frame, Y, counts)
    table = read_for(model, frame, Y, None, None)
    bag = dataclasses.replace(table, weights=counts * 1.0)
    member = set_fit(model, fit_table(model, bag, ranks=rank_table(table, True, 1)))
    for other in weighted, member:
        assert other.get_n_leaves() == repeated.get_n_leaves()
        np.testing.assert_allclose(other.predict_proba(frame), repeated.predict_proba(frame))


def test_weights_that_cannot_be_counts():
    with pytest.warns(UserWarning, match="Scale the weights"):
        assert C45Classifier().fit(FRAME, Y, np.full(300, 1 / 300)).get_n_leaves() == 1
    with pytest.raises(ValueError, match="scale it down"):
        ID3Classifier().fit(FRAME, Y, np.full(300, 1e308))


def test_each_of_c45s_arguments_sizes_the_tree():
    X, y = numbers(600)
    y = as_classes(y, 5)
    settings = [{"prune": False}, {}, {"confidence": 0.001}, {"min_cases": 60}]
    sizes = [C45Classifier(**setting).fit(X, y).get_n_leaves() for setting in settings]
    assert sizes == sorted(set(sizes), reverse=True)


@pytest.mark.parametrize(
    "wrong",
    [{"confidence": 0.0}, {"confidence": 0.6}, {"min_cases": 0}, {"max_features": 0}],
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
        C45Classifier(**wrong).fit(WEATHER, PLAY)


@both
def test_nodes_draw_among_the_features_that_vary(model_class):
    x = np.arange(40.0)
    X = np.column_stack([np.zeros((40, 5)), x, x, x])

    def first_test(**arguments):
        return model_class(**arguments).fit(X, x > 9).export_text().split()[1]

    drawn = [first_test(max_features=1, random_state=seed) for seed in range(20)]
    assert set(drawn) == {"x5", "x6", "x7"}
    assert drawn == [first_test(max_features=1, random_state=seed) for seed in range(20)]
    assert {first_test(random_state=seed) for seed in range(5)} == {"x5"}


def test_c45_draws_on_until_a_test_has_some_gain():
    X = np.column_stack([np.arange(40) % 2] * 5 + [np.arange(40)])
    for seed in range(5):
        assert C45Classifier(max_features=1, random_state=seed).fit(X, X[:, 5] > 9).get_n_leaves() == 2


@both
@pytest.mark.parametrize("X", [[[1.0]], [[np.nan]] * 6, [["a"]] * 6, [[None]] * 6])
def test_a_table_with_nothing_to_split(model_class, X):
    model = model_class(categorical_features=[0] if X[0] == [None] else None).fit(X, np.arange(len(X)) % 2)
    assert (model.get_n_leaves(), model.get_depth(), *model.feature_importances_) == (1, 0, 0)
    assert model.predict(X).tolist() == [0] * len(X)


def test_a_very_deep_tree():
    x = np.arange(1500.0)[:, None]
    model = ID3Classifier().fit(x, np.arange(1500) % 2)
    assert model.get_depth() > 1000
    assert model.score(x, np.arange(1500) % 2) == 1
    assert model.export_text().count("class") == 1500


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_an_interrupt_stops_a_tree_that_would_take_minutes():
    model, x = ID3Classifier().fit(WEATHER, PLAY), np.arange(4e5)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(x[:, None], x % 2)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert model.get_n_leaves() == 5


@both
def test_a_tree_of_one_leaf_is_saved(model_class, tmp_path):
    model = model_class().fit(FRAME[:1], Y[:1], [0.5])
    bagwood.save(model, tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(FRAME), np.ones((300, 1)))
    assert loaded.export_text() == model.export_text()


def test_a_version_1_file_opens():
    model = bagwood.load(Path(__file__).parents[2] / "fixtures" / "version_1_c45.bagwood")
    rows = pd.DataFrame(
        {"outlook": ["rain", None], "temperature": "hot", "humidity": "high", "windy": "true"}
    )
    np.testing.assert_allclose(model.predict_proba(rows), [[1, 0], [10 / 14, 4 / 14]])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("child_counts", lambda counts: counts + 1),
        ("child_counts", lambda counts: counts[::-1]),
        ("child_counts", lambda counts: counts[:0]),
        ("branches", lambda branches: branches + 100),
        ("branches", lambda branches: branches * 0),
        ("features", lambda features: features + 6),
        ("thresholds", lambda thresholds: thresholds * np.nan),
        ("tally_sizes", lambda sizes: sizes * 0),
        ("tally_labels", lambda labels: labels + 1),
        ("tally_labels", lambda labels: labels[1:]),
        ("tally_weights", lambda weights: weights * 0),
        ("tally_weights", lambda weights: weights * np.inf),
        ("known_levels", lambda known: known[1:]),
    ],
)
def test_a_wrong_array_is_refused(name, change, tmp_path):
    model = C45Classifier().fit(FRAME, Y)
    with pytest.raises(ValueError, match=r"is damaged.*(array|node|branch)"):
        load_with_array(model, tmp_path, name, change)


@both
def test_a_row_gets_the_same_bits_alone_as_among_others(model_class):
    X, y = numbers(600)
    X[:, 1] = X[:, 1].round()
    draws = np.random.default_rng(0).random(X.shape)
    model = model_class(categorical_features=[1]).fit(np.where(draws > 0.9, np.nan, X), as_classes(y, 4))
    X[draws < 0.4] = np.nan
    alone = [model.predict_proba(row[None])[0] for row in X[:200]]
    np.testing.assert_array_equal(model.predict_proba(X)[:200], alone)
    np.testing.assert_allclose(np.sum(alone, axis=1), 1)
