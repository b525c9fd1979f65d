"""An edit keeps a table's library, types, labels and index."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from bagwood.tables.edit import Patch, patched, permute_columns, take, with_cells_from
from bagwood.tables.sources import open_table

ORDER = np.array([2, 0, 1])


def frame_of(sizes=(1, None, 3), colours="xyx", days=(1, 2, 3)):
    return pd.DataFrame(
        {
            "^size$": pd.array(sizes, "Int16"),  # Polars takes such names for patterns.
            "*": pd.Categorical(list(colours), ["y", "x", "unused"]),
            "day": pd.to_datetime(list(days), unit="D", utc=True).tz_convert("Asia/Tokyo").as_unit("ms"),
        }
    )


def labelled(labels):
    return lambda frame: frame.set_axis(labels, axis=1).set_axis([9, 4, 4])


FORMS = {
    "repeated labels": labelled(["a", "a", "b"]),
    "labels of any type": labelled(pd.Index([5, 3, None], object, name="feature")),
    "labels in two levels": labelled(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected)
    else:
        assert found.schema == expected.schema
        assert pl.DataFrame(found).rows() == pl.DataFrame(expected).rows()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_rows_and_columns_are_taken_by_position(form):
    table = form(frame_of())
    if isinstance(table, pd.DataFrame):
        rows, columns = table.take(ORDER), table.take(ORDER, axis=1)
    else:
        rows, columns = (
            form(frame_of().take(ORDER).reset_index(drop=True)),
            form(frame_of().take(ORDER, axis=1)),
        )
    assert_same(take(table, ORDER, axis=0), rows)
    assert_same(take(table, ORDER.tolist(), axis=1), columns)
    assert_same(take(table, [True, True, False], axis=0), table[:2])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_only_the_chosen_columns_are_permuted(form):
    table = form(frame_of())
    assert_same(
        permute_columns(table, np.array([1, 2]), ORDER), form(frame_of(colours="xxy", days=(3, 1, 2)))
    )
    assert_same(table, form(frame_of()))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_patch_takes_the_type_of_its_column(form):
    table = form(frame_of(colours=["x", None, "x"]))
    patches = {0: Patch(np.array([1]), np.array([1.8])), 1: Patch(np.array([1]), np.array(["y"], object))}
    assert_same(patched(table, [0, 1, 2], patches), form(frame_of(sizes=(1, 2, 3))))
    assert_same(table, form(frame_of(colours=["x", None, "x"])))


@pytest.mark.parametrize("name", ["repeated labels", "polars"])
def test_a_column_takes_its_cells_from_donor_rows(name):
    found = with_cells_from(open_table(FORMS[name](frame_of())), ORDER, {1: np.array([1, 1, 0])})
    expected = FORMS[name](frame_of(sizes=(3, 1, None), colours="yyx", days=(3, 1, 2)))
    assert_same(found, expected if name == "polars" else expected.reset_index(drop=True))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_arrays_and_sparse_matrices_are_edited_alike(form):
    rows = take(form([[0, 1], [2, 0], [4, 5]]), [0, 1, 2], axis=0)
    permuted = permute_columns(rows, np.array([1]), ORDER)
    assert type(permuted) is type(rows)
    assert sparse.csr_array(permuted).toarray().tolist() == [[0, 5], [2, 1], [4, 0]]
