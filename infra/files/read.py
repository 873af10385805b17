"""Files, folders and DataFrames as text tables."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote

import msgspec
import pyarrow as pa

from cvrflow.components.data.columns import CellError
from cvrflow.components.data.names import find_column, is_unnamed, listed
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.values import cell_texts, texts
from cvrflow.components.errors import InputError
from cvrflow.infra.files.delimited import csv_batches, csv_line
from cvrflow.infra.files.formats import BATCH_ROWS, check_cells, check_width, column_names, empty_as_null, format_of
from cvrflow.infra.files.json_lines import json_batches, json_line

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "Sequence[Path] | DataFrame"
_GATHERED_BYTES = 64 << 20
_UNREADABLE = {".xlsx": "Save it as CSV", ".xls": "Save it as CSV", ".zip": "Unpack it", ".xz": "Unpack it"}


class Origin(msgspec.Struct):
    """Where a table's rows came from. It travels in the table's metadata."""

    files: list[tuple[str, int]] = []  # each with its number of rows
    notes: list[str] = []


def as_source(given: Any) -> Any:
    """A DataFrame as it is; a path, several or none as a list of paths."""
    if given is None or isinstance(given, str | PathLike):
        given = [given] if given else []
    return [Path(path).expanduser() for path in given] if isinstance(given, Sequence) else given


def read_log(source: Source, reading: Reading, *, compact: bool = False) -> pa.Table:
    """One table of all the files, whose columns are matched by name.

    A `compact` table has 16-bit dictionary indices, so its chunks cannot be combined without a cast.
    """
    if not isinstance(source, Sequence):
        return frame_table(source)
    origin = Origin()
    kind = pa.dictionary(pa.int16() if compact else pa.int32(), pa.string())
    tables: dict[Path, pa.Table] = {}
    names: list[str] = []
    for path, partition in log_files(source, origin.notes).items():
        batches = read_batches(path, reading, origin.notes)
        table = pa.Table.from_batches([_encoded(batch, partition, kind) for batch in _gathered(batches)])
        own = table.column_names
        others = [name for name in names if name not in own]
        renamed = [(name not in names and find_column(others, name)) or name for name in own]
        tables[path] = table.rename_columns(column_names(renamed, path))
        names += [name for name in renamed if name not in names]
        check_width(len(names), path.parent)
        origin.files.append((str(path), len(table)))
    for path, table in tables.items():
        if lacking := [name for name in names if name not in table.column_names and not is_unnamed(name)]:
            origin.notes.append(f"{path} lacks {listed(lacking)}, which other files have; its rows are empty there.")
    whole = pa.concat_tables(tables.values(), promote_options="default")
    return whole.replace_schema_metadata({"origin": msgspec.json.encode(origin)})


def read_batches(path: Path, reading: Reading, notes: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """The cells' own text, null where empty. All batches have the same columns; only a lone one has no rows."""
    _check_readable(path, reading)
    read = {"csv": csv_batches, "jsonl": json_batches, "parquet": _parquet_batches}[format_of(path) or "csv"]
    rows = 0
    try:
        for batch in read(path, reading, [] if notes is None else notes):
            check_cells(batch, path)
            rows += len(batch)
            yield from (batch.slice(start, BATCH_ROWS) for start in range(0, len(batch), BATCH_ROWS))
        if not rows:
            yield batch
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {reading.encoding.removesuffix('-sig')} text ({getattr(error, 'reason', error)}). "
            "Name its encoding with --encoding, such as cp1252, utf-16 or gb18030."
        ) from None
    except (pa.ArrowException, OSError, csv.Error) as error:
        problem = str(error).partition("\n")[0].rstrip(".")[:200]
        raise InputError(f"{path} cannot be read: {problem}. Check that it is whole, and what its name says.") from None


def frame_table(frame: "DataFrame") -> pa.Table:
    """A DataFrame's columns as text. Its index counts only where it has a name or holds times."""
    if not hasattr(frame, "iloc"):
        raise InputError(f"A log is a list of paths or a pandas DataFrame, not a {type(frame).__name__}.")
    columns = [(str(name), values) for name, values in frame.items()]
    for position, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(position)
        if (name is not None or values.dtype.kind == "M") and (name or "time") not in frame.columns:
            columns.append((str(name or "time"), values))
    names = column_names([name for name, _ in columns], "The DataFrame")
    return pa.table([_frame_column(values) for _, values in columns], names)


