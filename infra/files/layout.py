"""Where a CSV file's table starts, and what separates its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cvrflow.components.data.names import unnamed
from cvrflow.components.data.reading import Reading
from cvrflow.components.errors import InputError
from cvrflow.infra.files.formats import LARGEST_ROW, column_names, open_bytes

_SEPARATORS = ",;\t|"
_HEAD_LINES = 200
Record = tuple[int, list[str]]  # the number of its last line, and its cells


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # one for each cell of a row
    header_line: int
    padded_quotes: bool  # a space stands between separator and quote
    surplus: str | None  # the column that the header has no cell for
    notes: list[str]


def lines(path: Path, encoding: str) -> Iterator[str]:
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as text:
        for number, line in enumerate(iter(lambda: text.readline(LARGEST_ROW + 1), ""), 1):
            if len(line) > LARGEST_ROW:
                raise InputError(f"{path}, line {number} is over the limit of {LARGEST_ROW:,} bytes. Shorten it.")
            yield line


def records(text: Iterable[str], separator: str, padded_quotes: bool = True) -> Iterator[Record]:
    """The rows that hold anything."""
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_ROW))
    reader = csv.reader(text, delimiter=separator, skipinitialspace=padded_quotes and separator != " ")
    return ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))


def find_layout(path: Path, reading: Reading) -> Layout:
    head, size = [], 0
    for line in islice(lines(path, reading.encoding), _HEAD_LINES):
        head.append(line)
        if (size := size + len(line)) > LARGEST_ROW:
            break
    if head and "\0" in head[0]:
        raise InputError(f"{path} is not {reading.encoding} text. If it is UTF-16, give --encoding utf-16.")
    tables = {mark: rows for mark in _separators(reading) if (rows := list(records(head, mark)))}
    if not tables:
        raise InputError(f"{path} is empty. A log needs a row of column names, then a row for each click.")
    separator = max(tables, key=lambda mark: _merit(tables[mark]))
    rows = tables[separator]
    start = _header(rows)
    (header_line, header), body = rows[start], [cells for _, cells in rows[start + 1 :]]
    notes = [f'{path}: the table starts on line {header_line}, below "{rows[0][1][0][:60]}".'] if start else []
    surplus = None
    if body and all(len(cells) == len(header) + 1 for cells in body):
        if not any(cells[-1].strip() for cells in body):
            surplus = unnamed(len(header))
            header = [*header, ""]
        elif len({cells[0] for cells in body if cells[0].strip().isdecimal()}) == len(body) > 1:
            header = ["", *header]
            notes.append(f"{path}: the rows have one more cell than the header, so the first is taken as an index.")
    # Only a quote after padding starts a cell that a strict reader leaves with a leading space and quote.
    padded_quotes = any(re.match(r' +"', cell) for _, cells in records(head, separator, False) for cell in cells)
    return Layout(separator, column_names(header, path), header_line, padded_quotes, surplus, notes)


def _separators(reading: Reading) -> str:
    given = {"\\t": "\t", "tab": "\t"}.get(reading.separator or "", reading.separator)
    if given and (len(given) != 1 or not given.isascii() or given in '"\r\n'):
        raise InputError(f'--separator is "{given}", but must be one ASCII character such as ; or the word tab.')
    return given or _SEPARATORS


def _width(rows: list[Record]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (width > 1, counts[width], width))


def _is_name(cell: str) -> bool:
    return re.match(r"\s*[^\s\d+.-]", cell) is not None


def _filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _merit(rows: list[Record]) -> tuple[bool, int]:
    """The right separator splits most rows alike, and splits the header into names."""
    width = _width(rows)
    even = width > 1 and sum(len(cells) >= width - 1 > 0 and len(cells) > 1 for _, cells in rows) * 2 >= len(rows)
    return even, sum(_is_name(cell) and not set(cell) & set(_SEPARATORS) for cell in rows[_header(rows)][1])


def _header(rows: list[Record]) -> int:
    """Titles, export details and group names above the header fill fewer cells than it does."""
    width = _width(rows)
    fullest = max(_filled(cells) for _, cells in rows if len(cells) == width)
    start = next(index for index, (_, cells) in enumerate(rows) if _filled(cells) * 2 > fullest)
    for index in range(start + 1, min(start + 10, len(rows))):
        cells, below = rows[index][1], {cell for _, cells in rows[index + 1 :] for cell in cells}
        names = [cell for cell in cells if cell.strip()]
        if len(names) > _filled(rows[start][1]) and all(_is_name(cell) and cell not in below for cell in names):
            start = index
        elif len(names) >= fullest:
            break
    return start
