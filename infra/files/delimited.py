"""CSV files as batches of text. No row is dropped or shifted: one that does not fit is an error."""

import codecs
import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from cvrflow.components.data.reading import Reading
from cvrflow.components.errors import InputError
from cvrflow.infra.files.formats import LARGEST_ROW, empty_as_null, open_bytes
from cvrflow.infra.files.layout import Layout, Record, find_layout, lines, records

_BATCH_CELLS = 300_000


def csv_batches(path: Path, reading: Reading, notes: list[str]) -> Iterator[pa.RecordBatch]:
    layout = find_layout(path, reading)
    notes += layout.notes
    kept = [name for name in layout.names if name != layout.surplus]
    quotes_checked = False
    for batch in _parse(path, reading, layout):
        if not quotes_checked and any(_spans_lines(column, layout.separator) for column in batch.columns):
            _check_quotes(path, reading, layout)
            quotes_checked = True
        if layout.surplus and _has_text(batch[layout.surplus]).true_count:
            raise InputError(f"{path} has rows with more values than the header has names. Name every column.")
        yield batch.select(kept)


def csv_line(path: Path, reading: Reading, row: int) -> int:
    """The line on which a row of the table ends."""
    return next(islice(_body(path, reading, find_layout(path, reading)), row, None))[0]


def _body(path: Path, reading: Reading, layout: Layout) -> Iterator[Record]:
    rows = records(lines(path, reading.encoding), layout.separator, layout.padded_quotes)
    return (record for record in rows if record[0] > layout.header_line)


def _parse(path: Path, reading: Reading, layout: Layout) -> Iterator[pa.RecordBatch]:
    """Arrow reads as far as the file is regular. Python reads the rest, and knows the line of a fault.

    Arrow gets no Python decoder or callback: its threads can hang on one when the process ends.
    """
    schema = pa.schema([(name, pa.string()) for name in layout.names])
    yield pa.RecordBatch.from_pylist([], schema)
    done = 0
    if codecs.lookup(reading.encoding).name.startswith("utf-8") and not layout.padded_quotes:
        with suppress(pa.ArrowInvalid):
            for batch in map(_without_blank_rows, _arrow_batches(path, layout, schema)):
                done += len(batch)
                yield batch
            return
    body = islice(_body(path, reading, layout), done, None)
    while rows := list(islice(body, _BATCH_CELLS // len(schema))):
        for line, cells in rows:
            if len(cells) != len(schema):
                _check_quotes(path, reading, layout, until=line)
                raise InputError(
                    f"{path}, line {line} has {len(cells)} cells where the table has {len(schema)}: "
                    f'"{layout.separator.join(cells)[:80]}". Mend or remove the line, and quote values that hold '
                    f"{layout.separator!r}; if that is not the separator, give --separator."
                )
        columns = zip(*(cells for _, cells in rows), strict=True)
        yield pa.record_batch([empty_as_null(pa.array(column, pa.string())) for column in columns], schema)


def _arrow_batches(path: Path, layout: Layout, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    # The reader closes the stream, which it may still be reading ahead on when the caller stops early.
    yield from arrow_csv.open_csv(
        open_bytes(path),
        arrow_csv.ReadOptions(
            column_names=layout.names, skip_rows=layout.header_line, block_size=LARGEST_ROW, use_threads=False
        ),
        arrow_csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
        arrow_csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
    )


def _spans_lines(column: pa.Array, separator: str) -> bool:
    text = bytes(column.buffers()[2] or b"")
    return (b"\n" in text or b"\r" in text) and separator.encode() in text


def _check_quotes(path: Path, reading: Reading, layout: Layout, until: int | None = None) -> None:
    """A stray quote swallows the rows below it, and Arrow lets that pass."""
    text = islice(lines(path, reading.encoding), until)
    reader = csv.reader(text, delimiter=layout.separator, skipinitialspace=layout.padded_quotes, strict=True)
    line = 0
    try:
        for _ in reader:
            line = reader.line_num
    except csv.Error:
        raise InputError(
            f"{path}, line {line + 1} opens a quote that is not closed where its cell ends. "
            'Close it, and write a quote inside a quoted value twice ("").'
        ) from None


def _has_text(column: pa.Array) -> pa.Array:
    return pc.invert(pc.utf8_is_space(column)).fill_null(False)


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    keep = pa.repeat(False, len(batch))
    for column in batch.columns:
        keep = pc.or_(keep, _has_text(column))
        if not keep.false_count:
            return batch
    return batch.filter(keep)
