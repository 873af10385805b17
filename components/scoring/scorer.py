"""One model, applied to raw values."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.context.apply import add_context, context_keys, raw_inputs
from cvrflow.components.data.columns import CellError, Column, mapped, read_numbers
from cvrflow.components.data.names import find_column
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.times import parse_times
from cvrflow.components.data.values import level, number
from cvrflow.components.errors import InputError
from cvrflow.components.model.model import Model
from cvrflow.components.scoring.inputs import Record, Table, column_of, compact, values_of

_NOTHING: Record = {}


class ModelScorer:
    """Columns match by name, others are ignored, and a level that training did not see is "new".

    Numbers and dates are read as they were in the training log, unless `reading` says otherwise.
    """

    def __init__(self, model: Model, reading: Reading | None = None) -> None:
        self.model = model
        given, trained = reading or Reading(), model.schema
        self._decimal = given.decimal or trained.decimal
        self._reading = structs.replace(trained.reading, date_order=given.date_order or trained.date_order)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """What a caller must send."""
        return raw_inputs(self.model.schema, self.model.contexts)

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """With contexts, also the click's time. A click that states none happens now."""
        clicked = self.model.schema.time
        return tuple(dict.fromkeys([*self.columns, clicked])) if clicked and self.model.contexts else self.columns

    def table(self, table: Table) -> Floats:
        """Probabilities for Arrow columns of any type."""
        schema = self.model.schema
        columns = {name: column_of(table, name) for name in self.columns}
        if not table.num_rows:
            return np.empty(0)
        if self.model.contexts:
            stated = schema.time and find_column(table.column_names, schema.time)
            columns |= self._context(columns, column_of(table, stated) if stated else pa.nulls(1), table.num_rows)
        codes, numbers = self._blank(table.num_rows)
        for index, name in enumerate(schema.categories):
            codes[:, index] = mapped(compact(columns[name]), partial(self.model.vocabulary.encode, index), np.int32)
        for index, name in enumerate(schema.numbers):
            numbers[:, index] = read_numbers(columns[name], name, self._decimal)
        return self._predict(codes, numbers)

    def records(self, records: Sequence[Record], shared: Record = _NOTHING) -> Floats:
        """Probabilities for mappings of Python or JSON values. `shared` holds what the records leave out."""
        if not records:
            return np.empty(0)
        schema = self.model.schema
        columns = {name: values_of(records, name, shared) for name in self.columns}
        if self.model.contexts:
            keys = {name: _texts(columns[name], len(records)) for name in context_keys(self.model.contexts)}
            times = values_of(records, schema.time, shared, required=False) if schema.time else [None]
            derived = self._context(keys, _texts(times, len(times)), len(records))
            columns |= {name: values.to_pylist() for name, values in derived.items()}
        codes, numbers = self._blank(len(records))
        for index, (name, known) in enumerate(zip(schema.categories, self._known, strict=True)):
            values = columns[name]
            codes[:, index] = _code(known, values[0]) if len(values) == 1 else _codes(known, values)
        for index, name in enumerate(schema.numbers):
            found = self._numbers(name, columns[name])
            numbers[:, index] = found[0] if len(found) == 1 else found
        return self._predict(codes, numbers)

    def example(self) -> dict[str, Any]:
        """A valid record."""
        levels = zip(self.model.schema.categories, self.model.vocabulary.levels, strict=True)
        seen = {name: texts[-1].as_py() for name, texts in levels if len(texts)}
        return {name: seen.get(name) for name in self.columns}

    def warm(self) -> None:
        """Build the look-ups and load the compiled code now, so that no request waits for them."""
        for rows in (1, 64):
            self.records([self.example()] * rows)

    def _context(self, columns: Mapping[str, Column], clicked: Column, rows: int) -> dict[str, pa.Array]:
        schema, contexts = self.model.schema, self.model.contexts
        times = np.full(rows, time.time())
        if schema.time and clicked.null_count < len(clicked):
            stated = parse_times(clicked, self._reading, schema.time_format, schema.time)
            times = np.where(np.isnan(stated), times, stated)
        keys = {name: columns[name] for name in context_keys(contexts)}
        # A table without any column would not know its length.
        found = add_context(contexts, pa.table(keys or {"": pa.nulls(rows)}), times)
        return {name: found[name] for context in contexts for name in context.gives}

    def _blank(self, rows: int) -> tuple[Codes, Floats]:
        schema = self.model.schema
        return np.empty((rows, len(schema.categories)), np.int32), np.empty((rows, len(schema.numbers)))

    def _predict(self, codes: Codes, numbers: Floats) -> Floats:
        probability = self.model.predict(codes, numbers)
        # NaN is the only value that differs from itself, and it spreads through a sum.
        total = probability[0] if len(probability) == 1 else probability.sum()
        if total != total:
            row = int(np.argmax(np.isnan(probability)))
            raise CellError(row, "the model gives no probability for these values. Check them for extreme numbers.")
        return probability

    @cached_property
    def _known(self) -> list[dict[str, int]]:
        return [{text: code for code, text in enumerate(texts.to_pylist())} for texts in self.model.vocabulary.levels]

    def _numbers(self, name: str, values: list[Any]) -> list[float]:
        found: list[float] = []
        try:
            found.extend(number(value, self._decimal) for value in values)
        except InputError as error:
            raise CellError(len(found), f'in column "{name}", {error}') from None
        return found


def _code(known: Mapping[str, int], value: Any) -> int:
    # Text that is already a level, as most is, needs no normalising.
    code = known.get(value) if type(value) is str else None
    return known.get(level(value), len(known)) if code is None else code


def _codes(known: Mapping[str, int], values: list[Any]) -> list[int]:
    found = [known.get(value if type(value) is str else level(value)) for value in values]
    return [_code(known, value) if code is None else code for code, value in zip(found, values, strict=True)]


def _texts(values: list[Any], rows: int) -> pa.Array:
    return pa.array([level(value) or None for value in values] * (rows // len(values)), pa.string())
