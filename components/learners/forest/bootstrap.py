"""How often each distinct row is drawn for a tree.

In a bootstrap of many clicks each is drawn Poisson(1) times, so a row that stands for w clicks is drawn
Poisson(w) times. That also holds a meaning for fractional weights.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cvrflow.components.arrays import Bools, Floats
from cvrflow.components.learners.compiled import frozen, loop

Draws = NDArray[np.uint64]  # the count in the high half; the row, doubled, plus its label in the low half
_MOST = 1e9  # clicks in all, so that counts fit 32 bits
_QUANTILES = 4096
_TABLES = 64


class Bootstrap:
    def __init__(self, weight: Floats, label: Bools, rng: Generator) -> None:
        self._rng = rng
        weight = weight * min(1.0, _MOST / weight.sum())
        self._label = frozen(label)

        # Most rows share a few small weights, whose counts are looked up by quantile. The rest are drawn in full.
        distinct, inverse, rows = np.unique(weight, return_inverse=True, return_counts=True)
        common = np.argsort(-rows, kind="stable")
        common = common[distinct[common] < 500][:_TABLES]
        table_of = np.full(len(distinct), len(common), np.uint8)
        table_of[common] = np.arange(len(common))
        self._table_of = table_of[inverse]
        self._tables = np.array([_quantiles(mean) for mean in distinct[common]], np.uint16).reshape(-1, _QUANTILES)
        self._other_weights = weight[self._table_of == len(common)]

    def draw(self, draws: Draws) -> int:
        """Write the rows drawn at least once, and return their number."""
        chances = self._rng.bit_generator.random_raw(len(self._label) // 4 + 1).view(np.uint16)
        others = self._rng.poisson(self._other_weights)
        return _fill(self._tables, self._table_of, chances, others, self._label, draws)


def _quantiles(mean: float) -> NDArray[np.intp]:
    """
    >>> round(float(_quantiles(3.0).mean()), 3)
    3.0
    """
    chances = np.cumprod(np.append(np.exp(-mean), mean / np.arange(1, 2 * mean + 20)))
    return chances.cumsum().searchsorted((np.arange(_QUANTILES) + 0.5) / _QUANTILES)


@loop
def _fill(
    tables: NDArray[np.uint16],
    table_of: NDArray[np.uint8],
    chances: NDArray[np.uint16],
    others: NDArray[np.int64],
    label: Bools,
    draws: Draws,
) -> int:
    drawn = other = 0
    for row in range(len(label)):
        if table_of[row] < len(tables):
            count = np.int64(tables[table_of[row], chances[row] & (_QUANTILES - 1)])
        else:
            count = others[other]
            other += 1
        draws[drawn] = count << 32 | row << 1 | label[row]
        drawn += int(count > 0)
    return drawn
