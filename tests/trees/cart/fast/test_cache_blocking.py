import numpy as np
import pandas as pd
import pytest

import bagwood
from bagwood.trees.cart.fast import cache_blocking
from bagwood.trees.ranks import table


@pytest.mark.parametrize("block_rows", [1, 700])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomForestClassifier", {}),
        ("RandomForestClassifier", {"max_samples": 0.1, "criterion": "entropy"}),
        ("RandomForestRegressor", {"min_samples_leaf": 3}),
        ("RandomForestRegressor", {"monotonic_cst": {0: 1, 5: -1}}),
        ("ExtraTreesRegressor", {}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_trees_that_are_grown_in_blocks_have_the_same_bits(
    monkeypatch, block_rows, name, arguments, weighted
):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 4))).mask(rng.random((3000, 4)) < 0.1)
    X[4] = rng.choice(list("abcdefgh"), 3000)
    X[5] = rng.integers(5, size=3000)
    y = X[0].fillna(0) + (X[4] < "d") + rng.normal(size=3000)
    y = y.round().clip(-1, 1) if name.endswith("Classifier") else y
    extra = {"sample_weight": rng.integers(4, size=3000), "groups": np.arange(3000) // 3} if weighted else {}

    def grow():
        forest = getattr(bagwood, name)(4, oob_score=False, random_state=0, **arguments).fit(X, y, **extra)
        return forest._fitted.trees

    in_place = grow()
    blocks = []

    def note_block(*arguments):
        work, block = cache_blocking.with_cache_block(*arguments)
        blocks.append(block)
        return work, block

    monkeypatch.setattr(table, "_MOST_ROW_LAYOUT_BYTES", 0)
    monkeypatch.setattr(cache_blocking, "_BLOCK_BYTES", 13 * block_rows)
    monkeypatch.setattr("bagwood.trees.cart.forest.with_cache_block", note_block)
    in_blocks = grow()
    assert blocks[0] is not None
    assert in_blocks.nodes.tobytes() == in_place.nodes.tobytes()
    np.testing.assert_array_equal(in_blocks.leaf_vectors, in_place.leaf_vectors)
