"""`bagwood show`."""

from pathlib import Path
from typing import Any

import click

from bagwood.cli.files import load_model
from bagwood.cli.monotone import print_constraints
from bagwood.cli.options import json_option
from bagwood.cli.paths import INPUT
from bagwood.cli.scores import describe_purpose
from bagwood.cli.terminal import COLUMNS_SHOWN, print_json, say
from bagwood.cli.threshold import decision_as_json
from bagwood.tables.files.options import counted, listed
from bagwood.views.tabular import text_table


@click.command(epilog="Example: bagwood show penguins.bagwood")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.option(
    "--depth",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="The levels of a single tree to print.",
)
@json_option
def show(model_path: Path, depth: int, as_json: bool) -> None:
    """Say what a saved model is, and which columns it needs.

    A single tree is printed as rules.
    """
    from bagwood.models.params.decision import describe_decision
    from bagwood.models.tree.base import SingleTree
    from bagwood.workflows.model_summary import describe_model

    model = load_model(model_path)
    facts = describe_model(model)
    decision = getattr(model, "decision_", None)
    rules = model.export_text(depth) if isinstance(model, SingleTree) else None
    if as_json:
        print_json(facts | decision_as_json(decision) | {"rules": rules})
        return
    _print_facts(facts)
    if decision is not None:
        say(*describe_decision(decision))
    _print_columns(facts)
    if rules:
        click.echo(f"\n{rules}", nl=False)


def _print_facts(facts: dict[str, Any]) -> None:
    size = f" of {counted(facts['members'], 'member')}" if facts["members"] else ""
    purpose = f", for {describe_purpose(facts['task'], facts['target'])}" if facts["target"] else ""
    say(f"{facts['model']}{size}{purpose}.")
    if facts["classes"]:
        say(f"Classes: {listed(facts['classes'], 20)}.")
    if facts["error"] is not None:
        from bagwood.views.error_units import ERROR_UNITS

        units = ERROR_UNITS[facts["task"]]
        say(f"Error on rows that it had not seen, when fitted: {units.format(facts['error'])} {units.unit}.")
    if facts["settings"]:
        settings = ", ".join(f"{name}={value}" for name, value in facts["settings"].items())
        say(f"Settings: {settings}.")
    print_constraints(facts)


def _print_columns(facts: dict[str, Any]) -> None:
    features = {"column": facts["features"], "kind": list(facts["kinds"].values())}
    say("")
    click.echo(text_table(features, COLUMNS_SHOWN))
    dropped = facts["dropped"]
    if dropped:
        say("")
        click.echo(text_table({"dropped": list(dropped), "why": list(dropped.values())}))
