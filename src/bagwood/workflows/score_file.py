"""Score a fitted model on a later table, and notice if that table is not new to it."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.analysis.diagnostics.warnings import doubts_about_scores
from bagwood.analysis.evaluation.metrics import Evaluation, answers_of, evaluate
from bagwood.models.held_out import HeldOut
from bagwood.tables.parse_settings import Reading
from bagwood.tables.training.fingerprint import fingerprint, mark_of_rows
from bagwood.tables.training.table import TrainingTable, read_labels, read_numbers, read_weights
from bagwood.workflows.assess import has_bags

# An error whose whole interval is under this share of the one at the fit is too good to be believed.
_TOO_GOOD = 0.6


def read_later_table(
    model: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> TrainingTable:
    """A class that the model does not know comes after its own, so its rows count as mistakes."""
    values, classes = model._align(X), model._fitted.classes
    if classes is None:
        target = read_numbers(y, len(values), "The target")
    else:
        labels, codes = read_labels(y, len(values), "The target")
        places = {
            label: place for place, label in enumerate(dict.fromkeys([*classes.tolist(), *labels.tolist()]))
        }
        classes = np.array(list(places), object)
        target = np.array([places[label] for label in labels.tolist()])[codes]
    units = None if groups is None else read_labels(groups, len(values), "groups")[1]
    return TrainingTable(
        model._fitted.schema, values, target, classes, read_weights(sample_weight, len(values)), units
    )


def is_training_table(model: Any, table: TrainingTable) -> bool:
    """Whether these are the training rows. A model with bags needs them in their order, or says so."""
    training = getattr(model._fitted, "training", None)
    if (
        training
        and fingerprint(table.values, table.target, model.n_jobs, training.fingerprint)
        == training.fingerprint
    ):
        return True
    mark = mark_of_rows(table.values, table.target)
    if mark is None or mark != model._fitted.schema.rows_mark:
        return False
    if has_bags(model):
        raise ValueError(
            "These are the model's training rows, in another order or with a column changed, so they would "
            "flatter it. Give it new rows, or see 'bagwood show' for its error at the fit."
        )
    return True


def error_at_fit(model: Any) -> float | None:
    """The honest error that the command found at the fit, or else that of the model's held-out answers."""
    error = (model._fitted.schema.reading or Reading()).error
    if error is not None or not hasattr(model, "oob_error_"):
        return error
    is_flattered = model._out_of_bag.independent_answers is not None
    return model._held_out.error if is_flattered else model.oob_error_


def evaluate_later_rows(model: Any, X: Any, table: TrainingTable) -> Evaluation:
    answers = answers_of(model, X)
    if table.n_classes:
        answers = np.pad(answers, ((0, 0), (0, table.n_classes - answers.shape[1])))
    scores = evaluate(HeldOut.of(table, answers), "held-out")
    warnings = list(doubts_about_scores(scores))
    expected = error_at_fit(model)
    if expected and scores.error_interval[1] < _TOO_GOOD * expected:
        warnings.append(
            f"The error is far below the {scores.format_error(expected)} found when the model was fitted. If "
            "these rows were among its training rows, this is not its error on new data."
        )
    return dataclasses.replace(scores, warnings=warnings)
