"""`target`: ordered target statistics, after Prokhorenkova et al. (2018)."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from cvrflow.components.arrays import Bools, Codes, Floats, frozen, kernel
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import NumberTable, starts_of


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    """A level becomes two numbers: the log of its sales over those of average clicks, and the log of its rows.

    A training row's first number comes from earlier rows only, so it never holds the row's own label. A level
    seen once looks in training as a new one does later: 0 and 0.
    """

    smoothing: Annotated[float, Meta(gt=0, le=1e9)] = 1.0  # sales at the average rate that every level starts with

    def fit(self, rows: Rows) -> tuple[NumberTable, Rows]:
        starts = starts_of(rows.sizes)
        positions = rows.codes + starts.astype(np.int32)
        counts = np.log(np.maximum(np.bincount(positions.ravel(), minlength=sum(rows.sizes)), 1))
        earlier, final = _lifts(
            frozen(positions), frozen(rows.label), frozen(rows.weight, float), len(counts), float(self.smoothing)
        )
        table = NumberTable(starts, np.column_stack([np.log(final), counts]))
        own = np.stack([np.log(earlier), counts.take(positions)], axis=2)
        numbers = np.hstack([own.reshape(len(rows), 2 * len(starts)), rows.numbers])
        return table, rows.encoded(np.empty((len(rows), 0), np.int32), numbers, sizes=())


@kernel
def _lifts(positions: Codes, label: Bools, weight: Floats, levels: int, smoothing: float) -> tuple[Floats, Floats]:
    """Sales over expected sales: for each row's levels before that row, and for every level after the last."""
    sales, clicks = np.zeros(levels), np.zeros(levels)
    earlier = np.empty(positions.shape)
    all_sales = all_clicks = rate = 0.0
    for row in range(len(positions)):
        sold = weight[row] * label[row]
        for column in range(positions.shape[1]):
            level = positions[row, column]
            earlier[row, column] = (sales[level] + smoothing) / (clicks[level] * rate + smoothing)
            sales[level] += sold
            clicks[level] += weight[row]
        all_sales += sold
        all_clicks += weight[row]
        rate = all_sales / all_clicks
    return earlier, (sales + smoothing) / (clicks * rate + smoothing)
