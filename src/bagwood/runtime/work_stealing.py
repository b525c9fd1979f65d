"""Threads that share steps of a few microseconds, too short to be handed out from Python.

Every thread runs the same kernel. It claims a task of the current step from a board, and does it.
Whichever thread finishes a step's last task plans the next step and posts it. No thread leads and
none is waited for, except to end a task that it has begun, so one thread alone can do it all.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import _address, aligned_empty
from bagwood.runtime.threads import new_stop_flag, run_tasks

# A board has a row for each thread, which counts the unclaimed tasks of its share. A last row
# counts the step's tasks. Rows are two cache lines long, since lines are fetched in pairs.
_UNCLAIMED = _UNFINISHED = 0
_POSTED = 1
_ROW_LENGTH = 16

# A thread that finds nothing in this many looks, some tens of microseconds, gives up its core.
# The thread that holds up the step may be waiting for it.
_LOOKS = 1 << 16
_LOOKS_AT_OWN_SHARE = 128
_SHORTEST_NAP, _LONGEST_NAP = 2e-5, 1e-2


def _atomic(operation: str) -> Any:
    def change(_: Any, array: Any, index: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            address = _address(context, builder, array, values[0], index, values[1], 1)
            return builder.atomic_rmw(operation, address, values[2], "acq_rel")

        return types.int64(array, index, types.int64), emit

    return intrinsic(change)


# Each gives the old value. What one thread wrote before it, the next to call it on that item sees.
_subtract, _exchange = _atomic("sub"), _atomic("xchg")


@intrinsic
def _peek(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], index, values[1], 1)
        return builder.load_atomic(address, "acquire", 8, typ=context.get_value_type(types.int64))

    return types.int64(array, index), emit


@inlined
def post_tasks(board: Array, n_tasks: int) -> None:
    """Begin a step. A thread gets the same share of each, and so finds its data in its own cache."""
    n_threads = len(board) - 1
    board[n_threads, _UNFINISHED] = board[n_threads, _POSTED] = n_tasks
    for thread in range(n_threads):
        share = n_tasks * (thread + 1) // n_threads - n_tasks * thread // n_threads
        # After the last task is posted the next step may begin, so no empty share may be written.
        if share:
            _exchange(board, (thread, _UNCLAIMED), share)


@inlined
def claim_task(board: Array, thread: int) -> int:
    """A task from the thread's own share or, failing that, from another's. -1 if none comes soon."""
    n_threads = len(board) - 1
    for look in range(1, _LOOKS):
        owner = thread if look % _LOOKS_AT_OWN_SHARE else look // _LOOKS_AT_OWN_SHARE % n_threads
        if _peek(board, (owner, _UNCLAIMED)) > 0:
            unclaimed = _subtract(board, (owner, _UNCLAIMED), 1)
            if unclaimed > 0:
                return board[n_threads, _POSTED] * (owner + 1) // n_threads - unclaimed
    return -1


@inlined
def finish_task(board: Array) -> bool:
    """True for the last of a step. That thread then sees all that the step's tasks wrote."""
    return _subtract(board, (len(board) - 1, _UNFINISHED), 1) == 1


def run_team(take_part: Callable[[Array, int, Array], int], n_threads: int, work: float) -> None:
    """Call `take_part(board, thread, stop)` on each thread until one of them sets `stop[0]`.

    The first step has one task. A call returns when it finds no task, with the number that it did.
    """
    board, stop = aligned_empty((n_threads + 1, _ROW_LENGTH), np.int64), new_stop_flag()
    board[:] = 0
    board[-1, _POSTED] = board[-1, _UNFINISHED] = board[-2, _UNCLAIMED] = 1

    def stay(thread: int) -> None:
        nap = _SHORTEST_NAP
        try:
            while True:
                n_done = take_part(board, thread, stop)
                if stop[0]:
                    return
                # Threads that only get in each other's way do few tasks, and sleep ever longer.
                nap = _SHORTEST_NAP if n_done > 1 else min(2 * nap, _LONGEST_NAP)
                time.sleep(nap)
        finally:
            stop[0] = 1

    run_tasks(stay, range(n_threads), n_threads, work, stop)
