"""`cvrflow validate`."""

from typing import TYPE_CHECKING, Any

import click

from cvrflow.cli import options

if TYPE_CHECKING:
    from cvrflow.components.validation.result import ValidationResult


@click.command()
@click.argument("paths", nargs=-1)
@click.option("--stored", is_flag=True, help="Check the events in MongoDB, even if the config names files.")
@click.option("--accept", is_flag=True, help="Take a real shift in the data as the new baseline, and record that.")
@options.dataset
@options.columns
@options.common
def validate(paths: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Check files, or the stored events, without training."""
    from cvrflow.api import validation

    result = validation.validate(paths, **flags)
    options.emit(result, as_json, _show)
    if not result.success:
        click.echo(f"Error: {result.verdict}", err=True)
        click.get_current_context().exit(1)


def _show(result: "ValidationResult") -> None:
    if result.checks:
        rows = [[check.name, check.status, check.observed] for check in result.checks]
        options.print_table(["Check", "Result", "Observed"], rows)
    if result.accepted:
        click.echo(f'Accepted and recorded: this is now the baseline of dataset "{result.dataset}".')
    elif result.success:
        click.echo(f'Validation passed. This is now the baseline of dataset "{result.dataset}".')
