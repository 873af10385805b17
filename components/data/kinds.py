"""What a column holds, judged by its text: times, decimals, ids, or the answer itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Bools, Floats
from cvrflow.components.data.columns import CellError, Column, filled, may_hold, pieces, read_numbers, repeats
from cvrflow.components.data.times import are_plausible, resolution, settle_time_format, try_times
from cvrflow.components.data.values import has_no_value, levels, try_numbers
from cvrflow.components.errors import InputError

_SAMPLE = 50_000  # rows of each class
_SEVERAL = 5
_NEARLY = 0.95
_FEWEST_UNIQUE = 30  # in a shorter log, any column may be unique by chance
_PLACEHOLDER = (  # 0, -1, and the first or last date of a database or a programming language
    r"^(0|-1|(0000-00-00|(0001|1900|1970)-01-01|1899-12-30|9999-12-31|0?1[/.]0?1[/.](0001|1900|1970))"
    r"([ T](0?0:00(:00)?|23:59:59)(\.\d+)? ?(Z|UTC|\+00(:?00)?)?)?)$"
)
_CLOCK = r"(?i)^\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z)?$"
_STAMP = r"^.{0,30}\d.{0,12}[ T]\d\d?:\d\d(\D.{0,50})?$"  # a time of day after a date, however that is spelled
_YEAR = r"(19|20)\d\d|\d[-/.]\d\d?[-/.]\d"
_VERSION = r"^\d\.\d+\.\d\d$|^\d+\.\d\.\d\d$"  # 4.1.12 is no date
_EITHER_MARK = r"^[-+−]?[1-9]\d?\d?,\d\d\d$"
_PLAIN_POINT = r"^[-+]?(\d+\.(\d\d?|\d{4,})|0\.\d+)$"
_GROUPED_INTEGER = r"^-?[1-9]\d?\d?([.,'\pZ]\d\d\d)+$"
_AMOUNT = r"^\D{0,8}\d[\d,]*[.,]\d+\D{0,8}$"
_POINTED_THOUSANDS = r"^[-+−]?[1-9]\d?\d?\.\d\d\d$"


def spread(label: Bools) -> tuple[Bools, Floats]:
    """An even sample of each class, and how many rows each sampled one stands for."""
    chosen = np.zeros(len(label), bool)
    steps = []
    for outcome in (False, True):
        rows = np.flatnonzero(label == outcome)
        steps.append(len(rows) // _SAMPLE + 1)
        chosen[rows[:: steps[-1]]] = True
    return chosen, np.array(steps, float)[label[chosen].astype(int)]


def is_placeholder(text: pa.Array) -> Bools:
    """What exports write where nothing happened."""
    return np.asarray(pc.or_(has_no_value(text), pc.match_substring_regex(text, _PLACEHOLDER)))


@dataclass(frozen=True, eq=False)
class Sampled:
    """A column, with a sample of it that holds enough sales to judge by."""

    column: pa.ChunkedArray
    chosen: Bools
    label: Bools  # of the sample
    weight: Floats

    @cached_property
    def _coded(self) -> pa.DictionaryArray:
        return levels(self.column.filter(self.chosen).cast(pa.string())).dictionary_encode()

    @cached_property
    def _present(self) -> Bools:
        present: Bools = ~is_placeholder(self._coded.dictionary)[self._coded.indices.to_numpy()]
        return present

    @cached_property
    def _examples(self) -> pa.Array:
        distinct = self._coded.dictionary.filter(~is_placeholder(self._coded.dictionary))
        return distinct.take(np.arange(0, len(distinct), len(distinct) // 500 + 1))

    def spoiled_number(self, decimal: str) -> str | None:
        return spoiled_number(self._coded.dictionary, decimal)

    @property
    def is_empty(self) -> bool:
        return self._coded.dictionary.to_pylist() == [""] and not filled(self.column).any()

    @property
    def present_share(self) -> float:
        """Among rows without a sale."""
        return float(self._present[~self.label].mean()) if not self.label.all() else 1.0

    @cached_property
    def has_dates(self) -> bool:
        """Also in a spelling that cannot be read, which must be reported rather than passed over."""
        stamped = pc.and_(*(pc.match_substring_regex(self._examples, pattern) for pattern in (_STAMP, _YEAR)))
        dated = ~np.isnan(try_times(self._examples, None, None)) | np.asarray(stamped)
        versions = pc.match_substring_regex(self._examples, _VERSION).true_count
        return bool(len(dated) and dated.mean() > 0.6 and not versions)

    @property
    def has_numeric_times(self) -> bool:
        time_format = settle_time_format(self._examples)
        return bool(time_format) and are_plausible(try_times(self._examples, None, time_format), 0.9)

    @property
    def has_whole_days(self) -> bool:
        times = try_times(self._examples, None, settle_time_format(self._examples))
        return not np.isnan(times).all() and resolution(times) > 3600

    @property
    def has_times_of_day(self) -> bool:
        return len(_matching(self._examples, _CLOCK)) > 0.9 * len(self._examples)

    @property
    def is_for_sales_only(self) -> bool:
        return bool(self._present.any()) and self._sale_share(self._present) >= 0.9

    @property
    def is_nearly_unique(self) -> bool:
        if len(self.column) < _FEWEST_UNIQUE or len(self._coded.dictionary) < _NEARLY * len(self.label):
            return False
        return self.chosen.all().item() or repeats(self.column) <= (1 - _NEARLY) * len(self.column)

    @property
    def gives_label_away(self) -> bool:
        """Only sales depart from one usual value, or the levels sort nearly all rows into sales and others."""
        if self.label.all() or not self.label.any():
            return False
        codes = np.where(self._present, self._coded.indices.to_numpy() + 1, 0)
        unusual = codes != np.bincount(codes[~self.label]).argmax()
        if self._marks_sales(unusual, recall=0.1):
            return True
        # Each row is judged by the other rows of its level, or every id would look like a leak.
        sales = np.bincount(codes, self.weight * self.label)[codes] - self.weight * self.label
        others = np.bincount(codes, self.weight)[codes] - self.weight
        return self._marks_sales(sales > others / 2, recall=_NEARLY)

    def _sale_share(self, rows: Bools) -> float:
        return float(np.average(self.label[rows], weights=self.weight[rows]))

    def _marks_sales(self, marked: Bools, recall: float) -> bool:
        found, rate = np.count_nonzero(marked & self.label), np.average(self.label, weights=self.weight)
        if found < max(2, recall * np.count_nonzero(self.label)) or rate**found > 1e-4:
            return False
        return bool(1 - self._sale_share(marked) <= (1 - _NEARLY) * (1 - rate))


def holds_decimals(column: Column, decimal: str) -> bool:
    """Whether all values are numbers, and not all whole ones, which are more often ids than amounts."""
    fractions = False
    for distinct, _ in pieces(column) if may_hold(column, r"[.,]|[eE]-") else ():
        if len(try_numbers(distinct[:20], decimal)[1]):
            return False
        if pc.match_substring_regex(distinct, r"^\d*$").false_count:
            values, unreadable = try_numbers(distinct, decimal)
            if len(unreadable):
                return False
            fractions = fractions or bool((values % 1 > 0).any())
    return fractions


def settle_decimal(columns: dict[str, Column]) -> Literal[".", ","]:
    """The log's decimal mark, judged by its columns of numbers."""
    if not any(may_hold(column, ",") for column in columns.values()):
        return "."
    marks, doubt = set(), None
    for name, column in columns.items():
        readable, seen, unclear = {".", ","}, set(), None
        for distinct, _ in pieces(column):
            marked = _matching(distinct, r"\D")
            readable = {mark for mark in readable if not len(try_numbers(marked[:20], mark)[1])}
            readable = {mark for mark in readable if not len(try_numbers(marked, mark)[1])}
            if not readable:
                break
            seen |= {mark for mark in ".," if pc.match_substring(marked, mark).true_count}
            unclear = unclear or _first(marked, _EITHER_MARK)
        if len(readable) == 1:
            marks |= readable
        elif readable and "." in seen:
            marks.add(".")
        elif readable and unclear:
            doubt = name, unclear
    if doubt and len(marks) != 1:
        raise InputError(
            f'Column "{doubt[0]}" holds numbers like "{doubt[1]}", where the comma may mark decimals or thousands. '
            "Give --decimal ',' or --decimal '.'."
        )
    return "," if "," in marks else "."


