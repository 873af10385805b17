"""Fitted members. Scoring them needs none of the libraries that fit them."""

from dataclasses import dataclass, replace

import numpy as np

from cvrflow.components.arrays import Codes, Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import NumberTable
from cvrflow.components.learners.boosted import BoostedTrees
from cvrflow.components.learners.linear import Linear
from cvrflow.components.model.protocols import Encoding
from cvrflow.components.model.state import Stored


@dataclass(frozen=True, eq=False)
class Member(Stored):
    encodings: tuple[Encoding, ...]
    predictor: Linear | BoostedTrees

    def margin(self, codes: Codes, numbers: Floats) -> Floats:
        for encoding in self.encodings:
            codes, numbers = encoding.transform(codes, numbers)
        return self.predictor.margin(codes, numbers)


@dataclass(frozen=True, eq=False)
class Trend(Stored):
    """The numbers' training ranges, and their slopes, which hold for one more width of a range on either side."""

    low: Floats
    high: Floats
    slopes: Floats

    def within(self, numbers: Floats) -> Floats:
        return np.minimum(np.maximum(numbers, self.low), self.high)

    def effect(self, excess: Floats) -> Floats:
        """The log-odds that come of lying so far outside the ranges. A missing number adds none."""
        width = self.high - self.low
        followed = np.minimum(np.maximum(excess, -width), width)
        effect: Floats = (np.where(np.isnan(followed), 0, followed) * self.slopes).sum(axis=1)
        return effect


@dataclass(frozen=True, eq=False)
class AlsoNumbers(Stored):
    """Offers categories of integers as numbers too."""

    columns: Indices
    table: NumberTable

    @classmethod
    def fit(cls, rows: Rows, spelled: dict[int, Floats]) -> tuple["AlsoNumbers", Rows]:
        also = cls(np.array(list(spelled), np.int64), NumberTable.of(list(spelled.values())))
        return also, replace(rows, numbers=also.transform(rows.codes, rows.numbers)[1])

    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]:
        return codes, self.table.transform(codes.take(self.columns, axis=1), numbers)[1]
