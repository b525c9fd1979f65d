import pickle

import numpy as np
import onnxruntime
import pytest
from samples import ESTIMATORS, numbers, quick, small
from sklearn import metrics
from sklearn.base import is_classifier

import bagwood
from bagwood.analysis.evaluation.threshold import Demand, ThresholdCurve, choose_decision
from bagwood.models.held_out import HeldOut

CLASSIFIERS = [kind for kind in ESTIMATORS if is_classifier(kind())]
EXPORTED = {
    "RandomForest",
    "ExtraTrees",
    "TunedForest",
    "GradientBoosting",
    "Auto",
    "Bagging",
    "DecisionTree",
}


def rare(n_rows, seed=0):
    """The rare class is the first."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, np.where(rng.logistic(size=n_rows) < 2 * X[:, 0] + X[:, 1] - 3, "bought", "did not")


def held_out_of(probabilities, is_positive, weights=None):
    return HeldOut(
        predictions=np.c_[1 - probabilities, probabilities],
        target=is_positive.astype(np.int32),
        classes=np.array([False, True]),
        weights=weights,
        groups=None,
    )


@pytest.fixture(scope="module")
def forest():
    X, y = rare(3000)
    return bagwood.RandomForestClassifier(150, random_state=0).fit(X, y), X, y


def test_the_curve_is_scikit_learns():
    rng = np.random.default_rng(0)
    probabilities, weights = rng.random(300).round(1), rng.random(300)
    is_positive = rng.random(300) < probabilities
    curve = ThresholdCurve.of(held_out_of(probabilities, is_positive, weights), 1)
    alarms, recalls, _ = metrics.roc_curve(
        is_positive, probabilities, sample_weight=weights, drop_intermediate=False
    )
    np.testing.assert_allclose(curve.recall, recalls)
    np.testing.assert_allclose(curve.false_alarms / curve.false_alarms[-1], alarms)
    flagged = [np.average(probabilities >= threshold, weights=weights) for threshold in curve.thresholds]
    np.testing.assert_allclose(curve.flagged, flagged)


@pytest.mark.parametrize(("name", "value"), [("recall", 0.8), ("recall", 0.5), ("precision", 0.6)])
def test_the_demand_is_met_out_of_bag_and_nearly_on_new_rows(forest, name, value):
    model, X, y = forest
    decided = bagwood.with_threshold(model, X, y, **{name: value})
    score = getattr(metrics, f"{name}_score")
    out_of_bag = score(y == "bought", model.oob_decision_function_[:, 0] >= decided.threshold_)
    assert value <= out_of_bag < value + 0.02
    assert out_of_bag == pytest.approx(getattr(decided.decision_, name))
    fresh, truth = rare(20_000, seed=1)
    low, high = getattr(decided.decision_, f"{name}_interval")
    assert low < score(truth, decided.predict(fresh), pos_label="bought") < high
    assert not hasattr(model, "threshold_")


@pytest.mark.parametrize("cost", [0.25, 1, 9])
def test_true_probabilities_get_the_threshold_of_theory_and_false_ones_their_own(cost):
    rng = np.random.default_rng(0)
    truth = rng.random(20_000)
    is_positive = rng.random(len(truth)) < truth
    for power in 1, 3:
        found = choose_decision(held_out_of(truth**power, is_positive), Demand("cost", cost), 1)
        assert found.threshold ** (1 / power) == pytest.approx(1 / (1 + cost), abs=0.05)


def test_a_precision_that_only_luck_gives_is_refused_with_one_that_can_be_had(forest):
    refused = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        try:
            choose_decision(held_out_of(rng.random(500), rng.random(500) < 0.5), Demand("precision", 0.6), 1)
        except ValueError:
            refused += 1
    assert refused >= 37
    with pytest.raises(ValueError, match=r"precision=1.0.*The most is (0\.\d+)") as error:
        bagwood.with_threshold(*forest, precision=1)
    most = float(str(error.value).split("most is ")[1].split(",")[0])
    assert bagwood.with_threshold(*forest, precision=most).decision_.precision >= most


@pytest.mark.filterwarnings("ignore:.*(in every bag|flagging)")
@pytest.mark.parametrize("kind", CLASSIFIERS, ids=lambda kind: kind.__name__)
def test_every_classifier_cuts_and_keeps_its_threshold(kind, tmp_path):
    X, y = rare(300)
    X = X.round()
    model = quick(kind)
    model.set_params(**{"max_depth": 3} if "max_depth" in model.get_params() else {})
    decided = bagwood.with_threshold(model.fit(X, y), X, y, recall=0.9)
    expected = np.where(decided.predict_proba(X)[:, 0] >= decided.threshold_, "bought", "did not")
    assert (expected != model.predict(X)).any()
    bagwood.save(decided, tmp_path / "model")
    for copy in decided, bagwood.load(tmp_path / "model"), pickle.loads(pickle.dumps(decided)):
        np.testing.assert_array_equal(copy.predict(X), expected)
        assert repr(copy.decision_) == repr(decided.decision_)
    if hasattr(decided, "staged_predict"):
        np.testing.assert_array_equal(list(decided.staged_predict(X))[-1], expected)
    if kind.__name__.removesuffix("Classifier") in EXPORTED:
        session = onnxruntime.InferenceSession(bagwood.to_onnx(decided).SerializeToString())
        np.testing.assert_array_equal(session.run(None, {"X": X})[0], expected)
    assert not hasattr(decided.fit(X, y), "threshold_")


def test_the_evaluation_and_the_reasons_follow_the_threshold(forest):
    model, X, y = forest
    decided = bagwood.with_threshold(model, X, y, recall=0.9)
    evaluation = bagwood.oob_evaluation(decided, X, y)
    answers = np.where(model.oob_decision_function_[:, 0] >= decided.threshold_, "bought", "did not")
    np.testing.assert_array_equal(evaluation.confusion, metrics.confusion_matrix(y, answers))
    assert evaluation.error == pytest.approx(decided.decision_.error)
    assert (evaluation.oob_error, evaluation.warnings) == (model.oob_error_, [])
    predicted = bagwood.shap_values(decided, X[:30]).predicted
    np.testing.assert_array_equal(decided.classes_[predicted], decided.predict(X[:30]))
    assert bagwood.to_treelite(decided).attributes["threshold"] == decided.threshold_


def test_weights_count_and_the_positive_class_may_be_named():
    X, y = rare(600)
    weights = np.where(X[:, 2] > 0, 5.0, 1.0)
    model = small(bagwood.RandomForestClassifier).fit(X, y, weights)
    decided = bagwood.with_threshold(model, X, y, recall=0.7, positive="did not")
    is_flagged = model.oob_decision_function_[:, 1] >= decided.threshold_
    expected = metrics.recall_score(y == "did not", is_flagged, sample_weight=weights)
    assert (decided.decision_.positive, decided.decision_.recall) == ("did not", pytest.approx(expected))


def test_flagging_every_row_gets_a_warning():
    X, y = rare(300)
    with pytest.warns(UserWarning, match="Only flagging every row"):
        bagwood.with_threshold(small(bagwood.DecisionTreeClassifier).fit(X, y), X, y, recall=0.99)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "Give one of cost, recall and precision"),
        ({"cost": 2, "recall": 0.5}, "only one"),
        ({"recall": 80}, "fraction.*80"),
        ({"cost": 0}, "above 0"),
        ({"cost": np.nan}, "above 0"),
        ({"recall": 0.5, "positive": "yes"}, "'yes', which is not one of"),
    ],
)
def test_a_wrong_demand_is_refused(forest, arguments, words):
    with pytest.raises(ValueError, match=words):
        bagwood.with_threshold(*forest, **arguments)


def test_other_models_and_other_rows_are_refused(forest):
    X, y = numbers()
    for model, target, words in (
        (small(bagwood.RandomForestRegressor), y, "has no classes"),
        (small(bagwood.RandomForestClassifier), np.arange(300) % 3, "has 3"),
    ):
        with pytest.raises(ValueError, match=words):
            bagwood.with_threshold(model.fit(X, target), X, target, recall=0.5)
    with pytest.raises(ValueError, match="not the model's training table"):
        bagwood.with_threshold(forest[0], *rare(3000, seed=1), recall=0.5)


def test_a_tree_needs_its_own_rows_and_weights():
    X, y = rare(300)
    weights = np.where(y == "bought", 3.0, 1.0)
    tree = small(bagwood.DecisionTreeClassifier, max_depth=2).fit(X, y, weights)
    with pytest.raises(ValueError, match="fitted with sample_weight"):
        bagwood.with_threshold(tree, X, y, recall=0.5)
    with pytest.raises(ValueError, match="not the model's training table"):
        bagwood.with_threshold(tree, X[:100], y[:100], recall=0.5, sample_weight=weights[:100])
    assert bagwood.with_threshold(tree, X, y, recall=0.5, sample_weight=weights).decision_.recall >= 0.5


def test_a_set_holds_the_predicted_class(forest):
    decided = bagwood.with_threshold(*forest, recall=0.95)
    X, _ = rare(200, seed=1)
    assert decided.predict_set(X, 0.5)[decided.predict(X)[:, None] == decided.classes_].all()
