"""Registers the deployments of prefect.yaml, with the config's schedules."""

import subprocess
import sys
from importlib.resources import files
from typing import Any

import yaml

from cvrflow.components.errors import InputError, ServiceError
from cvrflow.infra.services.environment import reason, team_address
from cvrflow.infra.services.settings import OFF, SCHEDULED
from cvrflow.infra.services.worker import POOL
from cvrflow.infra.settings import DEMO_DATASET, Settings

_DAILY = {"cron": "0 2 * * *"}  # each sample of the simulator is a whole day of traffic


def has_work(name: str, settings: Settings) -> bool:
    """Nothing runs by itself on simulated traffic, unless that was asked for."""
    has_source = bool(settings.dsp.url or settings.paths or settings.services.simulator)
    # A named dataset without a source is filled from outside, by `cvrflow import`.
    return has_source or (name != "collect" and settings.dataset not in (None, DEMO_DATASET))


def definition(settings: Settings) -> dict[str, Any]:
    document: dict[str, Any] = yaml.safe_load((files("cvrflow") / "prefect.yaml").read_text())
    for deployment in document["deployments"]:
        name = deployment["name"]
        if name in SCHEDULED and getattr(settings.services, name) != OFF and has_work(name, settings):
            (default,) = deployment["schedules"]
            simulated = name == "collect" and not (settings.dsp.url or settings.paths)
            chosen = settings.services.schedule(name) or (_DAILY if simulated else default)
            schedule = {**chosen, "slug": default["slug"], "timezone": settings.services.timezone}
            _check(name, schedule)
            deployment["schedules"] = [schedule]
        else:
            deployment["schedules"] = []
        if name in SCHEDULED and settings.services.simulator:
            deployment["parameters"] = {"simulator": True}
    return document


def _check(name: str, schedule: dict[str, Any]) -> None:
    from prefect.client.schemas.schedules import construct_schedule

    try:
        construct_schedule(**{key: value for key, value in schedule.items() if key != "slug"})
    except ValueError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ") if hasattr(error, "errors") else error
        raise InputError(f"Bad setting: the schedule of `{name}` under [services]: {why}") from None


def create_pool() -> None:
    """In Python, since `prefect work-pool create` makes the server contact GitHub. A team's own pool is kept."""
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectNotFound
    from prefect.workers.process import ProcessWorker

    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(POOL)
        except ObjectNotFound:
            template = ProcessWorker.get_default_base_job_template()
            client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template))


def start_collecting(document: dict[str, Any]) -> None:
    """Begin now, and not at the schedule's next tick, since a DSP hands out only its newest events."""
    from prefect import get_client

    if any(entry["name"] == "collect" and entry["schedules"] for entry in document["deployments"]):
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(client.read_deployment_by_name("cvrflow-collect/collect").id)


def deploy(document: dict[str, Any], settings: Settings) -> None:
    """Inside a session with Prefect."""
    folder = settings.state.folder("services", "deployments")
    (folder / "prefect.yaml").write_text(yaml.safe_dump(document))
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        last = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        why = reason(OSError(last), team_address("prefect") or "")
        raise ServiceError(f"Prefect did not accept the deployments: {why}.")
