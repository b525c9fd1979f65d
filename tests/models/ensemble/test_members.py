import pickle

import numpy as np
from samples import mixed, small

import bagwood
from bagwood.models.access import fit_of


def test_members_are_views_that_take_the_forests_tables():
    frame, y = mixed()
    forest = small(bagwood.RandomForestClassifier).fit(frame, np.where(y > 2, "high", "low"))
    trees = forest.estimators_
    assert np.shares_memory(fit_of(trees[3]).trees.nodes, fit_of(forest).trees.nodes)
    assert set(trees[-1].predict(frame)) == {"high", "low"}
    np.testing.assert_array_equal(
        np.transpose([tree.apply(frame) for tree in trees[2:5]]), forest.apply(frame)[:, 2:5]
    )
    np.testing.assert_allclose(
        np.mean([tree.feature_importances_ for tree in trees], axis=0), forest.feature_importances_
    )
    assert len(pickle.dumps(trees[0])) < len(pickle.dumps(forest)) / 10
