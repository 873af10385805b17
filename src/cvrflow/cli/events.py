"""`collect`, `import` and `simulate`."""

import shlex
import signal
from contextlib import suppress
from typing import Any

import click

from cvrflow.cli import options

_SHARE = click.FloatRange(0, 1, min_open=True)


def _end_like_ctrl_c() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


@click.command("collect")
@click.option("--url", metavar="URL", help="Where the DSP's /redirects and /sales are.")
@click.option("--seconds", type=float, metavar="N", help="How long to collect.  [default: until Ctrl-C]")
@click.option("--requesters", type=int, metavar="K", help="Concurrent requests per stream.  [default: 2]")
@click.option("--reset-cursor", is_flag=True, help="Read a cursor-paged DSP from its start again.")
@options.dataset
@options.common
def collect(as_json: bool, **flags: Any) -> None:
    """Sample a DSP's redirects and sales into MongoDB.

    A bearer token is taken from CVRFLOW_DSP_TOKEN.
    """
    from cvrflow.api import events

    _end_like_ctrl_c()
    options.emit(events.collect(**flags), as_json, _show)


@click.command("import")
@click.argument("paths", nargs=-1, metavar="PATH...")
@options.dataset
@options.columns
@options.common
def import_files(paths: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Add log files or folders to MongoDB.

    Rows that are already stored are skipped, and those that have since become sales are relabelled.
    """
    from cvrflow.api import events

    options.emit(events.import_files(paths, **flags), as_json, _show)


@click.command("simulate")
@click.argument("path", required=False, metavar="[FILE]")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
@click.option("--rate", type=click.FloatRange(0, 1e6, min_open=True), default=1000, help="Clicks a second.")
@click.option(
    "--faults",
    default="",
    metavar="A,B",
    help="Any of timeout, reset, error, throttle, cutoff and malformed, or all for these six; dead-sales.",
)
@click.option("--fault-every", type=click.IntRange(1), default=5, help="Requests from one fault to the next.")
@click.option("--drift-after", metavar="DURATION", help="Change the market after this much simulated time.")
@click.option("--delay", default="20m", metavar="DURATION", help="Mean time from a simulated click to its sale.")
@click.option("--click-share", type=_SHARE, default=1.0, help="Hand out only this share of the redirects.")
@click.option("--sale-share", type=_SHARE, default=1.0, help="Hand out only this share of the sales.")
@click.option("--seed", type=int, help="Another seed is another market.")
@options.columns
@options.common
def simulate(faults: str, as_json: bool, **flags: Any) -> None:
    """Serve a simulated DSP, or replay a log as one."""
    from cvrflow.api import events

    _end_like_ctrl_c()
    chosen = [fault.strip() for fault in faults.split(",") if fault.strip()]
    with events.simulate(faults=chosen, **flags) as url, suppress(KeyboardInterrupt):
        told = f"A simulated DSP answers at {url} until Ctrl-C. Sample it with:\n  cvrflow collect --url {url}"
        options.emit({"url": url, "simulated": True}, as_json, lambda _: click.echo(told))
        signal.pause()


def _show(collected: Any) -> None:
    click.echo(collected.summary())
    click.echo(f"Next: cvrflow run --stored --dataset {shlex.quote(collected.dataset)}")
