"""What the worker runs: thin flows whose parameters make a form in the Prefect UI. prefect.yaml deploys them.

Each reads the config afresh, so an edit takes effect with the next run.
"""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace
from prefect import State, flow
from prefect.states import Cancelled, Completed

from cvrflow.components.errors import InputError
from cvrflow.infra.progress import log
from cvrflow.infra.services import timetable
from cvrflow.infra.services.deploying import has_work
from cvrflow.infra.services.session import mongo_uri, running
from cvrflow.infra.settings import DEMO_DATASET, Settings, load_settings

if TYPE_CHECKING:
    from cvrflow.registry.by_hand import Move

Preset = Literal["as configured", "default", "quick", "paper", "deep"]
_NO_CHAMPION = "There is no champion yet; a study must find one."


@flow(name="cvrflow-collect")
def collect(seconds: float | None = None, simulator: bool = False) -> State[Any]:
    """Sample the config's DSP into MongoDB, or import what is new in the config's paths.

    Args:
        seconds: How long to sample the DSP. Empty means the config's time, or else until the next scheduled run.
        simulator: With no source in the config, sample simulated traffic into the dataset "demo".
    """
    return _perform("collect", _collect, dsp={"seconds": seconds}, services={"simulator": simulator or None})


@flow(name="cvrflow-study")
def study(
    dataset: str = "", preset: Preset = "as configured", promote: bool = True, simulator: bool = False
) -> State[Any]:
    """Validate the data, run the two-stage study, and promote the winners that earn it.

    Args:
        dataset: The dataset to study. Empty means the config's.
        preset: Which recipes to compare.
        promote: Switch off to compare the recipes and leave the champions alone.
        simulator: With no source in the config, work on the simulated dataset "demo".
    """

    def job(settings: Settings) -> str:
        from cvrflow.flows.run import run

        finished = run(*_located(settings, dataset), promote=promote)
        return " ".join(f"{name}: {found.standing.reason}." for name, found in finished.record.traffic.items())

    chosen = None if preset == "as configured" else preset
    return _perform("study", job, dataset, preset=chosen, services={"simulator": simulator or None})


@flow(name="cvrflow-refit")
def refit(dataset: str = "", simulator: bool = False) -> State[Any]:
    """Fit each champion's recipe again on the newest rows, and promote the result unless it is worse.

    Args:
        dataset: The dataset whose champions to refit. Empty means the config's.
        simulator: With no source in the config, work on the simulated dataset "demo".
    """

    def job(settings: Settings) -> str:
        from cvrflow.flows.refit import refit

        if not _has_champion(settings):
            return _NO_CHAMPION
        return " ".join(f"{name}: {now.reason}." for name, now in refit(*_located(settings, dataset)).items())

    return _perform("refit", job, dataset, services={"simulator": simulator or None})


@flow(name="cvrflow-monitor")
def monitor(dataset: str = "", simulator: bool = False) -> State[Any]:
    """Measure the champions on the events since their training. Drift starts a study.

    Args:
        dataset: The dataset whose champions to measure. Empty means the config's.
        simulator: With no source in the config, work on the simulated dataset "demo".
    """

    def job(settings: Settings) -> str:
        from cvrflow.flows.monitor import monitor

        if not _has_champion(settings):
            return _NO_CHAMPION
        _, health = monitor(*_located(settings, dataset))
        return " ".join(f"{name}: {'drift' if found.alarms else 'no drift'}." for name, found in health.items())

    return _perform("monitor", job, dataset, services={"simulator": simulator or None})


@flow(name="cvrflow-promote")
def promote(dataset: str = "", traffic: str = "", version: int | None = None, force: bool = False) -> State[Any]:
    """Make a version the champion, through the gate, and let automatic promotion go on.

    Args:
        dataset: The model's dataset. Empty means the config's, or the only one.
        traffic: The traffic type, where the dataset has several.
        version: The version to promote. Empty means the challenger.
        force: Promote it even if the gate refuses. This is recorded.
    """
    from cvrflow.registry import by_hand

    def job(settings: Settings) -> str:
        return _told(by_hand.promote(settings, traffic or None, version, force))

    return _perform("promote", job, dataset)


@flow(name="cvrflow-rollback")
def rollback(dataset: str = "", traffic: str = "", version: int | None = None) -> State[Any]:
    """Go back to an earlier champion, and pause automatic promotion for that traffic type.

    Args:
        dataset: The model's dataset. Empty means the config's, or the only one.
        traffic: The traffic type, where the dataset has several.
        version: An earlier champion. Empty means the one before this.
    """
    from cvrflow.registry import by_hand

    return _perform("rollback", lambda settings: _told(by_hand.roll_back(settings, traffic or None, version)), dataset)


def _perform(name: str, job: Callable[[Settings], str], dataset: str = "", **flags: Any) -> State[Any]:
    """Do the job, unless a schedule asks for it in vain. What it says becomes the run's closing message."""
    settings = load_settings(dataset=dataset or None, **flags)
    if settings.services.simulator and not (dataset or settings.dsp.url or settings.paths):
        settings = replace(settings, dataset=DEMO_DATASET)
    if run := timetable.scheduled_run():
        if not has_work(name, settings):
            return Cancelled(name="Skipped", message="The worker's config names no source.")
        if timetable.is_backlog(run):
            return Cancelled(name="Skipped", message="Another run has done this one's work since it was due.")
    log.setLevel(logging.INFO)
    with running(settings, "prefect"):
        return Completed(message=job(settings))


def _collect(settings: Settings) -> str:
    from cvrflow.flows.collect import collect_events, import_files, sample_simulator
    from cvrflow.infra.files.source import dataset_name

    with running(settings, "mongo"):
        if settings.dsp.url:
            dsp = replace(settings.dsp, seconds=settings.dsp.seconds or timetable.seconds_until_next_run())
            return collect_events(replace(settings, dsp=dsp), settings.dataset).summary()
        if settings.paths:
            return import_files(settings, dataset_name(settings.paths, settings), settings.paths).summary()
        if settings.services.simulator:
            return sample_simulator(settings).summary()
    raise InputError("The config names no DSP and no paths. Switch on `simulator` for simulated traffic.")


def _located(settings: Settings, asked: str) -> tuple[Settings, bool]:
    """The settings, and whether their clicks are in MongoDB. The config's paths serve until they are imported."""
    from cvrflow.infra.files.source import dataset_name
    from cvrflow.infra.mongo.store import connected, stored_datasets

    if not settings.files:
        return settings, True
    own = dataset_name(settings.paths, load_settings())
    if asked and asked != own:  # the paths hold another dataset's clicks
        return settings, True
    with running(settings, "mongo"), connected(mongo_uri(settings)) as client:
        imported = any(found.name == own for found in stored_datasets(client, settings.store))
    return replace(settings, dataset=own), imported


def _has_champion(settings: Settings) -> bool:
    from cvrflow.registry.champions import Registry
    from cvrflow.registry.entries import CHAMPION

    return any(CHAMPION in entry.aliases for entry in Registry(settings).entries(settings.dataset))


def _told(move: "Move") -> str:
    from cvrflow.flows.promote import announce

    announce(move)
    return f"{move.model}: version {move.version} is the champion."
