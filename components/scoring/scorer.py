"""One model, applied to raw values."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.values import level, levels, not_a_number, number, numbers, try_numbers
from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.components.model.model import Model
from cvrflow.components.scoring.inputs import Record, RowError, column_of, values_of

_NOTHING: Record = {}


class ModelScorer:
    """Columns match by name, others are ignored, and a level that training did not see is "new"."""

    def __init__(self, model: Model, reading: Reading | None = None) -> None:
        self.model = model
        self._reading = reading or Reading()
        self._decimal = self._reading.decimal or "."

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """What a caller must send."""
        return self.model.schema.features

    def table(self, table: pa.Table | pa.RecordBatch) -> Floats:
        """Probabilities for Arrow columns of any type."""
        schema = self.model.schema
        columns = {name: column_of(table, name) for name in self.columns}
        if not table.num_rows:
            return np.empty(0)
        codes, measures = self._blank(table.num_rows)
        for index, name in enumerate(schema.categories):
            codes[:, index] = self._array_codes(index, columns[name])
        for index, name in enumerate(schema.numbers):
            measures[:, index] = self._array_numbers(name, columns[name])
        return self._predict(codes, measures)

    def records(self, records: Sequence[Record], shared: Record = _NOTHING) -> Floats:
        """Probabilities for mappings of Python or JSON values. `shared` holds what the records leave out."""
        if not records:
            return np.empty(0)
        schema = self.model.schema
        columns = {name: values_of(records, name, shared) for name in self.columns}
        codes, measures = self._blank(len(records))
        for index, (name, known) in enumerate(zip(schema.categories, self._known, strict=True)):
            values = columns[name]
            codes[:, index] = _code(known, values[0]) if len(values) == 1 else _codes(known, values)
        for index, name in enumerate(schema.numbers):
            found = self._numbers(name, columns[name])
            measures[:, index] = found[0] if len(found) == 1 else found
        return self._predict(codes, measures)

    def example(self) -> dict[str, Any]:
        """A valid record."""
        schema, vocabulary = self.model.schema, self.model.vocabulary
        seen = {
            name: texts[-1].as_py() for name, texts in zip(schema.categories, vocabulary.levels, strict=True) if texts
        }
        return {name: seen.get(name) for name in self.columns}

    def warm(self) -> None:
        """Build the look-ups and load the compiled code now, so that no request waits for them."""
        for rows in (1, 64):
            self.records([self.example()] * rows)

    def _blank(self, rows: int) -> tuple[Codes, Floats]:
        schema = self.model.schema
        return np.empty((rows, len(schema.categories)), np.int32), np.empty((rows, len(schema.numbers)))

    def _predict(self, codes: Codes, measures: Floats) -> Floats:
        probability = self.model.predict(codes, measures)
        # NaN is the only value that differs from itself, and it spreads through a sum.
        total = probability[0] if len(probability) == 1 else probability.sum()
        if total != total:
            raise CvrflowError("The model gave no number for these values. Check them for extreme numbers.")
        return probability

    @cached_property
    def _known(self) -> list[dict[str, int]]:
        return [{text: code for code, text in enumerate(texts.to_pylist())} for texts in self.model.vocabulary.levels]

    def _array_codes(self, index: int, values: pa.Array) -> Codes:
        if pa.types.is_nested(values.type) or pa.types.is_null(values.type):
            return self.model.vocabulary.encode(index, levels(values))
        # Each distinct value is normalised and looked up once.
        distinct = values.dictionary_encode()
        texts = pa.concat_arrays([levels(distinct.dictionary), levels(pa.nulls(1))])
        positions = distinct.indices.cast(pa.int32()).fill_null(len(texts) - 1).to_numpy()
        codes: Codes = self.model.vocabulary.encode(index, texts)[positions]
        return codes

    def _array_numbers(self, name: str, values: pa.Array) -> Floats:
        try:
            return numbers(values, self._decimal)
        except InputError:
            texts = levels(values)
            row = int(try_numbers(texts, self._decimal)[1][0])
            raise RowError(f'In column "{name}", {not_a_number(texts[row].as_py(), self._decimal)}', row) from None

    def _numbers(self, name: str, values: list[Any]) -> list[float]:
        found: list[float] = []
        try:
            found.extend(number(value, self._decimal) for value in values)
        except InputError as error:
            raise RowError(f'In column "{name}", {error}', len(found)) from None
        return found


def _code(known: Mapping[str, int], value: Any) -> int:
    # Text that is already a level, as most is, needs no normalising.
    code = known.get(value) if type(value) is str else None
    return known.get(level(value), len(known)) if code is None else code


def _codes(known: Mapping[str, int], values: list[Any]) -> list[int]:
    return [_code(known, value) for value in values]
