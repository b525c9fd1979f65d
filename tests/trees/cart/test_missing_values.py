import numpy as np
import pytest

import bagwood

VALUES = [1.0, 2.0, 3.0, 4.0]


def stump(x, y, weights=None):
    return bagwood.DecisionTreeRegressor(max_depth=1).fit(np.c_[x], y, weights)


@pytest.mark.parametrize("target", [0.0, 1.0])
def test_missing_values_join_the_side_that_they_resemble(target):
    tree = stump([*VALUES, np.nan], [0, 0, 1, 1, target])
    assert tree.predict([[1], [4], [np.nan]]).tolist() == [0, 1, target]


def test_being_missing_can_be_the_split():
    tree = stump([*VALUES, np.nan], [0, 0, 0, 0, 1])
    assert tree.predict([[-np.inf], [np.inf], [np.nan]]).tolist() == [0, 0, 1]


@pytest.mark.parametrize(("first_weight", "expected"), [(2, 0), (1, 1), (0.5, 1)])
def test_an_unseen_missing_value_follows_the_heavier_child_or_else_the_right(first_weight, expected):
    tree = stump(VALUES, [0, 0, 1, 1], [first_weight, 1, 1, 1])
    assert tree.predict([[np.nan]]).tolist() == [expected]
