"""The tree member: XGBoost on target statistics, counts and numbers."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.target import Target
from cvrflow.components.learners.boosting import fit_trees
from cvrflow.components.learners.members.member import AlsoNumbers, Member

_PARAMS = {
    "max_depth": 5,
    "min_child_weight": 1,
    "lambda": 15,
    "colsample_bynode": 0.3,
    "subsample": 0.5,
    "max_bin": 64,
}
_TARGET = Target(smoothing=0.4)
_TRAVEL = 6.0  # the learning rate times the rounds
_NON_SALES_PER_SALE, _FEWEST_NON_SALES = 10, 8000


def fit_boosted(rows: Rows, spelled: dict[int, Floats], rounds: int, rng: Generator) -> Member:
    also, rows = AlsoNumbers.fit(rows, spelled)
    statistics, forward = _TARGET.fit(rows)
    _, backward = _TARGET.fit(rows[::-1])

    # The trees need only a sample of the non-sales, once the statistics have seen them all.
    share = min(1.0, max(_NON_SALES_PER_SALE * rows.sales, _FEWEST_NON_SALES) / (len(rows) - rows.sales))
    kept = np.flatnonzero(rows.label | (rng.random(len(rows)) < share))
    sample = forward[kept]
    # Early rows have little before them, so they mostly take the statistics of the training rows after them.
    early = rng.random(len(kept)) > kept / len(rows)
    sample.numbers[early] = backward.numbers[::-1][kept[early]]

    params = {**_PARAMS, "eta": min(_TRAVEL / rounds, 0.5), "seed": int(rng.integers(2**31))}
    # A level that has sold better never scores lower, which leaves the trees far less noise to fit.
    rising = (1, 0) * len(rows.sizes) + (0,) * rows.numbers.shape[1]
    trees = fit_trees(sample, {**params, "monotone_constraints": rising}, rounds)
    return Member((also, statistics), replace(trees, base=trees.base + float(np.log(share))))
