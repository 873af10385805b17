"""How often each distinct row is drawn for a tree.

In a bootstrap of many clicks each is drawn Poisson(1) times, so a row that stands for w clicks is drawn
Poisson(w) times. That also holds a meaning for fractional weights.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cvrflow.components.arrays import Bools, Floats, loop

Draws = NDArray[np.uint64]  # the count in the high half; the row, doubled, plus its label in the low half
_MOST = 1e9  # clicks in all, so that counts fit 32 bits
_QUANTILES = 4096
_TABLES = 64
_NONE = np.empty(0, np.int64)


class Bootstrap:
    def __init__(self, weight: Floats, label: Bools, rng: Generator) -> None:
        self._rng = rng
        weight = weight * min(1.0, _MOST / weight.sum())

        # Most rows share a few small weights, whose counts are looked up by quantile. The rest are drawn in full.
        distinct, rows = np.unique(weight, return_counts=True)
        common = np.argsort(-rows, kind="stable")
        common = common[distinct[common] < 500][:_TABLES]
        table_of = np.full(len(distinct), len(common), np.uint8)
        table_of[common] = np.arange(len(common))
        self._table_of = table_of[distinct.searchsorted(weight)]
        self._tables = np.array([*map(_quantiles, distinct[common]), np.zeros(_QUANTILES)], np.uint16)
        self._names = (np.arange(len(label)) << 1 | label).astype(np.uint32)
        others = self._table_of == len(common)
        self._other_weights, self._other_names = weight[others], self._names[others]

    def draw(self, draws: Draws) -> int:
        """Write the rows drawn at least once, and return their number."""
        chances = self._rng.bit_generator.random_raw(len(self._names) // 4 + 1).view(np.uint16)
        others = self._rng.poisson(self._other_weights) if len(self._other_weights) else _NONE
        return _fill(self._tables, self._table_of, chances, self._names, others, self._other_names, draws)


def _quantiles(mean: float) -> NDArray[np.intp]:
    """
    >>> round(float(_quantiles(3.0).mean()), 3)
    3.0
    """
    chances = np.cumprod(np.append(np.exp(-mean), mean / np.arange(1, 2 * mean + 20)))
    ends = np.rint(chances.cumsum() * _QUANTILES).astype(np.intp)
    return np.bincount(ends, minlength=_QUANTILES).cumsum()[:_QUANTILES]


@loop
def _fill(
    tables: NDArray[np.uint16],
    table_of: NDArray[np.uint8],
    chances: NDArray[np.uint16],
    names: NDArray[np.uint32],
    others: NDArray[np.int64],
    other_names: NDArray[np.uint32],
    draws: Draws,
) -> int:
    drawn = 0
    for row in range(len(names)):
        count = np.int64(tables[table_of[row], np.uint64(chances[row] & (_QUANTILES - 1))])
        draws[np.uint64(drawn)] = count << 32 | names[row]
        drawn += int(count > 0)
    for other in range(len(others)):
        draws[np.uint64(drawn)] = others[other] << 32 | other_names[other]
        drawn += int(others[other] > 0)
    return drawn
