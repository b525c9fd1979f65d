"""What the user sees: the table, the chart and the errors."""

import collections
import dataclasses
import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot

import bagwood
from bagwood.runtime.messages import ArgumentError

bootstrap = functools.partial(bagwood.bootstrap, n_resamples=200, random_state=0)
X = np.random.default_rng(0).normal(size=30)
ONE_MISSING = np.where(np.arange(30) == 4, np.nan, X)


def test_a_result_is_frozen_and_prints_its_figures():
    result = pickle.loads(pickle.dumps(bootstrap(X, "mean", size=10, confidence_level=0.9)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.estimate = 0
    heading, _, row, note = repr(result).splitlines()
    assert heading == "Bootstrap of mean: 200 resamples of 10 rows, 90% BCa interval"
    assert row.split()[-2:] == [f"{end:.4g}" for end in result.confidence_interval]
    assert "rescaled" in note
    assert pl.DataFrame(result.to_dict())["standard_error"].item() == result.standard_error


@pytest.mark.parametrize(
    ("data", "statistic", "names"),
    [
        (pd.DataFrame({"a": X, "b": X}), lambda rows: rows.mean(), ("a", "b")),
        (pl.DataFrame({"a": X, "b": X}), lambda rows: rows.mean(), ("a", "b")),
        (X, lambda x: collections.namedtuple("Pair", "a b")(x.mean(), x.std()), ("a", "b")),
        (X, lambda x: [x.mean(), x.std()], ("[0]", "[1]")),
    ],
)
def test_a_vectors_numbers_are_named(data, statistic, names):
    result = bootstrap(data, statistic, n_resamples=20)
    assert result.names == names
    assert pd.DataFrame(result.to_dict())["estimate"][0] == pytest.approx(X.mean())


def test_the_histogram_shows_the_chosen_component_and_names_stay_text():
    name = "<b>$\\oops$\x1b"
    result = bootstrap({"a": X, name: X + 100}, "mean")
    given = pyplot.subplots()[1]
    ax = result.plot(given, component=name)
    ax.figure.canvas.draw()
    *bars, band = ax.patches
    assert ax is given
    assert sum(bar.get_height() for bar in bars) == 200
    assert band.get_x() == result.confidence_interval.low[1]
    assert ax.lines[0].get_xdata()[0] == result.estimate[1]
    assert "<b>" not in result._repr_html_()
    assert "\x1b" not in repr(result)
    with pytest.raises(ValueError, match="component must be a position below 2"):
        result.plot(component=2)


def test_constant_replicates_are_drawn_as_one_bar():
    ax = bootstrap([1e20] * 5, "median").plot()
    np.testing.assert_array_equal(ax.collections[0].get_segments(), [[[1e20, 0], [1e20, 200]]])


@pytest.mark.parametrize("statistic", ["mean", np.mean])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "data is empty"),
        (np.empty((5, 0)), "data is empty"),
        (pd.DataFrame(), "data is empty"),
        (pl.Series([], dtype=pl.Float64), "data is empty"),
        ([1.0], "from 2 to"),
        ((X, X), "tuple of sequences"),
        (ONE_MISSING, r"data is missing \(NaN or None\) in 1 of 30 rows, first in row 4"),
        ([1, None, 3], "missing.*first in row 1"),
        (["a", np.nan], "missing.*first in row 1"),
        (np.ma.masked_invalid(ONE_MISSING), "missing.*first in row 4"),
        (pa.array([1, 2, None]), "missing.*first in row 2"),
        (pd.Series([1, pd.NA], dtype="Int64"), "missing.*first in row 1"),
        (pd.DataFrame({"a": X, "b": ONE_MISSING}), "column 'b' is missing"),
        (pl.DataFrame({"a": [1, 2], "b": ["x", None]}), "column 'b' is missing"),
    ],
)
def test_bad_data_is_refused(data, message, statistic):
    with pytest.raises(ValueError, match=message):
        bootstrap(data, statistic)


