"""Intervals for rows past the training dates."""

import numpy as np
import pandas as pd
import pytest
from samples import shops, small

import bagwood


def fit_and_cover(model_class, drift, seed):
    frame, y, day = shops(seed, drift, 500)
    model = small(model_class).fit(frame[day < 400], y[day < 400])
    lower, upper = model.predict_interval(frame[day >= 400]).T
    return np.mean((lower <= y[day >= 400]) & (y[day >= 400] <= upper))


@pytest.mark.parametrize(
    ("model_class", "drift", "n_seeds"),
    [
        (bagwood.RandomForestRegressor, "trend", 3),
        (bagwood.RandomForestRegressor, "walk", 20),
        (bagwood.ExtraTreesRegressor, "trend", 2),
        (bagwood.TunedForestRegressor, "trend", 2),
        (bagwood.QuantileForestRegressor, "trend", 2),
    ],
)
def test_later_rows_are_covered(model_class, drift, n_seeds):
    assert np.mean([fit_and_cover(model_class, drift, seed) for seed in range(n_seeds)]) >= 0.8


def test_without_drift_they_widen_little():
    frame, y, day = shops(0, "none", 500)
    dated, plain = (
        np.diff(
            bagwood.RandomForestRegressor(random_state=0).fit(X[day < 400], y[day < 400]).predict_interval(X)
        )
        for X in (frame, frame.assign(date=day * 86_400.0))
    )
    assert dated[day >= 400].mean() < 1.15 * plain[day >= 400].mean()


def test_only_later_rows_widen_and_a_file_keeps_that(tmp_path):
    frame, y, day = shops(0, "trend", 500)
    as_numbers = frame.assign(date=day * 86_400.0)
    dated, plain = (
        small(bagwood.RandomForestRegressor).fit(X[day < 400], y[day < 400]) for X in (frame, as_numbers)
    )
    widths, plain_widths = np.diff(dated.predict_interval(frame)), np.diff(plain.predict_interval(as_numbers))
    np.testing.assert_allclose(widths[day < 400], plain_widths[day < 400])
    assert widths[day == 499].mean() > widths[day == 420].mean() > plain_widths[day == 420].mean()
    bagwood.save(dated, tmp_path / "model")
    asked = frame.assign(date=frame["date"].mask(day % 7 == 0))
    loaded = bagwood.load(tmp_path / "model").predict_interval(asked)
    np.testing.assert_array_equal(loaded, dated.predict_interval(asked))
    assert np.isfinite(loaded).all()


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**900])
def test_units_do_not_matter(scale):
    frame, y, day = shops(0, "trend")
    first, second = (
        small(bagwood.RandomForestRegressor)
        .fit(frame[day < 300], y[day < 300] * unit)
        .predict_interval(frame)
        for unit in (1, scale)
    )
    np.testing.assert_array_equal(first * scale, second)


@pytest.mark.parametrize("days", [[0] * 40, [0] * 39 + [1], [0] + [1] * 39, [None] * 38 + [0, 1]])
def test_few_dates_are_no_obstacle(days):
    frame = pd.DataFrame({"date": pd.to_datetime(days, unit="D"), "x": np.arange(40.0)})
    forest = small(bagwood.RandomForestRegressor).fit(frame, np.arange(40.0))
    assert np.isfinite(forest.predict_interval(frame.assign(date=pd.Timestamp("1971-01-01")))).all()
    assert bagwood.oob_evaluation(forest, frame, np.arange(40.0)).oob_error == forest.oob_error_
