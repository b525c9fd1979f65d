"""The record of a survival forest: a forest of risks, and the hazards in each leaf."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from bagwood.models.ensemble.oob_record import OutOfBag
from bagwood.models.fit import Fit
from bagwood.models.forest.fit import ForestFit
from bagwood.models.state import State
from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.memory import require_memory
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.trees.format.nodes import is_leaf
from bagwood.trees.format.trees import Trees
from bagwood.trees.survival.curves import as_distributions, mean_curves, median_times
from bagwood.trees.survival.hazards import LeafHazards
from bagwood.trees.survival.times import count_event_times, has_event


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class SurvivalFit(ForestFit):
    """The `row_scores` of its `out_of_bag` are the rows' keys, as in trees/survival/times.py."""

    is_survival: ClassVar[bool] = True

    times: Array  # the distinct training times, in ascending order
    is_event_time: Array
    hazards: LeafHazards | None  # None with low_memory

    def curves(
        self, values: Array, times: Array, of_survival: bool, n_jobs: int | None, is_oob: Array | None = None
    ) -> Array:
        """As `mean_curves`, for times in any order."""
        require_memory(
            16 * len(values) * len(times),
            f"Curves at {len(times):,} times for {len(values):,} rows",
            "Ask for fewer rows, or with predict_survival for fewer times.",
        )
        n_passed, places = np.unique(self._event_times.searchsorted(times, side="right"), return_inverse=True)
        curves = mean_curves(self.trees, self._kept_hazards(), values, n_passed, of_survival, n_jobs, is_oob)
        return curves if np.array_equal(places, np.arange(len(times))) else curves.take(places, axis=1)

    def median_times(self, values: Array, n_jobs: int | None) -> Array:
        leaves = self.cached(
            "distributions", lambda: as_distributions(self._kept_hazards(), self._event_times)
        )
        return median_times(self.trees, leaves, values, n_jobs)

    @property
    def _event_times(self) -> Array:
        return self.cached("event times", lambda: self.times[self.is_event_time])

    def _kept_hazards(self) -> LeafHazards:
        if self.hazards is None:
            raise ValueError("This forest was fitted with low_memory=True, so it has risks but no curves.")
        return self.hazards

    def _held_out_target(self, scores: OutOfBag) -> Array:
        """Its times are in the right order, which is all that Harrell's C needs."""
        keys = np.nan_to_num(scores.row_scores).astype(np.int64)
        return np.column_stack([count_event_times(keys), has_event(keys)])

    def to_state(self, for_file: bool) -> State:
        arrays = {"times": self.times, "is_event_time": self.is_event_time.astype(np.uint8)}
        if self.hazards is not None:
            counts = np.diff(self.hazards.starts)[is_leaf(self.trees.nodes)]
            arrays |= {
                "hazard_counts": counts.astype(np.min_scalar_type(counts.max())),
                "hazard_ranks": self.hazards.ranks.astype(np.min_scalar_type(len(self.times)), copy=False),
                "hazards": self.hazards.hazards,
            }
        return super().to_state(for_file).plus({}, arrays)

    @classmethod
    def _has_oob_spread(cls, shared: Fit) -> bool:
        return False

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        require(shared.classes is None, "it has classes beside its times")
        fields = super()._restore_fields(state, shared)
        times = stored_array(state.arrays, "times", np.float64, (None,), 0, LARGEST)
        require((times[1:] > times[:-1]).all(), "its times are not in order")
        is_event_time = stored_array(state.arrays, "is_event_time", np.uint8, times.shape, 0, 1) == 1
        require(is_event_time.any(), "it has no event")
        hazards = None
        if "hazards" in state.arrays:
            hazards = _stored_hazards(state.arrays, fields["trees"], int(is_event_time.sum()))
        return fields | {"times": times, "is_event_time": is_event_time, "hazards": hazards}


def _stored_hazards(arrays: Mapping[str, Array], trees: Trees, n_event_times: int) -> LeafHazards:
    leaves = is_leaf(trees.nodes)
    counts = np.zeros(len(leaves), np.uint32)
    counts[leaves] = stored_array(arrays, "hazard_counts", np.uint32, (int(leaves.sum()),), 0, n_event_times)
    starts = starts_of(counts)
    shape = (int(starts[-1]),)
    ranks = stored_array(arrays, "hazard_ranks", np.uint32, shape, 0, n_event_times - 1)
    starts_a_leaf = np.zeros(len(ranks) + 1, bool)
    starts_a_leaf[starts] = True
    require(((ranks[1:] > ranks[:-1]) | starts_a_leaf[1:-1]).all(), "a leaf's hazards are not in order")
    return LeafHazards(ranks, stored_array(arrays, "hazards", np.float64, shape, 0, 1), starts)
