"""Environment variables for the length of a block, and addresses fit to be shown."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

Changes = Mapping[str, str | None]  # None unsets

# The variable that points at a team's own server, in place of the local one.
TEAM_VARIABLES = {"prefect": "PREFECT_API_URL", "mongo": "CVRFLOW_MONGO_URI", "mlflow": "MLFLOW_TRACKING_URI"}


def team_address(name: str) -> str | None:
    return os.environ.get(TEAM_VARIABLES[name]) or None


def changed(changes: Changes) -> dict[str, str]:
    """This process's environment with the changes, for a child."""
    return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}


@contextmanager
def environment(changes: Changes) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    _apply(changes)
    try:
        yield
    finally:
        _apply(before)


def _apply(changes: Changes) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def user_cache() -> Path:
    """What every home of this user shares."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cvrflow"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def public(address: str) -> str:
    """An address without its credentials and options.

    >>> public("mongodb://ann:p@ss/w?rd@db:27017/ads?tlsCertificateKeyFilePassword=x")
    'mongodb://db:27017/ads'
    """
    return re.sub(r"^(\w[\w+]*://)?.*@", r"\1", address, flags=re.DOTALL).partition("?")[0]


def reason(error: BaseException, address: str) -> str:
    """The first line of a client's error, which may quote the address's password.

    >>> reason(OSError("no login with s@cret\\nmore"), "postgresql://ann:s%40cret@db/runs")
    'no login with ***'
    """
    text = str(error).strip().partition("\n")[0].replace(address, public(address)) or type(error).__name__
    if login := re.match(r"(?:\w[\w+]*://)?[^:]*:(.+)@", address):
        # A client that splits a badly escaped address may quote a piece of the password.
        for secret in filter(None, (login[1], unquote(login[1]), *re.split(r"[@/?#:]", login[1]))):
            text = text.replace(secret, "***")
    return text.rstrip(".")
