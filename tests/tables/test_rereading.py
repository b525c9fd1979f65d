"""The first reading of a table binds all later ones."""

import numpy as np
import pandas as pd
import pytest
from samples import small
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bagwood
from bagwood.workflows.preprocessed_learners import PreparedRegressor


def codes_and_amounts(n_rows=150):
    """One code alone shows that its column is not numbers, so most bags and folds lack it."""
    rng = np.random.default_rng(0)
    amounts, codes = rng.normal(size=n_rows).round(3), rng.integers(1, 4, n_rows)
    frame = pd.DataFrame({"amount": amounts.astype(str), "code": ["007", *codes[1:].astype(str)]})
    return frame, amounts + (codes == 2)


def forest():
    return bagwood.RandomForestRegressor(3, oob_score=False, random_state=0)


REREADERS = {
    "bag of prepared": lambda: small(bagwood.BaggingRegressor, estimator=PreparedRegressor(Ridge())),
    "bag of forests": lambda: small(bagwood.BaggingRegressor, estimator=forest()),
    "bag of pipelines": lambda: small(bagwood.BaggingRegressor, estimator=make_pipeline(forest())),
    "bag of some columns": lambda: small(bagwood.BaggingRegressor, estimator=forest(), max_features=1),
    "adaboost": lambda: bagwood.AdaBoostRegressor(forest(), n_estimators=8, random_state=0),
    "boosting": lambda: bagwood.GradientBoostingRegressor(n_estimators=10, random_state=0),
    "selector": lambda: bagwood.OOBFeatureSelector(small(bagwood.RandomForestRegressor), min_features=2),
}


@pytest.mark.parametrize("as_rows", [False, True])
@pytest.mark.parametrize("name", REREADERS)
def test_a_table_is_read_alike_by_every_member_and_is_warned_of_once(name, as_rows):
    frame, y = codes_and_amounts()
    X = frame.to_numpy().tolist() if as_rows else frame
    with pytest.warns(UserWarning, match="Text is read as") as given:
        model = REREADERS[name]().fit(X, y)
    assert len(given) == 1
    assert model.schema_.kinds == ["number", "category"]
    predictor = model.estimator_ if name == "selector" else model
    # A member that took the codes for numbers would refuse the first row.
    assert np.corrcoef(predictor.predict(X), y)[0, 1] > 0.8


def test_the_folds_of_a_report_and_added_members_keep_a_model_s_categories(tmp_path):
    frame, y = codes_and_amounts()
    frame, y = frame[1:].astype({"amount": float}), y[1:]
    declared = frame.astype({"code": "category"})
    booster = bagwood.GradientBoostingRegressor(n_estimators=10, random_state=0).fit(declared, y)
    bagwood.write_report(booster, frame, y, tmp_path / "report.html")
    grown = small(bagwood.RandomForestRegressor, warm_start=True).fit(declared, y)
    assert grown.set_params(n_estimators=60).fit(frame, y).schema_.kinds == ["number", "category"]


def test_text_is_left_to_members_from_other_libraries():
    frame, y = codes_and_amounts()
    member = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression())
    bag = small(bagwood.BaggingRegressor, estimator=member).fit(frame, y)
    assert bag.schema_.kinds == ["category", "category"]
