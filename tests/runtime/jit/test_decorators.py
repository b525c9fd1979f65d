"""The callers here are plain `njit`, since the kernel cache would not notice an edit to this file."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from bagwood.runtime.jit.decorators import (
    also_in_python,
    has_disk_cache,
    inlined,
    is_compiled,
    kernel,
    overridable,
    overrides,
)


class Dense(NamedTuple):
    n_rows: int


class Sparse(NamedTuple):
    n_rows: int


class Holder(NamedTuple):
    table: Dense | Sparse


@overridable
def describe(number, table):
    return number


@overrides(describe, Sparse)
def describe_sparse(number, table):
    return -number


def test_a_step_is_overridden_only_where_an_argument_is_or_holds_the_kind():
    @numba.njit
    def describe_each(dense, sparse):
        return (
            describe(1, dense),
            describe(2, sparse),
            describe(3, Holder(dense)),
            describe(4, Holder(sparse)),
            describe(5, table=sparse),
            describe(6, dense),
        )

    assert describe_each(Dense(0), Sparse(0)) == (1, -2, 3, -4, -5, 6)


def test_a_step_that_is_not_marked_cannot_be_overridden():
    with pytest.raises(TypeError, match="not marked @overridable"):
        overrides(inlined(lambda table: 0), Sparse)


def test_a_step_is_compiled_once_for_any_constants():
    double = inlined(lambda number: 2 * number)
    assert numba.njit(lambda: double(1) + double(2))() == 6
    assert len(double.signatures) == 1


def test_a_step_for_both_runs_compiled_and_on_whole_arrays():
    is_odd = also_in_python(lambda number: number % 2 == 1)
    assert numba.njit(lambda number: is_odd(number))(3)
    assert is_odd(np.arange(3)).tolist() == [False, True, False]


def test_a_kernel_is_compiled_by_its_first_call_and_cached_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @kernel
    def divide(a, b):
        return a / b

    assert not is_compiled(divide)
    assert divide(1.0, 0.0) == np.inf
    assert is_compiled(divide)
    assert has_disk_cache(divide)
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
