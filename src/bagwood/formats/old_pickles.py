"""Open a pickle of release 0.1.0, which holds that release's module paths and internal records.

Each record is read into a plain stand-in, and turned into the state that a model file of format version 1
would hold. So this module depends on the stored format, and not on how today's records are laid out.
"""

import os
import pickle
from collections import namedtuple
from typing import Any, ClassVar

import numpy as np
from joblib.numpy_pickle import NumpyUnpickler

# `joblib.load` takes no unpickler, so the step at which it decompresses a file is called here.
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap as decompressed

import bagwood
from bagwood import Importance, OOBEvaluation, OOBFeatureSelector, ShapValues
from bagwood.analysis.explain.shap import Reasons
from bagwood.models.access import fit_of
from bagwood.models.base import Model, unpickle_model
from bagwood.models.foreign.adapter import is_own_tree
from bagwood.models.foreign.known_learners import drop_feature_names, reads_only_numbers
from bagwood.models.state import EMPTY_STATE, State
from bagwood.runtime.arrays import Array
from bagwood.tables.parse_settings import Reading
from bagwood.tables.schema import Schema

# The old records, by their paths within the package. A tuple was pickled by position, and so has its fields.
_OLD_RECORDS = {
    "analysis.selection._Round": "columns error standard_error",
    "analysis.selection._Selection": None,
    "analysis.tuning._Tuning": None,
    "models.bag_record.BagRecord": None,
    "models.boosted.Boosted": None,
    "models.committee.Committee": None,
    "models.fitted.Fitted": None,
    "models.fitted.OutOfBag": None,
    "models.fitted.Training": None,
    "models.imputer._Completion": None,
    "models.imputer._Seen": "numbers values",
    "models.isolation.Draws": None,
    "models.isolation.Isolation": None,
    "models.multiway_trees.MultiwayFit": None,
    "models.outputs.Outputs": None,
    "models.quantile_forest._FittedWithLeaves": None,
    "tables.reading.Reading": None,
    "tables.reading.Spelling": "decimal date_order has_strays keeps_case unit",
    "trees.multiway.tree.MultiwayTree": "nodes tally_labels tally_weights known_levels n_classes is_c45",
    "trees.nodes.Trees": "nodes node_starts mixtures mixture_starts positions n_classes unit",
    "trees.quantiles.Distributions": "targets atoms starts",
}


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """Open a file that `pickle.dump` or `joblib.dump` wrote with bagwood 0.1.0, or with a later release.

    It may hold anything, such as a pipeline with bagwood's estimators among its steps. Like any pickle it can
    run code as it loads, so open only a file that you trust.

    Parameters
    ----------
    path : str or path
        The pickle.

    Returns
    -------
    object
        What was pickled. Pickle it again, and plain `pickle.load` will open it from then on.
    """
    with open(path, "rb") as file, decompressed(file, os.fspath(path)) as (stream, _):
        if stream is file and file.peek(2).startswith(b"PK"):
            raise ValueError(
                f"{os.fspath(path)} is a zip, not a pickle. Open a model file with bagwood.load."
            )
        return _Unpickler(os.fspath(path), stream, ensure_native_byte_order=True).load()


class _OldRecord:
    """The base of the stand-ins that are not tuples."""


class _Unpickler(NumpyUnpickler):
    """joblib's unpickler reads plain pickles too."""

    _has_old_importance = False

    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("bagwood."):
            return super().find_class(module, name)
        path = f"{module.removeprefix('bagwood.')}.{name}"
        if path in _OLD_RECORDS:
            fields = _OLD_RECORDS[path]
            return namedtuple(name, fields) if fields else type(name, (_OldRecord,), {})
        if path == "analysis.shap.Reasons":
            return Reasons
        if path == "analysis.importance.Importance":
            self._has_old_importance = True
        return getattr(bagwood, name) if name in bagwood.__all__ else super().find_class(module, name)

    def load_build(self) -> None:
        """The opcode that gives an object its state. They are the last two items of the stack."""
        instance, state = self.stack[-2:]
        if isinstance(instance, Model):  # Later releases do not use this opcode for an estimator.
            _migrate_model(instance, self.stack.pop())
            return
        if isinstance(instance, Schema) and isinstance(state["reading"], _OldRecord):
            state["reading"] = _migrate_reading(state["reading"])
        elif isinstance(instance, ShapValues) and isinstance(state["schema"], Schema):
            state["schema"] = state["schema"].to_json()
        elif isinstance(instance, OOBEvaluation):
            state = {"error_source": "oob", "oob_error": state["error"]} | state
        elif (
            isinstance(instance, Importance) and self._has_old_importance and state["method"] == "permutation"
        ):
            state["method"] = "breiman"  # It was not corrected for chance.
        self.stack[-1] = state
        super().load_build()

    dispatch: ClassVar[dict[int, Any]] = NumpyUnpickler.dispatch | {pickle.BUILD[0]: load_build}


