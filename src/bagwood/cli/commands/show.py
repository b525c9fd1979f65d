"""`bagwood show`."""

from pathlib import Path
from typing import Any

import click

from bagwood.cli.files import load_model
from bagwood.cli.options import json_option
from bagwood.cli.terminal import COLUMNS_SHOWN, INPUT, as_json_text, say
from bagwood.tables.files.options import counted, listed
from bagwood.views.tabular import format_error, text_table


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
    from bagwood.workflows.model_summary import describe_model

    model = load_model(model_path)
    facts = describe_model(model)
    rules = model.export_text(depth) if hasattr(model, "export_text") else None
    if as_json:
        click.echo(as_json_text(facts | {"rules": rules}))
        return
    _print_facts(facts)
    if rules:
        click.echo(f"\n{rules}", nl=False)


def _print_facts(facts: dict[str, Any]) -> None:
    size = f" of {counted(facts['members'], 'member')}" if facts["members"] else ""
    say(
        f"{facts['model']}{size}"
        + (f", for the {facts['task']} of {facts['target']}." if facts["target"] else ".")
    )
    if facts["classes"]:
        say(f"Classes: {listed(facts['classes'], 20)}.")
    if (error := facts["error"]) is not None:
        words = "misclassified" if facts["classes"] else "mean squared"
        figure = format_error(error, bool(facts["classes"]))
        say(f"Error on rows that it had not seen, when fitted: {figure} {words}.")
    if facts["settings"]:
        say(f"Settings: {', '.join(f'{name}={value}' for name, value in facts['settings'].items())}.")
    say("")
    click.echo(
        text_table({"column": facts["features"], "kind": list(facts["kinds"].values())}, COLUMNS_SHOWN)
    )
    if dropped := facts["dropped"]:
        say("")
        click.echo(text_table({"dropped": list(dropped), "why": list(dropped.values())}))
