"""NumPy's arrays, and SciPy's sparse ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.adapters.source import KIND_OF_DTYPE, Distinct, Header, Source, distinct_cells
from bagwood.tables.sparse import check_sparse, read_sparse


class ArraySource(Source):
    def __init__(self, array: Array) -> None:
        self.shape = array.shape
        self.native = array

    def _read_header(self) -> Header:
        dtype = self.native.dtype
        return Header(None, [dtype] * self.shape[1], {dtype: KIND_OF_DTYPE.get(dtype.kind)})

    def _fits_float32(self, column_type: Any) -> bool:
        return np.can_cast(column_type, np.float32)

    def _chosen(self, columns: Sequence[int]) -> Any:
        return self.native if self._is_all(columns) else self.native[:, columns]

    def numbers(self, columns: Sequence[int]) -> Array:
        return np.require(self._chosen(columns), self.float_type(columns), "A")

    def number_column(self, column: int) -> Array:
        return self.native[:, column]

    def times(self, column: int) -> Array:
        return self.native[:, column]

    def distinct(self, column: int) -> Distinct:
        return distinct_cells(self.native[:, column])

    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        return self._chosen(columns).T.tolist()


class SparseSource(ArraySource):
    def __init__(self, table: Any) -> None:
        check_sparse(table)
        # The other formats cannot pick rows and columns, or only slowly.
        super().__init__(table if table.format in ("csr", "csc") else table.tocsr())

    def numbers(self, columns: Sequence[int]) -> Array:
        return read_sparse(self._chosen(columns))

    def distinct(self, column: int) -> Distinct:
        return distinct_cells(self.native[:, [column]].toarray()[:, 0])
