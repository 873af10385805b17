"""`forest`: Breiman's random forest (2001), by the rules of R's randomForest, on weighted distinct rows."""

from dataclasses import dataclass
from math import isqrt
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator
from numpy.typing import NDArray

from cvrflow.components.arrays import Codes, Floats, Indices
from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import CvrflowError
from cvrflow.components.learners.compiled import frozen
from cvrflow.components.learners.forest.bins import Bins
from cvrflow.components.learners.forest.bootstrap import Bootstrap
from cvrflow.components.learners.forest.growing import Rules, Workspace, grow
from cvrflow.components.learners.forest.nodes import OFFSET, ONES, UNIT, walk
from cvrflow.components.model.protocols import Order
from cvrflow.components.model.state import Stored

Count = Annotated[int, Meta(ge=1, lt=2**31)]
_MEMBER_BYTES = 2**28 - 1  # so that a bit's offset fits a node's 32-bit field
_WALKERS = 4096


@dataclass(frozen=True, eq=False)
class Trees(Stored):
    bins: Bins
    roots: Indices
    nodes: NDArray[np.int32]
    members: NDArray[np.uint8]

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        binned, totals = self.bins(codes, numbers), np.zeros(len(codes), np.int64)
        trees, walkers = (frozen(self.nodes), frozen(self.members), frozen(self.roots)), np.empty(_WALKERS, np.int64)
        for start in range(0, len(codes), _WALKERS):
            walk(*trees, binned[start : start + _WALKERS], walkers, totals[start : start + _WALKERS])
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
        sizes = binned.max(axis=0).astype(np.int64) + 1
        candidates = min(self.candidates or isqrt(len(sizes)), len(sizes))
        rules = Rules(len(rows.sizes), self.leaf_size(rows.weight.sum()), self.votes)
        bootstrap, work = Bootstrap(rows.weight, rows.label, rng), _workspace(len(rows), sizes, candidates)

        nodes, members, filled = [], [], 0
        for seed in rng.integers(2**63, size=self.trees).tolist():
            count, used = grow(binned, sizes, bootstrap.draw(work.draws), rules, seed, work)
            if used < 0 or filled + used > _MEMBER_BYTES:
                raise CvrflowError("This forest's sets of levels need over 256 MB. Lower max_levels or trees.")
            work.nodes[:count, OFFSET] += 8 * filled
            nodes.append(work.nodes[:count].copy())
            members.append(work.members[:used].copy())
            filled += used
        roots = np.cumsum([0, *map(len, nodes[:-1])])
        return Trees(bins, roots, np.concatenate(nodes), np.concatenate(members))


def _workspace(rows: int, sizes: Indices, candidates: int) -> Workspace:
    """Room for the largest possible tree. Only what is written takes up memory."""
    bins = int(sizes.max(initial=ONES)) + 1
    members = np.zeros(min((rows + 2) * (bins // 8 + 2), _MEMBER_BYTES), np.uint8)
    members[: ONES // 8] = 255
    return Workspace(
        nodes=np.empty((rows + 1, 6), np.int32),
        members=members,
        pending=np.empty((rows + 2, 6), np.int64),
        draws=np.empty(2 * rows, np.uint64),
        columns=np.arange(len(sizes)),
        candidates=np.empty(candidates, np.int64),
        histograms=np.zeros((candidates, bins), np.int64),
        present=np.empty((2, bins), np.int64),
        running=np.empty(bins, np.int64),
        flags=np.zeros(bins, np.uint8),
    )
