"""Codes as the columns of 0 and 1 that libraries take."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from cvrflow.components.arrays import Codes, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import starts_of
from cvrflow.components.model.state import Stored


@dataclass(frozen=True, eq=False)
class Indicators(Stored):
    """A feature per level that occurs in training, and then one per number."""

    offsets: Codes  # where each category's levels start in `feature_of`
    feature_of: Codes  # -1 for a level without a feature
    columns: Indices  # per feature: its column, categories first
    levels: Indices  # per feature: its code

    @classmethod
    def fit(cls, rows: Rows, min_weight: float = 0, drop_first: bool = False) -> "Indicators":
        categories, numbers = len(rows.sizes), rows.numbers.shape[1]
        offsets = starts_of(rows.sizes).astype(np.int32)
        weights = (np.bincount(rows.codes[:, column], rows.weight, size) for column, size in enumerate(rows.sizes))
        weight = np.concatenate([np.empty(0), *weights])
        kept = (weight > 0) & (weight >= min_weight)
        kept[offsets] &= not drop_first
        if not kept.any():
            kept[:1] = True  # libraries refuse a matrix without columns
        owners = np.repeat(np.arange(categories), np.array(rows.sizes, int))[kept]
        return cls(
            offsets,
            np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32),
            np.append(owners, categories + np.arange(numbers)),
            np.append(np.flatnonzero(kept) - offsets[owners], np.zeros(numbers, np.int64)),
        )

    def matrix(self, codes: Codes, numbers: NDArray[np.floating]) -> Any:
        """Sparse where there are categories. A number is stored even if 0, or XGBoost would read it as missing."""
        categories, width = len(self.offsets), len(self.columns)
        if not categories:
            return numbers
        values = np.ones((len(codes), categories + numbers.shape[1]), numbers.dtype)
        values[:, categories:] = numbers
        features = np.empty(values.shape, np.int32)
        features[:, :categories] = self.feature_of.take(codes + self.offsets)
        features[:, categories:] = np.arange(width - numbers.shape[1], width)
        present = np.flatnonzero(features >= 0)
        starts = np.append(0, np.cumsum(np.bincount(present // values.shape[1], minlength=len(codes))))
        return csr_matrix((values.take(present), features.take(present), starts), (len(codes), width))
