import numpy as np
import pytest
from scipy.sparse import csr_array

import bagwood
from bagwood.trees.format.nodes import feature_of, missing_goes_right


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor", "ExtraTreesRegressor"])
@pytest.mark.parametrize(("n_features", "min_leaf"), [(3, 1), (12, 1), (12, 3)])
def test_a_sparse_table_without_zeros_gives_the_trees_of_a_dense_one(name, n_features, min_leaf):
    rng = np.random.default_rng(n_features)
    X = 1.0 + rng.integers(rng.choice([2, 5, 99], n_features), size=(200, n_features))
    X[rng.random(X.shape) < rng.choice([0, 0.3], n_features)] = np.nan
    y = rng.integers(4, size=200)
    forest = getattr(bagwood, name)(20, min_samples_leaf=min_leaf, oob_score=False, random_state=0)
    dense, sparse = (forest.fit(form, y)._fitted.trees.nodes for form in (X, csr_array(X)))
    np.testing.assert_array_equal(feature_of(dense), feature_of(sparse))
    np.testing.assert_array_equal(missing_goes_right(dense), missing_goes_right(sparse))
    np.testing.assert_allclose(dense["value"], sparse["value"])
