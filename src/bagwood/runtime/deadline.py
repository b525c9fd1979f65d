"""A moment by which some work should end."""

import math
import time


class Deadline:
    """Its clock starts when it is made. By default it never comes."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._start = time.perf_counter()
        self.seconds = seconds

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    @property
    def left(self) -> float:
        return self.seconds - self.elapsed

    def share(self, fraction: float) -> "Deadline":
        """An earlier one, after this fraction of the time that is left."""
        return Deadline(fraction * self.left)

    def next_batch(self, n_done: int, most: int) -> int:
        """How many more steps to take, at the pace of those that were done since the clock started.

        There is always a first step. Batches grow gradually, since a few steps tell little of the pace.
        """
        if math.isinf(self.seconds):
            return most
        if not n_done:
            return min(1, most)
        return min(most, 3 * n_done, max(0, int(n_done * self.left / self.elapsed)))
