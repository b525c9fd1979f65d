"""Code that was written for scikit-learn's classes runs with ours."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scikit_learn_runner
import sklearn
from samples import as_classes, mixed, numbers, small
from sklearn import ensemble, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bagwood

KINDS = ["RandomForest", "ExtraTrees", "DecisionTree", "Bagging", "AdaBoost"]
NAMES = [kind + task for kind in KINDS for task in ("Classifier", "Regressor")] + ["IsolationForest"]
OWN_DEFAULTS = {
    "RandomForestClassifier": {"n_estimators": 300, "oob_score": "auto"},
    "RandomForestRegressor": {"n_estimators": 300, "oob_score": "auto", "max_features": "third"},
    "ExtraTreesClassifier": {"n_estimators": 300, "oob_score": "auto", "bootstrap": True},
    "ExtraTreesRegressor": {
        "n_estimators": 300,
        "oob_score": "auto",
        "bootstrap": True,
        "max_features": "third",
    },
    "BaggingClassifier": {"n_estimators": 100, "oob_score": "auto"},
    "BaggingRegressor": {"n_estimators": 100, "oob_score": "auto"},
}
LEFT_OUT = {"class_weight", "estimator_params"}
# Their isolation forest inherits these from their bags, and does not take them as arguments.
INHERITED = {"estimator", "oob_score", "bootstrap_features"}

known_version = pytest.mark.skipif(
    not sklearn.__version__.startswith(scikit_learn_runner.VERSION + "."),
    reason=f"the differences are listed for scikit-learn {scikit_learn_runner.VERSION}",
)


@known_version
@pytest.mark.process
def test_scikit_learns_own_tests_pass(tmp_path):
    (tmp_path / "pytest.ini").touch()
    paths = [str(Path(__file__).parent / "support"), str(Path(bagwood.__file__).parents[1])]
    paths += os.environ.get("PYTHONPATH", "").split(os.pathsep)
    # pytest's own tracebacks are slow to build, and it builds one for each expected failure too.
    options = ["-q", "--tb=native", "--assert=plain", "-W", "ignore", "-p", "scikit_learn_runner"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *scikit_learn_runner.FILES],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


@known_version
@pytest.mark.parametrize("name", NAMES)
def test_arguments_defaults_and_attributes_are_scikit_learns(name):
    ours, theirs = getattr(bagwood, name)(), (getattr(ensemble, name, None) or getattr(tree, name))()
    expected = theirs.get_params() | OWN_DEFAULTS.get(name, {})
    assert {key: ours.get_params()[key] for key in expected} == expected
    X, y = numbers(60)
    ours.fit(X, as_classes(y)), theirs.fit(X, as_classes(y))
    public = {key for key in dir(theirs) if not key.startswith("_") and hasattr(theirs, key)}
    assert {key for key in public if not hasattr(ours, key)} <= LEFT_OUT | (
        INHERITED if name == "IsolationForest" else set()
    )


@pytest.mark.filterwarnings("ignore:.*were in every bag")
@pytest.mark.parametrize("kind", KINDS)
def test_classifiers_work_inside_scikit_learns_meta_estimators(kind):
    X, y = numbers(200, 4)
    y, model = as_classes(y), small(getattr(bagwood, kind + "Classifier"))
    grid = {f"{kind.lower()}classifier__random_state": [0, 1]}
    for wrapper in (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2),
        CalibratedClassifierCV(model, cv=2),
        ensemble.StackingClassifier([("ours", model)], cv=2),
    ):
        assert wrapper.fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.75
    assert permutation_importance(model.fit(X, y), X, y, random_state=0).importances_mean.argmax() == 0
    curve = PartialDependenceDisplay.from_estimator(model, X, [0], grid_resolution=5).pd_results[0].average[0]
    assert curve[-1] > curve[0] + 0.5
    if kind != "Bagging":
        assert SelectFromModel(model, max_features=1).fit(X, y).get_support()[0]
        assert RFECV(model, cv=2).fit(X, y).support_[0]


@pytest.mark.parametrize("model_class", [bagwood.RandomForestRegressor, bagwood.BaggingRegressor])
def test_weights_and_groups_are_routed_to_fit(model_class):
    X, y = numbers()
    given = {"sample_weight": np.arange(300) % 2 + 1, "groups": np.arange(300) // 5}
    with sklearn.config_context(enable_metadata_routing=True):
        model = small(model_class).set_fit_request(sample_weight=True, groups=True)
        model.set_score_request(sample_weight=False)
        found = cross_validate(
            model, X, y, cv=GroupKFold(2), params=given, return_estimator=True, return_indices=True
        )
    rows = found["indices"]["train"][0]
    direct = small(model_class).fit(X[rows], y[rows], **{name: given[name][rows] for name in given})
    assert found["estimator"][0].oob_error_ == direct.oob_error_


def test_a_bag_routes_what_a_prediction_is_given_to_its_members():
    class Shifted(sklearn.linear_model.Ridge):
        def predict(self, X, shift=0):
            return super().predict(X) + shift

    X, y = numbers()
    with sklearn.config_context(enable_metadata_routing=True):
        bag = small(bagwood.BaggingRegressor, estimator=Shifted().set_predict_request(shift=True)).fit(X, y)
        np.testing.assert_allclose(bag.predict(X, shift=3), bag.predict(X) + 3)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        bag.predict(X, shift=3)


def test_a_path_holds_the_nodes_from_the_root_to_the_rows_leaf():
    X, y = numbers()
    X = X.astype(np.float32)
    ours, theirs = (
        library.DecisionTreeRegressor(min_samples_leaf=10).fit(X, y).decision_path(X)
        for library in (bagwood, tree)
    )
    # The nodes are numbered differently, but two rows share as many of them.
    np.testing.assert_array_equal((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray())
    forest = small(bagwood.RandomForestRegressor).fit(X, y)
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[7] : starts[8]] != forest[7].decision_path(X)).nnz == 0
    assert paths.toarray()[np.arange(300)[:, None], starts[:-1] + forest.apply(X)].all()


@pytest.mark.parametrize("model_class", [bagwood.RandomForestClassifier, bagwood.BaggingClassifier])
def test_a_function_gives_the_out_of_bag_score(model_class, tmp_path):
    X, y = numbers()
    model = small(model_class, oob_score=f1_score).fit(X, np.where(y > 2, "yes", "no"))
    bagwood.save(model, tmp_path / "model")
    expected = f1_score(y > 2, model.oob_decision_function_.argmax(axis=1))
    assert model.oob_score_ == bagwood.load(tmp_path / "model").oob_score_ == expected != 1 - model.oob_error_


def test_a_bags_decision_is_the_mean_over_members_with_their_own_columns():
    X, y = numbers()
    bag = small(bagwood.BaggingClassifier, estimator=LogisticRegression(), bootstrap_features=True)
    columns = bag.fit(X, as_classes(y, 3)).estimators_features_
    assert {len(its) for its in columns} == {5}
    assert np.mean([len(set(its)) for its in columns]) == pytest.approx(5 * (1 - 0.8**5), abs=0.4)
    decisions = [member.decision_function(X[:, its]) for member, its in zip(bag, columns, strict=True)]
    np.testing.assert_allclose(bag.decision_function(X), np.mean(decisions, axis=0))


def test_trees_keep_to_columns_drawn_with_replacement(tmp_path):
    frame, y = mixed()
    bagwood.save(small(bagwood.BaggingRegressor, bootstrap_features=True).fit(frame, y), tmp_path / "bag")
    bag = bagwood.load(tmp_path / "bag")
    for member, columns in zip(bag, bag.estimators_features_, strict=True):
        assert set(np.flatnonzero(member.feature_importances_)) <= set(columns)
    assert min(map(len, bag.estimators_features_)) < 4
