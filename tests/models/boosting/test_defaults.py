"""What boosting chooses for itself, and how it stops on held-out rows."""

import numpy as np
import pandas as pd
import pytest
from samples import as_classes, mixed, numbers
from sklearn import metrics
from sklearn.base import clone

import bagwood
from bagwood import GradientBoostingClassifier, GradientBoostingRegressor
from bagwood.models.access import fit_of
from bagwood.trees.format.nodes import leaf_weights

CHOSEN = [
    "n_estimators",
    "learning_rate",
    "max_leaf_nodes",
    "min_samples_leaf",
    "subsample",
    "max_features",
    "splitter",
    "l2_regularization",
]
X, Y = numbers(1000)


def booster(*given, **arguments):
    return GradientBoostingRegressor(*given, random_state=0, **arguments)


def chosen(model):
    return {name: getattr(model, f"{name}_") for name in CHOSEN}


def test_the_chosen_values_give_the_same_model_and_leave_the_arguments_alone(tmp_path):
    model = booster().fit(X, Y)
    assert {model.get_params()[name] for name in CHOSEN} == {"auto"}
    again = booster(**chosen(model), early_stopping=False).fit(X, Y)
    np.testing.assert_array_equal(again.predict(X), model.predict(X))
    assert model.best_iteration_ == model.n_iter_ == model.validation_score_.argmax()
    bagwood.save(model, tmp_path / "model")
    assert chosen(bagwood.load(tmp_path / "model")) == chosen(model)


@pytest.mark.parametrize("size", ["auto", 0.3])
def test_every_row_is_learnt_in_the_end(size):
    model = booster(subsample=1.0, validation_fraction=size).fit(X, Y)
    assert leaf_weights(fit_of(model).trees.nodes).sum() == 1000 * model.n_iter_
    assert len(fit_of(model).held_out.target) == (1000 if size == "auto" else 300)


def test_what_is_given_is_kept():
    given = dict(zip(CHOSEN[1:], [0.3, 5, 7, 0.9, 2, "best", 3.0], strict=True))
    assert given.items() <= chosen(booster(**given).fit(X, Y)).items()


@pytest.mark.parametrize("arguments", [{"n_estimators": 100}, {"early_stopping": False}], ids=str)
def test_rounds_that_are_not_found_get_the_usual_settings(arguments):
    model = booster(**arguments).fit(X, Y)
    assert list(chosen(model).values()) == [100, 0.1, 31, 20, 1.0, 1.0, "best", 0.0]
    assert model.best_iteration_ is None


def test_the_kind_of_cut_follows_the_target():
    X = np.random.default_rng(0).uniform(-2, 2, (2000, 3))
    assert booster().fit(X, np.sin(X.sum(axis=1)) + Y.repeat(2) / 10).splitter_ == "random"
    assert booster().fit(X, X[:, 0].round(1) * 10 % 2).splitter_ == "best"


def test_noise_gives_nearly_the_mean_even_with_copies_of_the_rows():
    noise = np.random.default_rng(0).normal(size=300)
    for n_copies in 1, 3:
        model = booster().fit(np.tile(X[:300], (n_copies, 1)), np.tile(noise, n_copies))
        assert model.predict(X[300:]).std() < 0.15
    assert booster(300, early_stopping=True).fit(np.tile(X[:300], (3, 1)), np.tile(noise, 3)).n_iter_ < 30


@pytest.mark.parametrize("n_estimators", ["auto", 50])
def test_a_few_separable_rows_are_separated(n_estimators):
    x = np.arange(36.0)[:, None]
    assert GradientBoostingClassifier(n_estimators, random_state=0).fit(x, x[:, 0] > 17).score(x, x > 17) == 1


@pytest.mark.parametrize("swing", [1, 30])
def test_quantiles_hold_their_share_of_new_rows(swing):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (6000, 2))
    y = swing * np.sin(X[:, 0]) + rng.normal(size=6000)
    low, high = (
        booster(loss="quantile", quantile=quantile).fit(X[:2000], y[:2000]).predict(X[2000:])
        for quantile in (0.05, 0.95)
    )
    assert 0.87 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.93
    assert np.mean(high - low) < 1.6 * 3.29  # That is the width of 90% of the noise.


