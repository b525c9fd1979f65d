import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import answers, as_classes, mixed, numbers, oob_mask, small
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import bagwood
from bagwood import (
    BaggingClassifier,
    BaggingRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
)

X, Y = numbers()
LABELS = np.array(["a", "b", "c"])[as_classes(Y, 3)]
FRAME, FRAME_Y = mixed()
MIXED = [LogisticRegression(), C45Classifier(), DecisionTreeClassifier(max_depth=3), KNeighborsClassifier()]


class Spy(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.X_ = X
        return self

    def predict(self, X):
        return np.zeros(len(X))


class WeightedSpy(Spy):
    def fit(self, X, y, sample_weight=None):
        self.weights_ = sample_weight
        return super().fit(X, y)


@pytest.mark.parametrize("estimator", [None, DecisionTreeClassifier(max_depth=2), MIXED])
@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("weighting", ["uniform", "oob"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_votes_and_out_of_bag_figures_equal_a_slow_twin(estimator, voting, weighting, n_classes):
    y = as_classes(Y, n_classes)
    bag = small(BaggingClassifier, estimator=estimator, voting=voting, weighting=weighting).fit(X, y)
    out, alone = oob_mask(bag, 300), np.array([member.predict(X) for member in bag.estimators_])
    votes = (
        np.eye(n_classes)[alone]
        if voting == "hard"
        else np.array([member.predict_proba(X) for member in bag.estimators_])
    )
    skills = 1 - np.average(alone != y, axis=1, weights=out) / (1 - 1 / n_classes)
    weights = np.maximum(skills, 0) if weighting == "oob" else np.ones(40)
    np.testing.assert_allclose(bag.estimator_weights_, weights)
    np.testing.assert_allclose(bag.predict_proba(X), np.average(votes, axis=0, weights=weights), atol=1e-12)
    expected = np.average(
        votes, axis=0, weights=np.broadcast_to((out * weights[:, None])[:, :, None], votes.shape)
    )
    np.testing.assert_allclose(bag.oob_decision_function_, expected, atol=1e-12)
    result = bagwood.oob_evaluation(bag, X, y)
    assert result.curve[-1] == pytest.approx(bag.oob_error_, abs=0.01)
    assert any("weights were chosen" in warning for warning in result.warnings) == (weighting == "oob")


def test_a_member_no_better_than_the_baseline_gets_no_weight():
    bag = small(
        BaggingRegressor, n_estimators=60, estimator=[LinearRegression(), Spy()], weighting="oob"
    ).fit(X, Y + 9)
    assert not bag.estimator_weights_[1::2].any()
    assert bag.oob_score_ > 0.9
    assert (
        small(BaggingRegressor, estimator=Spy(), weighting="oob").fit(X, Y + 9).estimator_weights_ == 1
    ).all()


def test_bagged_cart_is_a_forest_with_every_feature():
    bag, forest = small(BaggingRegressor), small(bagwood.RandomForestRegressor, max_features=None)
    np.testing.assert_array_equal(
        bag.fit(FRAME, FRAME_Y).predict(FRAME), forest.fit(FRAME, FRAME_Y).predict(FRAME)
    )
    for method in "permutation", "impurity":
        np.testing.assert_array_equal(
            *(
                bagwood.oob_importance(model, FRAME, FRAME_Y, method=method, random_state=0).mean
                for model in (bag, forest)
            )
        )


def test_a_member_gets_distinct_rows_with_weights_or_else_repeats():
    bag = small(BaggingRegressor, estimator=[Spy(), WeightedSpy()]).fit(FRAME, FRAME_Y)
    pd.testing.assert_frame_equal(bag[0].X_, FRAME.iloc[bag.estimators_samples_[0]])
    rows, counts = np.unique(bag.estimators_samples_[1], return_counts=True)
    pd.testing.assert_frame_equal(bag[1].X_, FRAME.iloc[rows])
    np.testing.assert_array_equal(bag[1].weights_, counts)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_pipeline_gets_its_frame_whatever_the_order_of_the_columns(form):
    frame = FRAME[["count", "colour"]].fillna("none")
    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["colour"]), (StandardScaler(), ["count"])),
        LinearRegression(),
    )
    bag = small(BaggingRegressor, estimator=pipeline, n_estimators=3, oob_score=False).fit(
        form(frame), FRAME_Y
    )
    np.testing.assert_array_equal(
        bag.predict(form(frame.iloc[:, ::-1].assign(extra=1))), bag.predict(form(frame))
    )
    count, colour = bagwood.oob_importance(bag, form(frame), FRAME_Y, random_state=0).mean
    assert abs(count) < 0.1 < 1 < colour


