"""The commands `score` and `serve`."""

from typing import Any

import click

from cvrflow.cli import options


@click.command()
@click.argument("file")
@click.option("-o", "--output", metavar="OUT", help="A .csv, .csv.gz, .parquet or .jsonl file.  [default: print CSV]")
@options.dataset
@options.reading
@options.common
def score(file: str, output: str | None, as_json: bool, **flags: Any) -> None:
    """Add each click's probability of a sale to a file.

    The rows keep their order and text, and gain the columns probability and model_version.
    """
    from cvrflow.api import scoring

    if as_json and not output:
        raise click.UsageError("--json prints a summary, so the rows need a file. Name one with -o.")

    def show(result: scoring.Scored) -> None:
        if output:
            click.echo(f"Wrote {result.rows:,} scored rows to {output}.", err=True)

    options.emit(scoring.score(file, output, **flags), as_json, show)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs CVRFLOW_SERVE_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="Processes that answer.")
@options.dataset
@options.common
def serve(as_json: bool, **flags: Any) -> None:
    """Score and rank over HTTP, following the champions.

    POST /score, /rank and /invocations; GET /health, /metrics and /openapi.json.
    """
    from cvrflow.api import scoring

    scoring.serve(ready=lambda where: options.emit(where, as_json, lambda _: None), **flags)
