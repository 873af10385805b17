"""Flows that bring events into MongoDB. They run inside `running(settings, "mongo")`."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs
from prefect import flow

from cvrflow.infra.dsp.collecting import collect
from cvrflow.infra.dsp.demo import sample_demo
from cvrflow.infra.dsp.recording import Collected
from cvrflow.infra.mongo.importing import import_logs
from cvrflow.infra.progress import log
from cvrflow.infra.services.session import mongo_uri
from cvrflow.infra.settings import Settings

_SECONDS = 60  # when the config does not say


@flow(name="collect-events", validate_parameters=False)
def collect_events(settings: Settings, dataset: str | None = None) -> Collected:
    """Sample the DSP for `dsp.seconds`."""
    dsp = structs.replace(settings.dsp, seconds=settings.dsp.seconds or _SECONDS)
    return _told(collect(mongo_uri(settings), structs.replace(settings, dsp=dsp), dataset))


@flow(name="import-files", validate_parameters=False)
def import_files(settings: Settings, dataset: str, paths: Sequence[Path]) -> Collected:
    """Add what is new in these files and folders."""
    return _told(import_logs(mongo_uri(settings), settings, dataset, paths))


@flow(name="sample-simulator", validate_parameters=False)
def sample_simulator(settings: Settings) -> Collected:
    """Add the next simulated day to dataset `demo`."""
    return _told(sample_demo(mongo_uri(settings), settings))


def _told(collected: Collected) -> Collected:
    log.info("%s", collected.summary())
    return collected
