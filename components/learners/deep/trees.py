"""XGBoost's two jobs in XGBDeepFM: leaves as features, and choosing the fields to embed."""

from dataclasses import replace

import numpy as np

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.learners.boosted import BoostedTrees
from cvrflow.components.learners.boosting import Features, fit_trees, train

_LEAF_ROWS = 20


def early_trees(rows: Rows, share: float, rounds: int, depth: int) -> tuple[BoostedTrees, int]:
    """Trees fitted on the earliest share of the rows, or on enough to hold both classes, and how many that is."""
    seen = max(int(len(rows) * share), int(np.argmax(rows.label != rows.label[0])) + 1)
    return fit_trees(_scaled(rows[:seen]), _params(rows, depth), rounds), seen


def significant_gains(rows: Rows, rounds: int, depth: int) -> Floats:
    """Each column's gain beyond what splitting on noise would give."""
    rows = _scaled(rows)
    features = Features(rows, min_weight=_LEAF_ROWS)
    booster = train(features, rows, _params(rows, depth), rounds)
    splits = booster.trees_to_dataframe().query("Feature != 'Leaf'")
    columns = features.columns[[int(name.removeprefix("f")) for name in splits["Feature"]]]
    # A node takes the best of its candidates; the best of n useless ones exceeds this about once in ten.
    chance = 2 * np.log(len(features.columns) + 16 * rows.numbers.shape[1]) + 2
    excess = np.maximum(splits["Gain"].to_numpy(float) - chance, 0)
    return np.bincount(columns, excess, features.width).astype(np.float64)


def select(gains: Floats, share: float) -> Indices:
    """The fewest columns that hold this share of the gain, and at least two. Without any gain, all stay.

    >>> select(np.array([0.0, 70, 0.5, 20, 9.5]), 0.99)
    array([1, 3, 4])
    """
    if not gains.any():
        return np.arange(len(gains))
    ranked = np.argsort(-gains, kind="stable")
    enough = np.searchsorted(np.cumsum(gains[ranked]), share * gains.sum()) + 1
    return np.sort(ranked[: max(int(enough), 2)])


def _params(rows: Rows, depth: int) -> dict[str, float]:
    """With rare sales, the library's own smallest leaf would need hundreds of rows and hide the best levels."""
    return {"eta": 0.1, "max_depth": depth, "min_child_weight": _LEAF_ROWS * rows.rate * (1 - rows.rate)}


def _scaled(rows: Rows) -> Rows:
    """At this scale a useless split's gain is about chi-squared with one degree of freedom."""
    return replace(rows, weight=rows.weight / np.average(rows.weight, weights=rows.weight))
