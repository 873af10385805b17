"""From a row's codes and numbers to its slots in the one table that all fields share."""

from dataclasses import dataclass

import numpy as np

from cvrflow.components.arrays import Codes, Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import starts_of
from cvrflow.components.model.state import Stored


@dataclass(frozen=True, eq=False)
class Fields(Stored):
    """A number's levels are its quantile bins and "missing". A field's rare and new levels share its first slot."""

    columns: Indices  # the column behind each field, categories before numbers
    edges: tuple[Floats, ...]  # per number
    offsets: Indices  # where each field's levels start in `slot_of`
    slot_of: Codes
    starts: Indices  # each field's first slot, and then the number of slots

    @classmethod
    def fit(cls, rows: Rows, columns: Indices, bins: int, min_count: int) -> "Fields":
        edges = tuple(_edges(values[~np.isnan(values)], bins) for values in rows.numbers.T)
        sizes = np.array([*rows.sizes, *(len(cuts) + 2 for cuts in edges)])[columns]
        levels = _levels(rows.codes, rows.numbers, edges)
        slot_of, starts = [], [0]
        for column, size in zip(columns, sizes, strict=True):
            common = np.bincount(levels[:, column], minlength=size) >= min_count
            slot_of.append(starts[-1] + np.cumsum(common) * common)
            starts.append(starts[-1] + 1 + int(common.sum()))
        offsets = starts_of(sizes.tolist())
        return cls(columns, edges, offsets, np.concatenate(slot_of).astype(np.int32), np.array(starts))

    def slots(self, codes: Codes, numbers: Floats) -> Codes:
        return self.slot_of.take(_levels(codes, numbers, self.edges)[:, self.columns] + self.offsets)


def _edges(values: Floats, bins: int) -> Floats:
    distinct = np.unique(values)
    if len(distinct) <= bins:
        return distinct[:-1]
    return np.unique(np.quantile(values, np.arange(1, bins) / bins, method="lower"))


def _levels(codes: Codes, numbers: Floats, edges: tuple[Floats, ...]) -> Codes:
    if not edges:
        return codes
    binned = np.empty(numbers.shape, np.int32)
    for column, cuts in enumerate(edges):
        binned[:, column] = cuts.searchsorted(numbers[:, column]) + 1
    binned[np.isnan(numbers)] = 0
    return np.concatenate([codes, binned], axis=1)
