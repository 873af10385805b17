"""The `cvrflow` command: finds the subcommand, and turns errors into a sentence and an exit status."""

import re
from importlib import import_module
from typing import Any

import click

from cvrflow import __version__
from cvrflow.cli import options
from cvrflow.components.errors import CvrflowError

# command -> its module in this package, in the order of the help
COMMANDS = {
    "run": "studies",
    "study": "studies",
    "backtest": "studies",
    "report": "studies",
    "init": "studies",
    "validate": "validation",
    "collect": "events",
    "import": "events",
    "simulate": "events",
    "score": "scoring",
    "serve": "scoring",
    "models": "champions",
    "promote": "champions",
    "rollback": "champions",
    "monitor": "monitoring",
    "up": "services",
    "down": "services",
    "status": "services",
    "prune": "services",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(import_module(f"cvrflow.cli.{COMMANDS[cmd_name]}")).values()
        return next(item for item in members if isinstance(item, click.Command) and item.name == cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.meta.get("debug"):
                raise
            click.echo(f"Error: {_explain(error)}", err=True)
            ctx.exit(error.exit_status if isinstance(error, CvrflowError) else 1)


def _explain(error: Exception) -> str:
    """
    >>> _explain(OSError("9000 requested and 2032 written"))[:17]
    'The disk is full.'
    """
    if isinstance(error, CvrflowError):
        return str(error)
    if re.search(r"No space left|disk is full|requested and \d+ written", str(error)):  # the system, SQLite, NumPy
        return "The disk is full. Free some space, for example with `cvrflow prune`, and run the command again."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{type(error).__name__}: {error}. Run again with --debug to see where."


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="cvrflow")
@options.debug
def main() -> None:
    """Predict which ad clicks end in a sale.

    Start with `cvrflow run clicks.csv`, or with `cvrflow run` alone for a simulated demo.
    """
