"""The leaves that wait to be split: a binary heap of node numbers, with the greatest gain on top."""

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.boosting.records import RoundState


@inlined
def push_leaf(queue: Array, cuts: Array, state: RoundState, leaf: int) -> None:
    place = state.n_queued
    state.n_queued += 1
    while place > 0:
        above = (place - 1) >> 1
        if cuts[queue[above]].gain >= cuts[leaf].gain:
            break
        queue[place] = queue[above]
        place = above
    queue[place] = leaf


@inlined
def pop_best_leaf(queue: Array, cuts: Array, state: RoundState) -> int:
    best = queue[0]
    state.n_queued -= 1
    last = queue[state.n_queued]
    place = 0
    while 2 * place + 1 < state.n_queued:
        below = 2 * place + 1
        if below + 1 < state.n_queued and cuts[queue[below + 1]].gain > cuts[queue[below]].gain:
            below += 1
        if cuts[queue[below]].gain <= cuts[last].gain:
            break
        queue[place] = queue[below]
        place = below
    queue[place] = last
    return best
