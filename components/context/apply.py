"""What snapshots and scoring call. Without contexts, every function here does nothing."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from msgspec import structs

from cvrflow.components.arrays import Floats
from cvrflow.components.data.schema import Schema
from cvrflow.components.data.values import levels
from cvrflow.components.errors import InputError
from cvrflow.components.model.protocols import Context


def add_context(contexts: Sequence[Context], table: pa.Table | pa.RecordBatch, time: Floats) -> Any:
    """The table with the derived columns added, for a snapshot and for a batch to score alike.

    `table` holds at least `context_keys(contexts)`, of any type, in any row order. `time` is each row's click time
    as in `Rows.time`; pass the present for a request that states none. Derived categories are levels ("" where
    missing), and derived numbers are float64 (NaN where missing). `with_context` says which are which.
    A column that already has a derived column's name is replaced.
    """
    for name in context_keys(contexts):
        if name not in table.schema.names:
            raise InputError(f'The column "{name}" is missing. The model looks up its context by it.')
    columns = {name: levels(table[name]) for name in context_keys(contexts)}
    for context in contexts:
        for name, column in context.derive(columns, time).items():
            table = (table.drop_columns(name) if name in table.schema.names else table).append_column(name, column)
            columns[name] = column
    return table


def with_context(schema: Schema, contexts: Sequence[Context]) -> Schema:
    """The schema of a snapshot and its models: the log's own features, then the derived ones."""
    numbers = [name for context in contexts for name in context.numbers]
    new = [name for context in contexts for name in context.gives if name not in schema.features]
    return structs.replace(
        schema,
        categories=(*schema.categories, *(name for name in new if name not in numbers)),
        numbers=(*schema.numbers, *(name for name in new if name in numbers)),
    )


def context_keys(contexts: Sequence[Context]) -> tuple[str, ...]:
    """The log's own columns that the contexts read. They need not be features."""
    derived = {name for context in contexts for name in context.gives}
    return tuple(dict.fromkeys(name for context in contexts for name in context.needs if name not in derived))


def raw_inputs(schema: Schema, contexts: Sequence[Context]) -> tuple[str, ...]:
    """What a caller supplies to score a row, besides its time and traffic type: no derived column, every key."""
    derived = {name for context in contexts for name in context.gives}
    return tuple(dict.fromkeys([*(name for name in schema.features if name not in derived), *context_keys(contexts)]))
