"""Settle each column's role: what the user said first, then what names and values show."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec import structs

from cvrflow.components.data.columns import coded, filled, repeats
from cvrflow.components.data.kinds import Sampled, check_points, holds_decimals, settle_decimal, spread
from cvrflow.components.data.labels import meaning, parse_labels
from cvrflow.components.data.names import called, is_unnamed, listed, name_key, require_column
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.schema import Roles, Schema
from cvrflow.components.data.times import settle_date_order, settle_time_format
from cvrflow.components.errors import InputError, ValidationError

TARGETS = ("sale", "converted", "conversion", "is_attributed", "click", "label", "target", "y")
IDS = ("click_id", "id")
_TRAFFIC = ("traffic", "traffic_type")
SALE_TIMES = ("sale_time", "conversion_time", "attributed_time", "converted_at", "purchase_time", "pay_time")
_TIME_NAME = (
    r"(?i)(time|stamp|date|hour|epoch|created|^day|^dt|(^|[\W_])(ts|at)|(?-i:[a-z](At|Ts|TS)))"
    r"([\W_]?(s|ms|us|ns|utc))?$"
)
_SINGLE = ("target", "time", "traffic", "sale_time", "id")

EMPTY = "empty"
IGNORED = "ignored"
UNIQUE = "unique, or nearly, to each row"


def infer_schema(table: pa.Table, roles: Roles, reading: Reading) -> Schema:
    """Features come in the order of their names, so that the order of a file's columns changes nothing."""
    roles = resolve_roles(table.column_names, roles)
    taken = {getattr(roles, role) for role in _SINGLE} | set(roles.ignore)
    free = [name for name in table.column_names if name not in taken]
    target = roles.target or _target(table, free)
    label = parse_labels(table[target], target, reading.positive)
    chosen, weight = spread(label)
    columns = {name: Sampled(table[name], chosen, label[chosen], weight) for name in free if name != target}
    open_to_roles = {name: column for name, column in columns.items() if name not in roles.numeric}

    time = roles.time or _time(open_to_roles)
    sale_time = roles.sale_time or (_sale_time(open_to_roles, time) if time else None)
    if sale_time and not time:
        raise InputError("A sale time needs the click's time beside it. Name that column with --time.")
    traffic = roles.traffic or _only(called(list(open_to_roles), _TRAFFIC), "traffic type", "--traffic")
    ids = called(list(open_to_roles), IDS)
    click_id = roles.id or next((name for name in ids if filled(table[name]).all() and not repeats(table[name])), None)

    settled = {target, time, sale_time, traffic, click_id}
    if target in roles.features or sale_time in roles.features:
        raise InputError("--features names the target or the sale time, which are not known at the click. Remove it.")
    excluded = {name: IGNORED for name in roles.ignore if name not in settled}
    if sale_time:
        excluded[sale_time] = "the sale time, which gives the label away"
    if click_id and click_id not in roles.features:
        excluded[click_id] = "the click's id"
    candidates = [name for name in roles.features or columns if roles.features or name not in settled]
    if roles.features:
        excluded |= {name: "not among the features" for name in columns if name not in {*settled, *candidates}}
    else:
        excluded |= {name: why for name in candidates if (why := _unfit(name, columns[name], name in roles.numeric))}

    candidates = sorted({name for name in candidates if name not in excluded}, key=lambda name: (name_key(name), name))
    decimal = reading.decimal or settle_decimal({name: table[name] for name in candidates})
    numbers = [name for name in candidates if name in roles.numeric or holds_decimals(table[name], decimal)]
    for name in numbers if reading.decimal != "." else ():
        check_points(table[name], name, decimal)
    if not roles.features:
        unique = [name for name in candidates if name not in numbers and columns[name].is_nearly_unique]
        excluded |= {name: _unique(columns[name], decimal) for name in unique}
    return Schema(
        target=target,
        time=time,
        traffic=traffic,
        sale_time=sale_time,
        id=click_id,
        categories=tuple(name for name in candidates if name not in numbers and name not in excluded),
        numbers=tuple(numbers),
        excluded=excluded,
        decimal=decimal,
        date_order=reading.date_order or settle_date_order({name: table[name] for name in (time, sale_time) if name}),
        time_format=settle_time_format(table[time], reading.date_order) if time else None,
        positive=reading.positive,
    )


