"""The figures, against SciPy, closed forms and simulation."""

import numpy as np
import pytest
import scipy.signal
import scipy.stats

from bagwood import bootstrap

METHODS = ["bca", "percentile", "basic", "normal"]
X = np.random.default_rng(0).exponential(size=80)


def scipy_interval(result, data, statistic, **options):
    """SciPy's interval from our replicates, so that no Monte Carlo error is left."""
    earlier = type("Earlier", (), {"bootstrap_distribution": result.distribution})
    found = scipy.stats.bootstrap((data,), statistic, n_resamples=0, bootstrap_result=earlier, **options)
    return tuple(found.confidence_interval)


@pytest.mark.parametrize("method", METHODS[:3])
@pytest.mark.parametrize("level", [0.8, 0.99])
@pytest.mark.parametrize("name", ["mean", "median"])
def test_the_same_replicates_give_scipys_interval(name, level, method):
    result = bootstrap(X, name, method=method, confidence_level=level, random_state=0)
    expected = scipy_interval(result, X, getattr(np, name), method=method, confidence_level=level)
    np.testing.assert_allclose(result.confidence_interval, expected, rtol=1e-9)


@pytest.mark.parametrize("method", METHODS[:3])
def test_scipys_own_resamples_agree_within_monte_carlo_error(method):
    ours = bootstrap(X, "mean", method=method, random_state=0)
    theirs = scipy.stats.bootstrap((X,), np.mean, method=method, random_state=0)
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=0.04)
    assert ours.confidence_interval == pytest.approx(
        tuple(theirs.confidence_interval), abs=0.15 * ours.standard_error
    )


def test_the_jackknife_by_folds_is_as_good_as_the_full_one_even_on_sorted_data():
    data = np.sort(np.random.default_rng(0).lognormal(sigma=2, size=3000))
    result = bootstrap(data, "mean", random_state=0)
    expected = scipy_interval(result, data, np.mean, batch=100)
    assert result.confidence_interval == pytest.approx(expected, abs=0.02 * result.standard_error)


def test_groups_of_duplicates_give_the_interval_of_their_values():
    grouped = bootstrap(
        np.tile(X, 3), "mean", groups=np.tile([f"g{i:02}" for i in range(80)], 3), random_state=0
    )
    assert grouped.confidence_interval == pytest.approx(
        bootstrap(X, "mean", random_state=0).confidence_interval
    )


def test_the_moments_and_the_normal_interval_follow_their_formulas():
    result = bootstrap(X, "var", n_resamples=200_000, method="normal", random_state=0)
    assert result.mean == pytest.approx(result.distribution.mean())
    assert result.variance == pytest.approx(result.distribution.var(ddof=1), rel=1e-10)
    assert result.bias == pytest.approx(-X.var(ddof=1) / len(X), rel=0.2)
    assert result.confidence_interval == pytest.approx(
        scipy.stats.norm.interval(0.95, result.estimate, result.variance**0.5)
    )


@pytest.mark.parametrize("size", [20, 400])
@pytest.mark.parametrize("name", ["mean", "sum"])
@pytest.mark.parametrize("method", METHODS)
def test_n_of_n_draws_are_rescaled_to_the_data(method, name, size):
    data = np.random.default_rng(0).normal(5, size=100)
    full, sized = (bootstrap(data, name, size=n, method=method, random_state=0) for n in (None, size))
    assert sized.variance == pytest.approx(data.var() * (size if name == "sum" else 1 / size), rel=0.05)
    assert sized.standard_error == pytest.approx(full.standard_error, rel=0.04)
    assert abs(sized.bias) < 0.1 * full.standard_error
    assert sized.confidence_interval == pytest.approx(full.confidence_interval, abs=0.2 * full.standard_error)


def test_blocks_recover_the_error_of_a_correlated_series():
    series = scipy.signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=5000))
    truth = 1 / 0.3 / 5000**0.5
    blocks, rows = (
        bootstrap(series, "mean", n_resamples=999, block_length=n, random_state=0) for n in (50, None)
    )
    assert blocks.standard_error == pytest.approx(truth, rel=0.2)
    assert rows.standard_error < truth / 2


@pytest.mark.parametrize("groups", [None, np.repeat(np.arange(50), 4)], ids=["exponential", "clusters"])
def test_bca_covers_the_true_mean(groups):
    rng = np.random.default_rng(0)
    covered = 0
    for run in range(600):
        data = (
            rng.exponential(size=100)
            if groups is None
            else rng.normal(1, size=50)[groups] + rng.normal(size=200)
        )
        low, high = bootstrap(
            data, "mean", n_resamples=999, groups=groups, random_state=run
        ).confidence_interval
        covered += low <= 1 <= high
    assert 0.91 <= covered / 600 <= 0.97


@pytest.mark.parametrize("statistic", ["median", np.median])
def test_bca_for_the_median_of_ratings_holds_the_estimate(statistic):
    rng = np.random.default_rng(0)
    for run, n_rows in enumerate([2, 3, 5, 10, 31, 200, 1500] * 6):
        ratings = 1 + rng.choice(5, n_rows, p=rng.dirichlet(np.ones(5)))
        result = bootstrap(ratings, statistic, n_resamples=299, random_state=run)
        assert 1 <= result.confidence_interval.low <= result.estimate <= result.confidence_interval.high <= 5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("statistic", ["mean", "median", "sum", "std", np.mean])
@pytest.mark.parametrize("value", [0, 0.1])
def test_constant_data_has_an_interval_of_no_width(value, statistic, method):
    result = bootstrap(np.full(37, value), statistic, n_resamples=99, method=method)
    assert result.confidence_interval == (result.estimate, result.estimate)
    assert result.standard_error == result.bias == 0


def test_rounding_does_not_break_ties():
    counts = np.random.default_rng(0).poisson(1, 15)
    whole, tenths = (bootstrap(counts * scale, "mean", random_state=0) for scale in (1, 0.1))
    np.testing.assert_allclose(np.multiply(tenths.confidence_interval, 10), whole.confidence_interval)


@pytest.mark.parametrize("level", [0.95, 1 - 1e-15])
def test_bca_stays_finite_and_in_order_with_every_replicate_on_one_side(level):
    # A resample has fewer distinct values than the data.
    result = bootstrap(X, lambda x: len(set(x)), n_resamples=99, confidence_level=level, random_state=0)
    low, high = result.confidence_interval
    assert result.distribution.min() <= low <= high <= result.distribution.max() < result.estimate