def _migrate_model(model: Model[Any], attributes: dict[str, Any]) -> None:
    if isinstance(model, OOBFeatureSelector):
        attributes["scoring"] = "error"  # the only rule that there was
    record = attributes.pop("_fit_result", None)
    if record is not None and "zones" in vars(record.schema):  # 0.1.0 had no such field.
        raise ValueError(
            "This pickle is from an unreleased build after 0.1.0, whose fits cannot be read whole. Open it "
            "with that build, and store it with bagwood.save."
        )
    fit = None if record is None else _shared_state(record).plus(*_STATE_OF[type(record).__name__](record))
    unpickle_model(model, 1, attributes, fit)


def _migrate_reading(reading: Any) -> Reading:
    spellings = {name: spelling._asdict() for name, spelling in reading.spellings.items()}
    return Reading.from_json(vars(reading) | {"spellings": spellings})


def _shared_state(record: Any) -> State:
    fields = vars(record)
    # In boosting's record, `outputs` was an array of each tree's output.
    outputs = vars(fields["outputs"]) if isinstance(fields.get("outputs"), _OldRecord) else None
    header = {"schema": record.schema.to_json(), "classes": fields.get("classes"), "outputs": outputs}
    return State(header, {})


def _tree_arrays(trees: Any) -> dict[str, Array]:
    nodes = trees.nodes
    is_split = nodes["step"] > 0
    return {
        "node_counts": np.diff(trees.node_starts),
        "is_split": np.packbits(is_split),
        "steps": nodes["step"][is_split],
        "tests": nodes["test"][is_split],
        "thresholds": nodes["value"][is_split],
        "answers": nodes["value"][~is_split],
        "leaf_weights": -nodes["step"][~is_split].view(np.float32),
        "mixture_sizes": np.diff(trees.mixture_starts),
        "mixtures": trees.mixtures,
        "positions": trees.positions,
        "unit": np.array([trees.unit]),
    }


def _bags_state(record: Any) -> State:
    """The plan of the bags and the out-of-bag figures, where the record has them."""
    state = EMPTY_STATE
    if record.training is not None:
        header = dict(vars(record.training))
        arrays = {name: header.pop(name) for name in ("weights", "groups")}
        state = state.plus({"training": header}, arrays)
    if record.out_of_bag is not None:
        scores = record.out_of_bag
        arrays = {
            "oob_answers": scores.answers,
            "oob_fit": scores.fit,
            "oob_spread": scores.spread,
            "oob_error_and_score": np.array([scores.error, scores.score]),
        }
        state = state.plus({"out_of_bag": {}}, arrays)
    return state


def _cart_state(record: Any) -> State:
    header = {"by_entropy": record.by_entropy, "hard_votes": record.hard_votes}
    arrays = _tree_arrays(record.trees) | {"class_weights": record.class_weights}
    return _bags_state(record).plus(header, arrays)


def _quantile_state(record: Any) -> State:
    leaves = record.leaves
    arrays = {
        "targets": leaves.targets,
        "atom_counts": np.diff(leaves.starts)[record.trees.nodes["step"] <= 0],
        "atom_ranks": leaves.atoms["rank"],
        "atom_shares": leaves.atoms["share"],
    }
    return _cart_state(record).plus({}, arrays)


