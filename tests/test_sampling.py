import itertools

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import chisquare

from bagwood.sampling import draw_oob_mask, drawn_rows, oob_mask_by_group, plan_bags, rows_in_mask, subsampler


def count_draws(bags, n_members):
    return np.array(
        [np.bincount(drawn_rows(bags, member), minlength=bags.n_rows) for member in range(n_members)]
    )


def test_a_row_misses_a_bag_as_often_as_the_closed_form_says():
    counts = count_draws(plan_bags(0, 50, 1.0, None, None), 2000)
    assert (counts.sum(axis=1) == 50).all()
    np.testing.assert_allclose((counts == 0).mean(axis=0), (1 - 1 / 50) ** 50, atol=0.04)


def test_neighbouring_seeds_share_no_bag():
    bags = [count_draws(plan_bags(seed, 40, 1.0, None, None), 20) for seed in range(5)]
    assert len(np.unique(np.concatenate(bags), axis=0)) == 100


def test_equal_weights_give_the_plain_bootstrap():
    weighted = plan_bags(0, 30, 1.0, np.full(30, 0.3), None)
    np.testing.assert_array_equal(count_draws(weighted, 5), count_draws(plan_bags(0, 30, 1.0, None, None), 5))
    assert (weighted.weight_per_draw == 1).all()


@pytest.mark.parametrize("sigma", [0.3, 1.5, 5])
def test_rows_are_drawn_by_their_capped_weights_and_make_up_the_rest(sigma):
    weights = np.random.default_rng(0).lognormal(sigma=sigma, size=60)
    cap = brentq(lambda c: 3 * np.minimum(weights, c).mean() - c, weights.min(), 4 * weights.max())
    capped = np.minimum(weights, cap)
    bags = plan_bags(0, 60, 1.0, weights, None)
    counts = count_draws(bags, 2000)
    np.testing.assert_allclose(counts.mean(axis=0), capped / capped.mean(), atol=0.15)
    np.testing.assert_allclose(bags.weight_per_draw, weights / capped)
    assert (counts == 0).mean(axis=0).min() > 0.03


def test_groups_are_drawn_whole_and_by_their_mean_weight():
    groups = np.repeat(np.arange(4), [1, 2, 3, 4])
    weights = np.array([1.0, 1, 3, 0, 0, 0, 1, 1, 1, 1])
    counts = count_draws(plan_bags(0, 10, 1.0, weights, groups), 3000)
    assert (counts[:, 1] == counts[:, 2]).all()
    assert (counts[:, 6:] == counts[:, 6:7]).all()
    np.testing.assert_allclose(counts.mean(axis=0)[[0, 1, 3, 6]], [0.75, 1.5, 0, 0.75], atol=0.06)


def test_the_oob_mask_holds_the_rows_not_drawn():
    bags = plan_bags(3, 130, 0.5, None, None)
    is_oob = np.unpackbits(draw_oob_mask(bags, 9, 1).view(np.uint8), axis=1, count=130, bitorder="little")
    np.testing.assert_array_equal(is_oob, count_draws(bags, 9) == 0)


def test_a_group_is_out_of_bag_only_if_all_its_rows_are():
    bags = plan_bags(3, 130, 0.5, None, None)
    groups = np.arange(130) % 50
    by_group = oob_mask_by_group(draw_oob_mask(bags, 4, 1), groups)
    for member, member_mask in enumerate(by_group):
        is_in_bag = np.isin(groups, groups[drawn_rows(bags, member)])
        np.testing.assert_array_equal(rows_in_mask(member_mask, 130), np.flatnonzero(~is_in_bag))


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weights", [None, np.array([1.0, 2, 3, 4, 10])])
def test_each_draw_of_a_subsample_is_in_proportion_to_the_weight_that_is_left(weights, replace):
    probabilities = np.full(5, 0.2) if weights is None else weights / weights.sum()
    pairs = list(itertools.product(range(5), repeat=2) if replace else itertools.permutations(range(5), 2))
    expected = [
        20_000 * probabilities[a] * probabilities[b] / (1 if replace else 1 - probabilities[a])
        for a, b in pairs
    ]
    drawn = subsampler(0, 5, weights, 2, replace)(0, 20_000)
    assert chisquare([(drawn == pair).all(axis=1).sum() for pair in pairs], expected).pvalue > 0.001


def test_the_lightest_items_are_drawn_once_the_others_are_gone():
    weights = np.array([0, 1e300, 1e-300, 1e290, 0, 1e-300])
    drawn = np.sort(subsampler(0, 6, weights, 3, False)(0, 100))
    assert set(map(tuple, drawn.tolist())) == {(1, 2, 3), (1, 3, 5)}


def test_a_members_subsample_does_not_depend_on_those_before_it():
    weights = np.random.default_rng(0).random(100)
    together = subsampler(7, 100, weights, 60, False)(0, 50)
    np.testing.assert_array_equal(subsampler(7, 100, weights, 60, False)(49, 50), together[49:])
