"""One local server's folder in the home, and what its locks say about that server.

Every command that needs the server holds a shared lock on `users`, and the server's keeper holds `keeper`.
The system frees both when their holder dies, so neither can go stale. Joining and stopping pass through `gate`.
"""

import fcntl
import json
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

STOP_SECONDS = 30


@dataclass(frozen=True)
class Station:
    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / "log.txt"

    @property
    def pin(self) -> Path:
        """Exists while the server is to stay up with no command using it."""
        return self.folder / "pinned"

    def hold(self, lock: str, mode: int = fcntl.LOCK_EX) -> IO[bytes]:
        """Take a lock, which lasts until the returned file is closed."""
        return hold(self.folder / f"{lock}.lock", mode)

    @contextmanager
    def gate(self) -> Iterator[None]:
        with self.hold("gate"):
            yield

    def is_kept(self) -> bool:
        return is_held(self.folder / "keeper.lock", fcntl.LOCK_SH)

    def is_wanted(self) -> bool:
        return self.pin.exists() or is_held(self.folder / "users.lock", fcntl.LOCK_EX)

    def read(self) -> dict[str, Any]:
        """The address, and once the server has a process: its pid, birth and number of restarts."""
        try:
            return dict(json.loads((self.folder / "state.json").read_text()))
        except (FileNotFoundError, ValueError):
            return {}

    def write(self, state: dict[str, Any]) -> None:
        partial = self.folder / "state.partial"
        partial.write_text(json.dumps(state))
        partial.replace(self.folder / "state.json")

    def stop_orphan(self) -> None:
        """Stop a server that has outlived its keeper."""
        state = self.read()
        with suppress(KeyError, psutil.Error, OSError):
            process = psutil.Process(state["pid"])
            # The number may have gone to another process, and a copied home names the original's servers.
            if process.create_time() == state["birth"] and self.folder.samefile(process.cwd()):
                stop(process.pid)


def hold(path: Path, mode: int) -> IO[bytes]:
    file = path.open("ab")
    try:
        fcntl.flock(file, mode)
    except BaseException:
        file.close()
        raise
    return file


def is_held(path: Path, against: int) -> bool:
    try:
        hold(path, against | fcntl.LOCK_NB).close()
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def stop(pid: int) -> None:
    """Ask the leader of a process group and its descendants to end, then end whatever is left."""
    family = []
    with suppress(psutil.Error):
        leader = psutil.Process(pid)
        family = leader.children(recursive=True)
        for process in (leader, *family):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        leader.wait(STOP_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
