"""Users' look-up tables, from text to `Lookup`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.context.lookup import Lookup, joined_key
from cvrflow.components.context.settings import TableSettings, listed
from cvrflow.components.data.columns import CellError, Column, mapped, read_numbers
from cvrflow.components.data.kinds import holds_decimals
from cvrflow.components.data.labels import meaning
from cvrflow.components.data.names import find_column, is_unnamed
from cvrflow.components.data.names import listed as quoted
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.times import parse_times, settle_time_format
from cvrflow.components.data.values import levels
from cvrflow.components.durations import seconds
from cvrflow.components.errors import InputError

_DAY = 86_400
_ORDINAL_1970 = 719_163
_WITH_UNIT = r"^([-+−]?[\d.,]+) ?[^\d.,]+$"  # 89% or 11°C
_WITH_ZONE = r"(?i)\d:\d\d.*(z|utc|gmt|[-+]\d\d?(:?\d\d)?)$"


def table_lookup(
    name: str,
    table: pa.Table,
    settings: TableSettings,
    reading: Reading,
    timezone: str,
    numbers: Collection[str] | None = None,
) -> Lookup:
    """Its columns are called NAME_COLUMN. `numbers` names those that are numbers, where a model has settled that."""

    def column(wanted: str) -> pa.Array:
        found = find_column(table.column_names, wanted)
        if found is None:
            raise InputError(
                f'The table "{name}" has no column "{wanted}"; it has {quoted(table.column_names)}. '
                "If its first row holds values, give the columns' names as `header`."
            )
        return levels(table[found])

    key = joined_key([column(own) for own in settings.joins.values()], len(table))
    known_from = np.full(len(table), -np.inf)
    if settings.time:
        stamps = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*map(column, listed(settings.time)), " "))
        known_from = _instants(stamps, " and ".join(listed(settings.time)), reading, timezone)
        known_from += seconds(settings.delay) if settings.delay else 0
    else:
        _check_unique(key, name)

    joined_by = {find_column(table.column_names, own) for own in (*settings.joins.values(), *listed(settings.time))}
    used = settings.use or [own for own in table.column_names if own not in joined_by and not is_unnamed(own)]
    for own in {*settings.numeric, *settings.groups} - {*used}:
        raise InputError(f'The table "{name}" gives no column "{own}"; it gives {quoted(used)}.')
    decimal, columns, groups = reading.decimal or ".", {}, {}
    for own in used:
        derived, texts = f"{name}_{own}", column(own)
        is_number = (
            (own in settings.numeric or holds_decimals(texts, decimal)) if numbers is None else derived in numbers
        )
        if is_number:
            texts = pa.array(read_numbers(pc.replace_substring_regex(texts, _WITH_UNIT, r"\1"), own, decimal))
        columns[derived], groups[derived] = texts, settings.groups.get(own, settings.group)
    lookup = Lookup.of(tuple(settings.joins), key, known_from, columns, groups)
    return replace(lookup, table=name, valid_for=seconds(settings.valid_for) if settings.valid_for else np.inf)


def holiday_dates(table: pa.Table, reading: Reading) -> Indices:
    """The first column's dates as ordinals, but not those that a second column marks with 0 or "no".

    A first row that does not start with a digit is a header.
    """
    dates = levels(table[0])
    if len(dates) and not dates[0].as_py()[:1].isdigit():
        dates = pa.concat_arrays([pa.array([""]), dates[1:]])
    days = parse_times(dates, reading, name="date") // _DAY + _ORDINAL_1970
    off = ~np.isnan(days)
    if table.num_columns > 1:
        off &= mapped(table[1], lambda marks: [m == "-1" or meaning(m) is not False for m in marks.to_pylist()], bool)
    return np.unique(days[off]).astype(np.int64)


def _instants(stamps: Column, name: str, reading: Reading, timezone: str) -> Floats:
    """A date or time without a zone is local."""
    time_format = settle_time_format(stamps, reading.date_order)
    time = parse_times(stamps, reading, time_format, name)
    if np.isnan(time).any():
        raise CellError(int(np.isnan(time).argmax()), f'column "{name}" holds no time. Fill or remove such rows.')
    if timezone == "UTC" or time_format == "epoch":
        return time
    wall_clock = pa.array(np.round(time * 1e3).astype(np.int64), pa.timestamp("ms"))
    local = pc.assume_timezone(wall_clock, timezone, ambiguous="latest", nonexistent="latest").cast(pa.int64())
    return np.where(np.asarray(pc.match_substring_regex(stamps, _WITH_ZONE)), time, np.asarray(local) / 1e3)


def _check_unique(key: pa.Array, name: str) -> None:
    codes = key.dictionary_encode().indices.to_numpy()
    repeated = np.asarray(pc.not_equal(key, ""))
    repeated = repeated & (np.maximum.accumulate(np.append(-1, codes))[:-1] >= codes)
    if repeated.any():
        row = int(repeated.argmax())
        raise CellError(
            row,
            f'the table "{name}" repeats the key "{" ".join(key[row].as_py().split())}". '
            "Keep one row for each key, or name the column that dates its rows as `time`.",
        )
