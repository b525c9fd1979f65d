"""What a report says of a classifier: each class's figures, the thresholds, and the calibration."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from bagwood.analysis.evaluation.confidence import fraction_interval
from bagwood.analysis.evaluation.metrics import Evaluation
from bagwood.analysis.evaluation.threshold import ThresholdCurve, rarest_class, score_threshold
from bagwood.models.held_out import HeldOut
from bagwood.models.probabilities import Threshold
from bagwood.runtime.arrays import Array
from bagwood.views import classification_charts
from bagwood.views.calendar_order import calendar_order
from bagwood.views.canvas import chart_label

_CLASSES_DRAWN = 5
_CLASSES_LISTED = 50
_POINTS_DRAWN = 300
_RECALLS_LISTED = 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99
_CALIBRATION_BANDS = 10
_FEWEST_IN_A_BAND = 20


class ClassFigures(NamedTuple):
    label: str
    n_rows: int
    recall: float
    precision: float


class ThresholdFigures(NamedTuple):
    threshold: float
    flagged: float
    recall: float
    precision: float
    is_in_use: bool


@dataclasses.dataclass(frozen=True)
class ClassDetails:
    evaluation: Evaluation
    held_out: HeldOut

    @functools.cached_property
    def _labels(self) -> list[str]:
        assert self.held_out.classes is not None
        return list(map(str, self.held_out.classes))

    @functools.cached_property
    def _counts(self) -> Array:
        return np.bincount(self.held_out.target[self.held_out.is_scored], minlength=len(self._labels))

    @property
    def has_curves(self) -> bool:
        return bool(np.count_nonzero(self._counts) > 1)

    @property
    def has_two_classes(self) -> bool:
        return len(self._labels) == 2

    @functools.cached_property
    def position(self) -> int:
        """That of the positive class, or else of the rarest."""
        decision = self.evaluation.decision
        held_out = self.held_out
        return (
            decision.position
            if decision
            else rarest_class(held_out.target, held_out.relative_weights * held_out.is_scored)
        )

    @property
    def positive(self) -> str:
        return self._labels[self.position]

    @functools.cached_property
    def _figures(self) -> list[ClassFigures]:
        confusion = self.evaluation.confusion
        assert confusion is not None
        with np.errstate(invalid="ignore"):
            recalls = confusion.diagonal() / confusion.sum(axis=1)
            precisions = confusion.diagonal() / confusion.sum(axis=0)
        return list(map(ClassFigures, self._labels, self._counts, recalls, precisions))

    def _least_caught(self, n_classes: int) -> list[int]:
        present = np.flatnonzero(self._counts).tolist()
        return sorted(present, key=lambda position: self._figures[position].recall)[:n_classes]

    def by_class(self) -> list[ClassFigures]:
        """Of very many classes, those that are caught least."""
        is_cut_short = len(self._labels) > _CLASSES_LISTED
        order = self._least_caught(_CLASSES_LISTED) if is_cut_short else calendar_order(self._labels)
        return [self._figures[position] for position in order]

    @functools.cached_property
    def _curves(self) -> dict[int, ThresholdCurve]:
        """By the position of the positive class, or of each of the few that are caught least."""
        positions = [self.position] if self.has_two_classes else sorted(self._least_caught(_CLASSES_DRAWN))
        return {position: ThresholdCurve.of(self.held_out, position) for position in positions}

    @functools.cached_property
    def _in_use(self) -> dict[str, Any]:
        """The figures of the model's own threshold. Of two classes that tie, the first is the likelier."""
        likelier = Threshold(self.position, float(np.nextafter(0.5, self.position)))
        threshold = self.held_out.threshold or likelier
        return score_threshold(self.held_out, threshold) | {"threshold": threshold.probability}

    def thresholds(self) -> list[ThresholdFigures]:
        """The model's own, and those that reach some round recalls."""
        curve = self._curves[self.position]
        own = self._in_use
        flagged = own["caught"] + own["false_alarms"]
        rows = [ThresholdFigures(own["threshold"], flagged, own["recall"], own["precision"], is_in_use=True)]
        for place in set(map(curve.for_recall, _RECALLS_LISTED)):
            if not np.isclose(curve.flagged[place], flagged, rtol=1e-9, atol=0):
                figures = curve.thresholds, curve.flagged, curve.recall, curve.precision
                rows.append(ThresholdFigures._make([*(array[place] for array in figures), False]))
        return sorted(rows, reverse=True)

    def plot_roc(self, ax: Any = None) -> Any:
        lines = {
            self._labels[position]: _thinned(curve.false_alarms / curve.false_alarms[-1], curve.recall)
            for position, curve in self._curves.items()
        }
        in_use = None
        if self.has_two_classes:
            own = self._in_use
            in_use = own["false_alarms"] / (1 - own["caught"] - own["missed"]), own["recall"]
        labels = "False alarms, of the other rows", "Caught (recall)"
        return classification_charts.threshold_curves(ax, lines, labels, ((0, 0), (1, 1)), in_use)

    def plot_precision_recall(self, ax: Any = None) -> Any:
        lines = {
            self._labels[position]: _thinned(curve.recall[1:], curve.precision[1:])
            for position, curve in self._curves.items()
        }
        in_use = at_random = None
        if self.has_two_classes:
            own = self._in_use
            prevalence = own["caught"] + own["missed"]
            in_use = own["recall"], own["precision"]
            at_random = (0, prevalence), (1, prevalence)
        labels = "Caught (recall)", "Right when flagged (precision)"
        return classification_charts.threshold_curves(ax, lines, labels, at_random, in_use)

    def plot_calibration(self, ax: Any = None) -> Any:
        """Of the positive class. With more than two, of each row's likeliest."""
        held_out = self.held_out
        if self.has_two_classes:
            probabilities = held_out.predictions[:, self.position]
            happened = held_out.target == self.position
            label = f"Predicted probability of {chart_label(self.positive)}"
        else:
            probabilities = held_out.predictions.max(axis=1)
            happened = held_out.target == held_out.predictions.argmax(axis=1)
            label = "Predicted probability of the likeliest class"
        predicted, observed, intervals = [], [], []
        for is_in_band in _bands(np.where(held_out.is_scored, probabilities, np.nan)):
            in_band = np.where(is_in_band, happened, np.nan)
            predicted.append(held_out.mean(np.where(is_in_band, probabilities, np.nan)))
            observed.append(held_out.mean(in_band))
            intervals.append(fraction_interval(held_out, in_band))
        return classification_charts.calibration(
            ax, np.array(predicted), np.array(observed), np.array(intervals), label
        )


def _thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """Points that are evenly spread along the line."""
    lengths = np.append(0, (np.abs(np.diff(x)) + np.abs(np.diff(y))).cumsum())
    places = np.unique(lengths.searchsorted(np.linspace(0, lengths[-1], _POINTS_DRAWN)).clip(max=len(x) - 1))
    return x[places], y[places]


def _bands(probabilities: Array) -> list[Array]:
    """For each tenth of the range, its rows. One with too few is joined to the next."""
    tenths = np.minimum(probabilities * _CALIBRATION_BANDS // 1, _CALIBRATION_BANDS - 1)
    bands: list[Array] = []
    for tenth in np.unique(tenths[~np.isnan(tenths)]):
        is_inside = tenths == tenth
        if bands and np.count_nonzero(bands[-1]) < _FEWEST_IN_A_BAND:
            is_inside |= bands.pop()
        bands.append(is_inside)
    return bands
