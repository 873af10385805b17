"""The linear member: multipliers for levels, for their parents and for useful pairs."""

from dataclasses import replace

import numpy as np

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.crosses import Crossed, useful_pairs
from cvrflow.components.learners.members.member import Member
from cvrflow.components.learners.members.parents import Bins, Parents
from cvrflow.components.learners.multipliers import fit_multipliers

# First guesses at the variance of the multipliers. The rows overrule them.
_COLUMN, _PARENT, _PAIR, _DRIFT = 0.3, 0.004, 0.025, 0.02
_PERIODS = 8


def fit_levels(rows: Rows, spelled: dict[int, Floats], pairs: int) -> Member:
    categories = len(rows.sizes)
    bins, rows = Bins.fit(rows)
    features = len(rows.sizes)
    parents, rows, quartiles = Parents.fit(rows, spelled, bins.orders())
    variances = [_COLUMN] * categories + [_PARENT] * (len(rows.sizes) - categories)
    alone = fit_multipliers(rows, variances, sweeps=8)

    # A number is crossed by its quartiles, since its bins would leave too few rows in each pair.
    crossable = [*range(categories), *(quartiles.get(column, column) for column in range(categories, features))]
    found = useful_pairs(rows, alone.predict(rows.codes, rows.numbers), crossable, pairs)
    crossed, rows = Crossed.fit(rows, found, min_rows=2)
    variances += [_PAIR] * len(found) + [_DRIFT] * (_PERIODS - 1)
    linear = fit_multipliers(_with_periods(rows), variances, sweeps=20, start=alone)
    linear = replace(linear, offsets=linear.offsets[: len(rows.sizes)], effects=linear.effects[: sum(rows.sizes)])
    return Member((bins, parents, crossed), linear)


def _with_periods(rows: Rows) -> Rows:
    """Columns that mark the rows before each of several moments, so that no level is credited with a drifting rate.

    The newest rows have the last code in all of them, and so the multiplier 1, as the rows to come will.
    """
    moments = len(rows) * (1 - (np.arange(1, _PERIODS) / _PERIODS) ** 1.5)
    later = np.arange(len(rows))[:, None] >= moments
    return rows.encoded(np.hstack([rows.codes, later]), rows.numbers, (*rows.sizes, *[2] * len(moments)))
