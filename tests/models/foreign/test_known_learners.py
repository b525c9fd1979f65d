"""A bag spares scikit-learn's learners some checks. Each member, asked in the usual way, must agree."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import as_classes, numbers, small
from sklearn import linear_model, svm, tree
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import bagwood
from bagwood import BaggingClassifier, BaggingRegressor

NAMES = list("abcde")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "member",
    [
        linear_model.LogisticRegression(),
        linear_model.Perceptron(),
        svm.LinearSVC(),
        svm.SVC(),
        tree.DecisionTreeClassifier(),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
    ],
)
def test_the_vote_is_that_of_the_members_given_the_frame(member, n_classes):
    X, y = numbers()
    X, y = pd.DataFrame(X, columns=NAMES), pd.Series(["x", "y", "z"])[as_classes(y, n_classes)]
    bag = BaggingClassifier(member, 5, max_features=3, oob_score=False, random_state=0).fit(X, y)
    votes = [one.predict(X.iloc[:, own]) for one, own in zip(bag, bag.estimators_features_, strict=True)]
    np.testing.assert_array_equal(
        bag.predict_proba(X), (np.array(votes)[..., None] == bag.classes_).mean(axis=0)
    )
    np.testing.assert_array_equal(bag.predict(X[NAMES[::-1]]), bag.predict(X.to_numpy()))


@pytest.mark.parametrize("form", [np.asarray, lambda X: pl.DataFrame(X, schema=NAMES)])
@pytest.mark.parametrize("member", [linear_model.Ridge(), linear_model.Lasso(0.1), tree.ExtraTreeRegressor()])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_mean_is_that_of_the_members(member, form, n_outputs):
    X, y = numbers()
    X, y = form(X), y if n_outputs == 1 else np.c_[y, X[:, 3]]
    bag = BaggingRegressor(member, 4, oob_score=False).fit(X, y)
    np.testing.assert_allclose(bag.predict(X), np.mean([one.predict(X) for one in bag], axis=0), atol=1e-12)


def test_members_still_refuse_what_they_cannot_take():
    X, y = numbers()
    with pytest.raises(ValueError, match="NaN"):
        BaggingRegressor(linear_model.Ridge(), 3, oob_score=False).fit(X, y).predict(X * np.nan)
    with pytest.raises(ValueError, match="'alpha' parameter"):
        BaggingRegressor([svm.SVR(), linear_model.Ridge(-1)]).fit(X, y)


def test_a_step_that_wants_a_frame_gets_one():
    X, y = numbers()
    pick = FunctionTransformer(lambda frame: frame[["a", "b"]])
    member = make_pipeline(StandardScaler().set_output(transform="pandas"), pick, linear_model.Ridge())
    assert small(BaggingRegressor, estimator=member).fit(pd.DataFrame(X, columns=NAMES), y).oob_score_ > 0.9


@pytest.mark.parametrize("member", [svm.SVR(), tree.DecisionTreeRegressor(max_features=2)])
def test_fits_on_threads_have_the_bits_of_one(member):
    X, y = numbers(600)
    one, three = (
        BaggingRegressor(member, 6, oob_score=False, n_jobs=n, random_state=0).fit(X, y) for n in (1, 3)
    )
    np.testing.assert_array_equal(one.predict(X), three.predict(X))


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series])
def test_members_that_read_texts(form):
    texts = [f"{word} film number {i}" for i in range(30) for word in ("good", "bad")]
    X, y = form(texts), [1, 0] * 30
    bag = small(BaggingClassifier, estimator=make_pipeline(CountVectorizer(), MultinomialNB())).fit(X, y)
    assert bag.predict(["a good one", "so bad"]).tolist() == [1, 0]
    assert bagwood.oob_evaluation(bag, X, y).error == bag.oob_error_ < 0.1
    with pytest.raises(ValueError, match="not the model's training table"):
        bagwood.oob_evaluation(bag, texts[::-1], y)
    with pytest.raises(ValueError, match="need a table of rows and columns"):
        bag.set_params(max_features=0.5).fit(X, y)


def test_members_that_read_images():
    X, y = numbers(n_features=6)
    flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    bag = small(BaggingRegressor, estimator=make_pipeline(flatten, linear_model.Ridge()))
    flat = bag.fit(X, y).predict(X)
    np.testing.assert_array_equal(bag.fit(X.reshape(-1, 2, 3), y).predict(X.reshape(-1, 2, 3)), flat)
