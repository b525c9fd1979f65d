"""What `bootstrap` returns."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from bagwood.resampling.intervals import METHODS
from bagwood.runtime.arrays import Array
from bagwood.views.histogram import plot_histogram
from bagwood.views.shown import Shown


class ConfidenceInterval(NamedTuple):
    """Each end is a float, or an array shaped as the statistic is."""

    low: float | Array
    high: float | Array


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class BootstrapResult(Shown):
    """A statistic and its uncertainty. Each figure is a float, or an array shaped as the statistic is.

    Attributes
    ----------
    estimate
        The statistic of the data.
    distribution : array
        The replicates: the statistic of each resample, along the first axis.
    mean, bias, variance
        The replicates' mean, that less `estimate`, and their variance.
    standard_error, confidence_interval
        For samples of the data's size. The interval has `low` and `high`.
    confidence_level, method, statistic
        What was asked for; the statistic by its name.
    names : tuple of str
        One for each number of the statistic.
    resample, notes
        In words: what one resample draws, and what to know of the figures.
    """

    estimate: float | Array
    distribution: Array
    mean: float | Array
    bias: float | Array
    variance: float | Array
    standard_error: float | Array
    confidence_interval: ConfidenceInterval
    confidence_level: float
    method: str
    statistic: str
    names: tuple[str, ...]
    resample: str
    notes: tuple[str, ...]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names no class that is not public."""
        return vars(self) | {"confidence_interval": tuple(self.confidence_interval)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, confidence_interval=ConfidenceInterval(*state["confidence_interval"]))

    def to_dict(self) -> dict[str, list[Any]]:
        figures = {"estimate": self.estimate, "bias": self.bias, "standard_error": self.standard_error}
        figures |= self.confidence_interval._asdict()
        columns = {name: np.ravel(figure).tolist() for name, figure in figures.items()}
        return {"name": list(self.names)} | columns

    def plot(self, ax: Any = None, component: int | str = 0) -> Any:
        """A histogram of the replicates. `component` picks a vector's number, by position or name."""
        if component not in (*self.names, *range(len(self.names))):
            raise ValueError(
                f"component must be a position below {len(self.names)} or one of {list(self.names[:20])}, "
                f"but is {component!r}."
            )
        index = self.names.index(component) if isinstance(component, str) else component
        row = {name: column[index] for name, column in self.to_dict().items()}
        value_label = self.statistic if row["name"] == self.statistic else f"{self.statistic}: {row['name']}"
        return plot_histogram(
            ax,
            self.distribution.reshape(len(self.distribution), -1)[:, index],
            row["estimate"],
            (row["low"], row["high"]),
            value_label=value_label,
            count_label=f"resamples of {self.resample}",
            interval_label=self._interval_words(),
        )

    def _interval_words(self) -> str:
        return f"{100 * self.confidence_level:.10g}% {METHODS[self.method]} interval"

    def _heading(self) -> str:
        return (
            f"Bootstrap of {self.statistic}: {len(self.distribution):,} resamples of {self.resample}, "
            f"{self._interval_words()}"
        )

    def _notes(self) -> list[str]:
        return list(self.notes)