def log_files(paths: Sequence[Path], notes: list[str]) -> dict[Path, dict[str, str]]:
    """Each file once, a folder's in the order of their names, with the values that folders like day=3 give it."""
    found: dict[Path, dict[str, str]] = {}
    spelled: dict[str, Path] = {}  # as each real file was first named
    for path in map(Path, paths):
        if not path.is_dir():
            found.setdefault(spelled.setdefault(realpath(path), path), {})
            continue
        inside = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        visible = sorted((file for file in inside if not any(part[0] in "._" for part in file.parts)), key=_natural)
        logs = [file for file in visible if format_of(file)]
        if not logs:
            raise InputError(f"The folder {path} holds no .csv, .tsv, .parquet or .jsonl file.")
        if len(logs) < len(visible):
            skipped = listed((str(file) for file in visible if not format_of(file)), most=5)
            notes.append(f"{path}: skipped {skipped}, not being named as CSV, Parquet or JSON Lines.")
        for file in logs:
            pairs = (unquote(part).partition("=") for part in file.parent.parts)
            first = spelled.setdefault(realpath(path / file), path / file)
            found[first] = {name: value for name, _, value in pairs if name and value}
    if not found:
        raise InputError("No log was given. Name a file or a folder.")
    return found


def origin_of(table: pa.Table) -> Origin:
    return msgspec.json.decode((table.schema.metadata or {}).get(b"origin", b"{}"), type=Origin)


@contextmanager
def located(table: pa.Table, reading: Reading) -> Iterator[None]:
    """Give an error about a cell of `read_log`'s table its file and line."""
    files = origin_of(table).files
    del table  # the caller may want its memory back
    try:
        yield
    except CellError as error:
        if not files:
            raise
        raise InputError(f"{place_among(files, reading, error.row)}: {error.problem}") from None


def place_among(files: Sequence[tuple[str, int]], reading: Reading, row: int) -> str:
    """Where a row of `read_log`'s table came from. A DataFrame has no `files`."""
    for name, rows in files:
        if row < rows:
            return place(Path(name), reading, row)
        row -= rows
    return f"row {row + 1}"


def place(path: Path, reading: Reading, row: int) -> str:
    if format_of(path) == "parquet":
        return f"{path}, row {row + 1}"
    return f"{path}, line {(json_line if format_of(path) == 'jsonl' else csv_line)(path, reading, row)}"


def _check_readable(path: Path, reading: Reading) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise InputError(f"{path} is not a plain file. Name a file; save piped input to one first.")
    if remedy := _UNREADABLE.get(path.suffix.lower()):
        raise InputError(f"{path} is not CSV, Parquet or JSON Lines. {remedy} first.")
    try:
        codecs.lookup(reading.encoding)
    except LookupError:
        raise InputError(f'--encoding names "{reading.encoding}", which is unknown. Try cp1252 or utf-16.') from None


def _parquet_batches(path: Path, reading: Reading, notes: list[str]) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as parquet

    with parquet.ParquetFile(path) as file:
        names = column_names(file.schema_arrow.names, path)
        yield pa.record_batch([pa.array([], pa.string())] * len(names), names)
        for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
            yield pa.record_batch([empty_as_null(texts(column)) for column in batch.columns], names)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A wide file comes in batches of few rows, and each would cost a round of calls for every column."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        if held and (rows + len(batch) > BATCH_ROWS or size > _GATHERED_BYTES):
            yield pa.concat_batches(held)
            held, rows, size = [], 0, 0
        held.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
    yield pa.concat_batches(held)


def _encoded(batch: pa.RecordBatch, partition: dict[str, str], kind: pa.DataType) -> pa.RecordBatch:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns |= {name: pa.repeat(value, len(batch)) for name, value in partition.items() if name not in columns}
    return pa.record_batch({name: column.dictionary_encode().cast(kind) for name, column in columns.items()})


def _frame_column(values: Any) -> pa.ChunkedArray:
    try:
        # Left to itself, Arrow would turn a mix of large integers and floats into floats.
        array = cell_texts(values.tolist()) if values.dtype == object else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        array = cell_texts(values.tolist())
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    return pa.chunked_array([empty_as_null(texts(chunk)) for chunk in chunks], pa.string())


def _natural(path: Path) -> list[Any]:
    """day-2 comes before day-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]
