"""Clicks as arrays: the only form of data that fitting and backtests see."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from msgspec import structs

from cvrflow.components.arrays import Bools, Codes, Floats, Indices
from cvrflow.components.data.schema import Schema
from cvrflow.components.errors import InputError


@dataclass(frozen=True, eq=False)
class Rows:
    """Clicks in time order.

    `levels[c][code]` is the text behind a code, sorted, with "" for missing. Encoded rows keep `levels` only
    where a code still stands for one text, and then in the encoder's order.
    """

    codes: Codes  # [rows, categories], C order, each below its column's size
    numbers: Floats  # [rows, numbers], C order, NaN where missing
    label: Bools
    weight: Floats  # how many clicks a row stands for; may be fractional
    time: Floats  # seconds since 1970 in UTC, or the position in a log without times
    sale_time: Floats  # NaN without a sale, or where its time is not known
    sizes: tuple[int, ...]
    levels: tuple[pa.Array, ...] = ()
    schema: Schema = field(default_factory=Schema)

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, index: slice | Indices | Bools) -> "Rows":
        return replace(
            self,
            codes=self.codes[index],
            numbers=self.numbers[index],
            label=self.label[index],
            weight=self.weight[index],
            time=self.time[index],
            sale_time=self.sale_time[index],
        )

    @property
    def sales(self) -> int:
        return int(np.count_nonzero(self.label))

    @property
    def rate(self) -> float:
        """The weighted share of sales."""
        total = self.weight.sum()
        return float(self.weight[self.label].sum() / total) if total else 0.0

    @property
    def has_both_classes(self) -> bool:
        return 0 < self.sales < len(self)

    def with_features(self, schema: Schema) -> "Rows":
        """Exactly this schema's features, in its order."""
        own = self.schema
        if (own.categories, own.numbers) == (schema.categories, schema.numbers):
            return self
        if missing := (set(schema.categories) - set(own.categories)) | (set(schema.numbers) - set(own.numbers)):
            raise InputError(
                f"The model needs the features {', '.join(sorted(missing))}, which this log lacks or reads as "
                "another kind. Give --features and --numeric as in training."
            )
        categories = [own.categories.index(name) for name in schema.categories]
        return replace(
            self,
            codes=self.codes.take(np.array(categories, int), axis=1),
            numbers=self.numbers.take(np.array([own.numbers.index(name) for name in schema.numbers], int), axis=1),
            sizes=tuple(self.sizes[column] for column in categories),
            levels=tuple(self.levels[column] for column in categories),
            schema=structs.replace(own, categories=schema.categories, numbers=schema.numbers),
        )

    def encoded(self, codes: Codes, numbers: Floats, sizes: tuple[int, ...]) -> "Rows":
        """The same clicks with other features."""
        return replace(self, codes=codes, numbers=numbers, sizes=sizes, levels=())
