import numpy as np
import pytest
from model_files import load_with_array
from samples import mixed, numbers, small
from scipy.stats import norm

import bagwood
from bagwood.models.access import fit_of
from bagwood.trees.predict import leaf_distributions

LEVELS = [0.913, 0.0, 0.1037, 0.5011, 1.0, 0.1037]


def forest(**arguments):
    return small(bagwood.QuantileForestRegressor, **arguments)


@pytest.mark.parametrize("arguments", [{}, {"min_samples_leaf": 10}, {"bootstrap": False, "max_depth": 2}])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_rows", "decimals"), [(200, 0), (5000, 9)])
def test_quantiles_equal_meinshausens_weights(arguments, weighted, n_rows, decimals):
    (frame, y), new = mixed(n_rows), mixed(20, seed=1)[0]
    y, weights = y.round(decimals), np.random.default_rng(0).integers(4, size=n_rows) if weighted else None
    model = forest(n_estimators=12, oob_score=False, **arguments).fit(frame, y, weights)
    training_leaves = model.apply(frame)
    in_bag = np.transpose([np.bincount(rows, minlength=n_rows) for rows in model.estimators_samples_])
    if weighted and not model.bootstrap:  # Else these weights, all under the cap, have steered the draw.
        in_bag = in_bag * weights[:, None]
    for leaves, found in zip(model.apply(new), model.predict_quantiles(new, LEVELS), strict=True):
        in_same_leaf = (training_leaves == leaves) * in_bag
        mass = (in_same_leaf / in_same_leaf.sum(axis=0)).mean(axis=1)
        expected = np.quantile(y[mass > 0], LEVELS, weights=mass[mass > 0], method="inverted_cdf")
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("arguments", [{"max_depth": 2}, {"max_depth": 6}, {}])
def test_searching_large_leaves_equals_pooling_them(arguments, decimals, monkeypatch):
    """Half the rows are alike, so even a full tree has one large leaf among its small ones."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2)) * (np.arange(3000) % 2)[:, None]
    y = (X[:, 0] * 20 + rng.normal(scale=30, size=3000) * (rng.random(3000) < 0.7)).round(decimals)
    model = forest(n_estimators=8, min_samples_leaf=1, oob_score=False, **arguments).fit(X, y)
    monkeypatch.setattr(leaf_distributions, "_ATOMS_FOR_A_SEARCH", 1)
    with monkeypatch.context() as patch:
        patch.delattr(leaf_distributions, "_find_ranks")
        searched = model.predict_quantiles(X, LEVELS)
    monkeypatch.setattr(leaf_distributions, "_index_if_faster", lambda *_: None)
    np.testing.assert_array_equal(searched, model.predict_quantiles(X, LEVELS))


def test_a_level_that_is_met_exactly_is_not_lost_to_rounding():
    for n_rows in 10, 25, 49:
        y = np.arange(1.0, n_rows + 1)
        model = forest(bootstrap=False).fit(np.zeros((n_rows, 1)), y)
        np.testing.assert_array_equal(model.predict_quantiles([[0]], y / n_rows), [y])


def test_quantiles_follow_the_noise_and_never_cross():
    rng, levels = np.random.default_rng(0), np.linspace(0.1, 0.9, 33)
    X = rng.integers(1, 4, size=(9000, 1))
    model = forest().fit(X, X[:, 0] * rng.normal(size=9000))
    found = model.predict_quantiles([[1], [2], [3]], levels)
    np.testing.assert_allclose(found / [[1], [2], [3]], np.tile(norm.ppf(levels), (3, 1)), atol=0.1)
    assert (np.diff(found) >= 0).all()
    np.testing.assert_array_equal(model.predict_quantiles([[1], [2], [3]], 0.1), found[:, 0], strict=True)


def test_it_is_a_forest_like_the_others():
    X, y = numbers()
    ours, plain = forest(min_samples_leaf=1).fit(X, y), small(bagwood.RandomForestRegressor).fit(X, y)
    np.testing.assert_array_equal(ours.predict(X), plain.predict(X))
    assert bagwood.oob_evaluation(ours, X, y).error == pytest.approx(plain.oob_error_)
    assert bagwood.oob_importance(ours, X, y).mean.argmax() == 0


def test_the_mean_of_the_quantiles_is_the_prediction():
    X, y = numbers()
    model = forest(min_samples_leaf=5, oob_score=False).fit(X, y, np.exp(3 * X[:, 2]), np.arange(300) // 2)
    quantiles = model.predict_quantiles(X[:20], (np.arange(5000) + 0.5) / 5000)
    np.testing.assert_allclose(quantiles.mean(axis=1), model.predict(X[:20]), atol=0.002)


def test_one_huge_leaf_costs_no_more_than_its_distinct_targets():
    X, y = numbers(2000)
    y = np.where(X[:, 0] > 1.5, y, 0.0)
    assert len(fit_of(forest().fit(X, y)).leaves.atoms) < 40 * 2 * np.count_nonzero(y)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("targets", lambda array: array[:-1]),
        ("targets", lambda array: array[::-1]),
        ("atom_counts", lambda array: array + 1),
        ("atom_counts", lambda array: np.r_[0, int(array[:2].sum()), array[2:]]),
        ("atom_ranks", lambda array: array.astype(int) - 1),
        ("atom_shares", lambda array: array * np.nan),
    ],
)
def test_a_damaged_state_is_refused(name, change, tmp_path):
    model = forest().fit(*numbers())
    with pytest.raises(ValueError, match=r"atom_|targets"):
        load_with_array(model, tmp_path, name, change)


@pytest.mark.parametrize("quantiles", [[], [5, 95], -0.1, [np.nan], "median", None, [[0.5]]])
def test_bad_quantiles_are_refused(quantiles):
    X, y = numbers()
    with pytest.raises(ValueError, match="quantiles must be a number from 0 to 1"):
        forest().fit(X, y).predict_quantiles(X, quantiles)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("n_signals", "n_features"), [(1, 1), (1, 2), (1, 3), (1, 10), (2, 2), (3, 3), (10, 10)]
)
def test_the_default_range_holds_what_it_should(n_signals, n_features, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5000, n_features))
    y = X[:, :n_signals].sum(axis=1) + rng.normal(size=5000)
    model = forest(n_estimators=80).fit(X[:2000], y[:2000])
    lower, upper = model.predict_quantiles(X[2000:], [0.05, 0.95]).T
    assert 0.87 <= np.mean((lower <= y[2000:]) & (y[2000:] <= upper)) <= 0.93


def test_leaves_are_chosen_unless_given(tmp_path):
    X, y = numbers(2000, 2)
    chosen = forest().fit(X, y + np.random.default_rng(1).normal(scale=2, size=2000))
    bagwood.save(chosen, tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    assert chosen.min_samples_leaf == "auto"
    assert loaded.min_samples_leaf_ == chosen.min_samples_leaf_ == chosen[0].min_samples_leaf >= 8
    assert np.bincount(chosen.apply(X)[:, 0])[np.unique(chosen.apply(X)[:, 0])].min() >= 8
    assert forest(min_samples_leaf=2).fit(X, y).min_samples_leaf_ == 2
