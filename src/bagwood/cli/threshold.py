"""The options that ask for a threshold, and a threshold as JSON."""

from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.files import class_named
from bagwood.cli.options import Command
from bagwood.tables.files.options import Roles

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.threshold import Demand
    from bagwood.models.params.decision import Decision
    from bagwood.tables.files.dataset import Dataset

_OPTIONS = [
    ("--recall", "SHARE", "Choose a threshold that catches this share of the rarer of two classes."),
    ("--precision", "SHARE", "Choose a threshold at which this share of the flagged rows are of that class."),
    ("--cost", "RATIO", "Choose the cheapest threshold, where a miss costs this many false alarms."),
]


def threshold_options(command: Command) -> Command:
    for flag, metavar, text in reversed(_OPTIONS):
        command = click.option(flag, type=float, metavar=metavar, help=text)(command)
    return command


def check_demand(roles: Roles, **asked: float | None) -> "Demand | None":
    """Before the data are read. `asked` has the values of the three options."""
    if all(value is None for value in asked.values()):
        if roles.positive is not None and not roles.event:
            raise ValueError(
                "--positive goes with --recall, --precision, --cost or --event. Add one of them."
            )
        return None
    from bagwood.analysis.evaluation.threshold import read_demand

    return read_demand(**asked, positive=None)


def name_positive(demand: "Demand", word: str | None, dataset: "Dataset") -> "Demand":
    """Before the fit, so that a target that is not of two classes is refused at once."""
    from bagwood.analysis.evaluation.threshold import find_positive

    assert dataset.target is not None
    classes = dataset.target.unique().sort().to_numpy() if dataset.task == "classification" else None
    find_positive(classes, None)
    return demand._replace(positive=class_named("--positive", word, classes))


def decision_as_json(decision: "Decision | None") -> dict[str, Any]:
    if decision is None:
        return {"threshold": None, "decision": None}
    figures = {name: value for name, value in vars(decision).items() if name != "position"}
    return {"threshold": decision.threshold, "decision": figures | {"flagged": decision.flagged}}
