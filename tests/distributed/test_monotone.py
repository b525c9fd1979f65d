"""Monotone constraints reach the workers."""

import dask.array as da
import numpy as np
import pytest
from monotone_grids import DIRECTIONS, assert_monotone, wavy_table
from samples import small

import bagwood
from bagwood.distributed import fit

pytestmark = pytest.mark.process


def test_they_hold_for_a_table_in_memory_and_in_partitions(client):
    X, y = wavy_table()
    y = y > 1

    def forest():
        return small(bagwood.RandomForestClassifier, monotonic_cst=DIRECTIONS, class_weight="balanced")

    expected = forest().fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(fit(forest(), X, y, client).predict_proba(X), expected)
    assert_monotone(fit(forest(), da.from_array(X, (100, 5)), y, client).predict_proba, X)
