"""A logistic model that finds its own penalties, one per column, without holding rows out.

Every level multiplies the odds of a sale. A column's multipliers have a gamma prior with mean 1, whose variance
is fitted to the marginal likelihood (empirical Bayes). Given the other columns, a level's posterior mean is then
(prior + sales) / (prior + expected sales), so a sweep over the rows needs no step size and no exponential.
"""

from collections.abc import Sequence
from math import exp, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cvrflow.components.arrays import Floats, Indices, frozen, loop, step
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import starts_of
from cvrflow.components.learners.linear import Linear

Columns = NDArray[np.uint32]  # [columns, rows]; unsigned, so that Numba does not check for negative indices

_TRUST = 0.5  # the precision of the first guess at a column's log variance


class _Levels(NamedTuple):
    starts: Indices  # of each column's levels in the next three
    sales: Floats
    multipliers: Floats
    sums: Floats  # scratch
    variances: Floats  # per column
    guesses: Floats


def fit_multipliers(rows: Rows, variances: Sequence[float], sweeps: int, start: Linear | None = None) -> Linear:
    """Fit the categories, each from a guess at its variance. A column's last level keeps the multiplier 1.

    Columns take turns in order of size, so that a coarse one explains what it can before a finer one within it.
    `start` is a fit on the leading columns.
    """
    starts = starts_of((*rows.sizes, 0))
    multipliers = np.ones(starts[-1])
    odds = np.full(len(rows), base := rows.rate / (1 - rows.rate))
    if start is not None:
        multipliers[: len(start.effects)], base = np.exp(start.effects), np.exp(start.intercept)
        odds = np.exp(start.margin(rows.codes[:, : len(start.offsets)], rows.numbers))
    columns = frozen(rows.codes.T, np.int32).view(np.uint32)
    turns = np.argsort(rows.sizes, kind="stable")
    sold = rows.weight[rows.label]
    sales = np.bincount((rows.codes[rows.label] + starts[:-1]).ravel(), sold.repeat(len(columns)), len(multipliers))
    guesses = np.array(variances, float)
    levels = _Levels(starts, sales.astype(float), multipliers, np.empty(len(sales)), guesses.copy(), guesses)
    for _ in range(sweeps):
        # Holding 1 + odds fixed for a sweep bounds the logistic likelihood from below by a Poisson one.
        exposure = rows.weight / (1 + odds)
        expected = exposure * odds
        factor = sold.sum() / expected.sum()
        expected *= factor
        base *= factor
        _sweep(columns, turns, levels, expected)
        odds = expected / exposure
    return Linear(starts[:-1], np.log(multipliers), np.empty(0), np.empty(0), float(np.log(base)))


@loop
def _sweep(columns: Columns, turns: Indices, levels: _Levels, expected: Floats) -> None:
    """Update each column's variance and multipliers, and the rows' expected sales with them."""
    for column in turns:
        codes, first, end = columns[column], levels.starts[column], levels.starts[column + 1]
        sales, multipliers, sums = levels.sales[first:end], levels.multipliers[first:end], levels.sums[first:end]
        for level in range(len(sums)):
            sums[level] = 0
        for row in range(len(codes)):
            sums[codes[row]] += expected[row]
        for level in range(len(sums)):
            sums[level] /= multipliers[level]
        levels.variances[column] = _likelier(levels.variances[column], levels.guesses[column], sales[:-1], sums[:-1])
        prior = 1 / levels.variances[column]
        for level in range(len(sums) - 1):
            mean = (prior + sales[level]) / (prior + sums[level])
            sums[level], multipliers[level] = mean / multipliers[level], mean
        sums[-1] = 1
        for row in range(len(codes)):
            expected[row] *= sums[codes[row]]


@step
def _likelier(variance: float, guess: float, sales: Floats, expected: Floats) -> float:
    """A damped scoring step on the log variance. Each level's sales are negative binomial."""
    prior = 1 / variance
    at_prior = _digamma(prior)
    slope, curvature = -_TRUST * log(variance / guess), _TRUST
    for level in range(len(sales)):
        rise = _digamma(prior + sales[level]) - at_prior if sales[level] else 0.0
        share = 1 / (prior + expected[level])
        slope -= prior * (rise + log(prior * share) + (expected[level] - sales[level]) * share)
        curvature += 0.5 * (expected[level] * share) ** 2
    return variance * exp(min(0.7, max(-0.7, 0.5 * slope / curvature)))


@step
def _digamma(x: float) -> float:
    return log(x + 1.5) + 1 / (24 * (x + 1.5) ** 2) - 1 / (x + 1) - 1 / x
