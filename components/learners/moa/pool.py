"""The records that Hoeffding trees are made of. Every pair is by class: no sale, then sale."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cvrflow.components.arrays import Floats, Indices

Records = NDArray[Any]
LEAF, MULTIWAY, EQUALS, THRESHOLD = range(4)

NODE = np.dtype(
    [
        ("counts", "f8", 2),
        ("majority_right", "f8"),  # how much weight the counts have guessed right
        ("bayes_right", "f8"),
        ("last_attempt", "f8"),  # the total count at the last attempt to split
        ("value", "f8"),  # the threshold, or the code to equal
        ("kind", "i4"),
        ("column", "i4"),
        ("children", "i4"),  # the first; the others follow
        ("observers", "i4"),  # likewise; 0 until the leaf's first row
        ("exists", "i8"),  # 0 for a branch that no row has taken and that the split did not foresee
    ]
)

OBSERVER = np.dtype(
    [
        ("column", "i8"),
        ("weight", "f8", 2),
        ("high", "f8", 2),  # for a category, 1 + the highest code
        ("low", "f8", 2),
        ("mean", "f8", 2),
        ("squares", "f8", 2),
        ("peak", "f8", 2),  # the normal density is peak · exp(-decay · (x - mean)²)
        ("decay", "f8", 2),
    ]
)

# A hash table of counts by observer and code, because a dense one per leaf would not fit thousands of levels.
CELL = np.dtype([("key", "i8"), ("counts", "f8", 2)])

PROGRESS = np.dtype(
    [
        ("rows", "i8"),
        ("weight", "f8"),
        ("nodes", "i8"),
        ("observers", "i8"),
        ("cells", "i8"),
        ("random", "i8"),  # the state of java.util.Random
        ("gaussian", "f8"),  # its saved draw, or NaN
    ]
)


class Pool(NamedTuple):
    """All trees of one model. Tree t's root is node t."""

    nodes: Records
    observers: Records
    cells: Records
    sizes: Indices  # per column: its number of levels, or 0 for a number
    observed: int  # columns per leaf


class Plan(NamedTuple):
    boosted: bool
    drawn: int  # columns that a leaf draws at random; 0 to observe all
    grace: float
    confidence: float
    tie: float
    tallies: Floats  # [trees, 2]: the boosting weight guessed wrong, and right
