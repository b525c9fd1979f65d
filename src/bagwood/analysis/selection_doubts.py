"""Reasons to distrust a selection's nested error. They are those of any fit to the same table."""

import dataclasses
from typing import Any

from sklearn.base import clone

from bagwood.analysis.doubts import doubts_about_answers, doubts_about_table
from bagwood.analysis.scoring import evaluate_answers


def doubts_about_selection(selector: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> list[str]:
    forest, is_category = selector.estimator_, [kind == "category" for kind in selector.schema_.kinds]
    table = clone(forest).set_params(categorical_features=is_category)._read(X, y, sample_weight, groups)
    answers = forest._out_of_bag.answers
    scores = evaluate_answers(answers, table)
    # The kept columns' own error is too low, so its interval is moved to the nested one.
    low, high = (bound - scores.error + selector.nested_error_ for bound in scores.error_interval)
    honest = dataclasses.replace(scores, error_interval=(low, high))
    return [*doubts_about_table(table, forest.n_jobs), *doubts_about_answers(answers, table, honest)]
