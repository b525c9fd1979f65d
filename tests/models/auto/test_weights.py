"""The members' weights, on scores whose best blend is known."""

import numpy as np
import pytest
from scipy.special import softmax

from bagwood.models.auto.member import best_on_other_folds
from bagwood.models.auto.weights import HeldOutScores, fit_blend


def held_out(n_classes, true_weights, n_rows=40_000):
    """The target follows a weighted sum of independent scores."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(len(true_weights), n_rows, 3 if n_classes == 3 else 1))
    total = np.tensordot(true_weights, scores, 1)
    target = total[:, 0] + rng.normal(size=n_rows)
    if n_classes:
        probabilities = softmax(np.pad(total, ((0, 0), (n_classes - total.shape[1], 0))), axis=1)
        target = (rng.random((n_rows, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    prior = np.full(n_classes, 1 / n_classes) if n_classes else np.zeros(1)
    return HeldOutScores(
        scores=scores,
        target=target,
        row_weights=np.ones(n_rows),
        groups=None,
        n_classes=n_classes,
        prior=prior,
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_many_rows_give_the_true_weights_and_none_is_negative(n_classes):
    blend = fit_blend(held_out(n_classes, [1.2, 0.4, 0, -0.1]))
    assert blend.weights[:2] == pytest.approx([1.2, 0.4], abs=0.05)
    assert blend.weights[2:].tolist() == [0, 0]


def test_few_rows_give_more_even_weights():
    first, second = fit_blend(held_out(2, [1.0, 0.0], n_rows=12)).shares
    assert 0.25 < second < 0.75
    assert first + second == pytest.approx(1)


def test_a_folds_own_losses_do_not_choose_its_step():
    assert best_on_other_folds(np.array([[0.0, 50, 50], [2, 1, 3], [3, 1, 2]])).tolist() == [1, 0, 0]
