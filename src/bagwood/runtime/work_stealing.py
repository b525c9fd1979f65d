"""Threads that divide up steps of a few microseconds, too short to be scheduled from Python.

Every thread runs the same kernel. It claims a task of the current step from a board, and does it.
Whichever thread finishes a step's last task plans the next step and posts it. No thread is in charge.
A thread is waited for only while it is doing a task, so one thread alone can do all the work.

Thread t's *queue* is the tasks from `n_tasks * t // n_threads` up to those of thread t + 1.
A thread whose queue is empty steals from the others.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite.ir import IntType, IRBuilder, Value
from numba import types
from numba.extending import intrinsic

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.numba_internals import Context, item_pointer
from bagwood.runtime.jit.simd import Intrinsic, Values, aligned_zeros
from bagwood.runtime.threads import new_stop_flag, run_tasks

# The board is (n_threads + 1, _ROW_LENGTH). A row is two cache lines long, since lines are fetched in pairs.
_ROW_LENGTH = 16
# In a thread's row: the tasks left in its queue.
_UNCLAIMED = 0
# In the last row: the step's tasks that are not done yet, and all of its tasks.
_UNFINISHED = 0
_POSTED = 1

# A thread that finds nothing in this many polls, some tens of microseconds, gives up its core.
# The thread that holds up the step may be waiting for it.
_MAX_POLLS = 1 << 16
# One poll in this many is of another thread's queue.
_POLLS_TO_A_STEAL = 128
_MIN_SLEEP_SECONDS = 2e-5
_MAX_SLEEP_SECONDS = 1e-2


def _atomic_update(operation: str, array: types.Type, index: types.Type) -> Intrinsic:
    """What one thread wrote before it updates an item, the next to update or load that item sees."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        pointer = item_pointer(context, builder, signature, values, 1)
        return builder.atomic_rmw(operation, pointer, values[2], "acq_rel")

    return types.int64(array, index, types.int64), emit


@intrinsic
def _atomic_subtract(_: Any, array: types.Type, index: types.Type, number: types.Type) -> Intrinsic:
    """`array[index] -= number`. It gives the old value."""
    return _atomic_update("sub", array, index)


@intrinsic
def _atomic_exchange(_: Any, array: types.Type, index: types.Type, number: types.Type) -> Intrinsic:
    """`array[index] = number`. It gives the old value."""
    return _atomic_update("xchg", array, index)


@intrinsic
def _atomic_load(_: Any, array: types.Type, index: types.Type) -> Intrinsic:
    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        pointer = item_pointer(context, builder, signature, values, 1)
        return builder.load_atomic(pointer, "acquire", align=8, typ=IntType(64))

    return types.int64(array, index), emit


@inlined
def post_tasks(board: Array, n_tasks: int) -> None:
    """Begin a step. A thread's queue is the same part of each step, so its data stays in its own cache."""
    n_threads = len(board) - 1
    board[n_threads, _UNFINISHED] = n_tasks
    board[n_threads, _POSTED] = n_tasks
    for thread in range(n_threads):
        n_queued = n_tasks * (thread + 1) // n_threads - n_tasks * thread // n_threads
        # Once the last task is posted the next step may begin, and writing a 0 could wipe out its tasks.
        if n_queued:
            _atomic_exchange(board, (thread, _UNCLAIMED), n_queued)


@inlined
def claim_task(board: Array, thread: int) -> int:
    """A task from the thread's own queue or, failing that, from another's. -1 if none comes soon."""
    n_threads = len(board) - 1
    for poll in range(1, _MAX_POLLS):
        steals = poll % _POLLS_TO_A_STEAL == 0
        owner = poll // _POLLS_TO_A_STEAL % n_threads if steals else thread
        # Loading first keeps idle threads from taking the cache line away from each other.
        if _atomic_load(board, (owner, _UNCLAIMED)) > 0:
            n_unclaimed = _atomic_subtract(board, (owner, _UNCLAIMED), 1)
            if n_unclaimed > 0:
                queue_stop = board[n_threads, _POSTED] * (owner + 1) // n_threads
                return queue_stop - n_unclaimed
    return -1


@inlined
def finish_task(board: Array) -> bool:
    """True for the last of a step. That thread then sees all that the step's tasks wrote."""
    return _atomic_subtract(board, (len(board) - 1, _UNFINISHED), 1) == 1


def _new_board(n_threads: int) -> Array:
    """A board with a step of one task posted. That task falls in the last thread's queue."""
    board = aligned_zeros((n_threads + 1, _ROW_LENGTH), np.int64)
    board[n_threads, _UNFINISHED] = 1
    board[n_threads, _POSTED] = 1
    board[n_threads - 1, _UNCLAIMED] = 1
    return board


def run_team(take_part: Callable[[Array, int, Array], int], n_threads: int, work: float) -> None:
    """Call `take_part(board, thread, stop)` on each thread until one of them sets `stop[0]`.

    The first step has one task. A call returns when it finds no task, with the number that it did.
    """
    board = _new_board(n_threads)
    stop = new_stop_flag()

    def run_thread(thread: int) -> None:
        seconds = _MIN_SLEEP_SECONDS
        try:
            while True:
                n_done = take_part(board, thread, stop)
                if stop[0]:
                    return
                # Threads that only get in each other's way do few tasks, and back off exponentially.
                seconds = _MIN_SLEEP_SECONDS if n_done > 1 else min(2 * seconds, _MAX_SLEEP_SECONDS)
                time.sleep(seconds)
        finally:
            stop[0] = 1

    run_tasks(run_thread, range(n_threads), n_threads, work, stop)
