"""Score a fitted model on a later table, and notice if that table is not new to it."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.analysis.evaluation.metrics import Evaluation, evaluate, predictions_of
from bagwood.analysis.evaluation.warnings import warnings_about_scores
from bagwood.analysis.importance.later_rows import importance_on_rows
from bagwood.models.access import align_rows, fit_of
from bagwood.models.base import Model
from bagwood.models.ensemble.fit import SelfScoredFit
from bagwood.models.held_out import HeldOut
from bagwood.models.params.decision import threshold_of
from bagwood.runtime.arrays import Array
from bagwood.tables.training.columns import read_labels, read_numbers, read_weights
from bagwood.tables.training.fingerprint import fingerprint, mark_of_rows
from bagwood.tables.training.survival_target import read_survival_target
from bagwood.tables.training.table import TrainingTable
from bagwood.workflows.assess import Assessment, scores_itself
from bagwood.workflows.training_file import reading_of

# An error whose whole interval is under this fraction of the error at the fit is suspiciously low.
_SUSPICIOUS_FRACTION = 0.6


def read_later_table(
    model: Model[Any], X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> TrainingTable:
    fit_of(model).require_no_offset()
    values = align_rows(model, X)
    n_rows = len(values)
    classes = fit_of(model).classes
    if fit_of(model).is_survival:
        target = read_survival_target(y, n_rows)
    elif classes is None:
        target = read_numbers(y, n_rows, "The target")
    else:
        classes, target = _encode_classes(y, n_rows, classes)
    group_codes = None
    if groups is not None:
        _, group_codes = read_labels(groups, n_rows, "groups")
    return TrainingTable(
        schema=fit_of(model).schema,
        values=values,
        target=target,
        classes=classes,
        weights=read_weights(sample_weight, n_rows),
        groups=group_codes,
        is_survival=fit_of(model).is_survival,
    )


def _encode_classes(y: Any, n_rows: int, known: Array) -> tuple[Array, Array]:
    """All the classes, and each row's code. A new class follows the known ones, so its rows are mistakes."""
    labels, label_codes = read_labels(y, n_rows, "The target")
    classes = list(dict.fromkeys([*known.tolist(), *labels.tolist()]))
    code_of = {label: code for code, label in enumerate(classes)}
    class_codes = np.array([code_of[label] for label in labels.tolist()])
    return np.array(classes, object), class_codes[label_codes]


def is_training_table(model: Model[Any], table: TrainingTable) -> bool:
    """Whether these are the training rows. A model that scores itself refuses them in another order."""
    fit = fit_of(model)
    if isinstance(fit, SelfScoredFit):
        at_fit = fit.bag_plan.fingerprint
        if fingerprint(table.values, table.target, model.n_jobs, at_fit) == at_fit:
            return True
    rows_hash = mark_of_rows(table.values, table.target)
    if rows_hash is None or rows_hash != fit.schema.rows_mark:
        return False
    if scores_itself(model):
        raise ValueError(
            "These are the model's training rows, in another order or with a column changed, so they would "
            "flatter it. Give it new rows, or see 'bagwood show' for its error at the fit."
        )
    return True


def error_at_fit(model: Model[Any]) -> float | None:
    """The error that the command reported at the fit, or else that of the held-out predictions."""
    fit = fit_of(model)
    reported = reading_of(model).error if fit.decision is None else fit.decision.error
    if reported is not None:
        return reported
    if not isinstance(fit, SelfScoredFit) or fit.out_of_bag is None or fit.bag_plan.is_mixed:
        return None
    is_oob_error_too_low = fit.out_of_bag.independent_predictions is not None
    return fit.held_out().error if is_oob_error_too_low else fit.out_of_bag.error


def predict_later_rows(model: Model[Any], X: Any, table: TrainingTable) -> HeldOut:
    predictions = predictions_of(model, X)
    if table.n_classes:
        # A class that the model does not know has probability 0.
        n_new_classes = table.n_classes - predictions.shape[1]
        predictions = np.pad(predictions, ((0, 0), (0, n_new_classes)))
    return HeldOut.of(table, predictions).cut_at(threshold_of(fit_of(model).decision))


def assess_later_rows(model: Model[Any], X: Any, table: TrainingTable) -> Assessment:
    """With the importance of each column to these rows."""
    held_out = predict_later_rows(model, X, table)
    importance = importance_on_rows(model, table)
    return Assessment(evaluate_later_rows(model, held_out, table), importance, table, held_out)


def evaluate_later_rows(model: Model[Any], held_out: HeldOut, table: TrainingTable) -> Evaluation:
    scores = evaluate(held_out, "held-out", decision=fit_of(model).decision)
    warnings = list(warnings_about_scores(scores))
    expected = error_at_fit(model)
    if expected and scores.error_interval[1] < _SUSPICIOUS_FRACTION * expected:
        warnings.append(
            f"The error is far below the {scores.format_error(expected)} found when the model was fitted. If "
            "these rows were among its training rows, this is not its error on new data."
        )
    scores = dataclasses.replace(scores, warnings=warnings)
    if not table.is_survival:
        return scores
    from bagwood.analysis.evaluation.survival_evaluation import with_curves  # Others need not wait for this.

    return with_curves(
        scores,
        held_out,
        lambda rows, times: fit_of(model).curves(table.values[rows], times, True, model.n_jobs),
    )
