"""From a text table and its schema to a snapshot."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Bools, Codes, Floats
from cvrflow.components.data.columns import CellError, cell, coded, mapped, read_numbers, repeats
from cvrflow.components.data.kinds import grouped_integer, is_placeholder, spoiled_row
from cvrflow.components.data.labels import parse_labels
from cvrflow.components.data.names import find_column
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.roles import IGNORED, UNIQUE
from cvrflow.components.data.rows import Rows
from cvrflow.components.data.schema import ALL_TRAFFIC, Schema
from cvrflow.components.data.snapshot import Facts, Snapshot
from cvrflow.components.data.times import latest_sale_times, parse_times, resolution
from cvrflow.components.errors import InputError
from cvrflow.components.model.protocols import Context

MOST_TRAFFIC_TYPES = 200
CLOCK_SKEW = 60  # seconds by which a sale may seem to precede its click
_YEAR_2013 = 1_356_998_400  # before it, a year's last two digits could be a month


def build_snapshot(
    table: pa.Table,
    schema: Schema,
    reading: Reading,
    *,
    weight: Floats | None = None,
    observed_until: float | None = None,
    contexts: Sequence[Context] = (),
    simulated: bool = False,
    horizon: float | None = None,
    place: Callable[[int], str] = lambda row: f"row {row + 1}",
) -> Snapshot:
    """`weight` follows the table's rows, and says that the sampling rates are known.

    `place` says where a row came from. A caller that keeps no reference to the table gets its memory back
    column by column.
    """
    reading = msgspec.structs.replace(reading, date_order=schema.date_order or reading.date_order)
    label = parse_labels(table[schema.target], schema.target, schema.positive or reading.positive)
    ids = _id_facts(table, schema)
    spoiled = list(_spoiled_notes(table, schema, place))
    table = _only(table, schema.time, schema.sale_time, schema.traffic, *schema.features)
    pa.default_memory_pool().release_unused()
    time = click_times(table, schema, reading)
    sale_time, stray_sale_times = _sale_times(table, schema, reading, label)
    facts = msgspec.structs.replace(
        ids,
        unsorted=int(np.count_nonzero(time[1:] < time[:-1])),
        stray_sale_times=stray_sale_times,
    )
    if observed_until is None:
        observed_until = float(max(time.max(), np.fmax.reduce(sale_time, initial=-np.inf))) if len(time) else 0.0
    _settle_sale_times(sale_time, time, observed_until, horizon)

    names, traffic = _traffic(table, schema)
    table = _only(table, *schema.features)
    pa.default_memory_pool().release_unused()
    order = np.lexsort((time, traffic)).astype(np.int32)
    ends = np.cumsum(np.bincount(traffic, minlength=len(names)))
    del traffic
    time, sale_time = time[order], sale_time[order]
    codes = np.empty((len(table), len(schema.categories)), np.int32)
    levels = []
    for index, name in enumerate(schema.categories):
        distinct, column = coded(table[name])
        codes[:, index] = column[order]
        levels.append(distinct)
    numbers = np.empty((len(table), len(schema.numbers)))
    for index, name in enumerate(schema.numbers):
        numbers[:, index] = read_numbers(table[name], name, schema.decimal)[order]
    weights = np.ones(len(table)) if weight is None else np.asarray(weight, float)[order]
    sizes = tuple(map(len, levels))
    rows = Rows(codes, numbers, label[order], weights, time, sale_time, sizes, tuple(levels), schema)
    by_traffic = {name: rows[start:end] for name, start, end in zip(names, [0, *ends], ends, strict=False)}
    return Snapshot(
        digest=content_hash(schema, by_traffic, observed_until),
        schema=schema,
        traffic=by_traffic,
        observed_until=observed_until,
        contexts=tuple(contexts),
        rates_known=weight is not None,
        simulated=simulated,
        notes=(*_notes(rows), *spoiled),
        facts=facts,
    )


def click_times(table: pa.Table, schema: Schema, reading: Reading) -> Floats:
    """Each row's time, or its position in a log without times."""
    if not schema.time:
        return np.arange(len(table), dtype=float)
    time = parse_times(table[schema.time], reading, schema.time_format, schema.time)
    if np.isnan(time).any():
        row = int(np.isnan(time).argmax())
        holds = f'holds "{text}"' if (text := cell(table[schema.time], row)) else "is empty"
        raise CellError(
            row,
            f'column "{schema.time}" {holds}, but every click needs a time. Fill or remove such rows, '
            "name another column with --time, or leave this one out with --ignore to go by the file's order.",
        )
    return time


