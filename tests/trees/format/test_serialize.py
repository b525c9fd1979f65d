"""Trees from a file of release 0.1.0, which padded two numeric outputs to three columns."""

from pathlib import Path

import numpy as np

import bagwood

# DecisionTreeRegressor(max_leaf_nodes=3), fitted to X and Y.
PADDED = Path(__file__).parents[2] / "fixtures" / "version_1_padded_outputs.bagwood"
X = np.arange(6.0)[:, None]
Y = np.array([[0, 0], [0, 0], [1, -3], [1, -1], [4, 0], [4, 0]], float)
LEAF_MEANS = [[0, 0], [0, 0], [1, -2], [1, -2], [4, 0], [4, 0]]


def test_a_leaf_of_zeros_stored_in_a_third_column_predicts_zeros():
    with np.load(PADDED) as arrays:
        assert arrays["mixtures"][:3].tolist() == [1, 2, 0]  # one entry, in column 2, of 0
    tree = bagwood.load(PADDED)
    assert tree.predict(X).tolist() == LEAF_MEANS
    assert tree.tree_.value[tree.apply(X), :, 0].tolist() == LEAF_MEANS


def test_such_a_tree_can_be_saved_again(tmp_path):
    bagwood.save(bagwood.load(PADDED), tmp_path / "model")
    assert bagwood.load(tmp_path / "model").predict(X).tolist() == LEAF_MEANS
