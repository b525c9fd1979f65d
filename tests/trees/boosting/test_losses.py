"""The kernels' losses against scikit-learn's metrics, and their derivatives against finite differences."""

import numpy as np
import pytest
from samples import numbers
from scipy.special import huber, log_softmax
from sklearn import metrics

from bagwood import GradientBoostingRegressor
from bagwood.models.boosting.losses import losses_for_numbers
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.jit.simd import store
from bagwood.trees.boosting import losses


@kernel
def write_terms(objective, results):
    losses.find_probabilities(objective, 0)
    for output in range(len(results)):
        loss, gradient, hessian = losses._terms(objective, objective.parameter, output, 0)
        store(results, (output, 0, 0), loss)
        store(results, (output, 1, 0), gradient)
        store(results, (output, 2, 0), hessian)


def terms(code, parameter, targets, scores):
    """Of eight rows: their losses, and by output their gradients and hessians."""
    objective = losses.Objective(
        code, float(parameter), 0.9, 8, 8, targets, np.ones(8), scores, np.zeros_like(scores)
    )
    results = np.empty((len(scores), 3, 8))
    write_terms(objective, results)
    return results[:, 0].sum(axis=0), results[:, 1], results[:, 2]


def deviance(power):
    return lambda y, score: metrics.mean_tweedie_deviance([y], np.exp(score), power=power) / 2


AMOUNTS = np.array([0, 0, 0.1, 0.5, 1, 2, 3, 9])
# The code, its parameter, eight targets, the number of outputs, and one row's loss.
CASES = {
    "squared": (losses.SQUARED, 0, AMOUNTS, 1, lambda y, score: (y - score[0]) ** 2 / 2),
    "quantile": (losses.QUANTILE, 0.8, AMOUNTS, 1, lambda y, s: metrics.mean_pinball_loss([y], s, alpha=0.8)),
    "huber": (losses.HUBER, 1.3, AMOUNTS, 1, lambda y, score: huber(1.3, y - score[0])),
    "poisson": (losses.TWEEDIE, 1, AMOUNTS, 1, deviance(1)),
    "tweedie 1.1": (losses.TWEEDIE, 1.1, AMOUNTS, 1, deviance(1.1)),
    "tweedie 1.7": (losses.TWEEDIE, 1.7, AMOUNTS, 1, deviance(1.7)),
    "gamma": (losses.TWEEDIE, 2, AMOUNTS + 0.01, 1, deviance(2)),
    "logistic": (losses.LOGISTIC, 0, np.arange(8.0) % 2, 1, lambda y, s: -log_softmax([0, s[0]])[int(y)]),
    "softmax": (losses.SOFTMAX, 0, np.arange(8.0) % 3, 3, lambda y, s: -log_softmax(s)[int(y)]),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CASES)
def test_a_loss_and_its_derivatives(name, seed):
    code, parameter, targets, n_outputs, loss_of_row = CASES[name]
    scores = np.random.default_rng(seed).normal(scale=2, size=(n_outputs, 8))
    loss, gradients, hessians = terms(code, parameter, targets, scores)
    np.testing.assert_allclose(loss, list(map(loss_of_row, targets, scores.T)), rtol=1e-10)
    for output, step in enumerate(1e-5 * np.eye(n_outputs)[:, :, None]):
        above, below = (terms(code, parameter, targets, scores + sign * step) for sign in (1, -1))
        np.testing.assert_allclose(gradients[output], (above[0] - below[0]) / 2e-5, rtol=1e-6, atol=1e-8)
        if name not in ("quantile", "huber"):  # Their leaves do not take Newton's step.
            np.testing.assert_allclose(hessians[output], (above[1] - below[1])[output] / 2e-5, rtol=1e-6)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_loss_that_the_kernels_lack_is_an_error(early_stopping):
    class Unknown(GradientBoostingRegressor):
        def _loss(self, table):
            return losses_for_numbers()["squared_error"]._replace(code=99)

    with pytest.raises(ValueError, match="diverged in round 0"):
        Unknown(1, early_stopping=early_stopping).fit(*numbers())
