"""The decorators that compile a function.

A *kernel* is called from Python. A *step* is called from compiled code, and is inlined into its kernels.
Neither can allocate, so a kernel is passed every array that it needs.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import overload

from bagwood.runtime.jit import numba_internals
from bagwood.runtime.jit.cache import KernelCache

if numba_internals.is_jit_disabled():
    raise ImportError(
        "bagwood cannot run with NUMBA_DISABLE_JIT=1, since its kernels use vector instructions that exist "
        "only in compiled code. Unset NUMBA_DISABLE_JIT, or set it to 0."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

# With NumPy's error model a division by zero gives inf or NaN, so no division needs a test.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_KERNEL_OPTIONS = _OPTIONS | numba_internals.PRIVATE_KERNEL_OPTIONS
_STEP_OPTIONS = _OPTIONS | numba_internals.PRIVATE_STEP_OPTIONS | {"forceinline": True}

# For each overridable step, the function that replaces it for each kind of table.
_variants_of: dict[Callable[..., Any], dict[type, Callable[..., Any]]] = {}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(**_KERNEL_OPTIONS)(function)
    # With no folder to write to, each process compiles in memory.
    with contextlib.suppress(RuntimeError):
        KernelCache(function).install(compiled)
    return cast(Function, compiled)


def is_compiled(a_kernel: Any) -> bool:
    """Whether a kernel has been compiled, or loaded, for any types yet."""
    return numba_internals.count_builds(a_kernel) > 0


def has_disk_cache(a_kernel: Callable[..., Any]) -> bool:
    """Whether there is a folder in which a kernel's code can be kept for later processes."""
    return numba_internals.cache_folder(a_kernel) is not None


def inlined(function: Function) -> Function:
    """Compile a step of a kernel. Only compiled code may call it."""
    step = numba.njit(**_STEP_OPTIONS)(function)
    numba_internals.ignore_literals(step)
    return cast(Function, step)


def also_in_python(function: Function) -> Function:
    """A step that Python may call too. It then runs as it is written, and so may be given whole arrays."""
    numba_internals.attach_compiled(function, inlined(function))
    return function


def overridable(function: Function) -> Function:
    """Compile a step that `overrides` replaces for some kinds of table or of fit."""
    variants = _variants_of[function] = {}

    def choose(*arguments: types.Type, **keywords: types.Type) -> Callable[..., Any]:
        for kind, variant in variants.items():
            if any(_is_or_holds(kind, argument) for argument in (*arguments, *keywords.values())):
                return variant
        return function

    overload(function, jit_options=_STEP_OPTIONS, strict=False)(choose)
    return function


def overrides(step: Callable[..., Any], kind: type) -> Callable[[Function], Function]:
    """Compile a step that replaces `step` wherever an argument is, or holds, a named tuple of class `kind`.

    The choice is made while compiling, so neither costs the other any time, then or later.
    """
    if step not in _variants_of:
        raise TypeError(f"{step.__name__} cannot be overridden, since it is not marked @overridable.")

    def register(function: Function) -> Function:
        _variants_of[step][kind] = function
        return inlined(function)

    return register


def _is_or_holds(kind: type, argument: types.Type) -> bool:
    if not isinstance(argument, types.BaseNamedTuple):
        return False
    return argument.instance_class is kind or any(_is_or_holds(kind, field) for field in argument)
