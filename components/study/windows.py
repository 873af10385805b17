"""Rolling windows: which rows are tested, and what a model may learn from before each."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from cvrflow.components.data.rows import Rows
from cvrflow.components.durations import seconds
from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import generator
from cvrflow.components.study.delays import as_known, known_sales

TRAIN_ROWS = 50_000
TEST_ROWS = 3_000
MOST_NON_SALES = 200_000  # a longer training length keeps a weighted sample of this many
_FEWEST_KNOWN_SALES = 30
_FEWEST_WINDOWS = 5
_SALES_WANTED = 300  # in a stage's bounded spread of windows


class Window(NamedTuple):
    """A range of test rows."""

    start: int
    stop: int

    def training(self, rows: Rows, length: str, seed: int) -> Rows:
        """The rows before the window, with their labels as known at its start."""
        return newest(rows[: self.start], length, rows.time[self.start], seed)

    def test(self, rows: Rows, observed_until: float) -> Rows:
        return as_known(rows[self.start : self.stop], rows, observed_until)


def newest(history: Rows, length: str, as_of: float, seed: int) -> Rows:
    """Training rows: the end of `history`, as it was known at a moment."""
    start = _reach(history, length, as_of)
    if history.schema.sale_time:
        sales = np.flatnonzero(known_sales(history, as_of))
        start = min(start, sales[-_FEWEST_KNOWN_SALES] if len(sales) >= _FEWEST_KNOWN_SALES else 0)
    return as_known(_thinned(history[start:], as_of, seed), history, as_of)


def rolling(rows: int, train_rows: int = TRAIN_ROWS, test_rows: int = TEST_ROWS) -> list[Window]:
    """Paper 1's formula (1), rounded down.

    >>> rolling(59_000 - 1)
    [Window(start=50000, stop=53000), Window(start=53000, stop=56000)]
    """
    return [Window(start, start + test_rows) for start in range(train_rows, rows - test_rows + 1, test_rows)]


def stages(rows: Rows, fewest: int, most: int) -> tuple[list[Window], list[Window]]:
    """The test windows of stage one and of stage two.

    A long stage is sampled by between `fewest` and `most` evenly spread windows, as many as it takes to hold
    enough sales. If the most hold too few, they widen.
    """
    first = max(min(TRAIN_ROWS, int(0.4 * len(rows))), 1)
    middle = (first + len(rows)) // 2
    rows_wanted = ceil(_SALES_WANTED * len(rows) / max(rows.sales, 1))
    return _spread(first, middle, rows_wanted, fewest, most), _spread(middle, len(rows), rows_wanted, fewest, most)


def consecutive(start: int, stop: int, size: int = TEST_ROWS) -> list[Window]:
    return [Window(first, min(first + size, stop)) for first in range(start, stop, size)]


def _spread(start: int, stop: int, rows_wanted: int, fewest: int, most: int) -> list[Window]:
    span = stop - start
    size = max(min(TEST_ROWS, ceil(span / _FEWEST_WINDOWS)), ceil(min(span, rows_wanted) / most), 1)
    count = min(max(ceil(rows_wanted / size), fewest), most)
    if count * size >= span:
        return consecutive(start, stop, size)
    return [Window(int(first), int(first) + size) for first in np.linspace(start, stop - size, count)]


def _reach(history: Rows, length: str, as_of: float) -> int:
    if length == "all":
        return 0
    if length.isdecimal():
        return max(len(history) - int(length), 0)
    if not history.schema.time:
        raise InputError(f"A training length of {length} needs a time column. Name one with --time, or give rows.")
    # From the newest click, not from `as_of`: after a pause in the log there would be nothing to train on.
    return int(np.searchsorted(history.time, min(as_of, history.time[-1]) - seconds(length)))


def _thinned(rows: Rows, as_of: float, seed: int) -> Rows:
    """Every sale, and a weighted sample of the rest."""
    sold = known_sales(rows, as_of)
    share = MOST_NON_SALES / max(int(np.count_nonzero(~sold)), 1)
    if share >= 1:
        return rows
    kept = sold | (generator(seed, "thinning", len(rows)).random(len(rows), np.float32) < share)
    sample = rows[kept]
    return replace(sample, weight=np.where(sold[kept], sample.weight, sample.weight / share))
