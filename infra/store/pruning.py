"""Deletes the home's old snapshots, reports and caches."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from cvrflow.infra.home import Home, safe_name
from cvrflow.infra.store.snapshots import latest_digest


def old_files(home: Home, before: float, needed: Collection[tuple[str, str]]) -> dict[str, list[Path]]:
    """By kind, what was last changed before that time. `needed` holds the (dataset, digest) of snapshots to keep."""
    kept = {(safe_name(dataset), digest) for dataset, digest in needed}
    found: dict[str, list[Path]] = {"snapshots": [], "reports": [], "caches": []}
    for dataset in home.path.glob("datasets/*/"):
        kept.add((dataset.name, latest_digest(home, dataset.name) or ""))
        found["snapshots"] += [path for path in dataset.glob("snapshots/*/") if (dataset.name, path.name) not in kept]
        found["reports"] += sorted(dataset.glob("reports/*"), key=_changed)[:-1]
        found["caches"] += dataset.glob("cache/")
    return {kind: [path for path in paths if _changed(path) < before] for kind, paths in found.items()}


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def size(path: Path) -> int:
    return sum(found.st_size for found in _stats(path))


def _changed(path: Path) -> float:
    return max((found.st_mtime for found in _stats(path)), default=0)


def _stats(path: Path) -> Iterator[os.stat_result]:
    for item in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):
            yield item.lstat()
