"""The whole loop: from clicks to a champion in the registry, and a report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout
from msgspec.structs import replace
from prefect import flow

from cvrflow import __version__
from cvrflow.components.context.groups import feature_groups
from cvrflow.components.errors import InputError
from cvrflow.components.model.importance import dominance_notes
from cvrflow.components.report.paper_tables import paper_tables
from cvrflow.components.report.record import Record, Standing
from cvrflow.components.report.summary import traffic_record
from cvrflow.components.study.plan import make_plan
from cvrflow.components.validation.result import ValidationResult
from cvrflow.flows.crowning import runnable_recipe, settle
from cvrflow.flows.study import Brief, Study, study
from cvrflow.flows.tasks import opaque, uncached_task
from cvrflow.flows.validate import validate
from cvrflow.infra.progress import log
from cvrflow.infra.services.session import running
from cvrflow.infra.settings import DEMO_DATASET, Settings
from cvrflow.infra.sources import Clicks, from_files, from_store
from cvrflow.infra.store.reports import save_report
from cvrflow.infra.store.snapshots import save_snapshot
from cvrflow.registry.champions import Registry
from cvrflow.registry.tracking import tracked_study


@dataclass(frozen=True, repr=False)
class Finished:
    record: Record
    report: Path


def run(
    settings: Settings,
    stored: bool = False,
    promote: bool = True,
    clicks: Clicks | None = None,
    started: float | None = None,
) -> Finished:
    """On `clicks`, or else the stored events, or else the config's source. Without `promote` nothing is collected."""
    began = started or time.monotonic()
    plan = make_plan(settings.preset, settings.matrix, settings.race)

    @flow(name="run", validate_parameters=False)
    def loop(preset: str, seed: int, promote: bool) -> Finished:
        data = clicks or _gather(settings, stored, collect=promote)
        with one_at_a_time(settings, data.dataset):
            validations = check(data, settings)
            for snapshot in sorted(data.snapshots.values(), key=lambda snapshot: snapshot is data.newest):
                save_snapshot(settings.state, data.dataset, snapshot)
            traffic = data.traffic(settings)
            for note in data.notes(settings):
                log.info("%s", note)

            registry = Registry(settings)
            champions = {name: registry.champion(data.dataset, name) for name in traffic}
            recipes = {name: runnable_recipe(settings, version) for name, version in champions.items()}
            digests = ", ".join(snapshot.digest for snapshot in data.snapshots.values())
            with tracked_study(settings, data.dataset, digests, data.newest.simulated) as tracker:
                result = study(data.dataset, Brief(settings, plan, traffic, recipes, tracker, began))
                standings = {
                    contest.name: settle(
                        settings,
                        data.dataset,
                        contest,
                        result.decisions[contest.name],
                        champions[contest.name],
                        tracker.run_id,
                        promote,
                    )
                    for contest in result.contests
                }
                finished = report(settings, opaque(data), validations, opaque(result), standings, began)
                reasons = {name: standing.reason for name, standing in standings.items()}
                tracker.log_result(reasons, finished.record.fits, finished.record.seconds, finished.report)
        return finished

    return loop(settings.preset, settings.seed, promote)


def check(clicks: Clicks, settings: Settings) -> list[ValidationResult]:
    """Data sets that are kept apart each have their own baseline."""
    results = []
    for source, snapshot in clicks.snapshots.items():
        name = f"{clicks.dataset}/{source}" if source else clicks.dataset
        results.append(validate(opaque(snapshot), name, opaque(settings)))
    return results


@contextmanager
def one_at_a_time(settings: Settings, dataset: str) -> Iterator[None]:
    lock = settings.state.lock(f"study-{dataset}")
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        log.info('Waiting for another command that works on "%s".', dataset)
        held = lock.acquire()
    with held:
        yield


@uncached_task("report")
def report(
    settings: Settings,
    clicks: Clicks,
    validations: list[ValidationResult],
    result: Study,
    standings: dict[str, Standing],
    began: float,
) -> Finished:
    snapshot, plan = clicks.newest, result.plan
    dominant = [note for name, standing in standings.items() for note in dominance_notes(name, standing.importance)]
    for note in dominant:
        log.warning("%s", note)
    record = Record(
        dataset=clicks.dataset,
        preset=plan.preset,
        seed=settings.seed,
        version=__version__,
        time=time.time(),
        snapshots=[each.digest for each in clicks.snapshots.values()],
        simulated=snapshot.simulated,
        schema=snapshot.schema,
        groups=feature_groups(snapshot.contexts, snapshot.schema.features),
        notes=[*snapshot.notes, *clicks.notes(settings), *dominant],
        validations=validations,
        traffic={
            contest.name: traffic_record(
                contest, result.decisions[contest.name].recipe, plan.baseline, standings[contest.name]
            )
            for contest in result.contests
        },
        tables=paper_tables(result.contests, result.selection) if result.selection else [],
        fits=result.fits + sum(standing.fits for standing in standings.values()),
        seconds=time.monotonic() - began,
    )
    return Finished(record, save_report(settings.state, record))


def _gather(settings: Settings, stored: bool, collect: bool) -> Clicks:
    if settings.files and not stored:
        return from_files(settings.files, settings, apart=settings.preset == "paper")
    if stored or not collect:
        return from_store(settings)

    from cvrflow.flows.collect import collect_events, sample_simulator

    if settings.config and not settings.dsp.url:
        raise InputError(f"{settings.config} names no source. Give files or --stored, or add `paths` or [dsp] to it.")
    if not settings.dsp.url and settings.dataset not in (None, DEMO_DATASET):
        raise InputError(f'Give the files of "{settings.dataset}", or --stored for its events in MongoDB.')
    with running(settings, "mongo"):
        collected = collect_events(settings, settings.dataset) if settings.dsp.url else sample_simulator(settings)
        return from_store(replace(settings, dataset=collected.dataset))
