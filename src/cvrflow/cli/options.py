"""Options and output that commands share."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _begin(context: click.Context, _: click.Parameter, debug: bool) -> None:
    from cvrflow.infra.progress import show_progress

    context.meta["debug"] = debug or context.meta.get("debug", False)
    show_progress(context.meta["debug"])


debug = click.option(
    "--debug", is_flag=True, expose_value=False, callback=_begin, help="Show tracebacks and more detail."
)
common = together(
    click.option("--config", metavar="FILE", help="Settings file.  [default: ./cvrflow.toml]"),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
    debug,
)
dataset = click.option("--dataset", metavar="NAME", help="The name that events and champions are kept under.")
reading = together(
    click.option("--encoding", metavar="NAME", help="The files' text encoding.  [default: utf-8]"),
    click.option("--separator", metavar="CHAR", help="The character between a CSV file's cells."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in numbers."),
    click.option(
        "--date-order",
        type=click.Choice(["day-first", "month-first", "year-first"]),
        help="For dates like 03/04/2024 or 24-03-25.",
    ),
)
columns = together(
    click.option("--target", metavar="COLUMN", help="Whether the click ended in a sale."),
    click.option("--positive", metavar="VALUE", help="The target's value for a sale."),
    click.option("--time", metavar="COLUMN", help="When the click happened."),
    click.option("--traffic", metavar="COLUMN", help="The traffic type; each gets its own champion."),
    click.option("--sale-time", metavar="COLUMN", help="When the sale happened."),
    click.option("--id", metavar="COLUMN", help="The click's unique id."),
    click.option("--features", metavar="A,B", help="Use exactly these columns as features."),
    click.option("--ignore", metavar="A,B", help="Leave these columns out."),
    click.option("--numeric", metavar="A,B", help="Read these columns as numbers, not categories."),
    click.option("--sales", metavar="FILE", help="A separate log of sales to join to the clicks."),
    click.option("--horizon", metavar="DURATION", help="How long after a click a sale still counts, like 7d."),
    reading,
)


def emit(result: Any, as_json: bool, show: Callable[[Any], None]) -> None:
    """Print a command's result: as one JSON object, or for a person."""
    if as_json:
        import msgspec

        # msgspec writes NaN as null, which every JSON reader takes.
        click.echo(json.dumps(json.loads(msgspec.json.encode(result, enc_hook=str))))
    else:
        show(result)


def print_table(headers: list[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)
