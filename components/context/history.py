"""What an ad or a user had done before each click, as records for `Lookup`.

A record holds a key's running figures after one event, and is known only after that event's instant. So a click
never sees itself, nor anything at its own time or later.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.context.lookup import Lookup, Match, joined_key
from cvrflow.components.context.settings import HistorySettings, listed
from cvrflow.components.data.columns import mapped
from cvrflow.components.data.kinds import is_placeholder
from cvrflow.components.data.labels import parse_labels
from cvrflow.components.data.schema import Schema
from cvrflow.components.data.times import latest_sale_times, parse_times
from cvrflow.components.durations import seconds
from cvrflow.components.errors import InputError


@dataclass(frozen=True, eq=False)
class Past:
    """A log's clicks, in any order."""

    columns: Mapping[str, pa.Array]  # levels, or float64
    time: Floats
    sale_known: Floats  # when the click's sale became known; NaN without one


def sales_known(table: pa.Table, schema: Schema, time: Floats, horizon: float | None) -> Floats:
    """When each click's sale became known: at its time, or without one only once the horizon had passed."""
    if not schema.sale_time and horizon is None:
        raise InputError(
            "[context.history] counts a sale only once it is known, but the log has no sale time. "
            "Name that column with --sale-time, or say how long a sale may take with --horizon, such as 1d."
        )
    label = parse_labels(table[schema.target], schema.target, schema.positive)
    known = np.where(label, time + (horizon or np.nan), np.nan)
    if schema.sale_time:
        column = table[schema.sale_time]
        timed = label & ~mapped(column, is_placeholder, bool)
        sold = parse_times(column.filter(timed), schema.reading, schema.time_format, schema.sale_time, strict=False)
        known[timed] = np.maximum(latest_sale_times(sold, time), time[timed])
    return known


def history(name: str, settings: HistorySettings, past: Past) -> list[Lookup | Match]:
    needs = listed(settings.key)
    key = joined_key([past.columns[column] for column in needs], len(past.time))

    def lookup(rows: Indices, when: Floats, columns: dict[str, pa.Array], group: str) -> Lookup:
        groups = {f"{name}_{column}": settings.groups.get(column, group) for column in columns}
        named = dict(zip(groups, columns.values(), strict=True))
        return Lookup.of(needs, key.take(rows), np.nextafter(when, np.inf), named, groups)

    owner = _codes(key)
    contexts: list[Lookup | Match] = [lookup(*_counts(owner, past, settings), settings.group)]
    for kind, columns, when, group in (
        ("prefers", settings.prefers, past.sale_known, settings.group),
        ("usual", settings.usual, past.time, "geography"),
    ):
        for column in columns:
            rows, typical = _typical(owner, past.columns[column], when)
            contexts.append(lookup(rows, when[rows], {f"{kind}_{column}": typical}, group))
            [(derived, derived_group)] = contexts[-1].gives.items()
            if typical.type == pa.string():
                contexts.append(Match(f"{derived}_match", derived_group, (column, derived)))
    return contexts


def _counts(owner: Indices, past: Past, settings: HistorySettings) -> tuple[Indices, Floats, dict[str, pa.Array]]:
    """Clicks, known sales, and their ratio drawn towards the overall one of the time."""
    clicked, sold = np.flatnonzero(~np.isnan(past.time)), np.flatnonzero(~np.isnan(past.sale_known))
    events = [(clicked, past.time[clicked], 1, 0), (sold, past.sale_known[sold], 0, 1)]
    if settings.window:
        # Nothing expires after the log's end, or a model in service would watch every count drain away.
        ends, last = past.time + seconds(settings.window), past.time[clicked].max(initial=-np.inf)
        sale_ends = np.maximum(ends, past.sale_known)
        old_clicks, old_sales = np.flatnonzero(ends <= last), np.flatnonzero(sale_ends <= last)
        events += [(old_clicks, ends[old_clicks], -1, 0), (old_sales, sale_ends[old_sales], 0, -1)]
    frames = [pd.DataFrame({"row": rows, "when": when, "clicks": c, "sales": s}) for rows, when, c, s in events]
    changes = pd.concat(frames).sort_values("when", kind="stable")
    rows, when, steps = changes["row"].to_numpy(), changes["when"].to_numpy(), changes[["clicks", "sales"]]

    clicks, sales = steps.groupby(owner[rows]).cumsum().to_numpy(float).T
    all_clicks, all_sales = steps.cumsum().to_numpy(float)[np.searchsorted(when, when, "right") - 1].T
    rate = (sales + settings.smoothing * all_sales / np.maximum(all_clicks, 1)) / (clicks + settings.smoothing)
    return rows, when, {"clicks": pa.array(clicks), "sales": pa.array(sales), "rate": pa.array(rate)}


def _typical(owner: Indices, column: pa.Array, when: Floats) -> tuple[Indices, pa.Array]:
    """A number's running mean, or the most frequent level so far (of equals, the latest), and the rows that set it."""
    is_number = column.type == pa.float64()
    values = column.to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(~np.isnan(when) & (~np.isnan(values) if is_number else values != ""))
    rows = rows[np.argsort(when[rows], kind="stable")]
    if is_number:
        by_owner = pd.Series(values[rows]).groupby(owner[rows])
        return rows, pa.array((by_owner.cumsum() / (by_owner.cumcount() + 1)).to_numpy(float))
    level = pd.Series(_codes(column)[rows])
    count = level.groupby([owner[rows], level]).cumcount()
    leads = (count == count.groupby(owner[rows]).cummax()).to_numpy()
    rows, level = rows[leads], level[leads]
    rows = rows[(level != level.groupby(owner[rows]).shift()).to_numpy()]
    return rows, column.take(rows)


def _codes(texts: pa.Array) -> Indices:
    return np.asarray(texts.dictionary_encode().indices, np.int64)
