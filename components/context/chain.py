"""Contexts in the order in which they apply, each checked against the columns before it."""

from collections.abc import Collection

import pyarrow as pa

from cvrflow.components.arrays import Floats
from cvrflow.components.data.columns import read_numbers
from cvrflow.components.data.names import listed
from cvrflow.components.data.schema import Schema
from cvrflow.components.data.values import levels
from cvrflow.components.errors import InputError
from cvrflow.components.model.protocols import Context


class Chain:
    """The log's columns and those derived so far, each computed only when a later context asks for it."""

    def __init__(self, table: pa.Table, schema: Schema, time: Floats) -> None:
        self.contexts: list[Context] = []
        self._table, self._schema, self._time = table, schema, time
        self._givers: dict[str, Context] = {}

    def add(self, context: Context) -> None:
        for name in context.gives:
            if name in self._givers or name in self._table.column_names:
                raise InputError(f'[context] would add a second column "{name}". Rename the table, history or column.')
            self._givers[name] = context
        self.contexts.append(context)

    def named(self, names: Collection[str], where: str, numbers: bool = False) -> dict[str, pa.Array]:
        """As levels, or with `numbers` as float64 where the log's column is a number."""
        return {name: self._column(name, where, numbers) for name in names}

    def _column(self, name: str, where: str, numbers: bool) -> pa.Array:
        if giver := self._givers.get(name):
            return giver.derive(self.named(giver.needs, where), self._time)[name]
        if name in (self._schema.target, self._schema.sale_time):
            raise InputError(f'[{where}] names "{name}", which is not known at the click. Remove it.')
        if name not in self._table.column_names:
            known = listed([*self._table.column_names, *self._givers], most=60)
            raise InputError(f'[{where}] names "{name}", but the log and the tables above it give only {known}.')
        if numbers and name in self._schema.numbers:
            return pa.array(read_numbers(self._table[name], name, self._schema.decimal))
        return levels(self._table[name])
