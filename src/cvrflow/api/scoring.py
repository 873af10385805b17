"""Score with the champions: in Python, from a file, or over HTTP."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from cvrflow.components.arrays import Floats
from cvrflow.components.data.columns import CellError
from cvrflow.components.errors import InputError
from cvrflow.components.scoring.inputs import ColumnError, Record
from cvrflow.components.scoring.routing import BASE_RATE, Router
from cvrflow.infra.files.read import frame_table, place, read_batches
from cvrflow.infra.files.write import batch_writer
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings, load_settings
from cvrflow.registry.champions import Registry
from cvrflow.registry.lineup import load_router

if TYPE_CHECKING:
    from pandas import DataFrame

_ADDED = ("probability", "model_version")


@dataclass(frozen=True, eq=False)
class Champions:
    """A dataset's champions as they were when loaded. Threads may share it."""

    dataset: str
    router: Router

    @property
    def versions(self) -> dict[str, int]:
        """By traffic type. Version 0 is the base rate of one that has no champion."""
        return {traffic: route.version for traffic, route in self.router.routes.items()}

    def score(self, frame: "DataFrame") -> Floats:
        """Each row's probability of a sale."""
        if not hasattr(frame, "iloc"):
            raise InputError(f"score takes a pandas DataFrame, not a {type(frame).__name__}. Or use score_one.")
        used = frame.iloc[:, self.router.offered([str(name) for name in frame.columns])]
        # Base rates read no column, and a table without any would not know its length.
        return self.router.table(frame_table(used) if used.shape[1] else pa.table({"": pa.nulls(len(frame))}))[0]

    def score_one(self, click: Record) -> float:
        """The probability of a sale for one mapping of columns to raw values, or one row of a DataFrame."""
        return self.router.record(click if isinstance(click, dict) else dict(click))[0]

    def __repr__(self) -> str:
        return f"Champions(dataset={self.dataset!r}, versions={self.versions})"


class Scored(Struct, frozen=True):
    dataset: str
    rows: int
    versions: dict[str, int]  # by traffic type
    output: str | None


def load(dataset: str | None = None, config: str | Path | None = None, **flags: Any) -> Champions:
    """The champions of a dataset as one scorer. `dataset` is needed only where several have any."""
    return _champions(load_settings(config, dataset=dataset, **flags))


def score(path: str | Path, output: str | Path | None = None, config: str | Path | None = None, **flags: Any) -> Scored:
    """Write a file's rows with their probability and model version, batch by batch; to standard output by default."""
    settings = load_settings(config, **flags)
    champions = _champions(settings)
    rows = base = 0
    # One batch is written while the next is read and scored.
    with batch_writer(Path(output) if output else None) as write, ThreadPoolExecutor(1) as writer:
        written = writer.submit(lambda: None)
        for batch in _scored_batches(Path(path), champions.router, settings):
            written.result()
            written = writer.submit(write, batch)
            rows += len(batch)
            base += int(np.count_nonzero(batch[_ADDED[1]].to_numpy() == BASE_RATE))
        written.result()
    if base:
        lacking = ", ".join(name for name, version in champions.versions.items() if version == BASE_RATE)
        log.warning(f"{base:,} rows got a base rate, as version 0: there is no champion for {lacking}.")
    return Scored(champions.dataset, rows, champions.versions, str(output) if output else None)


def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    config: str | Path | None = None,
    ready: Callable[[dict[str, str]], None] = lambda _: None,
    **flags: Any,
) -> None:
    """Score over HTTP until interrupted, following the registry."""
    from cvrflow.server import running

    running.serve(load_settings(config, **flags), host, port, workers, ready)


def _champions(settings: Settings) -> Champions:
    registry = Registry(settings)
    dataset = registry.only_dataset(settings.dataset)
    return Champions(dataset, load_router(registry, dataset))


def _scored_batches(path: Path, router: Router, settings: Settings) -> Iterator[pa.RecordBatch]:
    done = 0
    notes: list[str] = []
    for batch in read_batches(path, settings.reading, notes):
        try:
            scores = router.table(batch)
        except CellError as error:
            raise InputError(f"{place(path, settings.reading, done + error.row)}: {error.problem}") from None
        except ColumnError as error:
            raise InputError(f"{path}: {error}") from None
        yield pa.record_batch([*batch.columns, *map(pa.array, scores)], [*_kept_names(batch.schema.names), *_ADDED])
        done += len(batch)
    for note in notes:
        log.warning(note)


def _kept_names(names: list[str]) -> list[str]:
    """A file that was scored before keeps its scores.

    >>> _kept_names(["site", "probability"])
    ['site', 'input_probability']
    """

    def kept(name: str) -> str:
        while name in _ADDED or name in names:
            name = f"input_{name}"
        return name

    return [kept(name) if name in _ADDED else name for name in names]