def check_points(column: Column, name: str, decimal: str) -> None:
    """1.234 may be a thousand in a log with decimal commas, or among whole numbers that stay below a thousand."""
    pointed, small = set(), set()
    for distinct, _ in pieces(column):
        if _first(distinct, _PLAIN_POINT):
            return
        pointed.update(_matching(distinct, _POINTED_THOUSANDS)[:_SEVERAL].to_pylist())
        small.update(_matching(distinct, r"^[1-9]\d?\d?$")[:_SEVERAL].to_pylist())
    if pointed and (decimal == "," or len(small) >= _SEVERAL):
        raise InputError(
            f'Column "{name}" holds "{min(pointed)}", where the point may mark thousands or decimals. For decimals, '
            "give --decimal '.'; otherwise save the log without thousands separators."
        )


def grouped_integer(text: pa.Array) -> str | None:
    """A level like "4,000" among whole numbers."""
    plain = pc.match_substring_regex(text, r"^-?\d*$").true_count
    grouped = _matching(text, _GROUPED_INTEGER)
    return grouped[0].as_py() if len(grouped) and len(grouped) + plain == len(text) else None


def spoiled_number(text: pa.Array, decimal: str) -> str | None:
    """The level that keeps a column of amounts from being numbers, such as "12.5 kg"."""
    if not _are_amounts(text):
        return None
    return next((text[row].as_py()[:80] for row in try_numbers(text, decimal)[1][:1]), None)


def spoiled_row(column: Column, decimal: str) -> int | None:
    """The first row of a `spoiled_number`. Only a column that starts with amounts is read to its end."""
    start = next((distinct for distinct, _ in pieces(column) if len(distinct) > 1), None)
    if start is not None and _are_amounts(start[:1000]):
        try:
            read_numbers(column, "", decimal)
        except CellError as error:
            return error.row
    return None


def _are_amounts(text: pa.Array) -> bool:
    return len(_matching(text, _AMOUNT)) * 2 > len(text)


def _matching(text: pa.Array, pattern: str) -> pa.Array:
    return text.filter(pc.match_substring_regex(text, pattern))


def _first(text: pa.Array, pattern: str) -> str | None:
    found = _matching(text, pattern)
    return found[0].as_py() if len(found) else None
