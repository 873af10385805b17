"""The sales ratio of each traffic type, allowing for chance, late sales and sampling weights."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv

from cvrflow.components.arrays import Bools, Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.validation.profile import Profile, TrafficProfile, exposure
from cvrflow.components.validation.rule import Measure, Rule
from cvrflow.components.validation.settings import Bounds, ValidationSettings

_CHANCE = 1e-3  # of a false alarm, if the ratio sat exactly on its limit
_FEWEST_SALES = 20  # to show that a feed was alive
_DRIFT = 1.5
_SURGE = 4  # a campaign's launch lifts the newest rows more than it lifts a whole log


class Count(NamedTuple):
    sales: float
    sold: float  # their weight
    exposure: float
    squares: float = 0.0  # the sum of their squared weights, where known

    @property
    def rate(self) -> float:
        return self.sold / self.exposure

    @property
    def effective(self) -> "Count":
        """Sales of unequal weight tell as little as fewer equal ones (Kish, 1965)."""
        return self._replace(sales=self.sold**2 / self.squares) if self.squares else self


class Tail(NamedTuple):
    """The newest rows, beside those just before them."""

    change: float
    start: int
    newest: Count
    before: Count


def certain_change(new: Count, old: Count) -> float:
    """The factor nearest to 1 that chance leaves between two rates (an exact binomial interval).

    >>> certain_change(Count(0, 0, 1_000), Count(20, 20, 20_000))
    1.0
    >>> round(certain_change(Count(0, 0, 20_000), Count(200, 200, 20_000)), 3)
    0.035
    """
    if not (new.exposure and old.exposure and new.sales + old.sales):
        return 1.0
    new, old = new.effective, old.effective
    # Chance acts on the sales that were fetched, however many each stands for.
    new_weight, old_weight = (
        own.sold / own.sales if own.sales else other.sold / other.sales for own, other in ((new, old), (old, new))
    )
    scale = old.exposure / old_weight * new_weight / new.exposure
    low = betaincinv(new.sales, old.sales + 1, _CHANCE) if new.sales else 0.0
    high = betaincinv(new.sales + 1, old.sales, 1 - _CHANCE) if old.sales else 1.0
    return float(np.clip(1, scale * low / (1 - low), scale * high / (1 - high) if high < 1 else np.inf))


def overall_rules(new: Profile, old: Profile | None, settings: ValidationSettings) -> Iterator[Rule]:
    changes = []
    for name, traffic in new.traffic.items():
        if bounds := settings.bounds(name):
            yield Rule("Sales ratio within its bounds", [_bounded(name, _count(traffic), bounds)], *bounds)
        elif old and name in old.traffic:
            changes.append(_since_baseline(name, new, old))
    name = "Sales ratio like the last good snapshot's"
    yield Rule(name, changes, 1 / settings.max_fall, settings.max_rise, acceptable=True)
    yield Rule(name, changes, 1 / _DRIFT, _DRIFT, fails=False)


def newest_rules(
    snapshot: Snapshot, settings: ValidationSettings, horizon: float | None, since: Mapping[str, float]
) -> Iterator[Rule]:
    """`since` holds the start of each accepted shift. Rows before it are no longer the standard."""
    falls, rises, vanishing = [], [], []
    for name, rows in snapshot.traffic.items():
        fall, rise, others = _extremes(rows, snapshot.observed_until, horizon, since.get(name))
        late = "" if rows.schema.sale_time or horizon else " If they are merely late, give --sale-time or --horizon."
        if fall:
            falls.append(Measure(fall.change, f"{_told(name, rows, fall)} Check the feed of sales.{late}"))
        if rise:
            rises.append(Measure(rise.change, _told(name, rows, rise)))
        if others:
            told = _told(name, rows, others, "clicks without a sale")
            vanishing.append(Measure(others.change, f"{told} Check the feed of clicks, and the order of the rows."))
    name = "Sales ratio of the newest settled rows"
    yield Rule(name, falls, low=1 / settings.max_fall, acceptable=True)
    yield Rule(name, rises, high=settings.max_rise * _SURGE, acceptable=True)
    yield Rule(name, vanishing, low=1 / settings.max_rise, acceptable=True)
    yield Rule(name, falls + rises, 1 / _DRIFT, _DRIFT, fails=False)


def accept_shifts(
    snapshot: Snapshot, settings: ValidationSettings, horizon: float | None, since: Mapping[str, float]
) -> dict[str, float]:
    """`since`, moved on until the newest rows pass."""
    moved = dict(since)
    for name, rows in snapshot.traffic.items():
        while True:
            tails = _extremes(rows, snapshot.observed_until, horizon, moved.get(name))
            limits = 1 / settings.max_fall, settings.max_rise * _SURGE, 1 / settings.max_rise
            starts = [
                tail.start
                for tail, limit in zip(tails, limits, strict=True)
                if tail and abs(np.log(tail.change)) > abs(np.log(limit))
            ]
            if not starts:
                break
            moved[name] = float(np.nextafter(rows.time[min(starts)], np.inf))
    return moved


def _extremes(
    rows: Rows, observed_until: float, horizon: float | None, since: float | None
) -> tuple[Tail | None, Tail | None, Tail | None]:
    """The sharpest fall of sales, their sharpest rise, and the sharpest fall of other clicks."""
    first = 0 if since is None else int(np.searchsorted(rows.time, since))
    exposed = exposure(rows, observed_until, horizon)
    sales = list(_tails(rows.label, rows.weight, exposed, first))
    others = _tails(~rows.label, rows.weight, rows.weight, first)
    return min(sales, default=None), max(sales, default=None), min(others, default=None)


def _tails(hit: Bools, weight: Floats, exposed: Floats, first: int) -> Iterator[Tail]:
    def count(start: int, stop: int) -> Count:
        weights = weight[start:stop][hit[start:stop]]
        return Count(len(weights), weights.sum(), exposed[start:stop].sum(), float(weights @ weights))

    hit, end = hit & (exposed > 0), len(hit)
    after_last = end - int(hit[::-1].argmax())
    lengths = ((end - first) * 0.8 * 0.6 ** np.arange(24)).astype(int)
    for start in {after_last, *(end - lengths[lengths >= 30]).tolist()}:
        if not first < start < end:
            continue
        newest, before = count(start, end), count(max(first, start - 4 * (end - start)), start)
        if before.sales < _FEWEST_SALES:
            before = count(first, start)
        if before.sales >= _FEWEST_SALES and newest.exposure:
            yield Tail(certain_change(newest, before), start, newest, before)


def _told(name: str, rows: Rows, tail: Tail, what: str = "sales") -> str:
    return (
        f"the newest {len(rows) - tail.start:,} rows of {name} hold {tail.newest.sales:,.0f} {what}, "
        f"a ratio of {tail.newest.rate:.2%} against {tail.before.rate:.2%} before them."
    )


def _count(traffic: TrafficProfile, span: tuple[float, float] | None = None) -> Count:
    totals = traffic.sales, traffic.sold, traffic.exposure
    if span is None:
        return Count(*(total[-1] for total in totals))
    # Many rows may share the first time, and the span must hold them too.
    at_start = span[0] <= traffic.time[0]
    ends = (np.interp(span, traffic.time, total) for total in totals)
    return Count(*(float(end if at_start else end - start) for start, end in ends))


def _bounded(name: str, count: Count, bounds: Bounds) -> Measure:
    if not count.exposure:
        return Measure(bounds[0], "")
    each = (count.sold / count.sales if count.sales else 1) / count.exposure
    low = gammaincinv(count.sales, _CHANCE) * each if count.sales else 0
    high = gammaincinv(count.sales + 1, 1 - _CHANCE) * each
    told = f"{name} has a sales ratio of {count.rate:.3%}, outside the configured {bounds[0]:.3%} to {bounds[1]:.3%}."
    return Measure(float(np.clip(np.clip(count.rate, *bounds), low, high)), told)


def _since_baseline(name: str, new: Profile, old: Profile) -> Measure:
    """A longer export of the same log may drift as it likes, as long as the stretch that both cover agrees."""
    ours, theirs = new.traffic[name], old.traffic[name]
    # A short log cannot show long delays, so count only the sales that both logs could.
    age = min(new.observed_until - ours.time[0], old.observed_until - theirs.time[0])

    def comparable(traffic: TrafficProfile, span: tuple[float, float] | None) -> Count:
        count = _count(traffic, span)
        return count._replace(exposure=count.exposure / max(traffic.arrived_within(age), 0.01))

    shared = max(ours.time[0], theirs.time[0]), min(ours.time[-1], theirs.time[-1])
    spans: list[tuple[float, float] | None] = [None]
    if new.timed == old.timed and any(_share_within(traffic, shared) >= 0.5 for traffic in (ours, theirs)):
        spans.append(shared)
    changes = [certain_change(comparable(ours, span), comparable(theirs, span)) for span in spans]
    now, then = _count(ours), _count(theirs)
    if not (now.exposure and then.exposure):
        return Measure(1.0, "")
    told = f"{name} has a sales ratio of {now.rate:.2%} ({now.sales:,.0f} sales), against {then.rate:.2%} before."
    return Measure(min(changes, key=lambda change: abs(np.log(change))), told)


def _share_within(traffic: TrafficProfile, span: tuple[float, float]) -> float:
    start, end = np.interp(span, traffic.time, traffic.rows)
    return float((end - start) / traffic.rows[-1])
