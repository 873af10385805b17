"""The `monitor` command."""

from pathlib import Path
from typing import Any

import click

from cvrflow.cli import options
from cvrflow.cli.studies import auc_text, figure, stored, true_rate


@click.command()
@click.argument("paths", nargs=-1, type=Path)
@stored
@options.dataset
@true_rate
@options.columns
@options.common
def monitor(as_json: bool, **flags: Any) -> None:
    """Check the champions for drift since their training."""
    from cvrflow.api import monitoring

    options.emit(monitoring.monitor(**flags), as_json, _show)


def _show(result: dict[str, Any]) -> None:
    rows = [
        [
            name,
            str(own["version"]),
            f"{own['rows']:,}",
            f"{own['sales']:,}",
            auc_text(own),
            figure(own["study_auc"]),
            figure(own["calibration"], ".2f"),
            figure(own["unseen"], ".1%"),
            ", ".join(own["drift"]) or ("none" if own["rows"] else "no newer clicks"),
        ]
        for name, own in result["traffic"].items()
    ]
    headers = ["traffic", "version", "clicks", "sales", "AUC", "in its study", "calibration", "unseen", "drift"]
    options.print_table(headers, rows)
    if result["drift"]:
        click.echo("The traffic has drifted. Under `cvrflow up` a study starts by itself; otherwise use `cvrflow run`.")
    if result["report"]:
        click.echo(f"Report: {result['report']}")
