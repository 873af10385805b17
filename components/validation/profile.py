"""A snapshot in a few kilobytes: what the next one is compared with."""

import numpy as np
from msgspec import Struct

from cvrflow.components.arrays import Floats
from cvrflow.components.data.roles import EMPTY
from cvrflow.components.data.rows import Rows
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.study import delays

_MOST_LEVELS = 2_000  # beyond this, most rows have a new level anyway
_STEPS = 200
_AGES: Floats = np.exp2(np.arange(28), dtype=float)


class ColumnProfile(Struct, frozen=True, kw_only=True):
    empty: float
    numeric: bool = False  # a number, not a category
    cardinality: int = 0
    levels: tuple[str, ...] | None = None


class TrafficProfile(Struct, frozen=True, kw_only=True):
    """Running totals at evenly spaced rows, so that any stretch of time can be compared."""

    time: list[float]
    rows: list[float]
    sales: list[float]
    sold: list[float]  # the sales' weight
    exposure: list[float]  # the clicks' weight, as far as their sales have had time to show
    arrived: list[float]  # the share of sales that show within each of `_AGES`

    def arrived_within(self, age: float) -> float:
        return float(np.interp(age, _AGES, self.arrived))


class Profile(Struct, frozen=True, kw_only=True):
    target: str
    timed: bool
    rows: int
    observed_until: float
    names: tuple[str, ...]  # every column, features or not
    columns: dict[str, ColumnProfile]
    traffic: dict[str, TrafficProfile]


def profile(snapshot: Snapshot, horizon: float | None) -> Profile:
    schema = snapshot.schema
    columns = {name: ColumnProfile(empty=1) for name, reason in schema.excluded.items() if reason == EMPTY}
    columns |= {name: _category(snapshot, index) for index, name in enumerate(schema.categories)}
    for index, name in enumerate(schema.numbers):
        empty = sum(np.count_nonzero(np.isnan(rows.numbers[:, index])) for rows in snapshot.traffic.values())
        columns[name] = ColumnProfile(empty=float(empty / snapshot.rows), numeric=True)
    # Derived columns come and go with the config, and say nothing about the log.
    derived = {name for context in snapshot.contexts for name in context.gives}
    names = (schema.target, schema.time, schema.traffic, *schema.features, *schema.excluded)
    return Profile(
        target=schema.target,
        timed=bool(schema.time),
        rows=snapshot.rows,
        observed_until=float(snapshot.observed_until),
        names=tuple(name for name in names if name and name not in derived),
        columns={name: column for name, column in columns.items() if name not in derived},
        traffic={name: _traffic(rows, snapshot.observed_until, horizon) for name, rows in snapshot.traffic.items()},
    )


def level_counts(snapshot: Snapshot, index: int) -> Floats:
    counts = (np.bincount(rows.codes[:, index], minlength=rows.sizes[index]) for rows in snapshot.traffic.values())
    return np.asarray(sum(counts), float)


def exposure(rows: Rows, observed_until: float, horizon: float | None) -> Floats:
    """Without sale times, a click counts only once its horizon has passed."""
    if horizon and rows.schema.time and not rows.schema.sale_time:
        return rows.weight * (observed_until - rows.time >= horizon)
    return delays.exposure(rows, observed_until)


def _category(snapshot: Snapshot, index: int) -> ColumnProfile:
    texts = next(iter(snapshot.traffic.values())).levels[index]
    has_empty = texts[0].as_py() == ""
    return ColumnProfile(
        empty=float(level_counts(snapshot, index)[0] / snapshot.rows) if has_empty else 0.0,
        cardinality=len(texts) - has_empty,
        levels=tuple(text[:100] for text in texts.to_pylist()) if len(texts) <= _MOST_LEVELS else None,
    )


def _traffic(rows: Rows, observed_until: float, horizon: float | None) -> TrafficProfile:
    starts = np.unique(np.linspace(0, len(rows), _STEPS, endpoint=False).astype(int))
    exposed = exposure(rows, observed_until, horizon)
    sale = rows.label & (exposed > 0)

    def running(values: Floats) -> list[float]:
        return [0.0, *np.cumsum(np.add.reduceat(values, starts)).tolist()]

    return TrafficProfile(
        time=[*rows.time[starts].tolist(), float(rows.time[-1]) + 1],
        rows=[*starts.astype(float).tolist(), float(len(rows))],
        sales=running(sale.astype(float)),
        sold=running(rows.weight * sale),
        exposure=running(exposed),
        arrived=delays.Delays.learn(rows, observed_until).arrived(_AGES).tolist(),
    )
