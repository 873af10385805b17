"""JSON Lines files as batches of text. A nested value stays one cell, as JSON."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from cvrflow.components.data.reading import Reading
from cvrflow.components.data.values import cell_texts
from cvrflow.components.errors import InputError
from cvrflow.infra.files.formats import DEEPEST_JSON, check_width, column_names
from cvrflow.infra.files.layout import lines

_BATCH_ROWS = 10_000


def json_batches(path: Path, reading: Reading, notes: list[str]) -> Iterator[pa.RecordBatch]:
    # A key may first occur on the last line, and every batch must have it.
    keys: dict[str, Any] = {}
    for number, line in _filled_lines(path, reading):
        keys |= _object(path, number, line)
        check_width(len(keys), path)
    if not keys:
        raise InputError(f"{path} is empty. A log needs one JSON object on each line, one for each click.")
    names = column_names(list(keys), path)
    objects = (_object(path, number, line) for number, line in _filled_lines(path, reading))
    while rows := list(islice(objects, _BATCH_ROWS)):
        yield pa.record_batch([cell_texts([row.get(key) for row in rows]) for key in keys], names)


def json_line(path: Path, reading: Reading, row: int) -> int:
    return next(islice(_filled_lines(path, reading), row, None))[0]


def _filled_lines(path: Path, reading: Reading) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines(path, reading.encoding), 1) if not line.isspace())


def _object(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        try:
            value = msgspec.json.decode(line)
        except msgspec.DecodeError:
            value = json.loads(line)  # Python's own writer leaves NaN, which strict JSON forbids
            msgspec.json.encode(value)
        too_deep = line.count("{") + line.count("[") > DEEPEST_JSON and _depth(value) > DEEPEST_JSON
    except RecursionError:
        too_deep = True
    except ValueError:
        value, too_deep = None, False
    if too_deep:
        raise InputError(f"{path}, line {number} is nested deeper than the limit of {DEEPEST_JSON}. Flatten it.")
    if not isinstance(value, dict):
        raise InputError(
            f"{path}, line {number} is not a JSON object: {line.strip()[:80]!r}. "
            "JSON Lines holds one whole object on each line."
        )
    return value


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
