"""The levels that a model saw in training. Every other level is "new"."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Codes
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.state import Stored


@dataclass(frozen=True, eq=False)
class Vocabulary(Stored):
    levels: tuple[pa.Array, ...]  # sorted text per column; the code after the last means "new"

    @classmethod
    def fit(cls, rows: Rows) -> tuple["Vocabulary", Rows]:
        """Renumber the levels that occur, so that no code depends on rows outside the window."""
        codes = np.empty_like(rows.codes)
        levels = []
        for column, size in enumerate(rows.sizes):
            present = np.zeros(size, bool)
            present[rows.codes[:, column]] = True
            seen = np.flatnonzero(present)
            renumbered = np.empty(size, np.int32)
            renumbered[seen] = np.arange(len(seen))
            codes[:, column] = renumbered[rows.codes[:, column]]
            levels.append(rows.levels[column].take(seen))
        sizes = tuple(len(texts) + 1 for texts in levels)
        return cls(tuple(levels)), replace(rows, codes=codes, sizes=sizes, levels=tuple(levels))

    def encode(self, column: int, texts: pa.Array) -> Codes:
        known = self.levels[column]
        codes: Codes = pc.index_in(texts, value_set=known).fill_null(len(known)).to_numpy()
        return codes

    def translate(self, rows: Rows) -> Codes:
        """Training codes for rows of any snapshot with the same columns."""
        codes = np.empty_like(rows.codes)
        for column, texts in enumerate(rows.levels):
            own = rows.codes[:, column]
            few_levels = len(texts) < len(rows)
            codes[:, column] = self.encode(column, texts)[own] if few_levels else self.encode(column, texts.take(own))
        return codes
