"""`forest`: Breiman's random forest (2001), by the rules of R's randomForest, on weighted distinct rows."""

from dataclasses import dataclass
from math import isqrt
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator
from numpy.typing import NDArray

from cvrflow.components.arrays import Codes, Floats, Indices, frozen
from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import CvrflowError
from cvrflow.components.learners.forest.bins import Binned, Bins
from cvrflow.components.learners.forest.bootstrap import Bootstrap
from cvrflow.components.learners.forest.growing import Rules, grow
from cvrflow.components.learners.forest.nodes import ONES, UNIT, scratch_for, walk
from cvrflow.components.learners.forest.workspace import workspace_for
from cvrflow.components.model.protocols import Order
from cvrflow.components.model.state import Stored

Count = Annotated[int, Meta(ge=1, lt=2**31)]
_BLOCK = 4096  # rows that go down the trees together


@dataclass(frozen=True, eq=False)
class Trees(Stored):
    bins: Bins
    roots: Indices
    nodes: NDArray[np.int32]
    members: NDArray[np.uint8]

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        totals, trees = np.zeros(len(codes), np.int64), (frozen(self.nodes), frozen(self.members), frozen(self.roots))
        scratch = scratch_for(min(len(codes), _BLOCK))
        for start in range(0, len(codes), _BLOCK):
            block = slice(start, start + _BLOCK)
            walk(*trees, self.bins(codes[block], numbers[block]), *scratch, totals[block])
        return totals / (UNIT * len(self.roots))


class Forest(Struct, frozen=True, forbid_unknown_fields=True):
    trees: Count = 100
    min_leaf: Count | None = None  # clicks; half the square root of their number, unless given
    candidates: Count | None = None  # columns tried per node; the square root of their number, unless given
    max_levels: Annotated[int, Meta(ge=1, le=65_000)] = 50
    votes: bool = False  # score by the share of trees that say yes, not by the mean of their leaves' rates

    order: ClassVar[Order] = "any"
    takes_missing: ClassVar[bool] = False

    def leaf_size(self, clicks: float) -> int:
        return self.min_leaf or max(1, isqrt(round(clicks)) // 2)

    def fit(self, rows: Rows, rng: Generator) -> Trees:
        bins = Bins.fit(rows, self.max_levels)
        binned = bins(rows.codes, rows.numbers)
        order = _neighbours_together(binned)
        binned, weight, label = binned.take(order, axis=1), rows.weight[order], rows.label[order]
        sizes = binned.max(axis=1).astype(np.int64) + 1
        candidates = min(self.candidates or isqrt(len(sizes)), len(sizes))
        rules = Rules(len(rows.sizes), self.leaf_size(rows.weight.sum()), self.votes)
        bootstrap, work = Bootstrap(weight, label, rng), workspace_for(len(rows), sizes, candidates, self.trees)

        nodes, roots, filled, used = np.empty((0, 6), np.int32), np.empty(self.trees, np.int64), 0, ONES // 8 + 1
        for tree, seed in enumerate(rng.integers(2**63, size=self.trees).tolist()):
            if len(nodes) <= filled + len(rows):  # make room for the largest tree, and for the rest at the usual size
                expected = int(1.1 * filled * self.trees / (tree or 1))
                grown, nodes = nodes[:filled], np.empty((expected + 2 * len(rows), 6), np.int32)
                nodes[:filled] = grown
            count, used = grow(binned, sizes, bootstrap.draw(work.draws), rules, seed, work, nodes[filled:], used)
            if used < 0:
                raise CvrflowError("This forest's sets of levels need over 256 MB. Lower max_levels or trees.")
            roots[tree], filled = filled, filled + count
        return Trees(bins, roots, nodes[:filled], work.members[:used].copy())


def _neighbours_together(binned: Binned) -> Indices:
    """An order in which a node's rows lie close in memory: by which side of its mean each column is on."""
    sides = np.zeros(binned.shape[1], np.uint16)
    for column in binned[:16]:
        sides = sides << 1 | (column > int(column.mean()))
    return np.argsort(sides, kind="stable")
