import numpy as np
import pytest
from samples import mixed, numbers, small

import bagwood
from bagwood import RandomForestRegressor


@pytest.mark.parametrize("arguments", [{}, {"min_samples_leaf": 10}, {"max_samples": 0.3}], ids=str)
def test_it_is_near_the_spread_over_fresh_samples(arguments):
    asked = numbers(50, seed=100)[0]
    forests = [
        RandomForestRegressor(random_state=seed, **arguments).fit(*numbers(seed=seed)) for seed in range(20)
    ]
    spread = np.std([forest.predict(asked) for forest in forests], axis=0, ddof=1)
    errors = np.array([forest.predict_standard_error(asked) for forest in forests])
    assert 0.7 < np.median(errors / spread) < 1.5
    assert errors.min() > 0


@pytest.mark.parametrize("copies", [1, 4])
def test_trees_that_cannot_split_give_the_standard_error_of_the_mean(copies):
    y = np.random.default_rng(0).normal(size=100)
    groups = np.arange(100).repeat(copies)
    forest = RandomForestRegressor(1000, random_state=0).fit(
        np.zeros((len(groups), 1)), y[groups], groups=groups
    )
    assert forest.predict_standard_error([[0]]) == pytest.approx(y.std() / 10, rel=0.15)


def test_a_row_has_its_own_error_whatever_the_batch_the_units_or_the_file(tmp_path):
    frame, y = mixed()
    weights = np.arange(300) % 4
    forest = small(RandomForestRegressor).fit(frame, y, weights)
    expected = forest.predict_standard_error(frame)
    bagwood.save(forest, tmp_path / "model")
    np.testing.assert_allclose(
        bagwood.load(tmp_path / "model").predict_standard_error(frame[:1]), expected[:1]
    )
    scaled = small(RandomForestRegressor).fit(frame, y * 2.0**600, weights)
    np.testing.assert_allclose(scaled.predict_standard_error(frame), expected * 2.0**600)


def test_a_constant_target_has_no_error():
    X, _ = numbers()
    assert not small(RandomForestRegressor).fit(X, np.full(300, 0.1)).predict_standard_error(X).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"bootstrap": False}, "out-of-bag rows"), ({"n_estimators": 25}, "at least 30 trees")],
)
def test_it_needs_enough_bags(arguments, message):
    X, y = numbers()
    with pytest.raises(ValueError, match=message):
        small(RandomForestRegressor, **arguments).fit(X, y).predict_standard_error(X)
