"""Whole text columns, worked through piece by piece and once per distinct value, to spare time and memory."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cvrflow.components.arrays import Bools, Codes, Floats, Indices
from cvrflow.components.data.values import levels, not_a_number, try_numbers
from cvrflow.components.errors import InputError

Column: TypeAlias = pa.Array | pa.ChunkedArray
_PIECE = 1 << 18


class CellError(InputError):
    """A cell that cannot be read. Whoever knows the file turns `row` into its line."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"Row {self.row + 1}: {self.problem}"


def pieces(column: Column) -> Iterator[tuple[pa.Array, NDArray[Any]]]:
    """For each run of rows: the levels that occur, perhaps repeated, and each row's position among them."""
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        for start in range(0, len(chunk), _PIECE):
            piece = chunk.slice(start, _PIECE)
            if not pa.types.is_dictionary(piece.type):
                piece = levels(piece).dictionary_encode()
                yield piece.dictionary, piece.indices.to_numpy()
                continue
            indices = piece.indices.cast(pa.int32()).fill_null(len(piece.dictionary)).to_numpy()
            used = np.bincount(indices) > 0
            positions = np.flatnonzero(used)
            distinct = piece.dictionary.take(pa.array(positions, mask=positions == len(piece.dictionary)))
            yield levels(distinct), indices if used.all() else (np.cumsum(used) - 1)[indices]


def may_hold(column: Column, pattern: str) -> bool:
    """A quick look at the raw text, to spare a thorough one where nothing can be found."""
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        text = chunk.dictionary if pa.types.is_dictionary(chunk.type) else chunk
        if text.type != pa.string() or pc.match_substring_regex(text, pattern).true_count:
            return True
    return False


def mapped(column: Column, convert: Callable[[pa.Array], Any], dtype: type) -> NDArray[Any]:
    """`convert`, a function of levels, for every row. A CellError that it raises gets the row's number."""
    result: NDArray[Any] = np.empty(len(column), dtype)
    start = 0
    for distinct, indices in pieces(column):
        try:
            result[start : start + len(indices)] = np.asarray(convert(distinct))[indices]
        except CellError as error:
            raise CellError(start + int(np.argmax(indices == error.row)), error.problem) from None
        start += len(indices)
    return result


def coded(column: Column) -> tuple[pa.Array, Codes]:
    """The sorted levels, and each row's code."""
    codes = np.empty(len(column), np.int32)
    parts, start, offset = [pa.array([], pa.string())], 0, 0
    for distinct, indices in pieces(column):
        codes[start : start + len(indices)] = indices + offset
        parts.append(distinct)
        start, offset = start + len(indices), offset + len(distinct)
    merged = pa.concat_arrays(parts).dictionary_encode()
    order = pc.sort_indices(merged.dictionary).to_numpy()
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    return merged.dictionary.take(order), rank[merged.indices.to_numpy()][codes]


def read_numbers(column: Column, name: str, decimal: str) -> Floats:
    def convert(distinct: pa.Array) -> Floats:
        values, unreadable = try_numbers(distinct, decimal)
        if len(unreadable):
            row = int(unreadable[0])
            raise CellError(row, f'in column "{name}", {not_a_number(distinct[row].as_py(), decimal)}')
        return values

    return mapped(column, convert, float)


def filled(column: Column) -> Bools:
    return mapped(column, lambda distinct: pc.not_equal(distinct, ""), bool)


def hashed(column: Column) -> Indices:
    """A 64-bit hash of each row's level, 0 where it is empty. They take far less memory than a table of texts."""

    def hashes(distinct: pa.Array) -> Indices:
        return np.fromiter(map(hash, distinct.to_numpy(zero_copy_only=False)), np.int64, len(distinct))

    return mapped(column, hashes, np.int64)


def repeats(column: Column) -> int:
    """How many filled cells repeat an earlier one."""
    hashes = hashed(column)
    hashes.sort()
    return int(np.count_nonzero((hashes[1:] == hashes[:-1]) & (hashes[1:] != 0)))


def cell(column: Column, row: int) -> str:
    return str(levels(column.slice(row, 1))[0].as_py())[:80]
