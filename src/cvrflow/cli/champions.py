"""The commands `models`, `promote` and `rollback`."""

from datetime import UTC, datetime
from typing import Any

import click

from cvrflow.cli import options

_RECENT = 5  # versions and changes per model, unless --all is given

_traffic = click.option("--traffic", metavar="TYPE", help="The traffic type, where the dataset has several.")


@click.command()
@click.option("--all", "everything", is_flag=True, help="Show every version and change, not only the latest.")
@options.dataset
@options.common
def models(everything: bool, as_json: bool, **flags: Any) -> None:
    """List the champions, their versions and their history."""
    from cvrflow.api import champions

    found = champions.models(**flags)
    options.emit({"models": found}, as_json, lambda _: _show_models(found, None if everything else -_RECENT))


@click.command()
@click.option("--version", type=click.IntRange(1), help="The version to promote.  [default: the challenger]")
@_traffic
@click.option("--force", is_flag=True, help="Promote it even if the gate refuses. This is recorded.")
@options.dataset
@options.common
def promote(as_json: bool, **flags: Any) -> None:
    """Make a version the champion, through the gate.

    This also ends the pause of automatic promotion that a rollback began.
    """
    from cvrflow.api import champions

    options.emit(champions.promote(**flags), as_json, _show_move)


@click.command()
@click.option("--version", type=click.IntRange(1), help="An earlier champion.  [default: the one before]")
@_traffic
@options.dataset
@options.common
def rollback(as_json: bool, **flags: Any) -> None:
    """Go back to the previous champion.

    Automatic promotion pauses for that traffic type until someone promotes by hand.
    """
    from cvrflow.api import champions

    options.emit(champions.rollback(**flags), as_json, _show_move)


def _show_move(move: Any) -> None:
    before = f", after version {move.previous}" if move.previous not in (None, move.version) else ""
    click.echo(f"The champion of {move.model} is version {move.version}{before} ({move.action}: {move.reason}).")
    if move.paused:
        click.echo(f"Automatic promotion is paused for {move.traffic} until you run `cvrflow promote`.")


def _show_models(found: list[Any], start: int | None) -> None:
    if not found:
        click.echo("There is no model yet. Train one with `cvrflow run FILE`.")
    for model in found:
        serving = f"champion is version {model.champion}"
        if model.champion is None:
            serving = f"no champion, so it scores as its base rate of {model.base_rate:.4%} (version 0)"
        click.secho(f"{model.model} (dataset {model.dataset}, traffic {model.traffic}): {serving}", bold=True)
        if model.paused:
            click.secho(f"Automatic promotion is paused: {model.paused}. `cvrflow promote` resumes it.", fg="yellow")
        aliases = {model.challenger: "challenger", model.champion: "champion"}
        recent = {version.version for version in model.versions[start:]}
        shown = [version for version in model.versions if version.version in {*recent, *aliases}]
        if shown:
            headers = ["version", "alias", "registered (UTC)", "recipe", "AUC", "calibration", "trained on"]
            options.print_table(headers, [_version_row(version, aliases.get(version.version, "")) for version in shown])
        if model.history:
            rows = [
                [_moment(change.time), change.who or "unknown", change.action, str(change.version), change.evidence]
                for change in model.history[start:]
            ]
            options.print_table(["when (UTC)", "who", "what", "version", "evidence"], rows)


def _version_row(version: Any, alias: str) -> list[str]:
    row, card = [str(version.version), alias, _moment(version.created)], version.card
    if card is None:
        return [*row, "not from cvrflow", "", "", ""]
    figures = ["" if value is None else f"{value:.3f}" for value in (card.figures.auc, card.figures.calibration)]
    data = f"{card.rows:,} {'simulated ' if card.simulated else ''}clicks, {card.sales:,} sales"
    return [*row, str(card.recipe), *figures, data]


def _moment(time: float | None) -> str:
    return "unknown" if time is None else f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"
