import numpy as np
import pytest
from samples import mixed, numbers

import bagwood
from bagwood import BorutaSelector


@pytest.mark.parametrize("has_classes", [False, True])
def test_every_planted_column_is_kept_with_its_related_copies(has_classes):
    X, y = numbers(400, 15)
    X[:, 2:5] = X[:, [0, 0, 1]] + np.random.default_rng(1).normal(scale=0.1, size=(400, 3))
    selector = BorutaSelector(random_state=0).fit(X, y > 0 if has_classes else y)
    assert np.flatnonzero(selector.support_).tolist() == [0, 1, 2, 3, 4]
    assert not (selector.support_ & selector.tentative_).any()
    np.testing.assert_array_equal(selector.transform(X), X[:, :5])
    assert selector.results_["decision"][:6] == ["confirmed"] * 5 + ["rejected"]
    assert selector.plot(max_features=6).get_yticklabels()[0].get_text() == selector.results_["feature"][0]


def test_noise_seldom_gives_anything():
    selectors = [
        BorutaSelector(random_state=seed, max_iter=25).fit(X[:, 2:], y)
        for seed in range(20)
        for X, y in [numbers(60, 8, seed)]
    ]
    assert sum(selector.support_.any() for selector in selectors) <= 1


def test_keeping_nothing_leaves_no_model_and_the_baselines_error(tmp_path):
    X, y = numbers(100, 6)
    selector = BorutaSelector(random_state=0, cv=2, max_iter=12).fit(X[:, 2:], y)
    bagwood.save(selector, tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    assert loaded.transform(X[:, 2:]).shape == (100, 0)
    assert not hasattr(loaded, "estimator_")
    assert loaded.nested_error_ == pytest.approx(y.var(), rel=0.15)


def test_shadows_of_categories_and_dates_are_of_their_own_kind():
    frame, y = mixed(400)
    frame.insert(0, "code", np.random.default_rng(1).integers(30, size=400).astype(str) + "x")
    kept = BorutaSelector(random_state=0).fit(frame, y).get_feature_names_out().tolist()
    assert {"size", "colour"} <= set(kept)
    assert "code" not in kept


def test_what_is_constant_in_a_group_is_shuffled_by_group():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 15
    X, y = rng.normal(size=(40, 8))[groups], rng.normal(size=40)[groups] + rng.normal(size=600) / 4
    assert BorutaSelector(random_state=0, max_iter=25).fit(X, y).support_.all()
    assert not BorutaSelector(random_state=0, max_iter=25).fit(X, y, groups=groups).support_.any()
