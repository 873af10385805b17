"""Times as people and programs write them, as seconds since 1970. A time without a zone is taken as UTC."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Floats
from cvrflow.components.data.columns import CellError, Column, mapped, may_hold, pieces
from cvrflow.components.data.reading import DateOrder, Reading
from cvrflow.components.data.values import has_no_value, try_numbers
from cvrflow.components.errors import InputError

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_CLOCK = (
    r"(?:(?:[t_:]|,? +)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?)?$"
)
_EITHER_ORDER = r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)[-/.](?P<year>\d{4}|\d\d)"
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    _EITHER_ORDER,
    rf"(?P<day>\d\d?)\.?[-/ ]?{_MONTH}[-/, ]*(?P<year>\d{{4}}|\d\d)",
    rf"{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
)
_BASIC_ISO = r"^(\d{4})(\d\d)(\d\d)[t _](\d\d):?(\d\d):?(\d\d)"
_COMPACT: tuple[str, ...] = ("YYYYMMDD", "YYYYMMDDhh", "YYYYMMDDhhmm", "YYYYMMDDhhmmss", "YYYYMMDDhhmmssfff")
_COMPACT += ("YYMMDDhh", "YYMMDDhhmm", "YYMMDDhhmmss")
_SPREADSHEET_1970 = 25_569
_DAY = 86_400
_PLAUSIBLE = (631_152_000, 3_155_760_000)  # 1990 to 2070
_LONGEST_SILENCE = 180 * _DAY


def parse_times(
    column: Column, reading: Reading, time_format: str | None = None, name: str = "time", strict: bool = True
) -> Floats:
    """Each row's time, NaN where it is missing, or unreadable and not `strict`.

    To read rows as a model's log was read, pass its `schema.reading` and `schema.time_format`.

    >>> parse_times(pa.array(["1970-01-02 01:00+01:00", "2 Jan 1970", "1/2/70 0:01", None]),
    ...             Reading(date_order="month-first")).tolist()
    [86400.0, 86400.0, 86460.0, nan]
    """
    order = reading.date_order or settle_date_order({name: column})
    time_format = time_format or settle_time_format(column, order)

    def convert(distinct: pa.Array) -> Floats:
        seconds = try_times(distinct, order, time_format)
        unread = np.flatnonzero(np.isnan(seconds))
        wrong = unread[~np.asarray(has_no_value(distinct.take(unread)))]
        if strict and len(wrong):
            read_as = f" when dates are {order}" if order else ""
            raise CellError(
                int(wrong[0]),
                f'column "{name}" holds "{distinct[wrong[0]].as_py()[:80]}", which is not a time{read_as}. '
                "Write it like 2024-03-25 14:30:00, name another column with --time or --sale-time, "
                "or leave this one out with --ignore.",
            )
        return seconds

    return mapped(column, convert, float)


def try_times(text: pa.Array, order: DateOrder | None, time_format: str | None) -> Floats:
    """Levels as times, NaN for any that is none. Bare numbers count only with a `time_format`."""
    if len(text) and re.match(r"\d{4}-", first := text[0].as_py() or text[-1].as_py()):
        zoned = re.search(r":.*[-+Z]", first)
        with suppress(pa.ArrowInvalid):
            instants = pc.if_else(pc.equal(text, ""), None, text).cast(pa.timestamp("us", "UTC" if zoned else None))
            return np.asarray(np.asarray(instants.cast(pa.int64())) / 1e6)
    seconds = _bare(text, time_format) if time_format else np.full(len(text), np.nan)
    for date in _DATES:
        left = np.flatnonzero(np.isnan(seconds))
        if len(left):
            plain = pc.replace_substring_regex(pc.ascii_lower(text.take(left)), _BASIC_ISO, r"\1-\2-\3 \4:\5:\6")
            seconds[left] = _spelled(plain, _WEEKDAY + date + _CLOCK, order)
    return seconds


def settle_date_order(columns: dict[str, Column]) -> DateOrder | None:
    """What dates like 03/04/2024 mean, judged by all of them. None if there are none, or it makes no difference."""
    doubt = None
    for name, column in columns.items():
        if not may_hold(column, r"^\D*\d\d?[-/.]"):
            continue
        _check_year_last(column, name)
        for distinct, _ in pieces(column):
            dates = distinct.filter(pc.match_substring_regex(distinct, pattern := f"(?i){_WEEKDAY}{_EITHER_ORDER}"))
            found = pc.extract_regex(dates, pattern)
            first, other = _field(found, "first"), _field(found, "other")
            if (other > 12).any() and not (first > 12).any():
                return "month-first"
            if (first > 12).any() or pc.equal(found.field("mark"), ".").true_count:
                return "day-first"
            if not doubt and (first != other).any():
                doubt = name, dates[np.argmax(first != other)].as_py()
    if doubt:
        raise InputError(
            f'Column "{doubt[0]}" holds dates like "{doubt[1]}", whose order of day and month is ambiguous. '
            "Give --date-order day-first or --date-order month-first."
        )
    return None


def _check_year_last(column: Column, name: str) -> None:
    """In 24-03-25 either end may be the year. It is the last only if the other end varies more, as days do."""
    rows = np.unique(np.linspace(0, len(column) - 1, 200).astype(int)) if len(column) else ()
    matches = (re.match(_WEEKDAY + _EITHER_ORDER, str(column[int(row)].as_py()).strip().lower()) for row in rows)
    dates = [date for date in matches if date]
    if not dates or any(len(d["first"] + d["year"]) != 4 or int(d["other"]) > 12 or int(d["year"]) > 31 for d in dates):
        return
    firsts, lasts = ({date[end] for date in dates} for end in ("first", "year"))
    if len(lasts) > len(firsts) or (len(lasts) == len(firsts) and dates[0]["mark"] == "-"):
        raise InputError(
            f'Column "{name}" holds dates like "{dates[0].string[:80]}", where the place of the year is ambiguous. '
            "Give --date-order year-first, day-first or month-first."
        )


def settle_time_format(column: Column, order: DateOrder | None = None) -> str | None:
    """What a column's bare numbers mean: a layout like YYMMDDhh, "spreadsheet" days, or "epoch" time."""
    found = [pa.array([], pa.string())]
    for distinct, _ in pieces(column) if may_hold(column, r"^[\s\d.,eE+]+$") else ():
        spread = distinct.take(np.arange(0, len(distinct), len(distinct) // 300 + 1))
        found.append(spread.filter(try_numbers(spread, ",")[0] > 0))
    bare = pa.concat_arrays(found).unique()
    if not len(bare):
        return None
    values = try_numbers(bare, ",")[0]
    shares = {layout: _plausible_share(_compact(bare, layout)) for layout in _COMPACT}
    if len(bare) < 100 and values.min() < 2e9:  # a few epoch seconds, up to 2033, may fit it by chance
        del shares["YYMMDDhhmm"]
    best = max(shares, key=lambda layout: (shares[layout], order == "year-first" and "YYYY" not in layout))
    # One mistyped date must be reported as such, and not turn the rest into seconds.
    if shares[best] >= 0.9:
        return best
    return "spreadsheet" if values.min() < 1e6 and are_plausible(_bare(bare, "spreadsheet")) else "epoch"


def are_plausible(seconds: Floats, share: float = 1.0) -> bool:
    return _plausible_share(seconds) >= share


def _plausible_share(seconds: Floats) -> float:
    return float(np.mean((seconds >= _PLAUSIBLE[0]) & (seconds < _PLAUSIBLE[1])))


def resolution(seconds: Floats) -> float:
    """A day, an hour or a minute if all the times were cut to it, or else a second."""
    return next((unit for unit in (_DAY, 3600, 60) if not (seconds % unit > 0).any()), 1)


def latest_sale_times(sold: Floats, clicked: Floats) -> Floats:
    """A sale that is dated more coarsely than the clicks, say to the day, may have come at that day's end."""
    step = resolution(sold)
    return sold + step if step > 1 and step > resolution(clicked) else sold


def strays(seconds: Floats) -> tuple[float, Floats]:
    """Where the bulk of the times ends, and those, at most one in a hundred, that follow half a year or more later.

    The present is no yardstick, since a simulated clock may run ahead of it.
    """
    first = max(len(seconds) - len(seconds) // 100 - 2, 0)
    newest = np.sort(np.partition(seconds, first)[first:])
    last = int(np.argmax(np.diff(newest, append=np.inf) >= _LONGEST_SILENCE))
    return float(newest[last]), newest[last + 1 :]


def _bare(text: pa.Array, time_format: str) -> Floats:
    value = try_numbers(text, ",")[0]
    # Seconds, milliseconds, microseconds or nanoseconds, told apart by size.
    epoch: Floats = value / np.select([value >= 1e17, value >= 1e14, value >= 1e11], [1e9, 1e6, 1e3], 1)
    if time_format == "spreadsheet":
        return np.where(value < 1e6, np.round((value - _SPREADSHEET_1970) * _DAY), epoch)
    if time_format in _COMPACT:
        return np.where(np.asarray(pc.binary_length(text)) == len(time_format), _compact(text, time_format), epoch)
    return epoch


def _compact(text: pa.Array, layout: str) -> Floats:
    parts = {"Y": "year", "M": "month", "D": "day", "h": "hour", "m": "minute", "s": "second", "f": "milli"}
    groups = (rf"(?P<{name}>\d{{{layout.count(mark)}}})" for mark, name in parts.items() if mark in layout)
    return _spelled(text, f"^{''.join(groups)}$", None)


def _spelled(text: pa.Array, pattern: str, order: DateOrder | None) -> Floats:
    seconds = np.full(len(text), np.nan)
    matches = pc.match_substring_regex(text, pattern)
    if not matches.true_count:
        return seconds
    found = pc.extract_regex(text.filter(matches), pattern)
    year, month, day, hour = (_field(found, name) for name in ("year", "month", "day", "hour"))
    if "first" in found.type.names:
        first, other = _field(found, "first"), _field(found, "other")
        month_first = (order == "month-first") | ((order is None) & (other > 12))
        month, day = np.where(month_first, first, other), np.where(month_first, other, first)
        if order == "year-first":
            year, month, day = first, other, year
    year = year + np.select([year < 70, year < 100], [2000, 1900], 0)
    minute, second = _field(found, "minute"), _field(found, "second") + _field(found, "milli") / 1000
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (hour < 24) & (minute < 60) & (second < 61)
    if "half" in found.type.names:
        half = np.asarray(found.field("half"))
        hour = np.where((half == "") | (hour > 12), hour, hour % 12 + 12 * (half == "pm"))
        east = np.where(np.asarray(found.field("sign")) == "-", -1, 1)
        minute = minute - east * (_field(found, "zone_hour") * 60 + _field(found, "zone_minute"))
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    valid &= days < (months + np.timedelta64(1, "M")).astype("datetime64[D]").astype(np.int64)
    micros = (days * _DAY + hour * 3600 + minute * 60) * 1e6 + np.round(second * 1e6)
    seconds[np.asarray(matches)] = np.where(valid, micros / 1e6, np.nan)
    return seconds


def _field(found: pa.StructArray, name: str) -> Floats:
    """A group of a regular expression as numbers, 0 where it is absent."""
    if name not in found.type.names:
        return np.zeros(len(found))
    text = found.field(name)
    if name == "month" and (named := pc.index_in(text, value_set=pa.array(_MONTHS))).null_count == 0:
        return np.asarray(pc.add(named, 1), float)
    return np.asarray(pc.utf8_lpad(pc.replace_substring(text, ",", "."), 1, "0").cast(pa.float64()))
