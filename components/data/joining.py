"""Label clicks from a separate log of sales: by click id, or by shared columns within a horizon."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec import structs

from cvrflow.components.arrays import Bools, Floats, Indices
from cvrflow.components.data.building import CLOCK_SKEW, click_times
from cvrflow.components.data.columns import CellError, hashed
from cvrflow.components.data.labels import parse_labels
from cvrflow.components.data.names import called, find_column, is_unnamed, listed, name_key, require_column
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.roles import IDS, SALE_TIMES, TARGETS, infer_time
from cvrflow.components.data.schema import Roles, Schema
from cvrflow.components.data.times import parse_times, resolution, settle_date_order, strays
from cvrflow.components.data.values import texts
from cvrflow.components.durations import spell
from cvrflow.components.errors import InputError

DEFAULT_HORIZON = 86_400.0


@dataclass(frozen=True)
class Join:
    """How two logs fit together."""

    keys: dict[str, str]  # the clicks' column -> the sales' column
    by_id: bool
    time: str | None
    sale_time: str | None
    reading: Reading
    horizon: float | None


@dataclass(frozen=True, eq=False)
class Sales:
    keys: Indices
    time: Floats  # NaN if the log has no times


@dataclass(frozen=True, eq=False)
class Joined:
    table: pa.Table
    roles: Roles
    observed_until: float | None
    note: str


def plan_join(clicks: pa.Table, sales: pa.Table, roles: Roles, reading: Reading, horizon: float | None) -> Join:
    time = require_column(clicks.column_names, roles.time, "--time") if roles.time else infer_time(clicks, roles.ignore)
    sale_time = _sale_time(sales, roles, time) if time else None
    shared = {name: other for name in clicks.column_names if (other := find_column(sales.column_names, name))}
    keys = {
        name: other for name, other in shared.items() if name != time and other != sale_time and not is_unnamed(name)
    }
    ids = _ids(clicks, sales, roles, keys)
    if not ids:
        keys = {name: other for name, other in keys.items() if name_key(name) != "id"}
        if not keys:
            raise InputError("The clicks and the sales share no column to join by. Give both a click_id, or use --id.")
        if not sale_time:
            raise InputError(
                f"Without a click id, sales are joined by {listed(keys)} and by time, so both logs need a time. "
                "Name the columns with --time and --sale-time."
            )
        horizon = horizon or DEFAULT_HORIZON
    dates = ({time: clicks[time]} if time else {}) | ({f"{sale_time} (sales)": sales[sale_time]} if sale_time else {})
    reading = structs.replace(reading, date_order=reading.date_order or settle_date_order(dates))
    return Join(ids or keys, bool(ids), time, sale_time, reading, horizon if sale_time else None)


def read_sales(sales: pa.Table, join: Join, roles: Roles) -> Sales:
    """Where the log has an outcome column, only its positive rows are sales."""
    sold: Bools = np.ones(len(sales), bool)
    for name in called(sales.column_names, [roles.target] if roles.target else TARGETS[:4])[:1]:
        sold = parse_labels(sales[name], name, join.reading.positive)
    time = np.full(len(sales), np.nan)
    if join.sale_time:
        time = parse_times(sales[join.sale_time], join.reading, name=join.sale_time)
        if (untimed := sold & np.isnan(time)).any():
            problem = f'column "{join.sale_time}" holds no time, but every sale needs one. Fill or remove such rows.'
            raise CellError(int(untimed.argmax()), problem)
    return Sales(_key(sales, list(join.keys.values()))[sold], time[sold])


def join_sales(clicks: pa.Table, sales: Sales, join: Join, roles: Roles) -> Joined:
    """Every click stays. Those too fresh to have settled are told apart later, by `observed_until`."""
    target, sale_column = roles.target or "sale", roles.sale_time or "sale_time"
    if find_column(clicks.column_names, target):
        raise InputError(f'The clicks already have a column "{target}". Drop --sales, or give a new name as --target.')
    while find_column(clicks.column_names, sale_column):
        sale_column = f"joined_{sale_column}"
    time = click_times(clicks, Schema(time=join.time), join.reading)
    keys = _key(clicks, list(join.keys))
    match = _first_sale(keys, time, sales, join)
    label = match >= 0
    table = clicks.append_column(target, pa.DictionaryArray.from_arrays(label.astype(np.int8), ["0", "1"]))
    observed_until = None
    if join.sale_time:
        stamps = texts(pa.array(np.round(sales.time * 1e6).astype("datetime64[us]")))
        table = table.append_column(sale_column, pa.DictionaryArray.from_arrays(match, stamps, mask=~label))
        # Validation never sees a mistyped sale that matches no click.
        observed_until = strays(np.concatenate([time, sales.time]))[0] if len(time) else 0.0
    within = f" within {spell(join.horizon)}" if join.horizon else ""
    note = (
        f"Sales are joined by {listed(join.keys)}{within}: {np.count_nonzero(label):,} clicks have one, and "
        f"{len(sales.keys) - len(np.unique(match[label])):,} of {len(sales.keys):,} sales are no click's first."
    )
    settled = structs.replace(
        roles,
        target=target,
        time=join.time,
        sale_time=sale_column if join.sale_time else None,
        id=next(iter(join.keys)) if join.by_id else None,
    )
    return Joined(table, settled, observed_until, note)


def _first_sale(keys: Indices, time: Floats, sales: Sales, join: Join) -> Indices:
    """For each click, the position of its sale, or -1."""
    match = np.full(len(keys), -1)
    known, groups = np.unique(sales.keys, return_inverse=True)
    rows = np.flatnonzero(np.isin(keys, known) & (keys != 0))
    group = np.searchsorted(known, keys[rows])
    # Complex numbers sort by their real part, then their imaginary one: here by key, then time.
    stamped = groups + 1j * np.nan_to_num(sales.time)
    order = np.argsort(stamped, kind="stable")
    step = resolution(sales.time)
    earliest = time[rows] // step * step if step >= CLOCK_SKEW else time[rows]
    found = np.searchsorted(stamped[order], group + 1j * (np.full(len(rows), -1e18) if join.by_id else earliest))
    sale = order[np.minimum(found, len(order) - 1)]
    fits = (found < len(order)) & (groups[sale] == group)
    if join.horizon:
        fits &= sales.time[sale] <= time[rows] + join.horizon
    match[rows[fits]] = sale[fits]
    return match


def _key(table: pa.Table, names: Sequence[str]) -> Indices:
    """One number for each combination of values, and 0 where any is empty."""
    key, whole = np.zeros(len(table), np.int64), np.ones(len(table), bool)
    for name in names:
        hashes = hashed(table[name])
        key = key * 1_000_003 + hashes
        whole &= hashes != 0
    return key * whole


def _sale_time(sales: pa.Table, roles: Roles, time: str) -> str | None:
    if roles.sale_time:
        return require_column(sales.column_names, roles.sale_time, "--sale-time")
    if usual := called(sales.column_names, SALE_TIMES):
        return usual[0]
    namesake = find_column(sales.column_names, time)
    other = infer_time(sales, [namesake] if namesake else [], "sale's time", "--sale-time")
    return other or (namesake if "click" not in name_key(time) else None)


def _ids(clicks: pa.Table, sales: pa.Table, roles: Roles, shared: dict[str, str]) -> dict[str, str]:
    reference = find_column(sales.column_names, "click_id")
    if roles.id:
        own = require_column(clicks.column_names, roles.id, "--id")
        return {
            own: reference if reference and name_key(own) == "id" else require_column(sales.column_names, own, "--id")
        }
    own_ids = called(clicks.column_names, IDS)
    if reference and own_ids:
        return {own_ids[0]: reference}
    plain = find_column(shared, "id")
    if not plain or find_column(roles.ignore, plain):
        return {}
    if len(shared) > 1:
        raise InputError(
            f'Both logs have a column "{plain}". If it is the click\'s id in both, give --id {plain}; '
            f"to join by the other shared columns instead, give --ignore {plain}."
        )
    return {plain: shared[plain]}