def _tuned_state(record: Any) -> State:
    forest = fit_of(record.forest).to_state(for_file=False)
    return forest.plus({"best": record.best, "results": record.results}, {"calibration": record.calibration})


def _multiway_state(record: Any) -> State:
    tree = record.tree
    splits = tree.nodes[tree.nodes["n_children"] > 0]
    arrays = {
        "child_counts": tree.nodes["n_children"],
        "branches": tree.nodes["branch"],
        "features": splits["feature"],
        "thresholds": splits["threshold"],
        "tally_sizes": tree.nodes["tally_size"],
        "tally_labels": tree.tally_labels,
        "tally_weights": tree.tally_weights,
        "known_levels": tree.known_levels.astype(np.uint8),
        "is_c45": np.array([tree.is_c45], np.uint8),
    }
    return State({}, arrays)


def _bag_state(record: Any) -> State:
    foreign_templates = [template for template in record.templates if not is_own_tree(template)]
    all_read_numbers = bool(foreign_templates) and all(map(reads_only_numbers, foreign_templates))
    # Such members were fitted on an array of numbers, and then given the frame's column names.
    gives_arrays = all_read_numbers and record.schema.is_numeric
    arrays = {} if record.trees is None else _tree_arrays(record.trees)
    members = [drop_feature_names(member) if gives_arrays else member for member in record.members]
    header = {
        "templates": record.templates,
        "n_features": record.n_features,
        "hard_votes": record.hard_votes,
        "bootstrap_features": record.bootstrap_features,
        "members": list(zip(members, record.columns, strict=True)),
        "gives_arrays": gives_arrays,
    }
    return _bags_state(record).plus(header, arrays | {"member_weights": record.member_weights})


def _adaboost_state(record: Any) -> State:
    header = {"n_rounds": record.n_rounds, "by_entropy": record.by_entropy}
    state = State(header, {"member_weights": record.weights, "member_errors": record.errors})
    if isinstance(record.members, list):
        return state.plus({"members": record.members}, {})
    return state.plus({}, _tree_arrays(record.members))


def _boosting_state(record: Any) -> State:
    arrays = {name: vars(record)[name] for name in ("initial_scores", "importances", "held_out_losses")}
    return State({"link": record.link, "seed": record.seed}, _tree_arrays(record.trees) | arrays)


def _isolation_state(record: Any) -> State:
    draws = dict(vars(record.draws))
    arrays = _tree_arrays(record.trees) | {"weights": draws.pop("weights")}
    return EMPTY_STATE.plus({"draws": draws, "offset": record.offset}, arrays)


def _imputer_state(record: Any) -> State:
    arrays = {"values": record.values, "is_known": record.known}
    columns = []
    for column, guess in record.guesses.items():
        seen = record.seen[column]
        seen_header = seen and {"type": "object", "values": seen.values}
        columns.append({"column": column, "first_guess": guess, "seen": seen_header})
        if seen:
            arrays[f"{column}/numbers"] = seen.numbers
    header = {
        "columns": columns,
        "forest": record.arguments,
        "seed": record.seed,
        "n_rounds": record.n_rounds,
    }
    return State(header, arrays)


def _selector_state(record: Any) -> State:
    """The old rounds had an error and its standard error, but no loss."""
    nested_error = np.nan if record.nested_error is None else record.nested_error
    arrays = {
        "rounds_kept": np.bincount(np.concatenate([one.columns for one in record.rounds])),
        "round_scores": np.array([(one.error, one.standard_error, np.nan, np.nan) for one in record.rounds]),
        "columns": record.columns,
        "errors": np.array([record.baseline_error, nested_error]),
        "stability": record.stability,
    }
    return EMPTY_STATE.plus({"estimator": record.estimator}, arrays)


_STATE_OF = {
    "Fitted": _cart_state,
    "_FittedWithLeaves": _quantile_state,
    "_Tuning": _tuned_state,
    "MultiwayFit": _multiway_state,
    "BagRecord": _bag_state,
    "Committee": _adaboost_state,
    "Boosted": _boosting_state,
    "Isolation": _isolation_state,
    "_Completion": _imputer_state,
    "_Selection": _selector_state,
}
