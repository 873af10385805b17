"""Which stored events become rows, and how much each weighs."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cvrflow.components.arrays import Bools, Floats, Indices
from cvrflow.components.data.columns import coded
from cvrflow.components.data.schema import ALL_TRAFFIC
from cvrflow.infra.mongo.documents import Description, Period, stored_name
from cvrflow.infra.mongo.mirror import FIELD, mirrored
from cvrflow.infra.mongo.sampling import covered, row_weights, stands_for
from cvrflow.infra.mongo.store import EventStore
from cvrflow.infra.settings import Settings


@dataclass(frozen=True, eq=False)
class Events:
    redirects: pa.Table
    sales: pa.Table
    periods: list[Period]
    rated: list[Period]  # those whose events are all in the tables
    expiring: bool


@dataclass(frozen=True, eq=False)
class Choice:
    """Which events become rows: first the redirects, then the sales without one."""

    redirects: Bools
    sales: Bools
    sale_of: Indices  # for each redirect, its sale or -1
    lone: Indices  # the chosen sales without a redirect
    uncovered: int


def read_events(store: EventStore, description: Description, settings: Settings, since: float, until: float) -> Events:
    periods = store.periods()  # first, so that the events read next are all that these periods speak of
    expired = store.expired_before()
    overlapping = (p for p in periods if p.stream == "sales" or (p.start <= until and p.end >= since))
    rated = [period for period in overlapping if period.opened >= expired]
    for period in rated:
        if period.stream == "redirects" and period.first:
            since, until = min(since, period.start), max(until, period.end)
    folder = settings.state.dataset(description.name, "mirror")
    for path in folder.glob("[!.]*.parquet"):
        if not path.name.startswith(description.identity):
            path.unlink(missing_ok=True)
    redirects = mirrored(store.database.redirects, folder / f"{description.identity}-redirects.parquet", since, until)
    sales = mirrored(store.database.sales, folder / f"{description.identity}-sales.parquet")
    return Events(redirects, sales, periods, rated, expired > 0)


def choose_rows(events: Events, since: float, until: float) -> Choice:
    click_time, sale_click_time = events.redirects["time"].to_numpy(), events.sales["time"].to_numpy()
    redirects = (click_time >= since) & (click_time < until)
    sale_of = pc.index_in(events.redirects["_id"], value_set=events.sales["_id"].combine_chunks())
    sale_of = sale_of.fill_null(-1).to_numpy().astype(np.int64)
    sales, matched = np.zeros((2, len(events.sales)), bool)
    matched[sale_of[sale_of >= 0]] = True
    sales[sale_of[redirects & (sale_of >= 0)]] = True
    lone = ~matched & (sale_click_time >= since) & (sale_click_time < until)
    periods = [period for period in events.periods if period.stream == "redirects"]
    inside = covered(sale_click_time, periods)
    if events.expiring:  # a sale arrives later than the redirects around its click, and so outlives them
        inside &= sale_click_time >= click_time.min(initial=math.inf)
    return Choice(
        redirects, sales | (lone & inside), sale_of, np.flatnonzero(lone & inside), int((lone & ~inside).sum())
    )


def weigh_rows(events: Events, choice: Choice, description: Description) -> tuple[Floats | None, list[str]]:
    """The rows' weights, if the totals give any, and the traffic types for which they give none."""
    if not any(period.last for period in events.rated):
        return None, []
    click_weight, sale_weight = np.ones(len(events.redirects)), np.ones(len(events.sales))
    click_types, sale_types = _by_traffic(events.redirects, description), _by_traffic(events.sales, description)
    click_types = {name: rows for name, rows in click_types.items() if choice.redirects[rows].any()}
    unknown = []
    for traffic, clicks in click_types.items():
        sales = sale_types.get(traffic, np.empty(0, np.int64))
        per_click, per_sale = (
            stands_for(_received(table)[rows], traffic, [p for p in events.rated if p.stream == stream])
            for stream, table, rows in (("redirects", events.redirects, clicks), ("sales", events.sales, sales))
        )
        if per_click is None or per_sale is None:
            unknown.append(traffic)
            continue
        per_click, clicks = per_click[choice.redirects[clicks]], clicks[choice.redirects[clicks]]
        per_sale, sales = per_sale[choice.sales[sales]], sales[choice.sales[sales]]
        click_weight[clicks], sale_weight[sales] = row_weights(per_click, per_sale, choice.sale_of[clicks] < 0)
    if len(unknown) == len(click_types):
        return None, unknown
    sold = choice.sale_of >= 0
    click_weight[sold] = sale_weight[choice.sale_of[sold]]
    return np.concatenate([click_weight[choice.redirects], sale_weight[choice.lone]]), unknown


def missed_sales(events: Events) -> int:
    """The sales that the DSP counted between two collections, and that were not fetched afterwards."""
    marked = [(p.first, p.last) for p in events.rated if p.stream == "sales" and p.first and p.last]
    received, missed = _received(events.sales), 0.0
    for (_, stopped), (resumed, _) in pairwise(marked):
        if stopped.received < resumed.received:
            happened = sum(count for _, count in resumed.counts) - sum(count for _, count in stopped.counts)
            missed += max(
                0, happened - np.count_nonzero((received > stopped.received) & (received <= resumed.received))
            )
    return round(missed)


def _by_traffic(events: pa.Table, description: Description) -> dict[str, Indices]:
    column = FIELD + stored_name(description.traffic or "")
    if not description.traffic or column not in events.column_names:
        return {ALL_TRAFFIC: np.arange(len(events))}
    names, codes = coded(events[column])
    return {name: np.flatnonzero(codes == code) for code, name in enumerate(names.to_pylist())}


def _received(events: pa.Table) -> Indices:
    stamps: Indices = events["received"].cast(pa.int64()).to_numpy()
    return stamps
