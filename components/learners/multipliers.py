"""A logistic model that finds its own penalties, one per column, without holding rows out.

Every level multiplies the odds of a sale. A column's multipliers have a gamma prior with mean 1, whose variance
is fitted to the marginal likelihood (empirical Bayes). Given the other columns, a level's posterior mean is then
(prior + sales) / (prior + expected sales), so a sweep over the rows needs no step size and no exponential.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cvrflow.components.arrays import Floats, Indices, kernel
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import starts_of
from cvrflow.components.learners.linear import Linear

Columns = NDArray[np.uint32]  # [columns, rows]; unsigned, so that Numba does not check for negative indices

_TRUST = 0.5  # the precision of the first guess at a column's log variance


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
    columns = np.ascontiguousarray(rows.codes.T).view(np.uint32)
    turns = np.argsort(rows.sizes, kind="stable")
    guesses = np.array(variances, float)
    base *= _sweep(columns, starts, turns, rows.weight * rows.label, rows.weight, odds, multipliers, guesses, sweeps)
    return Linear(starts[:-1], np.log(multipliers), np.empty(0), np.empty(0), float(np.log(base)))


@kernel
def _sweep(
    columns: Columns,
    starts: Indices,
    turns: Indices,
    sold: Floats,
    weight: Floats,
    odds: Floats,
    multipliers: Floats,
    guesses: Floats,
    sweeps: int,
) -> float:
    """Update the multipliers in place, and return the factor by which the base odds changed."""
    sales, scratch = np.zeros(len(multipliers)), np.empty(len(multipliers))
    for sale in np.flatnonzero(sold):
        for column in range(len(columns)):
            sales[starts[column] + columns[column, sale]] += sold[sale]
    variances, base = guesses.copy(), 1.0
    for _ in range(sweeps):
        # Holding 1 + odds fixed for a sweep bounds the logistic likelihood from below by a Poisson one.
        exposure = weight / (1 + odds)
        expected = exposure * odds
        factor = sold.sum() / expected.sum()
        expected *= factor
        base *= factor
        for column in turns:
            codes, own = columns[column], slice(starts[column], starts[column + 1])
            level_sales, level_multipliers, sums = sales[own], multipliers[own], scratch[own]
            sums[:] = 0
            for row in range(len(codes)):
                sums[codes[row]] += expected[row]
            sums /= level_multipliers
            variances[column] = _likelier(variances[column], guesses[column], level_sales[:-1], sums[:-1])
            prior = 1 / variances[column]
            for level in range(len(sums) - 1):
                mean = (prior + level_sales[level]) / (prior + sums[level])
                sums[level], level_multipliers[level] = mean / level_multipliers[level], mean
            sums[-1] = 1
            for row in range(len(codes)):
                expected[row] *= sums[codes[row]]
        odds = expected / exposure
    return base


@kernel
def _likelier(variance: float, guess: float, sales: Floats, expected: Floats) -> float:
    """A damped scoring step on the log variance. Each level's sales are negative binomial."""
    prior = 1 / variance
    at_prior = _digamma(prior)
    slope, curvature = -_TRUST * np.log(variance / guess), _TRUST
    for level in range(len(sales)):
        rise = _digamma(prior + sales[level]) - at_prior if sales[level] else 0.0
        share = 1 / (prior + expected[level])
        slope -= prior * (rise + np.log(prior * share) + (expected[level] - sales[level]) * share)
        curvature += 0.5 * (expected[level] * share) ** 2
    return float(variance * np.exp(min(0.7, max(-0.7, 0.5 * slope / curvature))))


@kernel
def _digamma(x: float) -> float:
    return float(np.log(x + 1.5) + 1 / (24 * (x + 1.5) ** 2) - 1 / (x + 1) - 1 / x)
