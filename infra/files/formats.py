"""Which format a file's name promises, and the limits that hold for all of them."""

from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.data.names import listed, unnamed
from cvrflow.components.errors import InputError

MOST_COLUMNS = 2_000
LARGEST_CELL = 1 << 20  # bytes
LARGEST_ROW = 2 << 20
DEEPEST_JSON = 32
BATCH_ROWS = 30_000  # few enough for 16-bit dictionary indices

Format = Literal["csv", "parquet", "jsonl"]
_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def compression(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


def uncompressed(path: Path) -> Path:
    return path.with_suffix("") if compression(path) else path


def format_of(path: Path) -> Format | None:
    """
    >>> format_of(Path("clicks.CSV.gz")), format_of(Path("notes.txt"))
    ('csv', None)
    """
    return _FORMATS.get(uncompressed(path).suffix.lower())


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression=compression(path), buffer_size=1 << 16)


def column_names(header: list[str], source: object) -> list[str]:
    check_width(len(header), source)
    names = [name.strip() or unnamed(position) for position, name in enumerate(header)]
    if len(set(names)) < len(names):
        repeated = listed({name: None for name in names if names.count(name) > 1})
        raise InputError(f"{source} has several columns called {repeated}. Rename or remove all but one.")
    return names


def empty_as_null(text: pa.Array) -> pa.Array:
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if empty.true_count else text


def check_width(columns: int, source: object) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Export fewer.")


def check_cells(batch: pa.RecordBatch, source: object) -> None:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.nbytes > LARGEST_CELL and (size := pc.max(pc.binary_length(column)).as_py() or 0) > LARGEST_CELL:
            raise InputError(
                f'{source}: a cell in column "{name}" has {size:,} bytes, and the limit is {LARGEST_CELL:,}. '
                "Shorten it, or export the log without that column."
            )
