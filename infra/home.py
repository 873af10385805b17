"""The folder that holds cvrflow's state, readable by its owner only."""

import getpass
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from filelock import BaseFileLock, FileLock


def safe_name(text: str) -> str:
    """Users' text as a name for a file or a registered model. Different texts get different names.

    >>> safe_name("BEST"), safe_name("../x")
    ('BEST', 'x-d6b96a97')
    """
    if re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", text, re.ASCII):
        return text
    readable = "-".join(re.findall(r"[A-Za-z0-9]+", text))[:40] or "x"
    return f"{readable}-{sha256(text.encode()).hexdigest()[:8]}"


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class Home:
    path: Path

    def folder(self, *parts: str) -> Path:
        """A folder in the home, made if need be."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.stat().st_uid == os.getuid() and not any(self.path.iterdir()):
            self.path.chmod(0o700)
        self.path.joinpath(*parts[:1]).mkdir(mode=0o700, exist_ok=True)  # the home may be a folder with other uses
        folder = self.path.joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def dataset(self, name: str, *parts: str) -> Path:
        return self.folder("datasets", safe_name(name), *parts)

    def lock(self, name: str) -> BaseFileLock:
        """A lock between processes, which the system frees when its holder dies."""
        return FileLock(self.folder("locks") / f"{safe_name(name)}.lock")