def content_hash(schema: Schema, traffic: dict[str, Rows], observed_until: float) -> str:
    """The same for the same clicks, however they were spelled and whatever was left out."""
    roles = schema.target, schema.time, schema.traffic, schema.sale_time, schema.categories, schema.numbers
    counts = {name: len(rows) for name, rows in traffic.items()}
    digest = sha256(msgspec.json.encode([roles, counts, float(observed_until)]))
    for rows in list(traffic.values())[:1]:
        for texts in rows.levels:
            digest.update(np.asarray(pc.binary_length(texts)).data)
            digest.update(pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "")[0].as_buffer())
    for rows in traffic.values():
        for array in (rows.codes, rows.numbers, rows.label, rows.weight, rows.time, rows.sale_time):
            digest.update(np.ascontiguousarray(array).ravel().data)
    return digest.hexdigest()[:16]


def _only(table: pa.Table, *names: str | None) -> pa.Table:
    return table.select([name for name in table.column_names if name in names])


def _sale_times(table: pa.Table, schema: Schema, reading: Reading, label: Bools) -> tuple[Floats, int]:
    """The sales' times, and how many other rows have one too."""
    sale_time = np.full(len(table), np.nan)
    if not schema.sale_time:
        return sale_time, 0
    column = table[schema.sale_time]
    present = ~mapped(column, is_placeholder, bool)
    sales = np.flatnonzero(present & label)
    try:
        sale_time[sales] = parse_times(column.filter(present & label), reading, schema.time_format, schema.sale_time)
    except CellError as error:
        raise CellError(int(sales[error.row]), error.problem) from None
    return sale_time, int(np.count_nonzero(present & ~label))


def _settle_sale_times(sale_time: Floats, time: Floats, observed_until: float, horizon: float | None) -> None:
    """Move, in place, each sale time that was cut to the minute or the day to when the sale was surely known."""
    sales = np.flatnonzero(~np.isnan(sale_time))
    if not len(sales):
        return
    sold, clicked = sale_time[sales], time[sales]
    # It stays a sale that the log knows of, and that counts for its click.
    latest = np.minimum(latest_sale_times(sold, time), np.minimum(observed_until, clicked + (horizon or np.inf)))
    too_early = clicked - sold > max(resolution(sold), CLOCK_SKEW)  # left for validation to find
    sale_time[sales] = np.where(too_early, sold, np.maximum.reduce([sold, clicked, latest]))


def _id_facts(table: pa.Table, schema: Schema) -> Facts:
    name = schema.id or find_column(table.column_names, "click_id")
    if name not in table.column_names or (name != schema.id and schema.excluded.get(name or "") == IGNORED):
        return Facts()
    return Facts(id_column=name, repeated_ids=repeats(table[name]))


def _traffic(table: pa.Table, schema: Schema) -> tuple[list[str], Codes]:
    if not schema.traffic:
        return [ALL_TRAFFIC], np.zeros(len(table), np.int32)
    names, codes = coded(table[schema.traffic])
    remedy = "name another column with --traffic, or leave this one out with --ignore."
    if len(names) > MOST_TRAFFIC_TYPES:
        raise InputError(
            f'Column "{schema.traffic}" has {len(names):,} traffic types, and the limit is {MOST_TRAFFIC_TYPES}, '
            f"since each gets its own model. Group them, {remedy}"
        )
    if len(names) and not names[0].as_py():
        problem = f'column "{schema.traffic}" is empty, but every click needs a traffic type. Fill it, {remedy}'
        raise CellError(int(np.argmin(codes)), problem)
    return names.to_pylist(), codes


def _notes(rows: Rows) -> Iterator[str]:
    schema = rows.schema
    if schema.time_format:
        spelled = {"epoch": "seconds or their thousandths since 1970", "spreadsheet": "a spreadsheet's day numbers"}
        yield f'The numbers in "{schema.time}" are read as {spelled.get(schema.time_format, schema.time_format)}.'
    if schema.time_format == "YYYYMMDD" and len(rows) and rows.time.max() < _YEAR_2013:
        yield "If they are hours of 2020, written as YYMMDDhh, give --date-order year-first."
    if schema.date_order:
        yield f"Dates are read {schema.date_order}."
    for name, texts in zip(schema.categories, rows.levels, strict=True):
        if grouped := grouped_integer(texts):
            yield f'Column "{name}" is read as categories, so "{grouped}" differs from the same digits ungrouped.'


def _spoiled_notes(table: pa.Table, schema: Schema, place: Callable[[int], str]) -> Iterator[str]:
    fates = dict.fromkeys(schema.categories, "read as categories")
    fates |= {name: "left out" for name, why in schema.excluded.items() if why.startswith(UNIQUE)}
    for name, fate in fates.items():
        if (row := spoiled_row(table[name], schema.decimal)) is not None:
            yield (
                f'Column "{name}" is {fate}, since "{cell(table[name], row)}" is not a number ({place(row)}). '
                "If it holds amounts, correct such cells."
            )
