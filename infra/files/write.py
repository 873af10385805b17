"""Record batches out to CSV, Parquet or JSON Lines, as they come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.data.names import is_unnamed
from cvrflow.components.data.values import texts
from cvrflow.components.errors import InputError
from cvrflow.infra.files.formats import compression, format_of, uncompressed
from cvrflow.infra.home import replacing

Write = Callable[[pa.RecordBatch], None]


@contextmanager
def batch_writer(path: Path | None) -> Iterator[Write]:
    """Yields `write(batch)`. The format follows the suffix; without a path, CSV goes to standard output.

    The file appears only once it is whole. Every batch must have the first one's columns.
    """
    if path is None:
        sys.stdout.flush()
        yield _csv_writer(sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    kind = format_of(path)
    if not kind or (kind == "parquet" and compression(path)) or path.is_dir():
        raise InputError(f"Cannot tell what to write to {path}. End its name in .csv, .csv.gz, .parquet or .jsonl.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Make it, or write somewhere else.")
    with replacing(path) as partial, ExitStack() as stack:
        stream = stack.enter_context(partial.open("wb"))
        if compression(path):
            stream = stack.enter_context(_compressed(stream, compression(path)))
        if kind == "parquet":
            yield _parquet_writer(stream, stack)
        elif kind == "jsonl":
            yield _json_writer(stream)
        else:
            yield _csv_writer(stream, "\t" if uncompressed(path).suffix.lower() == ".tsv" else ",")


def _compressed(stream: IO[bytes], codec: str | None) -> Any:
    import gzip

    # Arrow's gzip is fixed at the slowest level.
    return gzip.GzipFile("", "wb", 3, stream, 0) if codec == "gzip" else pa.CompressedOutputStream(stream, codec)


def _parquet_writer(stream: IO[bytes], stack: ExitStack) -> Write:
    import pyarrow.parquet as parquet

    writer = None

    def write(batch: pa.RecordBatch) -> None:
        nonlocal writer
        writer = writer or stack.enter_context(parquet.ParquetWriter(stream, batch.schema))
        writer.write_batch(batch)

    return write


def _json_writer(stream: IO[bytes]) -> Write:
    encoder = msgspec.json.Encoder(enc_hook=str)

    def write(batch: pa.RecordBatch) -> None:
        stream.write(encoder.encode_lines(batch.to_pylist()))

    return write


def _csv_writer(stream: IO[bytes], separator: str) -> Write:
    """Arrow's own CSV writer quotes either all text or none."""
    started = False

    def write_rows(columns: list[pa.Array]) -> None:
        cells = [_quoted(texts(column).fill_null(""), separator) for column in columns]
        cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
        stream.write(_bytes(pc.binary_join_element_wise(*cells, separator)))

    def write(batch: pa.RecordBatch) -> None:
        nonlocal started
        if not started:
            write_rows([pa.array(["" if is_unnamed(name) else name]) for name in batch.schema.names])
            started = True
        if len(batch):
            write_rows(batch.columns)

    return write


def _bytes(text: pa.Array) -> bytes:
    """All the values, end to end."""
    _, offsets, values = text.buffers()
    ends = memoryview(offsets).cast("i")
    return bytes(values[ends[text.offset] : ends[text.offset + len(text)]])


def _quoted(text: pa.Array, separator: str) -> pa.Array:
    everything, special = _bytes(text), f'{separator}"\r\n'
    if not any(mark in everything for mark in special.encode()):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)
