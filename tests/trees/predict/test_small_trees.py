import numpy as np
import pytest
from samples import answers, mixed, target_for

import bagwood
from bagwood.runtime import threads
from bagwood.runtime.jit.simd import LANES
from bagwood.trees.predict.small_trees import sieve_if_faster
from bagwood.trees.predict.weighted import fill_medians

MODELS = [
    bagwood.AdaBoostClassifier(bagwood.DecisionTreeClassifier(max_depth=3), n_estimators=12),
    bagwood.AdaBoostRegressor(n_estimators=12),
    bagwood.GradientBoostingClassifier(12),
    bagwood.GradientBoostingRegressor(12),
    bagwood.IsolationForest(n_estimators=12),
]


def awkward(form):
    frame, y = mixed(900)
    frame.loc[::31, "size"], frame.loc[::37, "size"] = np.inf, -np.inf
    y = y + 3 * frame["size"].isna()
    if form == "frame":
        frame["shop"] = np.char.add("n", np.random.default_rng(0).integers(200, size=900).astype(str))
        return frame, y.to_numpy()
    return np.array(frame[["size", "count"]], form[:-2], order=form[-1]), y.to_numpy()


@pytest.mark.parametrize("form", ["frame", "float64 C", "float32 F"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_many_rows_are_sifted_to_the_bits_that_a_few_are_walked_to(model, form, monkeypatch):
    monkeypatch.setattr(threads, "_WORK_FOR_A_THREAD", 1)
    X, y = awkward(form)
    model.set_params(random_state=0, n_jobs=3).fit(X[:500], target_for(type(model), y)[:500])
    ask = getattr(model, "score_samples", lambda rows: answers(model, rows))
    trees = getattr(model._fitted, "trees", None) or model._fitted.voters
    assert sieve_if_faster(trees, model._align(X))
    assert not sieve_if_faster(trees, model._align(X[:30]))
    walked = np.concatenate([ask(X[first : first + 30]) for first in range(0, 900, 30)])
    np.testing.assert_array_equal(ask(X), walked)


@pytest.mark.parametrize("n_members", [1, 2, 7, 60])
def test_the_weighted_median_is_the_one_found_by_sorting(n_members):
    rng = np.random.default_rng(n_members)
    extremes = [0, 5e-324, 1e-323, 1.5e-323, 1, np.nextafter(1, 2), 1e308, np.finfo(float).max, np.inf]
    pool = np.r_[extremes, np.negative(extremes), rng.normal(size=10)]
    verdicts, weights = rng.choice(pool, (n_members, 203 + LANES)), rng.integers(1, 4, n_members) / 4
    fill_medians(verdicts, weights, medians := np.empty(203))
    for own, median in zip(verdicts.T, medians, strict=False):
        order = np.argsort(own)
        assert median == own[order][np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]
