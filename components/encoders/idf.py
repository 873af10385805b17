"""`idf` and `idfN`: the I and IP_N of Matos et al. (2019)."""

import numpy as np
from msgspec import Struct

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import NumberTable, level_counts
from cvrflow.components.encoders.top import Levels, ranks


class Idf(Struct, frozen=True, forbid_unknown_fields=True):
    """A level becomes ln(rows / its rows), after the rare levels are merged. A new level counts as the rarest."""

    levels: Levels | None = None

    def fit(self, rows: Rows) -> tuple[NumberTable, Rows]:
        return NumberTable.of([self._values(counts) for counts in level_counts(rows)]).applied(rows)

    def _values(self, counts: Floats) -> Floats:
        seen = counts > 0
        rank, _ = ranks(counts, self.levels)
        fitted = np.log(counts.sum() / np.bincount(rank, counts)[rank[seen]])
        values = np.full(len(counts), fitted.max(initial=0.0))
        values[seen] = fitted
        return values
