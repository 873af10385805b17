"""Recipes that are clearly behind on the same windows stop early.

Decisions fall at fixed window counts and use no measured time, so any number of workers gives the same result.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from cvrflow.components.arrays import Floats
from cvrflow.components.study.cells import Cell, best_first
from cvrflow.components.study.windows import Window

_FIRST_ROUND = 2
_STANDARD_ERRORS = 2.5
_SALES_TO_JUDGE = 15
# Once this many sales rank the field, only its best quarter goes on: near-ties would otherwise never end.
_SALES_TO_CUT = 40
_SMALLEST_CUT_FIELD = 3


def rounds(windows: Sequence[Window]) -> list[list[Window]]:
    """Each round doubles the windows seen, and spreads them over the stage.

    >>> rounds(range(10))
    [[0, 6], [2, 8], [4, 1, 7, 3], [9, 5]]
    """
    golden_steps = np.arange(len(windows)) * (5**0.5 - 1) / 2 % 1
    order = [windows[rank] for rank in np.argsort(np.argsort(golden_steps))]
    batches, seen = [], 0
    while seen < len(order):
        batches.append(order[seen : max(2 * seen, _FIRST_ROUND)])
        seen += len(batches[-1])
    return batches


def survivors(cells: Sequence[Cell]) -> list[Cell]:
    """Of cells that have all run the same windows, those that may still win."""
    ranked = best_first(cell for cell in cells if not cell.failure)
    leader = _placements(ranked[0]) if ranked else np.empty(0)
    if len(leader) >= _SALES_TO_CUT:
        ranked = ranked[: max(ceil(len(ranked) / 4), _SMALLEST_CUT_FIELD)]
    if len(leader) >= _SALES_TO_JUDGE:
        ranked = [cell for cell in ranked if not _clearly_positive(leader - _placements(cell))]
    return [cell for cell in cells if cell in ranked]


def _placements(cell: Cell) -> Floats:
    return np.frombuffer(b"".join(outcome.sale_placements for outcome in cell.in_order), np.float32).astype(float)


def _clearly_positive(differences: Floats) -> bool:
    return bool(differences.mean() > _STANDARD_ERRORS * differences.std(ddof=1) / np.sqrt(len(differences)))
