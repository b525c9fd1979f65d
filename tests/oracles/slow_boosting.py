"""Gradient boosting written the slow and obvious way, with no bins, histograms or threads."""

import numpy as np
from scipy.special import expit, softmax


def derivatives(loss, y, scores, quantile):
    """The gradients and hessians, each of shape (n_rows, n_outputs)."""
    y = y[:, None]
    if loss == "squared_error":
        return scores - y, np.ones_like(scores)
    if loss == "quantile":
        return (1 - quantile) * (scores > y) - quantile * (scores < y), np.ones_like(scores)
    if loss == "poisson":
        return np.exp(scores) - y, np.exp(scores)
    if loss == "gamma":
        return 1 - y / np.exp(scores), y / np.exp(scores)
    if loss == "tweedie":
        root = np.exp(scores / 2)
        return root - y / root, (root + y / root) / 2
    if scores.shape[1] == 1:
        return expit(scores) - y, expit(scores) * expit(-scores)
    probabilities = softmax(scores, axis=1)
    return probabilities - (y == np.arange(scores.shape[1])), probabilities * (1 - probabilities)


def weighted_quantile(values, weights, quantile):
    return np.quantile(values, quantile, weights=weights, method="inverted_cdf")


def best_constant(loss, y, weights, quantile):
    if loss == "quantile":
        return [weighted_quantile(y, weights, quantile)]
    if loss == "huber":
        return [weighted_quantile(y, weights, 0.5)]
    if loss == "log_loss":
        logs = np.log(np.bincount(y, weights))
        return np.diff(logs) if len(logs) == 2 else logs - logs.mean()
    mean = np.average(y, weights=weights)
    return [mean if loss == "squared_error" else np.log(mean)]


def left_masks(column):
    """The left side of every cut, with the missing values on the right and then on the left."""
    is_missing = np.isnan(column)
    for value in np.unique(column[~is_missing]):
        yield column <= value
        if is_missing.any():
            yield (column <= value) | is_missing


def best_cut(X, rows, g, h, min_leaf, l2):
    """The gain, and the rows of each side."""

    def score(part):
        return g[part].sum() ** 2 / (h[part].sum() + l2)

    best = (1e-9, None, None)
    for column in X[rows].T:
        for is_left in left_masks(column):
            left, right = rows[is_left], rows[~is_left]
            if min(len(left), len(right)) < min_leaf:
                continue
            gain = score(left) + score(right) - score(rows)
            if gain > best[0]:
                best = gain, left, right
    return best


def grow(X, g, h, max_leaves, min_leaf, l2):
    """The rows of each leaf."""
    leaves = [np.arange(len(X))]
    cuts = [best_cut(X, leaves[0], g, h, min_leaf, l2)]
    while len(leaves) < max_leaves:
        best = np.argmax([cut[0] for cut in cuts])
        if cuts[best][1] is None:
            break
        leaves[best : best + 1] = cuts[best][1:]
        cuts[best : best + 1] = [best_cut(X, rows, g, h, min_leaf, l2) for rows in cuts[best][1:]]
    return leaves


def boost(X, y, weights, loss, n_rounds, rate, max_leaves, min_leaf, l2, quantile=None):
    """The training rows' raw scores, of shape (n_rows, n_outputs)."""
    scores = np.tile(best_constant(loss, y, weights, quantile), (len(y), 1))
    for _ in range(n_rounds):
        residuals = y - scores[:, 0]
        if loss == "huber":
            limit = weighted_quantile(abs(residuals), weights * (residuals != 0), quantile)
            gradients, hessians = [-weights * residuals.clip(-limit, limit)], [weights]
        else:
            gradients, hessians = (weights * part.T for part in derivatives(loss, y, scores, quantile))
        for output, (g, h) in enumerate(zip(gradients, hessians, strict=True)):
            for rows in grow(X, g, h, max_leaves, min_leaf, l2):
                if loss == "quantile":
                    step = weighted_quantile(residuals[rows], weights[rows], quantile)
                elif loss == "huber":
                    step = weighted_quantile(residuals[rows], weights[rows], 0.5)
                    step += np.average((residuals[rows] - step).clip(-limit, limit), weights=weights[rows])
                else:
                    step = -g[rows].sum() / (h[rows].sum() + l2)
                is_on_a_log_scale = loss not in ("squared_error", "quantile", "huber")
                scores[rows, output] += np.clip(rate * step, -1, 1) if is_on_a_log_scale else rate * step
    return scores
