"""CSV files as batches of text. No row is dropped or shifted: one that does not fit is an error."""

import codecs
import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from cvrflow.components.data.reading import Reading
from cvrflow.components.errors import InputError
from cvrflow.infra.files.formats import BATCH_ROWS, LARGEST_ROW, open_bytes
from cvrflow.infra.files.layout import Layout, Record, find_layout, lines, records


def csv_batches(path: Path, reading: Reading, notes: list[str]) -> Iterator[pa.RecordBatch]:
    layout = find_layout(path, reading)
    notes += layout.notes
    schema = pa.schema([(name, pa.string()) for name in layout.names])
    kept = [name for name in layout.names if name != layout.surplus]
    yield pa.RecordBatch.from_pylist([], schema).select(kept)
    if next(_body(path, reading, layout), None) is None:
        return
    blank, quotes_checked = 0, False
    for batch in (_parse_padded if layout.padded_quotes else _parse)(path, reading, layout, schema):
        if not quotes_checked and any(_spans_lines(column, layout.separator) for column in batch.columns):
            _check_quotes(path, reading, layout)
            quotes_checked = True
        if layout.surplus and _has_text(batch[layout.surplus]).true_count:
            raise InputError(f"{path} has rows with more values than the header has names. Name every column.")
        whole = _without_blank_rows(batch)
        blank += len(batch) - len(whole)
        yield whole.select(kept)
    if blank:
        notes.append(f"{path}: {blank:,} rows without any value are skipped.")


def csv_line(path: Path, reading: Reading, row: int) -> int:
    """The line on which a row of the table ends."""
    return next(islice(_body(path, reading, find_layout(path, reading)), row, None))[0]


def _body(path: Path, reading: Reading, layout: Layout) -> Iterator[Record]:
    rows = records(lines(path, reading.encoding), layout.separator, layout.padded_quotes)
    return (record for record in rows if record[0] > layout.header_line)


def _parse(path: Path, reading: Reading, layout: Layout, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    def on_uneven(row: arrow_csv.InvalidRow) -> str:
        return "error" if row.text.replace(layout.separator, "").strip() else "skip"

    # Arrow reads UTF-8 itself, with or without a byte-order mark.
    encoding = codecs.lookup(reading.encoding).name.removesuffix("-sig")
    try:
        with open_bytes(path) as stream:
            yield from arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    column_names=layout.names,
                    skip_rows=layout.header_line,
                    encoding=encoding,
                    block_size=LARGEST_ROW,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_uneven
                ),
                arrow_csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
            )
    except pa.ArrowInvalid:
        # Arrow does not know the line, so go over the file again to name it.
        _check_quotes(path, reading, layout)
        for record in _body(path, reading, layout):
            _cells(path, layout, record)
        raise


def _parse_padded(path: Path, reading: Reading, layout: Layout, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Arrow would take a quote after a space as part of the value."""
    body = _body(path, reading, layout)
    while rows := [_cells(path, layout, record) for record in islice(body, BATCH_ROWS)]:
        yield pa.record_batch([[cell or None for cell in column] for column in zip(*rows, strict=True)], schema)


def _cells(path: Path, layout: Layout, record: Record) -> list[str]:
    line, cells = record
    if len(cells) != len(layout.names):
        raise InputError(
            f"{path}, line {line} has {len(cells)} cells where the table has {len(layout.names)}: "
            f'"{layout.separator.join(cells)[:80]}". Mend or remove the line, and quote values that hold '
            f"{layout.separator!r}; if that is not the separator, give --separator."
        )
    return cells


def _spans_lines(column: pa.Array, separator: str) -> bool:
    text = column.buffers()[2].to_pybytes()
    return (b"\n" in text or b"\r" in text) and separator.encode() in text


def _check_quotes(path: Path, reading: Reading, layout: Layout) -> None:
    """A stray quote swallows the rows below it, and Arrow lets that pass."""
    text = lines(path, reading.encoding)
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
