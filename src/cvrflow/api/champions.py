"""Look at the registry, and change its champions by hand. None of this starts a server."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cvrflow.components.errors import ServiceError
from cvrflow.infra.progress import log
from cvrflow.infra.services.environment import team_address
from cvrflow.infra.settings import Settings, load_settings
from cvrflow.registry.champions import Registry
from cvrflow.registry.overview import ModelOverview, overview

if TYPE_CHECKING:
    from cvrflow.registry.by_hand import Move


def models(config: str | Path | None = None, **flags: Any) -> list[ModelOverview]:
    """Every dataset's models, or the named one's, with their versions and history."""
    settings = load_settings(config, **flags)
    return overview(Registry(settings), settings.dataset)


def promote(
    version: int | None = None,
    traffic: str | None = None,
    force: bool = False,
    config: str | Path | None = None,
    **flags: Any,
) -> "Move":
    """Make a version the champion, through the gate, and let automatic promotion go on. `traffic` is a type."""
    from cvrflow.registry import by_hand

    settings = load_settings(config, **flags)
    return _announced(settings, by_hand.promote(settings, traffic, version, force))


def rollback(
    version: int | None = None, traffic: str | None = None, config: str | Path | None = None, **flags: Any
) -> "Move":
    """Go back to an earlier champion, and pause automatic promotion for that traffic type."""
    from cvrflow.registry import by_hand

    settings = load_settings(config, **flags)
    return _announced(settings, by_hand.roll_back(settings, traffic, version))


def _announced(settings: Settings, move: "Move") -> "Move":
    """Tell Prefect, if a server is there. The change stands whether or not that works."""
    from cvrflow.infra.services.prefect_server import PrefectServer
    from cvrflow.infra.services.session import running

    if team_address("prefect") or PrefectServer(settings.state).station.is_kept():
        try:
            with running(settings, "prefect"):
                from cvrflow.flows.promote import announce

                announce(move)
        except ServiceError as error:
            log.warning(f"The change is made, but no event was sent. {error}")
    return move