@pytest.mark.parametrize("data", [3.0, None, "data.csv", iter([1, 2]), pl.LazyFrame({"a": X})])
def test_data_without_rows_is_refused(data):
    with pytest.raises(TypeError, match="data must be an array"):
        bootstrap(data, "mean")


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        (X, "average", {}, "statistic must be 'mean' or"),
        (X, "mean", {"n_resamples": 1}, "n_resamples must be"),
        (X, "mean", {"size": 0}, "size must be"),
        (X, "mean", {"size": 2**40}, "size must be"),
        (X, "mean", {"method": "student"}, "method must be"),
        (X, "mean", {"confidence_level": 95}, "such as 0.95"),
        (X, "mean", {"n_jobs": 0}, "n_jobs must be"),
        (X, "mean", {"random_state": -1}, "random_state must be"),
        (X, "mean", {"block_length": 30}, "less than the 30 rows"),
        (X, "mean", {"block_length": 3, "groups": X}, "only one"),
        (X, "mean", {"groups": [1, 2]}, "each of the 30 rows of data, but has 2"),
        (X, "mean", {"groups": "shop"}, "but is 'shop'"),
        (X, "mean", {"groups": [1] * 30}, "one group"),
        (X, "mean", {"groups": ONE_MISSING}, "groups is missing"),
        (ONE_MISSING, "mean", {"allow_missing": True}, "data is missing"),
        ([1, np.inf], "mean", {}, "infinite.*first in row 1"),
        ({"a": [1, 2], "b": ["x", "y"]}, "mean", {}, "column 'b' must hold numbers"),
        (X, "corr", {}, "2 columns, but data has 1"),
        ({"a": X, "b": [0.1] * 30}, "corr", {}, "'corr' is nan.*constant column"),
        (X, "var", {"size": 1}, "NaN or infinite on 200 of 200"),
        (X, lambda x: None, {}, "returns nothing"),
        (X, lambda x: "1", {}, "a number or a vector of numbers, but gave '1'"),
        (X, lambda x: {"a": 1}, {}, "a number or a vector"),
        (X, np.unique, {}, r"one shape, but gave \(30,\) on the data and \(\d+,\) on resample 0"),
    ],
)
def test_bad_arguments_are_refused(data, statistic, options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap(data, statistic, **options)


@pytest.mark.parametrize(
    ("statistic", "options", "start"),
    [
        ("mean", {"block_length": 30}, "<block_length> is 30"),
        ("mean", {"block_length": 3, "groups": X}, "<groups> and <block_length> are"),
        ("mean", {"groups": [1, 2]}, "<groups> must have"),
        ("mean", {"groups": [1] * 30}, "<groups> holds one group"),
        ("corr", {}, "<statistic> needs data of 2 columns"),
    ],
)
def test_the_command_can_spell_the_arguments_that_an_error_names(statistic, options, start):
    with pytest.raises(ArgumentError) as caught:
        bootstrap(X, statistic, **options)
    assert caught.value.message.spelt(lambda argument: f"<{argument.name}>").startswith(start)


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    ("fails", "place"),
    [
        (lambda x: True, "the data"),
        (lambda x: X[0] not in x, r"resample \d+"),
        (lambda x: len(x) < 30, r"jackknife sample \d+.*bca.*"),
    ],
)
def test_a_statistic_that_raises_is_reported_with_its_place(fails, place, n_jobs):
    with pytest.raises(ValueError, match=f"raised ZeroDivisionError on {place}: division by zero") as caught:
        bootstrap(X, lambda x: 1 / (not fails(x)), n_jobs=n_jobs)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("data", "statistic"), [(ONE_MISSING, np.nanmean), (pd.Series(ONE_MISSING), np.mean)]
)
def test_missing_values_reach_a_function_on_request(data, statistic):
    result = bootstrap(data, statistic, allow_missing=True)
    assert result.estimate == pytest.approx(np.nanmean(ONE_MISSING))
    assert np.isfinite(result.distribution).all()


def test_undefined_replicates_are_left_out_with_a_warning():
    with pytest.warns(RuntimeWarning, match=r"NaN or infinite on [\d,]+ of 9,999") as caught:
        result = bootstrap([[0.1, 0.7], [0.2, 0.3], [0.7, 0.9]], "corr", n_resamples=9999)
    assert caught[0].filename == __file__
    assert np.isnan(result.distribution).mean() == pytest.approx(3 / 27, abs=0.015)
    assert result.mean == pytest.approx(np.nanmean(result.distribution))
    assert -1 <= result.confidence_interval.low < result.confidence_interval.high <= 1
    assert "left out" in repr(result)
