"""Finding a model's columns in what a caller sent."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from cvrflow.components.data.columns import CellError, Column
from cvrflow.components.data.names import called, find_column, listed
from cvrflow.components.errors import InputError

Record = Mapping[str, Any]
Table: TypeAlias = pa.Table | pa.RecordBatch


class ColumnError(InputError):
    """A table lacks a column, or has it twice."""


def column_of(table: Table, column: str) -> Column:
    name = find_column(table.column_names, column)
    if name is None:
        raise ColumnError(f'The model needs the column "{column}", but there are only {listed(table.column_names)}.')
    if table.column_names.count(name) > 1:
        raise ColumnError(f'The column "{name}" occurs more than once. Rename or remove all but one.')
    return table.column(name)


def compact(column: Column) -> Column:
    """Text as a dictionary, so that each distinct value is normalised and looked up once."""
    return column.dictionary_encode() if pa.types.is_string(column.type) else column


def values_of(records: Sequence[Record], column: str, shared: Record, required: bool = True) -> list[Any]:
    """Each record's value, else the shared one. One value alone stands for every record.

    >>> values_of([{"Site ID": 1}, {}], "site_id", shared={"site_id": 2})
    [1, 2]
    """
    try:
        return [record[column] for record in records]
    except KeyError:
        pass
    offered = [name for name in set().union(*records) if isinstance(name, str)]
    spellings = sorted(called(offered, [column]), key=lambda name: (name != column, name))
    common = find_column(shared, column)
    fallback = None if common is None else shared[common]
    if not spellings and (common is not None or not required):
        return [fallback]
    values = []
    for row, record in enumerate(records):
        own = next((name for name in spellings if name in record), None)
        if own is None and common is None and required:
            raise CellError(row, f'the column "{column}" is missing. Add it; a value that is not known may be null.')
        values.append(fallback if own is None else record[own])
    return values
