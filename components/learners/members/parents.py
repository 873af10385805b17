"""Coarser categories, through which a rare level borrows from the levels that are like it."""

from dataclasses import dataclass

import numpy as np

from cvrflow.components.arrays import Codes, Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import CodeTable
from cvrflow.components.model.state import Stored

_BINS = 32
_NUMBER_RANGES, _INTEGER_RANGES = (2, 4, 8, 16), (4, 16)
_MANY_LEVELS = 16  # from which it matters how common a level is


def _edges(values: Floats, bins: int) -> Floats:
    """The upper ends of bins with equally many values. NaN sorts after the last, and so gets a bin of its own."""
    known = np.sort(values[np.isfinite(values)])
    inner = known[np.arange(1, bins) * len(known) // bins] if len(known) else known
    return np.append(np.unique(inner), np.inf)


@dataclass(frozen=True, eq=False)
class Bins(Stored):
    """Turns numbers into categories of equally many rows. Missing is a level, after the highest."""

    edges: tuple[Floats, ...]

    @classmethod
    def fit(cls, rows: Rows) -> tuple["Bins", Rows]:
        bins = cls(tuple(_edges(values, _BINS) for values in rows.numbers.T))
        sizes = (*rows.sizes, *(len(edges) + 2 for edges in bins.edges))
        return bins, rows.encoded(*bins.transform(rows.codes, rows.numbers), sizes)

    def orders(self) -> list[Floats]:
        """For each number, a value per code that sorts as the bins do."""
        return [np.append(np.arange(len(edges)), [np.nan, np.nan]) for edges in self.edges]

    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]:
        binned = np.empty((len(codes), codes.shape[1] + len(self.edges)), np.int32)
        binned[:, : codes.shape[1]] = codes
        for column, edges in enumerate(self.edges):
            binned[:, codes.shape[1] + column] = edges.searchsorted(numbers[:, column])
        return binned, numbers[:, :0]


@dataclass(frozen=True, eq=False)
class Parents(Stored):
    """Appends categories that group a column's levels: by how common they are, and by ranges of their values."""

    children: Indices
    table: CodeTable

    @classmethod
    def fit(
        cls, rows: Rows, spelled: dict[int, Floats], orders: list[Floats]
    ) -> tuple["Parents", Rows, dict[int, int]]:
        """The last columns are binned numbers, with these `orders`. Also returns where each column's quartiles are."""
        categories = len(rows.sizes) - len(orders)
        values = spelled | dict(enumerate(orders, categories))
        children: list[int] = []
        tables, columns, quartiles = [], [], {}

        # A training row does not count as having seen its own level, so those seen once stand in for new ones.
        def add(child: int, later: Indices, training: Indices) -> None:
            children.append(child)
            tables.append(later)
            columns.append(training.astype(np.int32)[rows.codes[:, child]])

        for child, size in enumerate(rows.sizes):
            counts = np.bincount(rows.codes[:, child], minlength=size)
            if child < categories and size > _MANY_LEVELS:
                for base in (8, 2):
                    add(child, _magnitude(counts + 1, base), _magnitude(counts, base))
            for bins in _INTEGER_RANGES if child < categories else _NUMBER_RANGES:
                if child in values and size > 2 * bins:
                    edges = _edges(values[child][rows.codes[:, child]], bins)
                    ranges = edges.searchsorted(values[child])
                    if bins == 4:
                        quartiles[child] = len(rows.sizes) + len(children)
                    add(child, ranges, np.where(counts > 1, ranges, len(edges)))
        sizes = (*rows.sizes, *(int(table.max()) + 2 for table in tables))
        encoded = rows.encoded(np.column_stack([rows.codes, *columns]), rows.numbers, sizes)
        return cls(np.array(children, np.int64), CodeTable.of(tables)), encoded, quartiles

    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]:
        parents, _ = self.table.transform(codes.take(self.children, axis=1), numbers)
        return np.concatenate([codes, parents], axis=1), numbers


def _magnitude(counts: Indices, base: int) -> Indices:
    return np.array(np.log2(np.maximum(counts, 1)) // np.log2(base), np.int64)
