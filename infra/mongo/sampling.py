"""What the collector saw of the DSP: the periods that it covered, and the weights that undo its sampling.

Rates compare the events stored between two readings of the DSP's totals with the readings' difference. A sale that
is still to come is in neither, so the weights do not correct for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvrflow.components.arrays import Bools, Floats, Indices
from cvrflow.components.data.schema import ALL_TRAFFIC
from cvrflow.infra.mongo.documents import Counts, Period

_PRIOR_EVENTS = 20  # a period with fewer takes mostly the rate of all periods
_COMPLETE = 1.02  # totals and replies are not read at the same instant, so this near to all counts as all


@dataclass(frozen=True)
class Stretch:
    """One period's share of one traffic type."""

    period: Period
    happened: float
    stored: int


def covered(times: Floats, periods: Sequence[Period]) -> Bools:
    """
    >>> covered(np.array([1.0, 5, 9]), [Period(stream="redirects", start=4, end=6)]).tolist()
    [False, True, False]
    """
    starts, ends = np.array([(-np.inf, -np.inf), *sorted((p.start, p.end) for p in periods if p.start <= p.end)]).T
    inside: Bools = times <= np.maximum.accumulate(ends)[np.searchsorted(starts, times, side="right") - 1]
    return inside


def stands_for(received: Indices, traffic: str, periods: Sequence[Period]) -> Floats | None:
    """How many of the DSP's events each stored one stands for, or None if the totals do not tell.

    `received` is in order, and holds all of one stream's events of one traffic type in those periods.
    """
    stretches = [found for period in periods if (found := _stretch(period, traffic, received))]
    happened, stored = sum(found.happened for found in stretches), sum(found.stored for found in stretches)
    if not (happened and stored):
        counters = [_count(period.last.counts, traffic) for period in periods if period.last]
        known = [count for count in counters if count is not None]
        # Counters that did not move tell nothing, unless everything that they count is stored.
        return np.ones(len(received)) if known and max(known) <= len(received) else None
    pooled = happened / stored
    weight = np.full(len(received), pooled)
    for found in stretches:
        period = found.period
        own = (found.happened + _PRIOR_EVENTS * pooled) / (found.stored + _PRIOR_EVENTS)
        weight[_between(received, period.opened - 1, period.closed)] = own
        if period.stream == "redirects" and period.first and period.last and period.last.time > period.first.time:
            # The first reply has no stretch before it that was skipped, and that it would stand for.
            seen = 1 - period.skipped_seconds / (period.end - period.first.time)
            if 0 <= seen <= 1:
                weight[_between(received, period.opened - 1, period.first.received)] = own * seen
    for period in periods:
        if period.imported is not None:
            weight[_between(received, period.opened - 1, period.closed)] = 1
    return np.where(weight < _COMPLETE, 1, weight)


def row_weights(clicks: Floats, sales: Floats, unsold: Bools) -> tuple[Floats, Floats]:
    """Weights for the stored redirects and for the sales, from what each stands for. Sales get 1 on average.

    The redirects without a sale stand for all clicks less all sales, also those that were not collected.

    >>> [weights.tolist() for weights in row_weights(np.full(2, 10.0), np.ones(4), np.ones(2, bool))]
    [[8.0, 8.0], [1.0, 1.0, 1.0, 1.0]]
    """
    scale = sales.mean() if len(sales) else 1.0
    without_sale = max(clicks.sum() - sales.sum(), np.count_nonzero(unsold))
    share = without_sale / clicks[unsold].sum() if unsold.any() else 1.0
    return clicks * share / scale, sales / scale


def _stretch(period: Period, traffic: str, received: Indices) -> Stretch | None:
    first, last = period.first, period.last
    if not first or not last or first.received == last.received or (end := _count(last.counts, traffic)) is None:
        return None
    happened = end - (_count(first.counts, traffic) or 0)
    passed, filtered = _count(period.passed, traffic) or 0, _count(period.filtered, traffic) or 0
    if filtered:  # what the filter drops is unwanted, and not missed
        happened *= passed / (passed + filtered)
    between = _between(received, first.received, last.received)
    return Stretch(period, happened, between.stop - between.start)


def _count(counts: Counts, traffic: str) -> float | None:
    if traffic == ALL_TRAFFIC and counts:
        return dict(counts).get(traffic, sum(count for _, count in counts))
    return dict(counts).get(traffic)


def _between(received: Indices, after: int, until: int) -> slice:
    return slice(*np.searchsorted(received, [after, until], side="right").tolist())
