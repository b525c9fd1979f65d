"""Grow CART trees. Start at `grower.py`, and leave `fast/` out of a first reading.

    forest          spreads the trees over threads
    grower          grows a tree: bag, then node after node
    node_stats      sums a node's targets
    splitter        finds a node's split among the drawn features, with the shared steps in `split`
    candidates      chooses a feature's cuts, or draws one for extra trees
    histograms      sums the targets to the left of each cut
    criteria        turns those sums into gains: Gini, entropy, variance, Poisson
    missing_values  chooses the side for missing values
    categorical     orders levels, so that they can be cut like numbers
    partition       sends a node's rows to its children
    monotone/       replaces two steps where the prediction may only rise, or only fall, with a feature
    survival/       replaces two steps for times to an event, with the log-rank criterion

`params`, `targets` and `workspace` hold the records that these pass around.
"""
