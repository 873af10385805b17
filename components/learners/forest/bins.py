"""Every column as small integers, so that a split is found from a histogram and never by sorting rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cvrflow.components.arrays import Codes, Floats, Indices, frozen, loop
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import starts_of
from cvrflow.components.model.state import Stored

Binned = NDArray[np.uint16]
NUMBER_BINS = 256


@dataclass(frozen=True, eq=False)
class Bins(Stored):
    offsets: Indices  # where each category's levels start in `of_level`
    of_level: Binned
    edges: tuple[Floats, ...]  # per number: the largest value of each bin but the last

    @classmethod
    def fit(cls, rows: Rows, max_levels: int) -> "Bins":
        """A category's heaviest levels get a bin each, and all others share the next."""
        tables = [np.empty(0, np.uint16)]
        for codes, size in zip(rows.codes.T, rows.sizes, strict=True):
            weight = np.bincount(codes, rows.weight, size)
            rank = np.argsort(np.argsort(-weight, kind="stable"))
            tables.append(np.minimum(rank, min(max_levels, int(np.count_nonzero(weight)))).astype(np.uint16))
        edges = tuple(_edges(values, rows.weight) for values in rows.numbers.T)
        return cls(starts_of(rows.sizes), np.concatenate(tables), edges)

    def __call__(self, codes: Codes, numbers: Floats) -> Binned:
        """[columns, rows], categories first."""
        binned = np.empty((len(self.offsets) + len(self.edges), len(codes)), np.uint16)
        binned[: len(self.offsets)] = self.of_level.take(codes + self.offsets).T
        _search(self._padded_edges, frozen(numbers, float), binned[len(self.offsets) :])
        return binned

    @cached_property
    def _padded_edges(self) -> Floats:
        padded = np.full((len(self.edges), NUMBER_BINS), np.inf)
        for column, edges in enumerate(self.edges):
            padded[column, : len(edges)] = edges
        return padded


@loop
def _search(edges: Floats, numbers: Floats, binned: Binned) -> None:
    """Bisection without branches, which is many times faster than NumPy's on unordered values."""
    for row in range(len(numbers)):
        for column in range(len(edges)):
            below = 0
            for power in range(7, -1, -1):
                below += int(edges[column, np.uint64(below + (1 << power) - 1)] < numbers[row, column]) << power
            binned[column, row] = below


def _edges(values: Floats, weight: Floats) -> Floats:
    """Halfway between neighbouring values: all of them, or those nearest to evenly spaced quantiles."""
    distinct = np.unique(values)
    edges: Floats = distinct[:-1] / 2 + distinct[1:] / 2
    if len(distinct) <= NUMBER_BINS:
        return edges
    # A frequent value needs only one bin, so it counts as no more than a bin's share.
    mass = np.minimum(np.bincount(distinct.searchsorted(values), weight), weight.sum() / NUMBER_BINS).cumsum()
    cuts = mass.searchsorted(np.arange(1, NUMBER_BINS) / NUMBER_BINS * mass[-1])
    return np.unique(edges.take(cuts, mode="clip"))
