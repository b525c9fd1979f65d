"""Lay trees end to end as they are grown, so that a forest is never in memory twice.

The first trees tell how large the forest will be, so one that cannot fit is refused at once.
"""

import threading

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.memory import require_memory
from bagwood.runtime.messages import argument
from bagwood.trees.format.nodes import NODE, as_words

# Room beyond what the first trees suggest. Memory is spent only where it is written.
_MARGIN = 1.25
_LEAST_MARGIN = 1.02
_ADVICE = "Lower " + argument("n_estimators") + ", max_samples or max_depth, or raise min_samples_leaf."


def require_room(n_trees: int, bytes_of_a_tree: float) -> None:
    require_memory(n_trees * bytes_of_a_tree, f"A forest of {n_trees:,} such trees", _ADVICE)


class ForestBuffer:
    """Takes batches of trees from any thread, in any order. A batch is its nodes and its leaf vectors."""

    def __init__(self, n_trees: int, bytes_beside_nodes: int) -> None:
        require_room(n_trees, bytes_beside_nodes + NODE.itemsize)
        self._n_trees = n_trees
        self._bytes_beside_nodes = bytes_beside_nodes
        self._n_appended = 0
        self._arrays: list[Array] = [np.empty(0, np.uint64), np.empty(0)]  # nodes as words, and leaf vectors
        self._ends = [0, 0]
        self._waiting: dict[int, tuple[int, Array, Array]] = {}  # by first tree
        self._lock = threading.Lock()

    def put(self, first: int, stop: int, nodes: Array, leaf_vectors: Array) -> None:
        """Take the trees from `first` up to `stop`. They are not copied until `tidy`."""
        self._waiting[first] = stop, as_words(nodes), leaf_vectors

    def tidy(self) -> None:
        """Append the batches that are next in order, unless another thread is doing so."""
        if self._lock.acquire(blocking=False):
            try:
                while self._n_appended in self._waiting:
                    self._append(*self._waiting.pop(self._n_appended))
            finally:
                self._lock.release()

    def finish(self) -> tuple[Array, Array]:
        """The whole forest's nodes and leaf vectors."""
        self.tidy()
        for array, end in zip(self._arrays, self._ends, strict=True):
            array.resize(end, refcheck=False)
        return self._arrays[0].view(NODE), self._arrays[1]

    def _append(self, stop: int, *parts: Array) -> None:
        ends = [end + len(part) for end, part in zip(self._ends, parts, strict=True)]
        if any(end > len(array) for end, array in zip(ends, self._arrays, strict=True)):
            self._make_room(stop, ends)
        for array, start, part in zip(self._arrays, self._ends, parts, strict=True):
            array[start : start + len(part)] = part
        self._n_appended = stop
        self._ends = ends

    def _make_room(self, n_known: int, ends: list[int]) -> None:
        """Size the arrays for the whole forest, given that its first `n_known` trees reach to `ends`."""
        require_room(self._n_trees, 8 * _LEAST_MARGIN * sum(ends) / n_known + self._bytes_beside_nodes)
        for i, (array, used, end) in enumerate(zip(self._arrays, self._ends, ends, strict=True)):
            if end > len(array):
                to_come = end * (self._n_trees - n_known) // n_known
                try:
                    self._arrays[i] = np.empty(end + int(to_come * _MARGIN), array.dtype)
                except MemoryError:  # Under `ulimit -v`, room counts even if it is never written.
                    self._arrays[i] = np.empty(end + int(to_come * _LEAST_MARGIN), array.dtype)
                self._arrays[i][:used] = array[:used]
