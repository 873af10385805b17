"""Snapshots on disk: a folder of Parquet files for each, named by its hash."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from cvrflow.components.data.rows import Rows
from cvrflow.components.data.schema import Schema
from cvrflow.components.data.snapshot import Contexts, Facts, Snapshot
from cvrflow.components.errors import InputError
from cvrflow.components.model.state import check_format
from cvrflow.infra.home import Home, replacing, safe_name
from cvrflow.infra.store.models import load_state, save_state

FORMAT = 1
MANIFEST = "snapshot.json"
_LATEST = "latest"
_GROUP_ROWS = 500_000
_PER_ROW = {"label": bool, "weight": float, "time": float, "sale_time": float}


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    dataset: str
    schema: Schema
    traffic: dict[str, int]  # each type's number of rows, in their stored order
    observed_until: float
    has_contexts: bool
    rates_known: bool
    simulated: bool
    notes: tuple[str, ...]
    horizon: float | None
    facts: Facts


@dataclass(frozen=True)
class _Version:
    format: int


def save_snapshot(home: Home, dataset: str, snapshot: Snapshot) -> Path:
    """Store it as the dataset's latest. The manifest is written last, so a folder that has one is whole."""
    folder = home.dataset(dataset, "snapshots", snapshot.digest)
    if not (folder / MANIFEST).exists():
        _write_rows(folder, snapshot)
    if snapshot.contexts:
        save_state(Contexts(snapshot.contexts), folder / "contexts")
    manifest = Manifest(
        format=FORMAT,
        dataset=dataset,
        schema=snapshot.schema,
        traffic={name: len(rows) for name, rows in snapshot.traffic.items()},
        observed_until=float(snapshot.observed_until),
        has_contexts=bool(snapshot.contexts),
        rates_known=snapshot.rates_known,
        simulated=snapshot.simulated,
        notes=snapshot.notes,
        horizon=snapshot.horizon,
        facts=snapshot.facts,
    )
    with replacing(folder / MANIFEST) as partial:
        partial.write_bytes(msgspec.json.encode(manifest))
    with replacing(folder.parent / _LATEST) as partial:
        partial.write_text(snapshot.digest)
    return folder


def load_snapshot(home: Home, dataset: str, digest: str) -> Snapshot:
    folder = _snapshots(home, dataset) / safe_name(digest)
    if not (folder / MANIFEST).exists():
        raise InputError(
            f'Dataset "{dataset}" has no snapshot {digest}; it may have been pruned. Run on the log again.'
        )
    manifest = _manifest(folder)
    try:
        rows = _read_rows(folder, manifest)
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(folder, error) from None
    ends = np.cumsum([0, *manifest.traffic.values()])
    return Snapshot(
        digest=digest,
        schema=manifest.schema,
        traffic={name: rows[ends[index] : ends[index + 1]] for index, name in enumerate(manifest.traffic)},
        observed_until=manifest.observed_until,
        contexts=load_state(folder / "contexts").contexts if manifest.has_contexts else (),
        rates_known=manifest.rates_known,
        simulated=manifest.simulated,
        notes=manifest.notes,
        horizon=manifest.horizon,
        facts=manifest.facts,
    )


def latest_digest(home: Home, dataset: str) -> str | None:
    folder = _latest_folder(_snapshots(home, dataset))
    return folder.name if folder else None


def latest_snapshot(home: Home, dataset: str) -> Snapshot | None:
    digest = latest_digest(home, dataset)
    return load_snapshot(home, dataset, digest) if digest else None


def dataset_schemas(home: Home) -> dict[str, Schema]:
    """The columns of each dataset's latest snapshot, where this release can read it."""
    schemas = {}
    for folder in filter(None, map(_latest_folder, sorted(home.path.glob("datasets/*/snapshots")))):
        with suppress(InputError):
            manifest = _manifest(folder)
            schemas[manifest.dataset] = manifest.schema
    return schemas


def _snapshots(home: Home, dataset: str) -> Path:
    """Unlike `home.dataset`, this makes no folder."""
    return home.path / "datasets" / safe_name(dataset) / "snapshots"


def _latest_folder(snapshots: Path) -> Path | None:
    if not (snapshots / _LATEST).exists():
        return None
    folder = snapshots / safe_name((snapshots / _LATEST).read_text().strip())
    return folder if (folder / MANIFEST).exists() else None


def _manifest(folder: Path) -> Manifest:
    document = (folder / MANIFEST).read_bytes()
    try:
        check_format(f"The snapshot {folder}", msgspec.json.decode(document, type=_Version).format, FORMAT)
        return msgspec.json.decode(document, type=Manifest)
    except msgspec.DecodeError as error:
        raise _damaged(folder, error) from None


def _damaged(folder: Path, error: Exception) -> InputError:
    return InputError(f"The snapshot {folder} is damaged ({error}). Delete that folder and run on the log again.")


def _write_rows(folder: Path, snapshot: Snapshot) -> None:
    levels = next((rows.levels for rows in snapshot.traffic.values()), ())
    with replacing(folder / "levels.parquet") as partial:
        column = np.repeat(np.arange(len(levels), dtype=np.int32), [len(texts) for texts in levels])
        table = pa.table({"category": column, "level": pa.chunked_array(levels, pa.string())})
        parquet.write_table(table, partial, compression="zstd", write_page_checksum=True)
    fields = [(name, pa.from_numpy_dtype(kind)) for name, kind in _PER_ROW.items()]
    fields += [(f"code:{name}", pa.int32()) for name in snapshot.schema.categories]
    fields += [(f"number:{name}", pa.float64()) for name in snapshot.schema.numbers]
    schema = pa.schema(fields, {"cvrflow.format": str(FORMAT)})
    with (
        replacing(folder / "rows.parquet") as partial,
        parquet.ParquetWriter(partial, schema, write_statistics=False, write_page_checksum=True) as writer,
    ):
        for rows in snapshot.traffic.values():
            for start in range(0, len(rows), _GROUP_ROWS):
                part = rows[start : start + _GROUP_ROWS]
                columns = [*(getattr(part, name) for name in _PER_ROW), *part.codes.T, *part.numbers.T]
                writer.write_batch(pa.record_batch(columns, schema))


def _read_rows(folder: Path, manifest: Manifest) -> Rows:
    schema, count = manifest.schema, sum(manifest.traffic.values())
    with parquet.ParquetFile(folder / "levels.parquet", page_checksum_verification=True) as file:
        table = file.read()
    sizes = tuple(np.bincount(table["category"].to_numpy(), minlength=len(schema.categories)).tolist())
    texts = table["level"].combine_chunks()
    levels = tuple(
        pa.concat_arrays([texts[end - size : end]]) for size, end in zip(sizes, np.cumsum(sizes), strict=True)
    )
    codes, numbers = np.empty((count, len(sizes)), np.int32), np.empty((count, len(schema.numbers)))
    label, weight, time, sale_time = (np.empty(count, kind) for kind in _PER_ROW.values())
    start = 0
    with parquet.ParquetFile(folder / "rows.parquet", page_checksum_verification=True) as file:
        for batch in file.iter_batches(use_threads=False):
            targets = [label, weight, time, sale_time, *codes.T, *numbers.T]
            for target, column in zip(targets, batch.columns, strict=True):
                target[start : start + len(batch)] = np.asarray(column)
            start += len(batch)
    if start != count:
        raise ValueError(f"it has {start:,} of its {count:,} rows")
    return Rows(codes, numbers, label, weight, time, sale_time, sizes, levels, schema)
