"""Local copies of registered models, named by their content.

They let scoring go without MLflow's artifact store: when it is slow or down, or after the home has moved.
"""

import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cvrflow.components.errors import ServiceError
from cvrflow.infra.home import Home, safe_name
from cvrflow.infra.store.models import state_digest
from cvrflow.registry.entries import Version

# Beside the champion's, so that a rollback needs no download.
_RECENT = 4


@contextmanager
def scratch_folder(home: Home) -> Iterator[Path]:
    """On the copies' file system. Those that killed commands left behind go after a day."""
    parent = home.folder("models", ".scratch")
    for left in parent.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - left.stat().st_mtime > 86_400:
                shutil.rmtree(left)
    with TemporaryDirectory(dir=parent) as scratch:
        yield Path(scratch)


def local_copy(home: Home, version: Version, fetch: Callable[[Path], Path]) -> Path:
    """The folder with this version's saved model, checked against its digest.

    Where there is none, `fetch` puts one into the scratch folder that it is given.
    """
    folder = _folder(home, version.name) / safe_name(version.digest)
    if state_digest(folder) == version.digest:
        return folder
    with scratch_folder(home) as scratch:
        fetched = fetch(scratch)
        if state_digest(fetched) != version.digest:
            raise ServiceError(
                f"The files of {version} are damaged or missing in MLflow. "
                "Go back with `cvrflow rollback`, or train anew with `cvrflow run` and `cvrflow promote`."
            )
        with home.lock("model-copies"):
            if state_digest(folder) != version.digest:
                shutil.rmtree(folder, ignore_errors=True)
                fetched.rename(folder)
    return folder


def forget_old_copies(home: Home, name: str, keep: Collection[str]) -> None:
    with home.lock("model-copies"):
        copies = sorted(_folder(home, name).iterdir(), key=lambda folder: folder.stat().st_mtime)
        for folder in copies[:-_RECENT]:
            if folder.name not in keep:
                shutil.rmtree(folder, ignore_errors=True)


def _folder(home: Home, name: str) -> Path:
    return home.folder("models", *map(safe_name, name.split(".")))
