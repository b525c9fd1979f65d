import numpy as np
import pytest
from samples import answers, as_classes, mixed, numbers, small
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier

import bagwood

BAGGED = [bagwood.RandomForestClassifier, bagwood.ExtraTreesRegressor, bagwood.BaggingClassifier]


@pytest.mark.parametrize(
    "model",
    [
        *map(small, BAGGED),
        small(
            bagwood.BaggingClassifier, estimator=[RidgeClassifier(), bagwood.C45Classifier()], max_features=3
        ),
        small(bagwood.IsolationForest, contamination=0.1),
    ],
)
def test_two_fits_give_what_one_would(model):
    X, y = numbers()
    y = as_classes(y, 3)
    warm = clone(model).set_params(n_estimators=31, warm_start=True).fit(X, y)
    warm.set_params(n_estimators=40, random_state=5).fit(X, y)
    np.testing.assert_array_equal(answers(warm, X), answers(model.fit(X, y), X))
    for name in "oob_error_", "offset_":
        assert getattr(warm, name, 0) == getattr(model, name, 0)


def test_a_loaded_forest_grows_on(tmp_path):
    frame, y = mixed()
    bagwood.save(small(bagwood.RandomForestRegressor, warm_start=True).fit(frame, y), tmp_path / "forest")
    warm = bagwood.load(tmp_path / "forest").set_params(n_estimators=50).fit(frame, y)
    assert warm.oob_error_ == small(bagwood.RandomForestRegressor, n_estimators=50).fit(frame, y).oob_error_


@pytest.mark.parametrize("model_class", BAGGED)
@pytest.mark.parametrize("change", ["rows", "weights"])
def test_no_out_of_bag_figure_mixes_two_tables(model_class, change, tmp_path):
    X, y = numbers(seed=0)
    y = as_classes(y)
    other = (numbers(seed=1)[0], y) if change == "rows" else (X, y, 1 + y)
    model = small(model_class, warm_start=True).fit(X, y)
    first = answers(model[0], X)
    with pytest.raises(ValueError, match=r"warm_start.*out-of-bag"):
        model.set_params(n_estimators=50).fit(*other)
    assert len(model) == 40

    bagwood.save(model.set_params(oob_score=False).fit(*other), tmp_path / "model")
    model = bagwood.load(tmp_path / "model")
    assert len(model) == 50
    np.testing.assert_array_equal(answers(model[0], X), first)
    for name in "oob_error_", "estimators_samples_":
        with pytest.raises(AttributeError, match="warm_start"):
            getattr(model, name)
    with pytest.raises(ValueError, match="warm_start"):
        bagwood.oob_evaluation(model, *other[:2])
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(n_estimators=60, oob_score="auto").fit(*other)


def test_members_must_agree_on_columns_classes_and_kind():
    frame, y = mixed()
    bag = small(bagwood.BaggingClassifier, warm_start=True, oob_score=False).fit(frame, as_classes(y))
    bag.set_params(n_estimators=41)
    with pytest.raises(ValueError, match=r"warm_start.*other classes"):
        bag.fit(frame, as_classes(y, 3))
    with pytest.raises(ValueError, match=r"warm_start.*other columns or levels"):
        bag.fit(frame.replace("red", "pink"), as_classes(y))
    with pytest.raises(ValueError, match=r"warm_start.*another kind"):
        bag.set_params(estimator=bagwood.ID3Classifier()).fit(frame, as_classes(y))


def test_an_isolation_forest_adds_trees_from_other_rows():
    X, _ = numbers()
    forest = small(bagwood.IsolationForest, warm_start=True).fit(X)
    before = forest.score_samples(X + 10).mean()
    assert forest.set_params(n_estimators=200).fit(X[:100] + 10).score_samples(X + 10).mean() > before + 0.1
    assert not hasattr(forest, "estimators_samples_")


def test_a_quantile_forest_adds_trees_only_on_the_same_table():
    X, y = numbers()
    warm = small(bagwood.QuantileForestRegressor, warm_start=True).fit(X, y)
    whole = small(bagwood.QuantileForestRegressor, n_estimators=50).fit(X, y)
    warm.set_params(n_estimators=50).fit(X, y)
    np.testing.assert_array_equal(warm.predict_quantiles(X, 0.2), whole.predict_quantiles(X, 0.2))
    with pytest.raises(ValueError, match="warm_start"):
        warm.set_params(n_estimators=60).fit(X + 1, y)
