"""The servers that stay up, and the disk that they use."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvrflow.components.durations import seconds
from cvrflow.infra.settings import load_settings

if TYPE_CHECKING:
    from cvrflow.api.pruning import Pruned
    from cvrflow.infra.services.standing import Status


def up(config: str | Path | None = None, *, simulator: bool | None = None, **flags: Any) -> "Status":
    """Start the servers, their UIs and a worker, and register the deployments. They stay until `down`."""
    from cvrflow.infra.services.standing import bring_up

    services = flags.pop("services", {}) | ({"simulator": True} if simulator else {})
    return bring_up(load_settings(config, services=services, **flags))


def down(config: str | Path | None = None, **flags: Any) -> "Status":
    """Stop what `up` started."""
    from cvrflow.infra.services.standing import bring_down

    return bring_down(load_settings(config, **flags))


def status(config: str | Path | None = None, **flags: Any) -> "Status":
    """Which servers are up, and where."""
    from cvrflow.infra.services import standing

    return standing.status(load_settings(config, **flags))


def prune(
    config: str | Path | None = None, *, older_than: str = "30d", dry_run: bool = False, **flags: Any
) -> "Pruned":
    """Delete old runs, snapshots, reports and caches. What a registered model rests on is kept."""
    from cvrflow.api.pruning import prune_home

    return prune_home(load_settings(config, **flags), seconds(older_than), dry_run)
