"""The commands `up`, `down`, `status` and `prune`."""

import shlex
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from cvrflow.cli import options

if TYPE_CHECKING:
    from cvrflow.api.pruning import Pruned
    from cvrflow.infra.services.standing import Status

_TITLES = {
    "prefect": "Prefect",
    "mlflow": "MLflow",
    "mongo": "MongoDB",
    "worker": "worker",
    "mlflow_runs": "MLflow runs",
    "prefect_runs": "Prefect runs",
}


@click.command()
@click.option("--simulator", is_flag=True, help="With no source in the config, schedule the loop on simulated traffic.")
@click.option("--foreground", is_flag=True, help="Stay until interrupted, then stop everything; for a container.")
@options.common
def up(config: str | None, as_json: bool, simulator: bool, foreground: bool) -> None:
    """Keep the servers, UIs and scheduled deployments running."""
    from cvrflow.api import services

    options.emit(services.up(config, simulator=simulator), as_json, _show)
    if foreground:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            while True:
                signal.pause()
        services.down(config)


@click.command()
@options.common
def down(config: str | None, as_json: bool) -> None:
    """Stop what `up` started."""
    from cvrflow.api import services

    options.emit(services.down(config), as_json, _show_stopped)


@click.command()
@options.common
def status(config: str | None, as_json: bool) -> None:
    """Show which servers are up, and their addresses."""
    from cvrflow.api import services

    options.emit(services.status(config), as_json, _show)


@click.command()
@click.option("--older-than", default="30d", show_default=True, metavar="DURATION", help="Keep what is newer.")
@click.option("--dry-run", is_flag=True, help="Count, and delete nothing.")
@options.common
def prune(config: str | None, as_json: bool, older_than: str, dry_run: bool) -> None:
    """Delete old runs, snapshots, reports and caches.

    Events, registered models and the snapshots and studies behind those models are kept.
    """
    from cvrflow.api import services

    options.emit(services.prune(config, older_than=older_than, dry_run=dry_run), as_json, _show_pruned)


def _show(found: "Status") -> None:
    rows = [
        [_TITLES[name], service.state + (" (your team's)" if service.team else ""), service.address or ""]
        for name, service in found.services.items()
    ]
    options.print_table(["service", "state", "address"], rows)
    if found.schedules:
        options.print_table(
            ["deployment", "schedule"], [[name, when or "by hand"] for name, when in found.schedules.items()]
        )
        if not any(found.schedules.values()):
            click.echo("Nothing is scheduled. Name a source in cvrflow.toml, or try `cvrflow up --simulator`.")
    for problem in filter(None, (service.problem for service in found.services.values())):
        click.echo(problem)
    if found.password_file:
        click.echo(f"To see the password of the UIs: cat {shlex.quote(found.password_file)}")
        click.echo(f"MLflow asks for the user {found.user} and that password; Prefect for {found.user}:PASSWORD.")
        click.echo('In MLflow, switch to "Model training" to see the studies and champions.')
    stopped = found.services["worker"].state == "down"
    click.echo("`cvrflow up` starts the servers and a worker." if stopped else "`cvrflow down` stops them.")


def _show_stopped(found: "Status") -> None:
    busy = [_TITLES[name] for name, service in found.services.items() if service.state != "down" and not service.team]
    click.echo(f"Still used by a command, and will stop with it: {', '.join(busy)}." if busy else "Stopped.")


def _show_pruned(pruned: "Pruned") -> None:
    rows = [[_TITLES.get(kind, kind), f"{count:,}"] for kind, count in pruned.removed.items()]
    options.print_table(["kind", "to delete" if pruned.dry_run else "deleted"], rows)
    click.echo(f"{'Would free at least' if pruned.dry_run else 'Freed'} {pruned.bytes / 1e6:,.1f} MB.")
