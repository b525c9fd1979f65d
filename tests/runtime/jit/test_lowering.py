"""What bagwood lowers in its own way gives the answers that Python and NumPy give."""

import itertools
from typing import NamedTuple

import numba
import numpy as np
import pytest

from bagwood.runtime.jit import numba_internals
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.predict.aggregate import VoteSums

# As `@kernel`, but with no cache, which would not notice an edit to this file.
compiled = numba.njit(**numba_internals.PRIVATE_KERNEL_OPTIONS)


def test_a_range_counts_as_in_python():
    def digits(start, stop, step):
        number = 0
        for i in range(stop):
            number = 3 * number + i
        for i in range(start, stop):
            number = 3 * number + i
        for i in range(start, stop, step):
            number = 3 * number + i
        return number

    ours = compiled(digits)
    for bounds in itertools.product([-2, 0, 3], [-3, 0, 3, 4], [-2, 1, 3]):
        assert ours(*bounds) == digits(*bounds)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda table: table[::-1, ::2]])
def test_items_are_read_and_written_from_either_end(layout):
    def copy_items(table, row, column):
        table[row, column] = table[-1, np.uint32(1)] + table[column][row]

    table, expected = (layout(np.arange(24.0).reshape(4, 6)) for _ in range(2))
    ours = compiled(copy_items)
    for place in (0, 1), (-2, 2), (1, -3):
        ours(table, *place)
        copy_items(expected, *place)
    assert table.tolist() == expected.tolist()


def test_an_index_is_checked_if_that_is_asked_for():
    read = numba.njit(boundscheck=True, **numba_internals.PRIVATE_KERNEL_OPTIONS)(lambda row, i: row[i])
    assert read(np.arange(3), -3) == 0
    for index in 3, -4:
        with pytest.raises(IndexError):
            read(np.arange(3), index)


def test_min_and_max_treat_nan_and_mixed_types_as_python_does():
    ends = compiled(lambda a, b: (min(a, b), max(a, b)))
    for a, b in itertools.permutations([np.nan, -0.0, 0.0, 1.5], 2):
        assert repr(ends(a, b)) == repr((min(a, b), max(a, b)))
    assert ends(-1, np.uint32(2**32 - 1)) == (-1, 2**32 - 1)
    assert ends(np.uint8(200), np.uint8(3)) == (3, 200)


def test_a_view_has_numpys_length_and_items():
    def last_half(words):
        halves = words[1:].view(np.uint32)
        return len(halves), halves[-1], halves[::2][1]

    words = np.arange(1, 5, dtype=np.uint64) * np.uint64(2**33 + 1)
    assert compiled(last_half)(words) == last_half(words)


def test_a_variable_keeps_its_value_from_an_earlier_turn_of_a_loop():
    def sum_of_earlier(n):
        total = 0
        for i in range(n):
            if i % 3 == 0:
                earlier = i * i
            total += earlier
        return total

    assert compiled(sum_of_earlier)(5) == 18


class Foreign(NamedTuple):
    sums: np.ndarray
    weight: float


@pytest.mark.parametrize("compile_caller", [compiled, numba.njit])
def test_steps_that_share_a_step_take_any_named_tuple(compile_caller):
    first = inlined(lambda record: record.sums[0])
    double = inlined(lambda record: 2 * first(record))
    triple = inlined(lambda record: first(record) + double(record))
    total = compile_caller(lambda a, b: double(a) + triple(a) + triple(b))
    assert total(VoteSums(np.array([1.0])), Foreign(np.array([10.0]), 0.5)) == 35
