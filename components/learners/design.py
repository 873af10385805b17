"""Products with a linear model's design matrix, straight from the codes: the indicators are never built."""

import numpy as np
from numpy.typing import NDArray

from cvrflow.components.arrays import Floats, loop
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import starts_of

Positions = NDArray[np.uint32]  # unsigned, so that Numba does not check for negative indices


class Design:
    """Its columns are every level's indicator, then the standardised numbers, then a constant."""

    def __init__(self, rows: Rows) -> None:
        self.offsets = starts_of(rows.sizes)
        self.levels = sum(rows.sizes)
        self.width = self.levels + rows.numbers.shape[1] + 1
        self._positions = np.ascontiguousarray(rows.codes + self.offsets.astype(np.int32), np.int32).view(np.uint32)

        self._dense = np.ones((self.width - self.levels, len(rows)))
        numbers = self._dense[:-1]
        numbers[:] = rows.numbers.T
        share = rows.weight / rows.weight.sum()
        # The mean of equal numbers can be off by rounding, which standardising would blow up.
        self.centres: Floats = np.clip(numbers @ share, numbers.min(axis=1), numbers.max(axis=1))
        numbers -= self.centres[:, None]
        spread = np.sqrt(np.square(numbers) @ share)
        self.scales: Floats = np.where(spread > 0, spread, 1.0)
        numbers /= self.scales[:, None]

    def times(self, coefficients: Floats) -> Floats:
        """X b"""
        result = coefficients[self.levels :] @ self._dense
        _add_effects(self._positions, coefficients, result)
        return result

    def sums(self, values: Floats) -> Floats:
        """X' v"""
        result = np.zeros(self.width)
        _add_by_level(self._positions, values, result)
        result[self.levels :] = self._dense @ values
        return result

    def gram_diagonal(self, weight: Floats) -> Floats:
        result = self.sums(weight)
        result[self.levels :] = np.square(self._dense) @ weight
        return result

    def gram(self, weight: Floats) -> Floats:
        """The upper triangle of X' W X."""
        result = np.zeros((self.width, self.width))
        _add_by_pair(self._positions, weight, result)
        for column, values in enumerate(self._dense, self.levels):
            result[:, column] = self.sums(values * weight)
        return result


@loop
def _add_effects(positions: Positions, effects: Floats, margins: Floats) -> None:
    for row in range(len(positions)):
        total = 0.0
        for column in range(positions.shape[1]):
            total += effects[positions[row, column]]
        margins[row] += total


@loop
def _add_by_level(positions: Positions, values: Floats, sums: Floats) -> None:
    for row in range(len(positions)):
        value = values[row]
        for column in range(positions.shape[1]):
            sums[positions[row, column]] += value


@loop
def _add_by_pair(positions: Positions, values: Floats, sums: Floats) -> None:
    for row in range(len(positions)):
        value = values[row]
        for second in range(positions.shape[1]):
            level = positions[row, second]
            for first in range(second + 1):
                sums[positions[row, first], level] += value
