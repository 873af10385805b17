"""XGBoost's two jobs in XGBDeepFM: leaves as features, and choosing the fields to embed."""

from dataclasses import replace

import numpy as np

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.learners.boosted import BoostedTrees
from cvrflow.components.learners.boosting import Features, export, train

_LEARNING_RATE = 0.1


def grow(rows: Rows, rounds: int, depth: int) -> tuple[BoostedTrees, Floats]:
    """The trees, and each column's gain beyond what splitting on noise would give."""
    # At this scale a useless split's gain is about chi-squared with one degree of freedom.
    rows = replace(rows, weight=rows.weight / np.average(rows.weight, weights=rows.weight))
    features = Features(rows, min_weight=4)
    booster = train(features, rows, {"eta": _LEARNING_RATE, "max_depth": depth}, rounds)
    splits = booster.trees_to_dataframe().query("Feature != 'Leaf'")
    columns = features.columns[[int(name.removeprefix("f")) for name in splits["Feature"]]]
    # A node takes the best of its candidates; the best of n useless ones exceeds this about once in a hundred.
    chance = 2 * np.log(len(features.columns) + 16 * rows.numbers.shape[1]) + 6
    gains = np.bincount(columns, np.maximum(splits["Gain"].to_numpy(float) - chance, 0), features.width)
    return export(booster, features), gains.astype(np.float64)


def select(gains: Floats, share: float) -> Indices:
    """The fewest columns that hold this share of the gain, and at least two. Without any gain, all stay.

    >>> select(np.array([0.0, 70, 0.5, 20, 9.5]), 0.99)
    array([1, 3, 4])
    """
    if share == 1 or not gains.any():
        return np.arange(len(gains))
    ranked = np.argsort(-gains, kind="stable")
    enough = np.searchsorted(np.cumsum(gains[ranked]), share * gains.sum()) + 1
    return np.sort(ranked[: max(int(enough), 2)])
