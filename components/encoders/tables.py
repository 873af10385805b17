"""Fitted encodings. Each is one flat look-up table, so a single row costs a few array operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvrflow.components.arrays import Codes, Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.state import Stored


def starts_of(sizes: Sequence[int]) -> Indices:
    """Where each column's entries begin in a flat table.

    >>> starts_of([3, 2, 4])
    array([0, 3, 5])
    """
    return np.cumsum([0, *sizes], dtype=np.int64)[:-1]


def level_counts(rows: Rows) -> list[Floats]:
    """How many clicks have each level, per column."""
    return [np.bincount(rows.codes[:, c], rows.weight, size).astype(float) for c, size in enumerate(rows.sizes)]


@dataclass(frozen=True, eq=False)
class CodeTable(Stored):
    """Gives every level another code."""

    starts: Indices
    codes: Codes

    @classmethod
    def of(cls, columns: Sequence[NDArray[Any]]) -> "CodeTable":
        return cls(starts_of([len(column) for column in columns]), np.concatenate([[], *columns]).astype(np.int32))

    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]:
        return self.codes.take(codes + self.starts), numbers


@dataclass(frozen=True, eq=False)
class NumberTable(Stored):
    """Replaces every category by numbers, which come before those that pass through."""

    starts: Indices
    values: Floats  # [levels], or [levels, numbers per level]

    @classmethod
    def of(cls, columns: Sequence[Floats]) -> "NumberTable":
        values = np.concatenate(columns) if columns else np.empty(0)
        return cls(starts_of([len(column) for column in columns]), values)

    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]:
        found = self.values.take(codes + self.starts, axis=0)
        found = found.reshape(len(codes), codes.shape[1] * (found.shape[2] if found.ndim == 3 else 1))
        return np.empty((len(codes), 0), np.int32), np.hstack([found, numbers]) if numbers.shape[1] else found

    def applied(self, rows: Rows) -> tuple["NumberTable", Rows]:
        return self, rows.encoded(*self.transform(rows.codes, rows.numbers), sizes=())
