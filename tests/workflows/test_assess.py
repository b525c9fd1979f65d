import numpy as np
import pytest
from samples import as_classes, mixed, numbers, small
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import bagwood
from bagwood.analysis.importance import in_folds
from bagwood.models.folds import make_folds
from bagwood.tables.training.table import read_training_table
from bagwood.workflows.assess import assess

WITHOUT_BAGS = [
    small(bagwood.DecisionTreeClassifier),
    small(bagwood.ID3Classifier),
    small(bagwood.C45Classifier),
    small(bagwood.AdaBoostClassifier, n_estimators=10),
    small(bagwood.AdaBoostClassifier, estimator=LogisticRegression(), n_estimators=3),
    small(bagwood.GradientBoostingClassifier, n_estimators=10),
    small(bagwood.RandomForestClassifier, bootstrap=False),
    small(bagwood.BaggingClassifier, bootstrap=False, n_estimators=3),
    small(bagwood.BaggingClassifier, estimator=LogisticRegression(), bootstrap=False, n_estimators=2),
]


def test_a_model_with_bags_is_judged_out_of_bag():
    X, y = numbers()
    forest = small(bagwood.RandomForestRegressor).fit(X, y)
    found = assess(forest, X, y, seed=3)
    assert found.evaluation.error == pytest.approx(forest.oob_error_)
    assert (found.importance.mean == bagwood.oob_importance(forest, X, y, random_state=3).mean).all()


@pytest.mark.parametrize("model", WITHOUT_BAGS, ids=lambda model: type(model).__name__)
def test_the_error_is_that_of_scikit_learns_cross_validation(model):
    X, y = numbers()
    y = as_classes(y, 3)
    before = model.fit(X, y).predict_proba(X)
    found = assess(model, X, y)
    table = read_training_table(X, y, None, None, classify=True, categorical_features=None)
    expected = cross_val_predict(model, X, y, cv=make_folds(table, 5, 0))
    assert found.evaluation.error == pytest.approx(np.mean(expected != y))
    assert found.importance.mean.argmax() == 0
    assert (model.predict_proba(X) == before).all()


@pytest.mark.parametrize("model", WITHOUT_BAGS, ids=lambda model: type(model).__name__)
def test_noise_is_not_learnt_and_a_class_may_miss_a_fold(model):
    X, y = numbers(200)[0], np.r_[2, np.random.default_rng(1).integers(2, size=199)]
    evaluation = assess(model.fit(X, y), X, y).evaluation
    assert evaluation.error > 0.4
    assert any("no better than the baseline" in warning for warning in evaluation.warnings)


def test_importance_is_near_its_closed_form():
    # Permuting a standard normal feature with coefficient b adds 2 b² to the squared error.
    X, y = numbers(2000)
    importance = assess(bagwood.GradientBoostingRegressor(random_state=0).fit(X, y), X, y).importance
    assert importance.mean == pytest.approx([8, 2, 0, 0, 0], rel=0.15, abs=0.05)
    assert 0.05 < importance.standard_error[0] < 0.5


def test_the_curve_of_boosting_ends_at_its_error():
    X, y = mixed()
    evaluation = assess(small(bagwood.GradientBoostingRegressor).fit(X, y), X, y).evaluation
    assert len(evaluation.curve) == 40
    assert evaluation.curve[0] > evaluation.curve[-1] == pytest.approx(evaluation.error)


def test_groups_stay_whole_and_a_forest_remembers_them():
    groups = np.arange(300) // 5
    groups = np.random.default_rng(0).permutation(groups)
    X, y = numbers(60)[0][groups], np.random.default_rng(1).normal(size=60)[groups]
    X = X + np.random.default_rng(2).normal(scale=1e-6, size=X.shape)  # No check can find such duplicates.
    tree = small(bagwood.DecisionTreeRegressor).fit(X, y)
    assert assess(tree, X, y).evaluation.error < 0.3
    assert assess(tree, X, y, groups=groups).evaluation.error > 0.7
    forest = small(bagwood.RandomForestRegressor, bootstrap=False).fit(X, y, groups=groups)
    assert assess(forest, X, y).evaluation.error > 0.7


def test_rows_without_weight_take_no_part():
    X, y = numbers()
    tree, weights = small(bagwood.DecisionTreeRegressor).fit(X, y), np.arange(300) < 200
    weighted = assess(tree, X, np.where(weights, y, 1e6), weights * 1.0).evaluation
    assert weighted.error == pytest.approx(assess(tree, X[:200], y[:200]).evaluation.error)


def test_the_seed_decides_the_result():
    X, y = numbers()
    tree = bagwood.DecisionTreeRegressor(max_features=2).fit(X, y)
    first, again, other = (assess(tree, X, y, seed=seed).evaluation.error for seed in (1, 1, 2))
    assert first == again != other


def test_a_large_table_needs_fewer_folds(monkeypatch):
    monkeypatch.setattr(in_folds, "_ENOUGH_UNITS", 100)
    X, y = numbers()
    evaluation = assess(small(bagwood.DecisionTreeRegressor).fit(X, y), X, y).evaluation
    assert (evaluation.n_folds_scored, len(evaluation.actual)) == (2, 120)


def test_the_leading_columns_of_a_wide_table_are_found():
    X, y = numbers(200, 1000)
    X = X[:, ::-1]
    assert assess(small(bagwood.DecisionTreeRegressor).fit(X, y), X, y).importance.mean.argmax() == 999


def test_what_cannot_be_assessed_is_refused():
    X, y = numbers()
    with pytest.raises(ValueError, match="classifiers or regressors"):
        assess(bagwood.IsolationForest().fit(X), X, y)
    with pytest.raises(ValueError, match="at least 2 groups"):
        assess(bagwood.DecisionTreeRegressor().fit(X, y), X, y, groups=np.zeros(300))
