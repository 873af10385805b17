"""From a learner's scores to true-rate probabilities."""

from dataclasses import dataclass

import numpy as np

from cvrflow.components.arrays import Bools, Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.state import Stored

# Keeps the log-odds finite where a forest votes 0 or 1.
_EDGE = 1e-7
_HELD_OUT = 5  # one row in so many
_SLOPE_SPREAD = 0.2  # of the prior around 1, which a handful of sales hardly moves
_BLOCKS = 64
_HALF_LIVES = np.array([np.inf, 32, 16, 8, 4, 2, 1])  # in blocks
_STEADY_FIRST = 3.0  # the prior log-odds of a steady rate over each kind of drift
_ANCHOR = 2.0  # sales at the window's own rate, which every recent rate starts from


def log_odds(probability: Floats) -> Floats:
    clipped = np.minimum(np.maximum(probability, _EDGE), 1 - _EDGE)
    margin: Floats = np.log(clipped / (1 - clipped))
    return margin


def sigmoid(margin: Floats) -> Floats:
    probability: Floats = 1 / (1 + np.exp(-np.maximum(margin, -700.0)))
    return probability


def restore_rate(probability: Floats, odds_factor: float) -> Floats:
    """The probability as it would be without resampling.

    >>> restore_rate(np.array([0.5]), odds_factor=0.25)
    array([0.2])
    """
    scaled = probability * odds_factor
    return scaled / (scaled + (1 - probability))


@dataclass(frozen=True, eq=False)
class Calibration(Stored):
    """A rising line in log-odds, so that it never changes a ranking."""

    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, probability: Floats) -> Floats:
        return sigmoid(self.slope * log_odds(probability) + self.shift)


def calibration_split(rows: Rows) -> Bools:
    """The rows to hold out: one of every five consecutive sales, and likewise of the other clicks.

    They are spread over the whole window, so that the fit without them follows drift as far as the full fit
    does. A fit without the newest rows would lag more, and its correction would overshoot.
    """
    held_out = np.zeros(len(rows), bool)
    rng = np.random.default_rng(0)  # always the fifth would fall in step with a log that repeats itself
    for members in (np.flatnonzero(rows.label), np.flatnonzero(~rows.label)):
        runs = np.arange(len(members) // _HELD_OUT) * _HELD_OUT
        held_out[members[runs + rng.integers(_HELD_OUT, size=len(runs))]] = True
    return held_out


def fit_calibration(scores: Floats, rows: Rows, held_out: Bools) -> Calibration:
    """`scores` are for the held-out rows, from a fit that did not see them.

    Their labels give the slope. The shift makes their recent mean the recent rate, which all labels give.
    """
    from scipy.optimize import brentq

    weight = rows.weight * recency(rows)
    rate = np.average(rows.label, weights=weight)
    margin = log_odds(scores)
    # Sales are the evidence, so each counts as about one, and fewer in all where recency discounts the older.
    sold = weight[rows.label]
    evidence = weight[held_out] * sold.sum() / np.square(sold).sum()
    slope = _slope(margin, rows.label[held_out], evidence)
    margin *= slope
    target = float(log_odds(np.array([rate]))[0])

    def excess(shift: float) -> float:
        return float(log_odds(np.array([np.average(sigmoid(margin + shift), weights=evidence)]))[0]) - target

    return Calibration(slope, brentq(excess, target - margin.max() - 1, target - margin.min() + 1, xtol=1e-9))


def recency(rows: Rows) -> Floats:
    """How much each row says about the coming rate: all the same, unless the rate has been seen to drift.

    Exponential forgetting, averaged over half-lives by how well each foretold one block's sales after another.
    """
    before = np.cumsum(rows.weight) - rows.weight
    block = np.minimum((before / rows.weight.sum() * _BLOCKS).astype(np.intp), _BLOCKS - 1)
    sold = rows.weight * rows.label
    unit = sold.sum() / rows.sales
    clicks, sales, squares = (
        np.bincount(block, x, _BLOCKS) for x in (rows.weight / unit, sold / unit, (sold / unit) ** 2)
    )
    age = np.arange(_BLOCKS)[:, None] - np.arange(_BLOCKS)
    memory = np.where(age > 0, 0.5 ** (np.abs(age) / _HALF_LIVES[:, None, None]), 0)
    foretold = (memory @ sales + _ANCHOR) / (memory @ clicks + _ANCHOR / rows.rate)
    # Heavily weighted sales make a block's rate noisier than its total says.
    noise = np.maximum((squares + 1) / (sales + 1), 1)
    likelihood = ((sales * np.log(foretold) + (clicks - sales) * np.log1p(-foretold)) / noise).sum(axis=1)
    likelihood[0] += _STEADY_FIRST
    decay = 0.5 ** (age[-1] / _HALF_LIVES[:, None]) + _ANCHOR / rows.sales
    weights = np.exp(likelihood - likelihood.max()) / decay.sum(axis=1) @ decay
    weights /= weights.max()
    by_row: Floats = weights[block]
    return by_row


def _slope(margin: Floats, label: Bools, weight: Floats) -> float:
    from scipy.optimize import minimize

    if label.all() or not label.any():
        return 1.0
    centred = margin - np.average(margin, weights=weight)
    scale = weight[label].sum() + 1

    def loss(line: Floats) -> tuple[float, Floats]:
        fitted, doubt = line[0] * centred + line[1], (line[0] - 1) / _SLOPE_SPREAD
        error = weight * (sigmoid(fitted) - label)
        total = (weight * (np.logaddexp(0, fitted) - label * fitted)).sum() + doubt**2 / 2
        return total / scale, np.array([(error * centred).sum() + doubt / _SLOPE_SPREAD, error.sum()]) / scale

    start = [1.0, log_odds(np.array([np.average(label, weights=weight)]))[0]]
    return max(float(minimize(loss, start, jac=True, tol=1e-4).x[0]), 0.05)
