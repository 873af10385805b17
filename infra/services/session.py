"""The servers that a command needs, for as long as it needs them.

with starting(settings, "prefect"):      # returns at once
    snapshot = read(...)                 # while the server boots
    with running(settings, "prefect"):   # waits until it answers
        flow(snapshot)
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING

from cvrflow.components.errors import CvrflowError, ServiceError
from cvrflow.infra.progress import log
from cvrflow.infra.services.environment import team_address
from cvrflow.infra.services.local import LocalServer
from cvrflow.infra.services.mlflow_server import MlflowServer
from cvrflow.infra.services.mlflow_store import check_team_mlflow
from cvrflow.infra.services.mongod import Mongod, check_team_mongo
from cvrflow.infra.services.prefect_client import check_team_prefect, import_prefect, pointed
from cvrflow.infra.services.prefect_server import PrefectServer

if TYPE_CHECKING:
    from cvrflow.infra.settings import Settings

# The slowest to boot comes first.
SERVERS: dict[str, type[LocalServer]] = {"prefect": PrefectServer, "mlflow": MlflowServer, "mongo": Mongod}
TEAM_CHECKS = {"prefect": check_team_prefect, "mlflow": check_team_mlflow, "mongo": check_team_mongo}

_CLIENTS = ("httpx", "mlflow", "prefect", "pymongo", "websockets")

_pointed_at: list[str] = []  # the Prefect servers of the open sessions, innermost last


@contextmanager
def sharing(servers: list[LocalServer]) -> Iterator[list[LocalServer]]:
    """Start the servers that are not up. Afterwards, stop those that nobody else wants, all at once."""
    try:
        with ExitStack() as stack:
            for server in servers:
                stack.enter_context(server.joined())
            yield servers
    finally:
        for server in servers:
            server.wait_stopped()


@contextmanager
def starting(settings: "Settings", *names: str) -> Iterator[list[LocalServer]]:
    """Let the local servers boot while the block begins; `running` inside it waits for them."""
    missing = sorted((name for name in names if not team_address(name)), key=list(SERVERS).index)
    with sharing([SERVERS[name](settings.state) for name in missing]) as servers:
        yield servers


@contextmanager
def running(settings: "Settings", *names: str) -> Iterator[None]:
    """Have "prefect", "mongo" or "mlflow" answer during the block: the team's, or else local ones.

    "mlflow" is its UI. Recording runs and models needs no server.
    """
    if _pointed_at and _pointed_at[-1] == team_address("prefect"):
        names = tuple(name for name in names if name != "prefect")
    teams = {name: address for name in names if (address := team_address(name))}
    with ExitStack() as stack:
        servers = stack.enter_context(starting(settings, *names))
        if "prefect" in names:
            import_prefect()
        for server in servers:
            server.wait_ready()
        if "prefect" in names:
            stack.enter_context(pointed(settings.state))
            _pointed_at.append(team_address("prefect") or "")
            stack.callback(_pointed_at.pop)
        for name, address in teams.items():
            TEAM_CHECKS[name](address)
        if "prefect" in names:
            from cvrflow.infra.services.journal import journalled

            stack.enter_context(journalled(settings.state))
        stack.enter_context(_blaming(servers, teams))
        yield


def check_team(name: str, settings: "Settings") -> None:
    """Raise a ServiceError unless the team's server answers."""
    with pointed(settings.state) if name == "prefect" else nullcontext():
        TEAM_CHECKS[name](team_address(name) or "")


def mongo_uri(settings: "Settings") -> str:
    """Valid inside `running(settings, "mongo")`. It may hold a password."""
    return team_address("mongo") or Mongod(settings.state).address


@contextmanager
def _blaming(servers: list[LocalServer], teams: dict[str, str]) -> Iterator[None]:
    """When the block fails and a server has died, say that, and not what its client made of it."""
    restarts = {server: server.restarts for server in servers}
    try:
        yield
    except CvrflowError:
        raise
    except Exception as error:
        if not _is_from_a_client(error):
            raise
        for server in servers:
            if server.restarts > restarts[server] or not server.station.is_kept():
                raise ServiceError(
                    f"{server.title} stopped while the command ran; its log is {server.station.log}. "
                    "What was stored is safe, so run the command again."
                ) from error
        for name, address in teams.items():
            TEAM_CHECKS[name](address)
        raise
    for server in servers:
        if server.restarts > restarts[server]:
            log.warning("%s stopped while the command ran, and was restarted.", server.title)


def _is_from_a_client(error: BaseException | None) -> bool:
    if error is None:
        return False
    package = type(error).__module__.partition(".")[0]
    return isinstance(error, ConnectionError) or package in _CLIENTS or _is_from_a_client(error.__cause__)
