"""The replicates: which rows are drawn, and what the statistics make of them."""

import functools
import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bagwood
from bagwood.sampling import drawn_rows, plan_bags

bootstrap = functools.partial(bagwood.bootstrap, n_resamples=60, random_state=5)
TWINS = {
    "mean": lambda rows: rows.mean(axis=0),
    "median": lambda rows: np.median(rows, axis=0),
    "sum": lambda rows: rows.sum(axis=0),
    "var": lambda rows: rows.var(axis=0, ddof=1),
    "std": lambda rows: rows.std(axis=0, ddof=1),
    "corr": lambda rows: np.corrcoef(rows.T)[0, 1],
}
PAIRS = np.random.default_rng(0).exponential(size=(301, 2)).cumsum(axis=1)
GROUPS = np.random.default_rng(1).integers(40, size=301)
X = PAIRS[:, 0]


def resamples_of(n_rows, **options):
    seen = []
    bootstrap(np.arange(n_rows), lambda rows: seen.append(rows) or 0, method="percentile", **options)
    return seen[1:]


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_a_resample_is_the_bag_that_a_forest_would_draw(groups):
    bags = plan_bags(5, 301, 1.0, None, groups)
    resamples = resamples_of(301, groups=groups)
    assert len(resamples) == 60
    for member, rows in enumerate(resamples):
        np.testing.assert_array_equal(np.sort(rows), drawn_rows(bags, member))


def test_blocks_are_consecutive_rows_that_wrap_and_are_cut_to_fit():
    rows = np.array(resamples_of(10, block_length=4))
    assert rows.shape == (60, 10)
    follows = (np.diff(rows) % 10 == 1).all(axis=0)
    assert np.flatnonzero(~follows).tolist() == [3, 7]
    assert set(rows[:, 0]) == set(range(10))


