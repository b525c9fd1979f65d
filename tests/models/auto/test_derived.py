"""Derived columns, against pandas and plain loops."""

import numpy as np
import pandas as pd
import pytest

from bagwood import AutoRegressor
from bagwood.models.access import read_for
from bagwood.models.auto.derived import DerivedColumns, derive_from_leading
from bagwood.models.auto.formulas import Formula, calendar_formulas


def table_of(frame, y, weights=None, groups=None):
    return read_for(AutoRegressor(), frame, y, weights, groups)


def test_the_parts_of_a_date_are_those_of_the_calendar():
    seconds = np.random.default_rng(0).integers(-2_100_000_000, 4_000_000_000, 20_000) // 60 * 60
    dates = pd.DatetimeIndex(pd.to_datetime(seconds, unit="s"))
    table = table_of(pd.DataFrame({"when": dates}), seconds)
    found = {one.name: one.compute(table.values) for one in calendar_formulas(table, np.arange(1))}
    first_of_march = pd.to_datetime({"year": dates.year - (dates.month < 3), "month": 3, "day": 1})
    np.testing.assert_array_equal(found["weekday"], dates.day_of_week)
    np.testing.assert_array_equal(found["day of the month"], dates.day - 1)
    np.testing.assert_array_equal(found["day of the year"], (dates - pd.DatetimeIndex(first_of_march)).days)
    np.testing.assert_array_equal(found["time of day"], 60 * dates.hour + dates.minute)


def test_a_part_that_never_varies_is_left_out():
    table = table_of(pd.DataFrame({"monday": pd.date_range("2024-01-01", periods=60, freq="7D")}), range(60))
    assert {one.name for one in calendar_formulas(table, np.arange(1))} == {
        "day of the year",
        "day of the month",
    }


def levels(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"shop": rng.integers(90, size=n_rows), "kind": rng.integers(3, size=n_rows)})
    return frame.astype("category"), rng.normal(size=n_rows)


def test_a_new_row_gets_the_shrunken_mean_of_its_pair_of_levels():
    frame, y = levels()
    learnt = np.arange(400)
    derived, extended = derive_from_leading(table_of(frame, y), learnt, [0, 1], [], seed=0)
    assert [one.columns for one in derived.statistics] == [[0], [0, 1]]
    for row in range(400, 600):
        residuals = (y[learnt] - y[learnt].mean())[(frame.iloc[learnt] == frame.iloc[row]).all(axis=1)]
        count = 0.8 * len(residuals)
        assert extended.values[row, -2:] == pytest.approx([count, 0.8 * residuals.sum() / (count + 5)])


@pytest.mark.parametrize("groups", [None, np.arange(600) // 4])
def test_no_row_sees_its_own_target_or_its_groups(groups):
    frame, y = levels()
    changed = y.copy()
    changed[:2] += [1000, 0] if groups is None else [600, 400]
    changed[500] += 1e6  # It is held out.
    frame.iloc[:4] = frame.iloc[[0] * 4].to_numpy()
    before, after = (
        derive_from_leading(table_of(frame, target, groups=groups), np.arange(400), [0], [], 0)[1].values[
            :, -1
        ]
        for target in (y, changed)
    )
    own = 1 if groups is None else 4
    # Only the overall mean moves them, by at most 1000 / 400.
    assert np.abs(after - before)[:own].max() < 2.5
    assert np.abs(after - before).max() > 30


def test_sources_share_the_credit_of_a_derived_column():
    derived = DerivedColumns([Formula("ratio", [0, 2], [1, 1]), Formula("weekday", [1], [1])])
    assert derived.credit_sources(np.array([1.0, 2, 3, 10, 100])).tolist() == [6, 102, 8]