@pytest.mark.parametrize("estimator", [None, ID3Classifier(), LogisticRegression()])
def test_each_member_reads_only_its_own_features(estimator):
    bag = small(BaggingClassifier, estimator=estimator, max_features=0.4).fit(X, LABELS)
    assert len({tuple(columns) for columns in bag.estimators_features_}) > 5
    for member, columns in zip(bag.estimators_, bag.estimators_features_, strict=True):
        assert len(columns) == 2
        assert (
            member.n_features_in_ == 2
            or np.flatnonzero(member.feature_importances_).tolist() == columns.tolist()
        )
    assert bag.oob_score_ > 0.5


def test_without_replacement_no_row_is_drawn_twice():
    bag = small(BaggingRegressor, bootstrap=False, max_samples=0.5).fit(X, Y, np.linspace(1, 50, 300))
    assert {(len(rows), len(set(rows))) for rows in bag.estimators_samples_} == {(150, 150)}
    assert bag.oob_score_ > 0.8
    assert not hasattr(small(BaggingRegressor, bootstrap=False).fit(X, Y), "oob_error_")


def test_groups_are_out_of_bag_whole():
    bag = small(BaggingRegressor, estimator=KNeighborsRegressor(1))
    twins, noise = np.repeat(X, 2, axis=0), np.repeat(np.random.default_rng(1).normal(size=300), 2)
    assert (
        bag.fit(twins, noise, groups=np.arange(600) // 2).oob_score_
        < 0
        < 0.5
        < bag.fit(twins, noise).oob_score_
    )


def test_a_trees_own_categorical_features_count():
    bag = small(BaggingClassifier, estimator=ID3Classifier(categorical_features=[0])).fit(X.round(), LABELS)
    assert bag.schema_.kinds[:2] == ["category", "number"]


@pytest.mark.parametrize(
    ("estimator", "voting"), [(LogisticRegression(), "soft"), (SVC(class_weight={"b": 2}), "hard")]
)
def test_a_class_that_misses_some_bags_keeps_its_column(estimator, voting):
    y = np.where(np.arange(300) < 2, "b", np.where(Y > 0, "a", "c"))
    bag = small(BaggingClassifier, estimator=estimator, voting=voting).fit(X, y)
    assert min(len(member.classes_) for member in bag.estimators_) == 2
    assert bag.predict_proba(X)[2:, 1].mean() < 0.02
    assert bag.score(X, y) > 0.9
    lopsided = small(BaggingClassifier, estimator=estimator, voting=voting).fit(X, np.where(y == "b", y, "a"))
    assert any(member.classes_.tolist() == ["a"] for member in lopsided.estimators_)
    np.testing.assert_allclose(lopsided.predict_proba(X).sum(axis=1), 1)


def test_bagging_lowers_a_trees_variance_and_error():
    fresh, _ = numbers(500, seed=99)
    predictions = {DecisionTreeRegressor: [], BaggingRegressor: []}
    for seed in range(12):
        features, y = numbers(seed=seed)
        y += np.random.default_rng(seed + 50).normal(scale=2, size=300)
        for model_class, found in predictions.items():
            found.append(small(model_class).fit(features, y).predict(fresh))
    tree, bag = map(np.array, predictions.values())
    truth = 2 * fresh[:, 0] + fresh[:, 1]
    assert bag.var(axis=0).mean() < tree.var(axis=0).mean() / 3
    assert ((bag - truth) ** 2).mean() < ((tree - truth) ** 2).mean() / 3


@pytest.mark.parametrize("name", ["soybean", "vehicle"])
@pytest.mark.parametrize(
    ("tree", "member"),
    [
        (ID3Classifier(), ID3Classifier(max_features="sqrt")),
        (C45Classifier(), C45Classifier(prune=False, max_features="sqrt")),
    ],
)
def test_forests_of_multiway_trees_beat_their_single_trees(name, tree, member, data_folder):
    table = pl.read_parquet(data_folder / f"{name}.parquet")
    features, y, scores = table.drop("target"), table["target"], []
    for model in tree, small(BaggingClassifier, estimator=member, oob_score=False):
        folds = [np.arange(len(y)) % 3 == fold for fold in range(3)]
        scores.append(
            np.mean(
                [
                    model.fit(features.filter(~test), y.filter(~test)).score(
                        features.filter(test), y.filter(test)
                    )
                    for test in folds
                ]
            )
        )
    assert scores[1] > scores[0] + 0.01


@pytest.mark.parametrize("member", [C45Classifier(prune=False, max_features="sqrt"), LogisticRegression()])
@pytest.mark.filterwarnings("ignore:.*were in every bag")
def test_the_selector_and_p_values_take_a_bag(member):
    bag = small(BaggingClassifier, estimator=member, n_estimators=12)
    selector = bagwood.OOBFeatureSelector(bag, drop_fraction=0.3, rule="1se", cv=2).fit(X, LABELS)
    assert np.flatnonzero(selector.support_).tolist() == [0, 1]
    assert selector.nested_error_ < 0.3
    assert bagwood.oob_importance(bag.fit(X, LABELS), X, LABELS, n_permutations=4, random_state=0).p_value[
        :2
    ].tolist() == [0.2, 0.2]


def test_permuting_a_linear_members_feature_adds_twice_its_variance():
    features, y = numbers(3000)
    result = bagwood.oob_importance(
        small(BaggingRegressor, estimator=LinearRegression()).fit(features, y), features, y, random_state=0
    )
    np.testing.assert_allclose(result.mean, [8, 2, 0, 0, 0], rtol=0.08, atol=0.01)


@pytest.mark.process
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_workers_and_threads_give_the_same_bits():
    members = [
        make_pipeline(MLPClassifier(8, max_iter=5)),
        C45Classifier(max_features=2),
        LogisticRegression(),
    ]
    bags = [
        small(BaggingClassifier, estimator=members, voting="soft", n_jobs=n_jobs).fit(X, LABELS)
        for n_jobs in (1, 2)
    ]
    np.testing.assert_array_equal(*(np.c_[bag.predict_proba(X), bag.oob_decision_function_] for bag in bags))
    assert bags[0][0][0].random_state != bags[0][3][0].random_state


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        C45Classifier(max_features="sqrt"),
        [ID3Classifier(), DecisionTreeClassifier(criterion="entropy")],
    ],
)
def test_a_bag_of_our_trees_is_saved_whole(estimator, tmp_path):
    y = as_classes(FRAME_Y, 3)
    bag = small(
        BaggingClassifier,
        estimator=estimator,
        voting="soft",
        weighting="oob",
        max_features=4,
        bootstrap=False,
        max_samples=0.5,
    ).fit(FRAME, y)
    bagwood.save(bag, tmp_path / "model")

    def figures(model):
        importance = bagwood.oob_importance(model, FRAME, y, random_state=0)
        return (
            answers(model, FRAME).tolist(),
            model.oob_error_,
            importance.to_dict(),
            model[1].export_text(),
            model.estimators_features_[5].tolist(),
        )

    assert figures(bagwood.load(tmp_path / "model")) == figures(bag)


def test_a_bag_of_other_members_is_pickled_and_not_saved(tmp_path):
    bag = small(BaggingRegressor, estimator=LinearRegression()).fit(X, Y)
    with pytest.raises(TypeError, match="pickle"):
        bagwood.save(bag, tmp_path / "model")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(bag)).predict(X), bag.predict(X))
    with pytest.raises(ValueError, match="use 'permutation'"):
        bagwood.oob_importance(bag, X, Y, method="impurity")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimator": SVC(), "voting": "soft"}, "SVC has no predict_proba"),
        ({"estimator": LinearRegression()}, "estimator is a LinearRegression"),
        ({"estimator": []}, "estimator must be"),
        ({"estimator": SVC}, "estimator must be"),
        ({"estimator": KNeighborsClassifier()}, "KNeighborsClassifier does not support sample weights"),
        ({"estimator": C45Classifier(min_cases=0)}, "min_cases must be"),
        ({"weighting": "oob", "bootstrap": False}, "needs bootstrap=True"),
        ({"max_samples": 1.5, "bootstrap": False}, "needs bootstrap=True"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        BaggingClassifier(**arguments).fit(X, LABELS, np.linspace(1, 2, 300))
