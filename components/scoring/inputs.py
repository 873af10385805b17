"""Finding a model's columns in what a caller sent."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from cvrflow.components.errors import InputError

Record = Mapping[str, Any]


class RowError(InputError):
    """A fault in one row. Whoever knows where the rows came from says where it is."""

    def __init__(self, problem: str, row: int) -> None:
        super().__init__(problem, row)
        self.problem, self.row = problem, row

    def __str__(self) -> str:
        return self.problem


def find(column: str, offered: Collection[Any]) -> Any:
    """The offered name that means this column, whatever its letter case and outer spaces, or None.

    >>> find("site", ["Device", " Site"])
    ' Site'
    """
    if column in offered:
        return column
    wanted = column.strip().casefold()
    return next((name for name in offered if str(name).strip().casefold() == wanted), None)


def missing(column: str) -> str:
    return f'The column "{column}" is missing. Add it; a value that is not known may be empty or null.'


def column_of(table: pa.Table | pa.RecordBatch, column: str) -> pa.Array:
    name = find(column, table.column_names)
    if name is None:
        raise InputError(missing(column))
    if table.column_names.count(name) > 1:
        raise InputError(f'The column "{name}" occurs more than once. Rename or remove all but one.')
    values = table.column(name)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def values_of(records: Sequence[Record], column: str, shared: Record) -> list[Any]:
    """Each record's value, else the shared one. One value alone stands for every record."""
    try:
        return [record[column] for record in records]
    except KeyError:
        pass
    name, common = find(column, set().union(*records)), find(column, shared)
    if name is None and common is not None:
        return [shared[common]]
    values = []
    for row, record in enumerate(records):
        own = find(column, record)
        if own is None and common is None:
            raise RowError(missing(column), row)
        values.append(shared[common] if own is None else record[own])
    return values
