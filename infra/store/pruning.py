"""Deletes the home's old snapshots, reports and caches."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cvrflow.infra.home import Home
from cvrflow.infra.store.snapshots import latest_digest


def old_files(
    home: Home, datasets: Iterable[str], before: float, needed: Collection[tuple[str, str]]
) -> dict[str, list[Path]]:
    """By kind, what was last changed before that time. `needed` holds the (dataset, digest) of snapshots to keep."""

    def old(paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if _changed(path) < before]

    found: dict[str, list[Path]] = {"snapshots": [], "reports": [], "caches": old(home.path.glob("datasets/*/mirror/"))}
    for dataset in datasets:
        folder = home.dataset(dataset)
        kept = {latest_digest(home, dataset), *(digest for name, digest in needed if name == dataset)}
        found["snapshots"] += old(path for path in folder.glob("snapshots/*/") if path.name not in kept)
        reports = old(sorted(folder.glob("reports/*/"))[:-1])  # their names are their times
        found["reports"] += reports
        # Every study adds to the cache of outcomes, so it goes with the old studies, or it would never be old.
        found["caches"] += folder.glob("cache/") if reports else old(folder.glob("cache/"))
    return found


def size(path: Path) -> int:
    return sum(found.st_size for found in _stats(path))


def _changed(path: Path) -> float:
    return max((found.st_mtime for found in _stats(path)), default=0)


def _stats(path: Path) -> Iterator[os.stat_result]:
    for item in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):
            yield item.lstat()
