import numpy as np
import pytest

from bagwood.sampling import plan_bags
from bagwood.trees.cart.forest import grow_forest
from bagwood.trees.cart.params import EVERY_CUT, CartParams, Criterion
from bagwood.trees.cart.targets import make_output_targets
from bagwood.trees.format.leaves import VECTOR
from bagwood.trees.predict.aggregate import predict_mean
from bagwood.trees.ranks.table import rank_columns


@pytest.mark.parametrize("criterion", [Criterion.SQUARED_ERROR, Criterion.POISSON])
def test_two_numeric_outputs_are_a_vector_of_two_values(criterion):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=80), rng.integers(1, 6, size=80)]
    Y = rng.random((80, 2))
    table = rank_columns(X, np.array([0, 5]), np.empty(0, int), False, 1)
    params = CartParams(
        criterion=int(criterion),
        cut_strategy=EVERY_CUT,
        features=np.arange(2, dtype=np.uint32),
        features_per_tree=2,
        features_per_node=2,
        max_depth=80,
        min_split=2,
        min_leaf=1,
        min_leaf_fraction=0.0,
        mix_level_orders=False,
        ordering_channels=np.empty(0, np.int64),
    )

    targets = make_output_targets(Y, np.arange(2), are_classes=False)
    bags = plan_bags(0, 80, None, None, None)
    tree = grow_forest(X, table, targets, bags, params, range(1), 1, lambda _: None)
    assert (tree.leaf_kind, tree.n_values) == (VECTOR, 2)
    # Each row has a leaf of its own.
    np.testing.assert_array_equal(predict_mean(tree, X, False, 1), Y)
