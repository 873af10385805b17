"""Servers that stay up between commands: `up`, `down` and `status`."""

import json
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from cvrflow.components.durations import spell
from cvrflow.components.errors import ServiceError
from cvrflow.infra.services.deploying import create_pool, definition, deploy, start_collecting
from cvrflow.infra.services.environment import public, team_address
from cvrflow.infra.services.local import USER, LocalServer, password_file
from cvrflow.infra.services.prefect_client import import_prefect
from cvrflow.infra.services.session import SERVERS, check_team, running, sharing
from cvrflow.infra.services.worker import POOL, Worker
from cvrflow.infra.settings import Settings


class Service(Struct, frozen=True):
    state: Literal["up", "starting", "down", "unreachable"]
    address: str | None = None  # of the UI, where it has one; never with a password
    team: bool = False
    pid: int | None = None
    log: str | None = None
    problem: str | None = None


class Status(Struct, frozen=True):
    home: str
    services: dict[str, Service]
    schedules: dict[str, str | None]  # of each deployment that the worker runs
    user: str | None  # of the local UIs
    password_file: str | None


def bring_up(settings: Settings) -> Status:
    ports = {"prefect": settings.services.prefect_port, "mlflow": settings.services.mlflow_port}
    servers = [kind(settings.state, ports.get(name, 0)) for name, kind in SERVERS.items() if not team_address(name)]
    worker = Worker(settings.state, settings.config)
    with settings.state.lock("up"), sharing(servers):
        import_prefect()
        document = definition(settings)
        with running(settings, *SERVERS):
            create_pool()
            if worker.has_another_config():
                _release([worker])
            deploy(document, settings)
            with sharing([worker]):
                worker.wait_ready()
                schedules = {entry["name"]: _spell(entry["schedules"]) for entry in document["deployments"]}
                (worker.station.folder / "schedules.json").write_text(json.dumps(schedules))
                if not worker.station.pin.exists():
                    start_collecting(document)
                for server in (*servers, worker):
                    server.station.pin.touch()
    return status(settings)


def bring_down(settings: Settings) -> Status:
    """A server that a command is using stops when that command ends."""
    if settings.home.exists():
        with settings.state.lock("up"):
            worker = Worker(settings.state)
            if worker.station.is_kept():  # it goes first, since its runs use the others
                _release([worker])
                with suppress(ServiceError), running(settings, "prefect"):
                    pass  # a session begins by marking the runs that were cut short
            _release([worker, *(kind(settings.state) for kind in SERVERS.values())])
    return status(settings)


def status(settings: Settings) -> Status:
    services = {
        name: _of_team(name, address, settings) if (address := team_address(name)) else _of(kind(settings.state))
        for name, kind in SERVERS.items()
    }
    worker = Worker(settings.state)
    services["worker"] = _of(worker)
    has_ui = any(services[name].address and not services[name].team for name in ("prefect", "mlflow"))
    registered = worker.station.folder / "schedules.json"
    return Status(
        home=str(settings.home),
        services=services,
        schedules=json.loads(registered.read_text()) if services["worker"].state == "up" else {},
        user=USER if has_ui else None,
        password_file=str(password_file(settings.state)) if has_ui else None,
    )


def _release(servers: list[LocalServer]) -> None:
    for server in servers:
        server.station.pin.unlink(missing_ok=True)
    for server in servers:
        server.wait_stopped()


def _of(server: LocalServer) -> Service:
    station = server.station
    if not station.is_kept():
        died = f"{server.title} stopped by itself; see {station.log}." if station.pin.exists() else None
        return Service("down", problem=died)
    if isinstance(server, Worker):
        ready, address = station.pin.exists(), f"pool {POOL}"
    else:
        ready, address = server.answers(), server.address
    return Service("up" if ready else "starting", address, pid=station.read().get("pid"), log=str(station.log))


def _of_team(name: str, address: str, settings: Settings) -> Service:
    shown = public(address).rstrip("/").removesuffix("/api")
    try:
        check_team(name, settings)
    except ServiceError as error:
        return Service("unreachable", shown, team=True, problem=str(error))
    return Service("up", shown, team=True)


def _spell(schedules: list[dict[str, str | float]]) -> str | None:
    for schedule in schedules:
        if "cron" in schedule:
            return f"{schedule['cron']} ({schedule['timezone']})"
        return f"every {spell(float(schedule['interval']))}"
    return None
