"""Collect, import and simulate events."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cvrflow.components.durations import seconds as to_seconds
from cvrflow.components.errors import InputError
from cvrflow.infra.dsp.recording import Collected
from cvrflow.infra.services.session import mongo_uri, running, starting
from cvrflow.infra.settings import load_settings

Config = str | Path | None


def collect(
    config: Config = None,
    *,
    url: str | None = None,
    seconds: float | None = None,
    requesters: int | None = None,
    reset_cursor: bool = False,
    **flags: Any,
) -> Collected:
    """Sample a DSP into MongoDB, for so many seconds or until Ctrl-C."""
    from cvrflow.infra.dsp.client import NO_URL
    from cvrflow.infra.dsp.collecting import collect as collect_into

    settings = load_settings(config, dsp={"url": url, "seconds": seconds, "requesters": requesters}, **flags)
    if not settings.dsp.url:
        raise InputError(NO_URL)
    with running(settings, "mongo", *(["prefect"] if settings.dsp.token_secret else [])):
        return collect_into(mongo_uri(settings), settings, reset_cursor=reset_cursor, until_interrupted=True)


def import_files(paths: Sequence[str | Path] = (), config: Config = None, **flags: Any) -> Collected:
    """Add what is new in these files and folders to MongoDB."""
    settings = load_settings(config, paths=paths or None, **flags)
    if not settings.paths:
        raise InputError("No log was given. Name a file or a folder.")
    with starting(settings, "mongo"):
        from cvrflow.infra.mongo.importing import dataset_for, import_logs

        with running(settings, "mongo"):
            uri = mongo_uri(settings)
            return import_logs(uri, settings, dataset_for(uri, settings), settings.paths)


@contextmanager
def simulate(
    path: str | Path | None = None,
    config: Config = None,
    *,
    port: int = 0,
    rate: float = 1000,
    faults: Collection[str] = (),
    fault_every: int = 5,
    drift_after: str | None = None,
    delay: str = "20m",
    click_share: float = 1,
    sale_share: float = 1,
    **flags: Any,
) -> Iterator[str]:
    """Serve a simulated market, or replay a log, at `rate` clicks a second. Yields the URL."""
    from cvrflow.infra.dsp.replay import Replay
    from cvrflow.infra.dsp.simulator import Simulator, running_clock
    from cvrflow.infra.dsp.world import Scenario, World

    settings = load_settings(config, **flags)
    scenario = Scenario(
        seed=settings.seed,
        start=round(time.time()),
        delay=to_seconds(delay),
        click_share=click_share,
        sale_share=sale_share,
        drift_after=to_seconds(drift_after) if drift_after else math.inf,
    )
    timeline = Replay(Path(path), settings, scenario) if path else World(scenario)
    with Simulator(timeline, running_clock(timeline, rate), faults, fault_every).serving(port) as url:
        yield url