def test_levels_that_are_noise_do_not_take_the_splits():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=6000), "shop": pd.Categorical(rng.integers(300, size=6000))})
    y = frame["x"] + rng.normal(size=6000)
    share_with_own_rows, share_with_others = (
        booster(30, subsample=subsample, max_leaf_nodes=8).fit(frame, y).feature_importances_[1]
        for subsample in (1.0, 0.7)
    )
    assert share_with_others < share_with_own_rows / 2
    effects = rng.normal(size=300)[frame["shop"].astype(int)]
    assert booster().fit(frame[:4000], (y + effects)[:4000]).score(frame[4000:], (y + effects)[4000:]) > 0.55


def test_a_random_cut_is_even_over_the_allowed_places():
    x = np.arange(10.0)[:, None]
    model = booster(1, splitter="random", max_leaf_nodes=2, min_samples_leaf=3)
    sizes = [
        leaf_weights(fit_of(model.set_params(random_state=seed).fit(x, x[:, 0])).trees.nodes)[0]
        for seed in range(300)
    ]
    found, counts = np.unique(sizes, return_counts=True)
    assert found.tolist() == [3, 4, 5, 6, 7]
    assert counts.min() > 40


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_the_fewest_rows_fit(n_rows):
    for model in booster(), GradientBoostingClassifier():
        assert set(model.fit(X[:n_rows], np.arange(n_rows)).predict(X[:5]).round()) <= set(range(n_rows))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_units_that_are_no_power_of_two_do_not_matter(loss, seed):
    model = GradientBoostingRegressor(loss=loss, random_state=seed, learning_rate=0.2)
    y = np.exp(Y[:600] / 3)
    expected = model.fit(X[:600], y).predict(X)
    np.testing.assert_allclose(model.fit(X[:600], y * 1000, np.full(600, 0.1)).predict(X), expected * 1000)


def test_the_cells_of_rows_without_weight_decide_nothing():
    weights = np.arange(1000) % 2
    predictions = [
        booster().fit(np.c_[(1 - weights) * cell, X], Y, weights).predict(np.c_[weights, X])
        for cell in (0, 1)
    ]
    np.testing.assert_array_equal(*predictions)


@pytest.mark.parametrize("seed", range(4))
def test_a_lone_count_is_always_learnt(seed):
    model = GradientBoostingRegressor(loss="poisson", random_state=seed).fit(X, np.arange(1000) == 7)
    assert model.predict(X).mean() == pytest.approx(0.001, rel=0.9)


# The user's own validation rows


@pytest.mark.parametrize("n_estimators", ["auto", 300])
def test_validation_rows_choose_the_round_and_are_never_learnt(n_estimators):
    (frame, y), (fresh, truth) = mixed(400), mixed(300, seed=1)
    y, truth = as_classes(y, 3), as_classes(truth, 3)
    weights = np.linspace(1, 5, 300)
    model = GradientBoostingClassifier(n_estimators, random_state=0)
    model.fit(frame, y, X_val=fresh[fresh.columns[::-1]], y_val=truth, sample_weight_val=weights)
    losses = [
        metrics.log_loss(truth, stage, sample_weight=weights) for stage in model.staged_predict_proba(fresh)
    ]
    np.testing.assert_allclose(-model.validation_score_[1 : model.n_iter_ + 1], losses)
    assert model.best_iteration_ == model.n_iter_ == model.validation_score_.argmax()
    assert len(model.validation_score_) > model.n_iter_ + 1
    alone = clone(model).set_params(**chosen(model), early_stopping=False).fit(frame, y)
    np.testing.assert_array_equal(alone.predict_proba(fresh), model.predict_proba(fresh))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"X_val": X}, "X_val was given, so y_val is needed"),
        ({"sample_weight_val": 1}, "so X_val is needed"),
        ({"X_val": X, "y_val": Y > 0, "offset": 1}, "so offset_val is needed"),
        ({"X_val": X, "y_val": Y > 0, "offset_val": 1}, "so offset is needed"),
        ({"X_val": X[:, :2], "y_val": Y > 0}, "In X_val: .* 2 features"),
        ({"X_val": pd.DataFrame(X), "y_val": Y > 0}, "X_val has column names but X has none"),
        ({"X_val": X, "y_val": Y[:9] > 0}, "y_val has 9"),
        ({"X_val": X[:2], "y_val": [0, 7]}, "y_val has the class 7"),
        ({"X_val": X[:2], "y_val": [0, 1], "sample_weight_val": [1, -1]}, "sample_weight_val is negative"),
    ],
)
def test_wrong_validation_rows_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        GradientBoostingClassifier().fit(X, Y > 0, **arguments)
