"""Add log files to a dataset: every row once, however the exports overlap, and sales as they appear."""

import shlex
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from hashlib import file_digest
from pathlib import Path

import numpy as np
from msgspec import structs

from cvrflow.components.arrays import Indices
from cvrflow.components.data.building import build_snapshot
from cvrflow.components.data.names import find_column
from cvrflow.components.data.values import texts
from cvrflow.components.errors import InputError
from cvrflow.infra.dsp.recording import Collected
from cvrflow.infra.dsp.settings import Stream
from cvrflow.infra.files.read import located, log_files, read_batches, read_log
from cvrflow.infra.files.source import dataset_name
from cvrflow.infra.mongo.documents import Document, Period, stored_name
from cvrflow.infra.mongo.exports import Export, describe_dataset, read_export, settle_roles
from cvrflow.infra.mongo.store import EventStore, connected, stored_datasets
from cvrflow.infra.progress import bar, log
from cvrflow.infra.settings import Settings

_BATCH = 10_000


def dataset_for(uri: str, settings: Settings) -> str:
    """The dataset that was named, or else the first path's name. Says so if that leaves a like dataset behind."""
    name = dataset_name(settings.paths, settings)
    with connected(uri) as client:
        known = stored_datasets(client, settings.store)
    if not settings.dataset and name not in (other.name for other in known):
        first = next(iter(log_files(settings.paths, [])))
        columns = next(read_batches(first, settings.reading)).schema.names
        for other in known:
            if other.columns and all(find_column(columns, column) for column in (other.target, *other.columns)):
                log.warning(
                    'This starts a new dataset "%s". Its columns match dataset "%s"; to continue that one, '
                    "give --dataset %s.",
                    *(name, other.name, shlex.quote(other.name)),
                )
                break
    return name


def import_logs(uri: str, settings: Settings, dataset: str, paths: Sequence[Path]) -> Collected:
    counts, began, notes = Collected(dataset=dataset), time.monotonic(), list[str]()
    files = log_files(paths, notes)
    for note in notes:
        log.warning("%s", note)
    with connected(uri) as client:
        store = EventStore(client, dataset, settings.store)
        imported = {period.id: period.imported for period in store.periods()}
        for path, partition in files.items():
            name = _content_name(path, partition, settings)
            if (rows := imported.get(name)) is None:
                _import(store, path, partition, name, settings, counts)
            else:
                counts.duplicates += rows
    counts.seconds = round(time.monotonic() - began, 3)
    return counts


def _content_name(path: Path, partition: dict[str, str], settings: Settings) -> str:
    """A scheduled import of a folder need not read the files that it knows."""
    digests = []
    for file in filter(Path.is_file, [path, *([settings.sales] if settings.sales else [])]):
        with file.open("rb") as content:
            digests.append(file_digest(content, "sha256").hexdigest()[:32])
    return " ".join([*digests, *(f"{name}={value}" for name, value in partition.items())])


def _import(
    store: EventStore, path: Path, partition: dict[str, str], name: str, settings: Settings, counts: Collected
) -> None:
    table = read_log([path], settings.reading)
    if not len(table):
        log.warning("%s has no rows.", path)
        return
    with located(table, settings.reading):
        table, schema = settle_roles(table, path, partition, store.description(), settings)
        build_snapshot(table, schema, schema.reading)  # one cell that it refuses would block every later snapshot
        proposal = describe_dataset(store.dataset, table, schema, settings)
        description = store.description() or proposal
        export = read_export(table, schema, description, path)
        if (settled := store.prepare(proposal)) != description:  # another import made the dataset just now
            export = read_export(table, schema, settled, path)
    if settled.id and settled.time:
        _check_ids(store, export, path, settled.id)
    store.add_outcomes(list(export.outcomes))

    before, order, opened = structs.replace(counts), np.argsort(export.time, kind="stable"), store.stamp()
    with bar(f"Importing {path.name}", len(order)) as update:
        # Sales first: should this be killed, no click is stored that lacks its label.
        streams: dict[Stream, Indices] = {"sales": order[export.label[order]], "redirects": order}
        for stream, rows in streams.items():
            for offered, added in _written(store, stream, _documents(export, rows, stream)):
                counts.count(stream, added)
                if stream == "redirects":
                    counts.duplicates += offered - added
                    update(advance=offered)
    start, end, closed = float(export.time.min()), float(export.time.max()), store.stamp()
    period = Period(
        id=name, stream="redirects", start=start, end=end, opened=opened, closed=closed, imported=len(order)
    )
    known_until = float(np.fmax.reduce(export.sale_time, initial=end))
    store.save(structs.replace(period, id=f"{name} sales", stream="sales", end=known_until))
    store.save(period)
    added_now = {"redirects": counts.redirects - before.redirects, "sales": counts.sales - before.sales}
    store.note("import", path=str(path), rows=len(order), **added_now)


def _check_ids(store: EventStore, export: Export, path: Path, column: str) -> None:
    """Exports that each number their rows from 1 would otherwise pass for repeats."""
    rows = np.unique(np.linspace(0, len(export.time) - 1, 1000).astype(np.int64))
    times = dict(zip(export.ids.take(rows).to_pylist(), export.time[rows].tolist(), strict=True))
    stored = store.retrying(lambda: list(store.database.redirects.find({"_id": {"$in": list(times)}}, {"time": 1})))
    others = [found["_id"] for found in stored if abs(found["time"] - times[found["_id"]]) > 60]
    if len(others) > len(stored) / 2:
        raise InputError(
            f'{path}: {column} "{others[0]}" is already stored with another time, so this column does not name a '
            f"click across files. Import them all into a new dataset, with --ignore {column}."
        )


def _documents(export: Export, rows: Indices, stream: Stream) -> Iterator[list[Document]]:
    columns = export.attributes | (export.outcomes if stream == "sales" else {})
    names = [stored_name(name) for name in columns]
    whole = [texts(column.combine_chunks()).fill_null("") for column in columns.values()]
    for start in range(0, len(rows), _BATCH):
        some = rows[start : start + _BATCH]
        cells = [column.take(some).to_numpy(zero_copy_only=False).tolist() for column in whole]
        documents = [
            {"_id": key, "time": at, "fields": dict(zip(names, values, strict=False))}
            for key, at, *values in zip(
                export.ids.take(some).to_pylist(), export.time[some].tolist(), *cells, strict=True
            )
        ]
        if stream == "sales":
            for document, sale_time in zip(documents, export.sale_time[some].tolist(), strict=True):
                document["sale_time"] = None if np.isnan(sale_time) else sale_time
        yield documents


def _written(store: EventStore, stream: Stream, batches: Iterator[list[Document]]) -> Iterator[tuple[int, int]]:
    """For each batch, its size and how much of it was new. MongoDB works on one while the next is made."""
    pending: list[tuple[int, Future[int]]] = []
    with ThreadPoolExecutor(2) as writers:
        for batch in batches:
            pending.append((len(batch), writers.submit(store.add, stream, batch, store.stamp())))
            if len(pending) > 2:
                size, added = pending.pop(0)
                yield size, added.result()
        yield from ((size, added.result()) for size, added in pending)
