import numpy as np
import pytest
from samples import answers, mixed, target_for

import bagwood
from bagwood.runtime import threads
from bagwood.trees.predict.small_trees import plan_scan

MODELS = [
    bagwood.AdaBoostClassifier(bagwood.DecisionTreeClassifier(max_depth=3), n_estimators=12),
    bagwood.AdaBoostRegressor(n_estimators=12),
    bagwood.GradientBoostingClassifier(12),
    bagwood.GradientBoostingRegressor(12),
    bagwood.IsolationForest(n_estimators=12),
]


def awkward(form):
    frame, y = mixed(900)
    frame.loc[::31, "size"] = np.inf
    frame.loc[::37, "size"] = -np.inf
    y = y + 3 * frame["size"].isna()
    if form == "frame":
        frame["shop"] = np.char.add("n", np.random.default_rng(0).integers(200, size=900).astype(str))
        return frame, y.to_numpy()
    return np.array(frame[["size", "count"]], form[:-2], order=form[-1]), y.to_numpy()


@pytest.mark.parametrize("form", ["frame", "float64 C", "float32 F"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_many_rows_are_scanned_to_the_bits_that_a_few_are_walked_to(model, form, monkeypatch):
    monkeypatch.setattr(threads, "_WORK_FOR_A_THREAD", 1)
    monkeypatch.setattr("bagwood.trees.predict.small_trees._WORK_FOR_A_STEP", 10)
    monkeypatch.setattr("bagwood.trees.predict.aggregate._FEWEST_WALKS_TO_SCAN", 0)
    X, y = awkward(form)
    model.set_params(random_state=0, n_jobs=3).fit(X[:500], target_for(type(model), y)[:500])
    ask = getattr(model, "score_samples", lambda rows: answers(model, rows))
    trees = getattr(model._fitted, "trees", None) or model._fitted.voters
    assert plan_scan(trees, model._align(X))
    assert not plan_scan(trees, model._align(X[:30]))
    walked = np.concatenate([ask(X[first : first + 30]) for first in range(0, 900, 30)])
    np.testing.assert_array_equal(ask(X), walked)
