"""The local MongoDB server, on a private socket, and the check of a team's."""

import asyncio
import re
import shutil
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from filelock import FileLock

from cvrflow.components.errors import ServiceError
from cvrflow.infra.progress import log
from cvrflow.infra.services.environment import public, reason, user_cache
from cvrflow.infra.services.local import Launch, LocalServer


class Mongod(LocalServer):
    name = "mongo"
    title = "MongoDB"

    def prepare(self) -> Launch:
        program, scratch = mongod_program(), None
        path = str(self.station.folder / "m.sock")
        # A socket's path has about 100 bytes, and mongod reads it as a list of hosts.
        if not re.fullmatch(r"[\w./-]{1,100}", path, re.ASCII):
            scratch = tempfile.mkdtemp(prefix="cvrflow-", dir="/tmp")
            path = f"{scratch}/m.sock"
        command = [program, "--dbpath", str(self.home.folder("mongo")), "--bind_ip", path, "--nounixsocket"]
        options = "--filePermissions 0600 --wiredTigerCacheSizeGB 0.25 --quiet"
        quiet = ["--setParameter", "diagnosticDataCollectionEnabled=false"]
        return Launch(f"mongodb://{quote(path, safe='')}", [*command, *options.split(), *quiet], scratch=scratch)

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(unquote(self.address.removeprefix("mongodb://"))) == 0


def check_team_mongo(uri: str) -> None:
    import pymongo
    from pymongo.errors import PyMongoError

    patience: dict[str, Any] = {} if "serverselectiontimeoutms" in uri.lower() else {"serverSelectionTimeoutMS": 10_000}
    try:
        with pymongo.MongoClient[dict[str, object]](uri, **patience) as client:
            client.admin.command("ping")
    except (PyMongoError, ValueError, OSError) as error:
        why = reason(error, uri).partition(" (configured timeouts")[0].partition(", full error")[0]
        raise ServiceError(
            f"Cannot use MongoDB at {public(uri)}: {why}. Check CVRFLOW_MONGO_URI, or unset it to use a local server."
        ) from None


def mongod_program() -> str:
    """The mongod on PATH, or else conda-forge's, which is downloaded once per user."""
    if found := shutil.which("mongod"):
        return found
    prefix = user_cache() / "mongodb"
    with FileLock(prefix.with_suffix(".lock")):
        if not (prefix / "complete").exists():
            log.info("Downloading MongoDB from conda-forge into %s. This happens once.", prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                # In a thread, since a notebook's own event loop is already running.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _install(prefix)).result()
            except Exception as error:
                raise ServiceError(
                    f"Could not download MongoDB: {reason(error, 'conda-forge')}. "
                    "Put `mongod` on PATH, or set CVRFLOW_MONGO_URI to a server of your own."
                ) from error
            (prefix / "complete").touch()
    return str(prefix / "bin" / "mongod")


async def _install(prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = prefix.with_name("downloads")
    try:
        gateway = Gateway(cache_dir=downloads)
        records = await solve(
            ["conda-forge"], ["mongodb>=6"], gateway=gateway, virtual_packages=VirtualPackage.detect()
        )
        await install(records, target_prefix=prefix, cache_dir=downloads, show_progress=False)
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
