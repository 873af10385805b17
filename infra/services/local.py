"""Start, share and stop a local server."""

import fcntl
import secrets
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Thread
from typing import ClassVar

from cvrflow.components.errors import ServiceError
from cvrflow.infra.home import Home, replacing
from cvrflow.infra.progress import log
from cvrflow.infra.services.environment import Changes, changed
from cvrflow.infra.services.station import Station

USER = "cvrflow"
START_SECONDS = 600


@dataclass(frozen=True)
class Launch:
    address: str
    command: list[str]
    variables: Changes = field(default_factory=dict)  # secrets go here, never into the command
    listener: socket.socket | None = None
    scratch: str | None = None  # a folder to delete afterwards


class LocalServer(ABC):
    name: ClassVar[str]
    title: ClassVar[str]

    def __init__(self, home: Home, port: int = 0) -> None:
        self.home = home
        self.port = port
        self.station = Station(home.path / "services" / self.name)

    @abstractmethod
    def prepare(self) -> Launch: ...

    @abstractmethod
    def answers(self) -> bool: ...

    @property
    def address(self) -> str:
        return str(self.station.read()["address"])

    @property
    def restarts(self) -> int:
        return int(self.station.read().get("restarts", 0))

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Keep the server up for the block, starting it if need be. Waits for neither its start nor its end."""
        self.home.folder("services", self.name)
        with self.station.gate():
            if not self.station.is_kept():
                self._start()
            lease = self.station.hold("users", fcntl.LOCK_SH)
        with lease:
            try:
                yield
            finally:
                fcntl.flock(lease, fcntl.LOCK_UN)  # for forked children too

    def wait_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            if not self.station.is_kept() or time.monotonic() > deadline:
                last = self.station.log.read_text(errors="replace").strip().rpartition("\n")[2][:300]
                raise ServiceError(f"{self.title} did not start. Its log, {self.station.log}, ends with: {last}")
            time.sleep(0.05)

    def wait_stopped(self) -> None:
        """Returns at once if the server is still wanted."""
        with suppress(FileNotFoundError):
            while True:
                with self.station.gate():
                    if not self.station.is_kept():
                        return self.station.stop_orphan()
                    if self.station.is_wanted():
                        return None
                time.sleep(0.02)
        return None

    def _start(self) -> None:
        station = self.station
        station.stop_orphan()
        station.pin.unlink(missing_ok=True)
        launch = self.prepare()
        sockets = [launch.listener.fileno()] if launch.listener else []
        station.write({"address": launch.address, "sockets": sockets, "scratch": launch.scratch, "restarts": 0})
        station.log.write_bytes(b"")
        with station.hold("keeper") as kept, station.log.open("ab") as output:
            keeper = subprocess.Popen(
                [sys.executable, "-m", "cvrflow.infra.services.keeper", *launch.command],
                cwd=station.folder,
                env=changed(launch.variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[kept.fileno(), *sockets],
                start_new_session=True,
            )
        if launch.listener:
            launch.listener.close()
        Thread(target=keeper.wait, daemon=True).start()


class WebServer(LocalServer):
    """An ASGI application on loopback. It is handed a bound socket, so no one can take its port as it starts."""

    health: ClassVar[str]

    def launch(self, factory: str, variables: Changes) -> Launch:
        try:
            listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        except OSError:
            log.info("Port %d is taken, so %s gets another.", self.port, self.title)
            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        options = f"--fd {listener.fileno()} --no-access-log --timeout-graceful-shutdown 3 --timeout-keep-alive 75"
        command = [sys.executable, "-m", "uvicorn", "--factory", factory, *options.split()]
        return Launch(f"http://127.0.0.1:{listener.getsockname()[1]}", command, variables, listener)

    def answers(self) -> bool:
        connection = HTTPConnection(self.address.removeprefix("http://"), timeout=5)
        try:
            connection.request("GET", self.health)
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


def password_file(home: Home) -> Path:
    """Holds the password of both UIs, which is generated at first use."""
    path = home.folder("services") / "password"
    with home.lock("password"):
        if not path.exists():
            with replacing(path) as partial:
                partial.touch(mode=0o600)
                partial.write_text(secrets.token_hex(16) + "\n")
    return path


def password(home: Home) -> str:
    return password_file(home).read_text().strip()