def resolve_roles(names: Sequence[str], roles: Roles) -> Roles:
    """The same roles, with names as the log spells them."""
    single = {
        role: require_column(names, wanted, f"--{role.replace('_', '-')}")
        for role in _SINGLE
        if (wanted := getattr(roles, role))
    }
    several = {
        role: tuple(require_column(names, wanted, f"--{role}") for wanted in getattr(roles, role))
        for role in ("features", "ignore", "numeric")
    }
    for role, name in single.items():
        if (first := next(other for other in single if single[other] == name)) != role:
            raise InputError(f'Column "{name}" cannot be both the {first} and the {role}. Name another for one.')
    return structs.replace(roles, **single, **several)


def infer_time(
    table: pa.Table, ignore: Sequence[str] = (), role: str = "click's time", option: str = "--time"
) -> str | None:
    """The time column of a log that has no target."""
    label = np.zeros(len(table), bool)
    chosen, weight = spread(label)
    ignored = called(table.column_names, ignore)
    names = (name for name in table.column_names if name not in ignored)
    return _time({name: Sampled(table[name], chosen, label[chosen], weight) for name in names}, role, option)


def _only(candidates: Sequence[str], role: str, option: str) -> str | None:
    if len(candidates) > 1:
        raise InputError(f"Several columns could be the {role}: {listed(candidates)}. Name one with {option}.")
    return candidates[0] if candidates else None


def _target(table: pa.Table, free: Sequence[str]) -> str:
    usual = called(free, TARGETS)
    if not len(table) and len(usual) != 1:
        raise ValidationError("The log has a header and no rows, so there is nothing to learn from.")
    two_valued, outcomes = [], []
    for name in usual:
        values = coded(table[name])[0][:10].to_pylist()
        meanings = {meaning(value) for value in values}
        # A column without a single sale, or with a stray value, must not let another win unnoticed.
        if False in meanings and len(values) < 10:
            outcomes.append(name)
        elif len(values) == 2:
            two_valued.append(name)
    found = _only(outcomes or two_valued or usual, "target", "--target")
    if not found:
        raise InputError(
            f"No column has a usual name for the target ({', '.join(TARGETS)}). Name the one that says whether "
            f"a click ended in a sale with --target. The first row must name the columns; it has {listed(free)}."
        )
    return found


def _time(columns: dict[str, Sampled], role: str = "click's time", option: str = "--time") -> str | None:
    sale_times = called(list(columns), SALE_TIMES)
    shares = {name: column.present_share for name, column in columns.items() if name not in sale_times}
    times = [name for name, share in shares.items() if share > 0.6 and _holds_times(name, columns[name])]
    # A few empty cells are reported later, rather than quietly handing the role to another column or the file's order.
    time = _only([name for name in times if shares[name] > 0.9 or "click" in name_key(name)] or times, role, option)
    if time and columns[time].has_whole_days:
        for clock in (name for name, share in shares.items() if share > 0.6 and columns[name].has_times_of_day):
            raise InputError(
                f'Column "{time}" holds dates and "{clock}" times of day, but the {role} must be one column. Join '
                f"them like 2024-03-25 14:30:00, or go by the day alone: name the first with {option}."
            )
    return time


def _sale_time(columns: dict[str, Sampled], time: str) -> str | None:
    others = {name: column for name, column in columns.items() if name != time}
    times = [name for name, column in others.items() if column.is_for_sales_only and _holds_times(name, column)]
    usual = [name for name in called(list(others), SALE_TIMES) if name in times or others[name].is_empty]
    return _only([name for name in usual if name in times] or times or usual[:1], "sale's time", "--sale-time")


def _holds_times(name: str, column: Sampled) -> bool:
    return column.has_dates or (re.search(_TIME_NAME, name) is not None and column.has_numeric_times)


def _unique(column: Sampled, decimal: str) -> str:
    spoiled = column.spoiled_number(decimal)
    return UNIQUE + (f', and no number since it holds "{spoiled}"' if spoiled else "")


def _unfit(name: str, column: Sampled, numeric: bool) -> str | None:
    if column.is_empty:
        return EMPTY
    if is_unnamed(name) or re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", name):
        return "an index or other column without a name"
    if column.gives_label_away:
        return "it nearly gives the label away"
    if not numeric and _holds_times(name, column):
        return "a time; later clicks would never share its values"
    return None
