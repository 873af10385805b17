"""`onehot` and `topN`: the C and CP_N of Matos et al. (2019)."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pyarrow as pa
from msgspec import Meta, Struct

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import CodeTable, level_counts

Levels = Annotated[int, Meta(ge=1)]


def ranks(counts: Floats, keep: int | None) -> tuple[Indices, int]:
    """Each level's rank by descending count, and the one code after them that all other levels share.

    >>> ranks(np.array([5.0, 9.0, 5.0, 0.0]), keep=2)
    (array([1, 0, 2, 2]), 2)
    """
    other = min(int(np.count_nonzero(counts)), keep or len(counts))
    rank = np.full(len(counts), other)
    rank[np.argsort(-counts, kind="stable")[:other]] = np.arange(other)
    return rank, other


class Top(Struct, frozen=True, forbid_unknown_fields=True):
    """Keeps each column's most frequent levels, or all of them. The last code is "other" or "new"."""

    levels: Levels | None = None

    def fit(self, rows: Rows) -> tuple[CodeTable, Rows]:
        ranked = [ranks(counts, self.levels) for counts in level_counts(rows)]
        table = CodeTable.of([rank for rank, _ in ranked])
        sizes = tuple(other + 1 for _, other in ranked)
        encoded = rows.encoded(*table.transform(rows.codes, rows.numbers), sizes)
        # The kept levels' text goes along, so that a later step can read integers as numbers.
        kept = (np.argsort(rank, kind="stable")[:other] for rank, other in ranked)
        return table, replace(encoded, levels=tuple(map(pa.Array.take, rows.levels, kept)))
