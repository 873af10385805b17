"""The local Prefect server, behind the home's password, and the variables that point a client at a server."""

import os
import re
from urllib.parse import unquote

from cvrflow.infra.home import Home
from cvrflow.infra.services.environment import Changes, public, team_address
from cvrflow.infra.services.local import USER, Launch, WebServer, password

# By default the server stores task runs and events one at a time, seconds after they happen.
# It cuts the interval to whole seconds, so anything less makes it spin on a core.
_BATCHING = {
    f"PREFECT_SERVER_SERVICES_{service}_{setting}": value
    for service in ("TASK_RUN_RECORDER", "EVENT_PERSISTER")
    for setting, value in {"READ_BATCH_SIZE": "100", "BATCH_SIZE": "100", "FLUSH_INTERVAL": "1"}.items()
}


class PrefectServer(WebServer):
    name = "prefect"
    title = "The Prefect server"
    health = "/api/health"

    def prepare(self) -> Launch:
        folder = self.home.folder("prefect")
        if not (folder / "created").exists():
            # A first start that was cut short leaves half a schema, and nothing else.
            for file in folder.glob("prefect.db*"):
                file.unlink()
        foreign = [name for name in os.environ if name.startswith("PREFECT_") and "DATABASE" in name]
        variables = {
            **dict.fromkeys([*foreign, "PREFECT_PROFILE", "PREFECT_API_KEY"]),
            **_BATCHING,
            "PREFECT_HOME": str(folder),
            "PREFECT_SERVER_API_AUTH_STRING": f"{USER}:{password(self.home)}",
            # In memory, a restart would lose the lease and leave its deployment blocked for good.
            "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
            "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
            "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": str((folder / "created").exists()),
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
        return self.launch("cvrflow.infra.services.prefect_app:application", variables)

    def wait_ready(self) -> None:
        super().wait_ready()
        (self.home.folder("prefect") / "created").touch()


def client_variables(home: Home) -> Changes:
    """For a client of the team's server, or of the local one, which must have been started."""
    variables: dict[str, str | None] = {
        "PREFECT_HOME": str(home.folder("prefect")),
        "PREFECT_PROFILE": None,
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
        "PREFECT_LOGGING_LEVEL": "INFO",
        "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
    }
    if team := team_address("prefect"):
        # Prefect logs its address, but not this variable.
        if login := re.match(r"\w+://(.+)@", team):
            variables |= {"PREFECT_API_URL": public(team), "PREFECT_API_AUTH_STRING": unquote(login[1])}
        return variables
    # The password must not travel to a proxy.
    direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    return variables | {
        "PREFECT_API_URL": f"{PrefectServer(home).address}/api",
        "PREFECT_API_AUTH_STRING": f"{USER}:{password(home)}",
        "PREFECT_API_KEY": None,
        "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        "no_proxy": direct,
    }
