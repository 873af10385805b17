"""Missing numbers, for learners that cannot take them."""

from dataclasses import dataclass, replace

import numpy as np

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.state import Stored


@dataclass(frozen=True, eq=False)
class MedianFill(Stored):
    medians: Floats

    @classmethod
    def fit(cls, rows: Rows) -> tuple["MedianFill", Rows]:
        known = (column[~np.isnan(column)] for column in rows.numbers.T)
        fill = cls(np.array([np.median(values) if len(values) else 0.0 for values in known]))
        return fill, replace(rows, numbers=fill.transform(rows.codes, rows.numbers)[1])

    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]:
        return codes, np.where(np.isnan(numbers), self.medians, numbers)
