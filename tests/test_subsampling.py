import itertools

import numpy as np
import pytest
from scipy.stats import chisquare

from bagwood.sampling import subsampler


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weights", [None, np.array([1.0, 2, 3, 4, 10])])
def test_each_draw_is_in_proportion_to_the_weight_that_is_left(weights, replace):
    shares = np.full(5, 0.2) if weights is None else weights / weights.sum()
    pairs = list(itertools.product(range(5), repeat=2) if replace else itertools.permutations(range(5), 2))
    expected = [20_000 * shares[a] * shares[b] / (1 if replace else 1 - shares[a]) for a, b in pairs]
    drawn = subsampler(0, 5, weights, 2, replace)(0, 20_000)
    assert chisquare([(drawn == pair).all(axis=1).sum() for pair in pairs], expected).pvalue > 0.001


def test_the_lightest_items_are_drawn_once_the_others_are_gone():
    weights = np.array([0, 1e300, 1e-300, 1e290, 0, 1e-300])
    drawn = np.sort(subsampler(0, 6, weights, 3, False)(0, 100))
    assert set(map(tuple, drawn.tolist())) == {(1, 2, 3), (1, 3, 5)}


def test_a_members_draws_do_not_depend_on_those_before_it():
    weights = np.random.default_rng(0).random(100)
    together = subsampler(7, 100, weights, 60, False)(0, 50)
    np.testing.assert_array_equal(subsampler(7, 100, weights, 60, False)(49, 50), together[49:])