@pytest.mark.parametrize(
    ("options", "n_held"),
    [
        ({"size": 7}, 7),
        ({"size": 50}, 50),
        ({"size": 7, "block_length": 3}, 7),
        ({"size": 3, "groups": np.arange(20) // 4}, 12),
    ],
)
def test_size_counts_rows_or_groups(options, n_held):
    assert {len(rows) for rows in resamples_of(20, **options)} == {n_held}


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize(
    "options",
    [{}, {"size": 600}, {"groups": GROUPS}, {"block_length": 7}],
    ids=["rows", "size", "groups", "blocks"],
)
def test_a_named_statistic_equals_its_numpy_twin(name, options):
    named, twin = bootstrap(PAIRS, name, **options), bootstrap(PAIRS, TWINS[name], **options)
    np.testing.assert_allclose(named.estimate, TWINS[name](PAIRS), rtol=1e-12)
    np.testing.assert_allclose(named.distribution, twin.distribution, rtol=1e-12)
    if name != "sum" or "size" not in options:
        np.testing.assert_allclose(named.confidence_interval, twin.confidence_interval, rtol=1e-9)


@pytest.mark.parametrize("n_rows", [2, 3, 8, 16, 17])
@pytest.mark.parametrize("name", ["mean", "median", "var"])
def test_short_data_with_ties(name, n_rows):
    data = np.arange(n_rows) % 3
    twin = bootstrap(data, TWINS[name], method="basic").distribution
    np.testing.assert_allclose(bootstrap(data, name).distribution, twin, rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("name", ["mean", "median", "sum", "std", "corr"])
def test_the_scale_of_the_data_does_not_matter(name, scale):
    plain, scaled = bootstrap(PAIRS, name), bootstrap(PAIRS * scale, name)
    factor = 1 if name == "corr" else scale
    np.testing.assert_allclose(np.divide(scaled.confidence_interval, factor), plain.confidence_interval)
    np.testing.assert_allclose(scaled.standard_error / factor, plain.standard_error)


@pytest.mark.parametrize("data", [X + 1e9, np.append(1e15, X)], ids=["offset", "outlier"])
def test_a_variance_keeps_its_digits(data):
    np.testing.assert_allclose(
        bootstrap(data, "var").distribution, bootstrap(data, TWINS["var"]).distribution
    )


@pytest.mark.parametrize("statistic", ["std", "median", np.nanstd, TWINS["std"]])
def test_the_seed_decides_the_bits_and_the_threads_do_not(statistic):
    data = np.tile(X, 20)
    one, three = (bootstrap(data, statistic, n_resamples=1500, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.distribution, three.distribution)
    assert one.confidence_interval == three.confidence_interval
    assert (bootstrap(data, statistic, random_state=6).distribution != one.distribution[:60]).any()


@pytest.mark.parametrize("function", [np.mean, np.median, np.sum, np.var, np.std])
@pytest.mark.parametrize("arguments", [{}, {"size": 7}, {"block_length": 3}])
def test_numpys_functions_give_what_calling_them_gives(function, arguments):
    compiled, called = (
        bootstrap(X, statistic, **arguments) for statistic in (function, lambda x: function(x))
    )
    np.testing.assert_allclose(compiled.distribution, called.distribution)
    np.testing.assert_allclose(compiled.confidence_interval, called.confidence_interval)
    assert compiled.statistic == function.__name__
    assert bootstrap(np.c_[X, 2 * X], function).estimate == function(np.c_[X, 2 * X])


@pytest.mark.parametrize("method", ["bca", "basic"])
def test_each_column_of_a_wide_table_gets_what_it_gets_alone(method):
    data = np.random.default_rng(0).exponential(size=(300, 1300))
    together = bootstrap(data, "std", method=method)
    for column in 0, 700, 1299:
        alone = bootstrap(data[:, column], "std", method=method)
        assert (alone.distribution == together.distribution[:, column]).all()
        assert alone.confidence_interval == tuple(end[column] for end in together.confidence_interval)


def test_a_function_leaves_the_callers_thread_only_on_request():
    def threads_used(n_jobs):
        seen = set()
        bootstrap(
            X,
            lambda x: seen.add(threading.get_ident()) or threading.Event().wait(0.001),
            method="basic",
            n_jobs=n_jobs,
        )
        return seen

    assert threads_used(None) == {threading.get_ident()}
    assert len(threads_used(2)) == 2


def test_a_function_with_an_axis_gets_batches():
    shapes = []

    def spread(x, axis=None):
        shapes.append(x.shape)
        return np.ptp(x, axis=axis)

    batched, singly = bootstrap(X, spread), bootstrap(X, lambda x: np.ptp(x))
    assert len(shapes) < 10
    np.testing.assert_array_equal(batched.distribution, singly.distribution)
    assert batched.confidence_interval == singly.confidence_interval


@pytest.mark.parametrize(
    "function",
    [
        lambda x, axis=None: x.mean(),
        lambda x, axis=None: x.mean(axis) / x.std(),
        lambda x, axis=None: float(x[0]),
        max,
    ],
)
def test_a_function_that_cannot_take_batches_is_still_right(function):
    expected = [function(X[rows]) for rows in resamples_of(len(X))]
    np.testing.assert_array_equal(bootstrap(X, function).distribution, expected)


def test_a_function_may_overwrite_its_resample():
    data = X.copy()
    result = bootstrap(data, lambda x: x.sort() or x[150])
    np.testing.assert_array_equal(data, X)
    np.testing.assert_array_equal(result.distribution, bootstrap(X, "median").distribution)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, dict])
def test_a_table_keeps_its_type_and_its_pairs(make):
    table = make({"a": X, "b": PAIRS[:, 1]})
    result = bootstrap(table, "mean")
    assert result.names == ("a", "b")
    np.testing.assert_array_equal(result.distribution, bootstrap(PAIRS, "mean").distribution)

    def correlation(rows):
        assert type(rows) is (pl.DataFrame if make is dict else type(table))
        return np.corrcoef(rows["a"], rows["b"])[0, 1]

    np.testing.assert_allclose(
        bootstrap(table, correlation).distribution, bootstrap(PAIRS, "corr").distribution
    )


@pytest.mark.parametrize(
    "make",
    [
        list,
        tuple,
        pl.Series,
        pa.array,
        lambda x: pa.chunked_array([x[:9], x[9:]]),
        lambda x: pd.Series(x, np.arange(len(x))[::-1]),
        lambda x: x.astype(object),
        np.ma.array,
    ],
)
@pytest.mark.parametrize("statistic", ["mean", np.mean, np.average, lambda x: np.asarray(x).mean()])
def test_every_kind_of_series_gives_the_same(make, statistic):
    result = bootstrap(make(X), statistic)
    assert isinstance(result.estimate, float)
    np.testing.assert_allclose(result.distribution, bootstrap(X, "mean").distribution)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, np.float32])
def test_narrow_types_are_summed_as_float64(dtype):
    data = (X * 10).astype(int).astype(dtype)
    np.testing.assert_array_equal(
        bootstrap(data, "var").distribution, bootstrap(data.astype(float), "var").distribution
    )


def test_a_function_takes_text_and_arrays_of_any_depth():
    assert bootstrap(["a", "b", "b", "b"], lambda x: (x == "b").mean()).estimate == 0.75
    cube = np.random.default_rng(0).normal(size=(20, 2, 3))
    named = bootstrap(cube, "mean")
    assert named.standard_error.shape == (2, 3)
    np.testing.assert_allclose(named.distribution, bootstrap(cube, TWINS["mean"]).distribution)


@pytest.mark.parametrize("statistic", ["mean", "median", np.average])
def test_bca_on_200_000_values_takes_memory_linear_in_them(statistic):
    data = np.random.default_rng(0).exponential(size=200_000)
    bootstrap(X, statistic)
    tracemalloc.start()
    result = bootstrap(data, statistic, n_resamples=200, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * data.nbytes
    assert result.standard_error == pytest.approx(200_000**-0.5, rel=0.3)


def test_a_pandas_resample_keeps_its_labels_and_may_be_overwritten():
    series = pd.Series(X, index=X[::-1], name="size")

    def spoiling(resample):
        assert resample.name == "size"
        mean = series.loc[resample.index].mean()
        resample.iloc[:] = 0
        return mean

    np.testing.assert_allclose(bootstrap(series, spoiling).distribution, bootstrap(X, "mean").distribution)
