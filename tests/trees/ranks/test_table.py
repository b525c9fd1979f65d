import numpy as np
import pytest
from scipy.stats import rankdata

from bagwood.trees.ranks.table import BY_COLUMN, BY_ROW, rank_columns


def unpack(ranks, layout, column, n_rows):
    places = ranks.starts[layout, column] + np.arange(n_rows) * ranks.strides[layout, column]
    return sum(
        ranks.packed[places + byte].astype(int) << 8 * byte
        for byte in range(ranks.strides[BY_COLUMN, column])
    )


@pytest.mark.parametrize("n_rows", [1, 7, 256, 257, 200_000])
@pytest.mark.parametrize("order", ["C", "F"])
def test_ranks_are_dense_ranks_with_missing_values_as_zero(n_rows, order):
    rng = np.random.default_rng(n_rows)
    columns = [
        *rng.normal(size=(3, n_rows)),
        rng.integers(-5, 5, n_rows),
        rng.integers(n_rows, size=n_rows) + 2.0**53,
        rng.choice([-np.inf, -0.0, 0.0, 1.5, np.inf], n_rows),
        1 + rng.integers(-n_rows, n_rows, n_rows) * 2.0**-52,  # these differ only in their last bits
        rng.normal(size=n_rows).astype(np.float32).round(3),
        np.full(n_rows, np.inf),
        np.full(n_rows, np.nan),
    ]
    values = np.array(np.where(rng.random((n_rows, 10)) < 0.1, np.nan, np.transpose(columns)), order=order)
    ranks = rank_columns(values, np.zeros(10, int), np.empty(0, int), True, 2)
    assert ranks.few_rows > 0
    for column, cells in enumerate(values.T):
        expected = np.nan_to_num(rankdata(cells, "dense", nan_policy="omit"))
        for layout in BY_COLUMN, BY_ROW:
            np.testing.assert_array_equal(unpack(ranks, layout, column, n_rows), expected)
        distinct = np.unique(cells[~np.isnan(cells)])
        np.testing.assert_array_equal(ranks.distinct[column, : len(distinct)], distinct)
