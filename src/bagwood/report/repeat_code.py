"""The Python code that repeats a fit and its report."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.access import fit_of, member_templates
from bagwood.models.base import Model
from bagwood.models.ensemble.fit import SelfScoredFit

_LONGEST_CALL = 100_000  # scikit-learn's own limit would cut a long one short


class _WholeConstraints:
    """Prints as a plain dict or list. scikit-learn would leave out all but 30 items, or write an array."""

    def __init__(self, monotonic_cst: Any) -> None:
        is_by_name = isinstance(monotonic_cst, Mapping)
        directions = np.array(list(monotonic_cst.values() if is_by_name else monotonic_cst)).tolist()
        columns = np.array(list(monotonic_cst)).tolist()
        self._plain = dict(zip(columns, directions, strict=True)) if is_by_name else directions

    def __repr__(self) -> str:
        return repr(self._plain)


def python_to_repeat(model: Model[Any], sample_weight: Any = None, groups: Any = None) -> str:
    """A forest, a bag or a blend knows its seed, weights and groups, even if they are not given."""
    settings = model.get_params(deep=False)
    fit = fit_of(model)
    if isinstance(fit, SelfScoredFit):
        settings["random_state"] = fit.bag_plan.seed
        sample_weight = fit.bag_plan.weights if sample_weight is None else sample_weight
        groups = fit.bag_plan.groups if groups is None else groups
    columns = {"sample_weight": sample_weight, "groups": groups}
    given = [name for name, column in columns.items() if column is not None]
    to_report = "".join(f", {name}={name}" for name in given)
    to_fit = "".join(f", {name}={name}" for name in given if has_fit_parameter(model, name))
    unfitted: Any = clone(type(model)(**settings))
    for estimator in unfitted, *member_templates(unfitted):
        if getattr(estimator, "monotonic_cst", None) is not None:
            estimator.monotonic_cst = _WholeConstraints(estimator.monotonic_cst)
    call = " ".join(line.strip() for line in unfitted.__repr__(N_CHAR_MAX=_LONGEST_CALL).splitlines())
    imports = "\n".join(sorted({_import_line(kind) for kind in _classes_in(model)}))
    return (
        f"import bagwood\n{imports}\n\nmodel = {call}\nmodel.fit(X, y{to_fit})\n"
        f'bagwood.write_report(model, X, y, "report.html"{to_report})'
    )


def _classes_in(setting: Any) -> Iterator[type]:
    """Those of the estimators that a setting is or holds."""
    if isinstance(setting, BaseEstimator):
        yield type(setting)
        setting = list(setting.get_params(deep=False).values())
    if isinstance(setting, list | tuple):
        for part in setting:
            yield from _classes_in(part)


def _import_line(kind: type) -> str:
    module = "bagwood" if kind.__module__.startswith("bagwood.") else kind.__module__.partition("._")[0]
    return f"from {module} import {kind.__name__}"
