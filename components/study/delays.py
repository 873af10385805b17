"""Late sales: the labels known at a moment, and weights that allow for the sales still to come."""

from dataclasses import dataclass, replace

import numpy as np

from cvrflow.components.arrays import Bools, Floats
from cvrflow.components.data.rows import Rows

_MOST_SALES = 20_000  # enough to learn a distribution from
_FEWEST_AT_RISK = 20  # so that one very late sale of one very old click does not halve everything before it
_PRIOR_SALES = 5
_HIGHEST_RATE = 0.99


def known_sales(rows: Rows, as_of: float) -> Bools:
    """A sale without a time counts as immediate."""
    return rows.label & ~(rows.sale_time > as_of)


@dataclass(frozen=True, eq=False)
class Delays:
    """The distribution of the time from a click to its sale."""

    steps: Floats  # the distinct delays, ascending
    shares: Floats  # of all sales, those that have arrived before each step, and finally 1

    @classmethod
    def learn(cls, history: Rows, as_of: float) -> "Delays":
        """Lynden-Bell's estimator (1971), which allows for young clicks showing only their quick sales."""
        sales = np.flatnonzero(known_sales(history, as_of))
        sales = sales[:: len(sales) // _MOST_SALES + 1]
        delays = np.fmax(history.sale_time[sales] - history.time[sales], 0)
        ages = np.sort(np.maximum(as_of - history.time[sales], delays))
        steps, counts = np.unique(delays, return_counts=True)
        at_risk = np.cumsum(counts) - np.searchsorted(ages, steps)
        earlier = 1 - counts / np.maximum(at_risk, np.maximum(counts + 1, _FEWEST_AT_RISK))
        return cls(steps, np.append(np.cumprod(earlier[::-1])[::-1], 1.0))

    def arrived(self, age: Floats) -> Floats:
        """The share of their sales that clicks of this age have shown."""
        return self.shares[np.searchsorted(self.steps, age, side="right")]


def as_known(rows: Rows, history: Rows, as_of: float) -> Rows:
    """`rows` with the labels known at a moment, and delays learned from `history` as it stood then.

    A click without a sale counts only as far as its sale would have shown by now. So a fresh click is neither a
    failure nor thrown away, and the weighted rate is the final one.
    """
    if not rows.schema.sale_time:
        return rows
    label = known_sales(rows, as_of)
    arrived = Delays.learn(history, as_of).arrived(as_of - rows.time)
    rate = _rough_rates(rows, label, arrived)
    # Among non-sales of one age, a share rate × (1 - arrived) / (1 - rate × arrived) will still convert.
    weight = rows.weight * np.where(label, 1, arrived * (1 - rate) / (1 - rate * arrived))
    # The rough rates only share out the non-sales' weight; its total follows from the delays alone.
    unsold = (rows.weight * (arrived - label)).sum()
    if unsold > 0 and (arrived < 1).any():
        weight[~label] *= unsold / weight[~label].sum()
    return replace(rows, label=label, weight=weight, sale_time=np.where(label, rows.sale_time, np.nan))


def final_rate(rows: Rows, as_of: float) -> float:
    """The rate of sales, with those still to come."""
    if not rows.schema.sale_time:
        return rows.rate
    return float(min(rows.weight[known_sales(rows, as_of)].sum() / exposure(rows, as_of).sum(), _HIGHEST_RATE))


def exposure(rows: Rows, as_of: float) -> Floats:
    """Each click's weight, as far as its sale would have shown by now."""
    return rows.weight * Delays.learn(rows, as_of).arrived(as_of - rows.time) if rows.schema.sale_time else rows.weight


def within_horizon(rows: Rows, horizon: float) -> Rows:
    """A sale later than the attribution horizon is not the click's."""
    late = rows.sale_time - rows.time > horizon
    return replace(rows, label=rows.label & ~late, sale_time=np.where(late, np.nan, rows.sale_time))


def _rough_rates(rows: Rows, label: Bools, arrived: Floats) -> Floats:
    """Each click's final rate as a product of one factor per column: a likely click is likelier to be merely late."""
    sold, exposed = rows.weight * label, rows.weight * arrived
    rate: Floats = np.full(len(rows), sold.sum() / (exposed.sum() or 1))
    for codes in rows.codes.T:
        factor = (np.bincount(codes, sold) + _PRIOR_SALES) / (np.bincount(codes, exposed * rate) + _PRIOR_SALES)
        rate *= factor[codes]
    return rate.clip(max=_HIGHEST_RATE)
