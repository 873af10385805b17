"""Makes Prefect, in this process, talk to one server and keep quiet, and then puts it back as it was."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cvrflow.components.errors import ServiceError
from cvrflow.infra.home import Home
from cvrflow.infra.progress import log
from cvrflow.infra.services.environment import environment, public, reason
from cvrflow.infra.services.prefect_server import client_variables

_LOGGERS = ("prefect", "prefect._internal", "EventsWorker", "APILogWorker")


def import_prefect() -> None:
    """Import Prefect without its side effects: a new ~/.prefect, and a handler on the root logger."""
    if "prefect.main" in sys.modules:
        return
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    with environment({"PREFECT_HOME": str(Path(__file__).parent), "PREFECT_PROFILE": None}):  # any folder that exists
        import prefect.main  # noqa: F401
    root.handlers, root.level = handlers, level
    _read_environment()


def _read_environment() -> None:
    from prefect import context
    from prefect.settings import Settings

    # The global context, unlike an entered one, also reaches Prefect's background threads.
    profile = context.GLOBAL_SETTINGS_CONTEXT.profile
    context.GLOBAL_SETTINGS_CONTEXT = context.SettingsContext(profile=profile, settings=Settings())


@contextmanager
def pointed(home: Home) -> Iterator[None]:
    import_prefect()
    from prefect import context
    from prefect.logging.handlers import APILogHandler

    with ExitStack() as stack:
        stack.enter_context(environment(client_variables(home)))
        stack.callback(setattr, context, "GLOBAL_SETTINGS_CONTEXT", context.GLOBAL_SETTINGS_CONTEXT)
        _read_environment()
        console = logging.StreamHandler() if log.isEnabledFor(logging.DEBUG) else logging.NullHandler()
        for logger in map(logging.getLogger, _LOGGERS):
            stack.callback(setattr, logger, "handlers", logger.handlers)
            stack.callback(setattr, logger, "propagate", logger.propagate)
            logger.handlers, logger.propagate = [console], False
        # What cvrflow says during a flow run also shows in the UI.
        forward = APILogHandler(logging.INFO)
        if not log.hasHandlers() and logging.lastResort:
            log.addHandler(logging.lastResort)
            stack.callback(log.removeHandler, logging.lastResort)
        log.addHandler(forward)
        stack.callback(log.removeHandler, forward)
        yield


def check_team_prefect(address: str) -> None:
    from prefect import get_client

    try:
        with get_client(sync_client=True) as client:
            client.request("POST", "/flows/count", json={})
    except Exception as error:
        raise ServiceError(
            f"Cannot use Prefect at {public(address)}: {reason(error, address)}. Check PREFECT_API_URL, which ends in "
            "/api, and PREFECT_API_AUTH_STRING or PREFECT_API_KEY; or unset the address to use a local server."
        ) from None
