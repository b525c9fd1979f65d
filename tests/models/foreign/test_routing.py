"""scikit-learn's routing of metadata."""

import numpy as np
import pytest
from samples import small
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, GroupKFold

import bagwood

X = np.random.default_rng(0).normal(size=(120, 3))
GROUPS = np.arange(120) // 4


@pytest.fixture(autouse=True)
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def searched(model):
    search = GridSearchCV(model, {"random_state": [0]}, cv=GroupKFold(2), scoring=lambda *_: 0.0)
    return search.fit(X, X[:, 0], groups=GROUPS).best_estimator_


@pytest.mark.parametrize(
    "model",
    [
        small(bagwood.RandomForestRegressor),
        small(bagwood.BaggingRegressor),
        small(bagwood.TunedForestRegressor),
        bagwood.GradientBoostingRegressor(n_estimators=5),
        bagwood.OOBFeatureSelector(small(bagwood.RandomForestRegressor), cv=None),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_search_may_split_by_groups(model):
    assert searched(model).n_features_in_ == 3


@pytest.mark.parametrize("model_class", [bagwood.RandomForestRegressor, bagwood.BaggingRegressor])
def test_groups_reach_the_fit_only_on_request(model_class):
    plain, grouped = (small(model_class).fit(X, X[:, 0], groups=groups) for groups in (None, GROUPS))
    assert plain.oob_error_ != grouped.oob_error_
    assert searched(small(model_class)).oob_error_ == plain.oob_error_
    assert searched(small(model_class).set_fit_request(groups=True)).oob_error_ == grouped.oob_error_
