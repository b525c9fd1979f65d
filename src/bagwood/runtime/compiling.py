"""The decorators that compile a function."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from bagwood.runtime.caching import KernelCache

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for compiled code. An unsigned index spares Numba's test for a negative one.
signed: Any = np.int64
unsigned: Any = np.uint64

# Kernels allocate nothing, so they need no reference counts (`_nrt`), which would otherwise
# cost two atomic operations for each array handed to a function.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    # Numba raises RuntimeError when it finds no folder to write to. We then compile in memory.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a step of a kernel. Only compiled code may call it."""
    dispatcher = numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)
    # Numba would compile the step again for each constant that it is passed.
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: typed(tuple(map(numba.types.unliteral, types)), named)
    return cast(Function, dispatcher)


def in_place_of(step: Any, kind: type) -> Callable[[Function], Function]:
    """Compile a step that takes another's place wherever an argument is, or holds, this kind of tuple.

    The choice is made while compiling, so neither costs the other any time, then or later.
    """

    def holds(argument: Any) -> bool:
        is_tuple = isinstance(argument, numba.types.BaseNamedTuple)
        return is_tuple and (argument.instance_class is kind or any(map(holds, argument)))

    def register(function: Function) -> Function:
        variant: Any = inlined(function)
        typed = step.get_call_template

        def choose(types: Any, named: Any) -> Any:
            if any(map(holds, types)):
                variant.get_call_template(types, named)
                step.overloads.update(variant.overloads)
            return typed(types, named)

        step.get_call_template = choose
        return cast(Function, variant)

    return register
