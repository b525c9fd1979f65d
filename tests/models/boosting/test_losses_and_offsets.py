"""The gamma, Tweedie and Huber losses, and offsets."""

import numpy as np
import pytest
from samples import numbers
from scipy.special import expit
from sklearn import ensemble
from sklearn.metrics import r2_score

import bagwood
from bagwood import GradientBoostingClassifier, GradientBoostingRegressor

X, Y = numbers(1500)
RNG = np.random.default_rng(0)
EXPOSURES = RNG.uniform(0.05, 3, 1500)
AMOUNTS = RNG.gamma(3, np.exp(Y / 4) * EXPOSURES / 3)


def booster(*given, **arguments):
    return GradientBoostingRegressor(*given, random_state=0, **arguments)


def test_gamma_equals_scikit_learns_where_no_values_share_a_bin():
    coarse = (X * 2).round()
    theirs = ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=10).fit(coarse, AMOUNTS)
    ours = booster(10, loss="gamma").fit(coarse, AMOUNTS)
    np.testing.assert_allclose(ours.predict(coarse), theirs.predict(coarse), rtol=1e-5)


@pytest.mark.parametrize(("power", "loss"), [(1, "poisson"), (2, "gamma")])
def test_tweedie_ends_at_poisson_and_gamma(power, loss):
    expected = booster(5, loss=loss).fit(X, AMOUNTS).predict(X)
    found = booster(5, loss="tweedie", power=abs(power - 1e-9 * (2 * power - 3))).fit(X, AMOUNTS).predict(X)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_huber_is_not_led_by_outliers_and_is_as_good_as_scikit_learns():
    fresh, truth = numbers(2000, seed=1)
    y = Y + 200 * (np.arange(1500) % 25 == 0)
    trees = {"n_estimators": 60, "max_leaf_nodes": 8, "max_depth": None, "min_samples_leaf": 20}
    models = (
        booster(loss="huber", **trees),
        ensemble.GradientBoostingRegressor(loss="huber", **trees),
        booster(),
    )
    ours, theirs, squared = (np.mean((model.fit(X, y).predict(fresh) - truth) ** 2) for model in models)
    assert ours < 1.1 * theirs < squared / 10


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_an_offset_is_a_rate_with_weights(loss, power):
    rates = booster(10, loss=loss).fit(X, AMOUNTS / EXPOSURES, EXPOSURES ** (2 - power)).predict(X)
    model = booster(10, loss=loss).fit(X, AMOUNTS, offset=np.log(EXPOSURES))
    np.testing.assert_allclose(model.predict(X), rates, rtol=1e-8)
    np.testing.assert_allclose(model.predict(X, offset=np.log(EXPOSURES)), rates * EXPOSURES, rtol=1e-8)
    *_, last = model.staged_predict(X, offset=np.log(EXPOSURES))
    np.testing.assert_allclose(last, rates * EXPOSURES, rtol=1e-8)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile"])
def test_an_offset_on_the_targets_scale_is_subtracted(loss):
    model = booster(loss=loss, quantile=0.7)
    expected = model.fit(X, Y - EXPOSURES).predict(X) + EXPOSURES
    np.testing.assert_allclose(model.fit(X, Y, offset=EXPOSURES).predict(X, EXPOSURES), expected, atol=1e-9)


def test_an_offset_is_added_to_the_log_odds():
    rng = np.random.default_rng(1)
    offsets, flag = rng.normal(2, 2, 20_000), rng.integers(2, size=(20_000, 1))
    y = rng.random(20_000) < expit(offsets - 3 + flag[:, 0])
    model = GradientBoostingClassifier(random_state=0).fit(flag, y, offset=offsets)
    np.testing.assert_allclose(model.decision_function([[0], [1]]), [-3, -2], atol=0.12)
    assert model.predict([[0], [0]], offset=[0, 9]).tolist() == [False, True]
    constant = GradientBoostingClassifier(1, learning_rate=1e-12, early_stopping=False).fit(
        flag, y, offset=offsets
    )
    assert constant.predict_proba(flag, offsets)[:, 1].mean() == pytest.approx(y.mean())


def test_validation_rows_have_their_own_offsets():
    offsets = np.log(EXPOSURES)
    model = booster(3, loss="poisson")
    model.fit(X, AMOUNTS, offset=offsets, X_val=X[:99], y_val=AMOUNTS[:99], offset_val=offsets[:99])
    means = model.predict(X[:99], offsets[:99])
    deviances = AMOUNTS[:99] * np.log(AMOUNTS[:99] / means) - AMOUNTS[:99] + means
    assert -model.validation_score_[model.n_iter_] == pytest.approx(deviances.mean())


def test_an_error_is_not_given_without_the_offset(tmp_path):
    offsets = np.log(EXPOSURES)
    bagwood.save(booster(loss="gamma").fit(X, AMOUNTS, offset=offsets), tmp_path / "model")
    model = bagwood.load(tmp_path / "model")
    assert model.score(X, AMOUNTS, offset=offsets) == r2_score(AMOUNTS, model.predict(X, offsets))
    with pytest.warns(UserWarning, match="scored without one"):
        model.score(X, AMOUNTS)
    with pytest.raises(ValueError, match="fitted with an offset"):
        bagwood.write_report(model, X, AMOUNTS, tmp_path / "page.html")
    lower, upper = model.predict_interval(X, offset=offsets + np.log(1000)).T
    assert np.mean((lower <= 1000 * AMOUNTS) & (upper >= 1000 * AMOUNTS)) > 0.7


def test_wrong_targets_and_offsets_are_named():
    with pytest.raises(ValueError, match=r"'gamma' needs a target above zero, .* first in row 2"):
        booster(loss="gamma").fit(X[:4], [1, 2, 0, 3])
    with pytest.raises(ValueError, match="y_val is negative"):
        booster(loss="tweedie").fit(X[:4], [1, 2, 0, 3], X_val=X[:1], y_val=[-1])
    with pytest.raises(ValueError, match="Use GradientBoostingRegressor"):
        GradientBoostingClassifier(loss="poisson").fit(X, Y > 0)
    with pytest.raises(ValueError, match="power must be a number from 1 to 2"):
        booster(loss="tweedie", power=2.5).fit(X, AMOUNTS)
    with pytest.raises(ValueError, match=r"offset is infinite .* row 1"):
        booster().fit(X[:2], [1, 2], offset=[0, -np.inf])
    with pytest.raises(ValueError, match=r"runs from 1 to 365. Pass numpy.log"):
        booster(loss="poisson").fit(X[:2], [1, 2], offset=[1, 365])
    with pytest.raises(ValueError, match="offset has 3"):
        booster(1).fit(X, Y).predict(X, offset=[1, 2, 3])
    with pytest.raises(ValueError, match=r"offset .* two classes"):
        GradientBoostingClassifier().fit(X[:6], [0, 1, 2] * 2, offset=1)
