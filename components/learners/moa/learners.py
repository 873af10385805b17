"""`stump`, `random_hoeffding` and `ozaboost`. Each starts afresh and makes one pass over the rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isqrt, nan
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from cvrflow.components.arrays import Codes, Floats, Indices, frozen
from cvrflow.components.data.rows import Rows
from cvrflow.components.learners.moa.hoeffding import learn, move_cells, split_stump, vote
from cvrflow.components.learners.moa.pool import CELL, NODE, OBSERVER, PROGRESS, Plan, Pool, Records
from cvrflow.components.model.model import Constant
from cvrflow.components.model.protocols import Order, Predictor
from cvrflow.components.model.state import Stored

Positive = Annotated[float, Meta(gt=0, le=1e15)]


@dataclass(frozen=True, eq=False)
class HoeffdingTrees(Stored):
    nodes: Records
    observers: Records
    cells: Records
    sizes: Indices
    observed: int
    say: Floats  # of each boosted tree; empty for a single tree
    rate: float  # the score where there are no votes

    def votes(self, codes: Codes, numbers: Floats) -> Floats:
        """[rows, 2]: MOA's votes for no and for yes."""
        votes = np.zeros((len(codes), 2))
        vote(self._pool, frozen(self.say), _values(codes, numbers), votes)
        return votes

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        no, yes = self.votes(codes, numbers).T
        total = no + yes
        scores = np.full(len(codes), self.rate)
        np.divide(yes, total, out=scores, where=(total > 0) & (total < inf))
        return scores

    @cached_property
    def _pool(self) -> Pool:
        """Writable, as in training, so that the kernels are compiled once."""
        arrays = (self.nodes, self.observers, self.cells, self.sizes)
        nodes, observers, cells, sizes = (np.require(array, requirements=["C", "W"]) for array in arrays)
        return Pool(nodes, observers, cells, sizes, self.observed)


class _Online(Struct, frozen=True, forbid_unknown_fields=True):
    order: ClassVar[Order] = "stream"
    takes_missing: ClassVar[bool] = False


class Stump(_Online, frozen=True):
    grace: Positive = 1000.0  # clicks between choices of the split

    def fit(self, rows: Rows, rng: Generator) -> HoeffdingTrees:
        # Each choice replaces the one before, so only the last is made.
        seen, end = np.append(0, rows.weight.cumsum()), 0
        while (later := max(int(seen.searchsorted(seen[end] + self.grace)), end + 1)) < len(seen):
            end = later
        growth = _Growth(rows[:end], Plan(False, 0, inf, 1.0, 0.0, np.zeros((1, 2))), seed=0)
        if end:
            split_stump(growth.pool, growth.progress)
        growth.pool.nodes["counts"][0] = np.bincount(rows.label, rows.weight)
        growth.pool.nodes["majority_right"] = 1  # so that every leaf votes by its counts
        return growth.trees(rows.rate)


class HoeffdingTree(_Online, frozen=True):
    """The plain tree that the next two build on."""

    grace: Positive = 200.0  # clicks between a leaf's attempts to split
    confidence: Annotated[float, Meta(gt=0, lt=1)] = 1e-7
    tie: Annotated[float, Meta(ge=0)] = 0.05
    seed: Annotated[int, Meta(ge=0, lt=2**48)] = 1

    def fit(self, rows: Rows, rng: Generator) -> Predictor:
        return _Growth(rows, self._plan(), self.seed).trees(rows.rate)

    def _plan(self, trees: int = 1, boosted: bool = False, drawn: int = 0) -> Plan:
        return Plan(boosted, drawn, float(self.grace), float(self.confidence), float(self.tie), np.zeros((trees, 2)))


class RandomHoeffdingTree(HoeffdingTree, frozen=True):
    def fit(self, rows: Rows, rng: Generator) -> Predictor:
        drawn = isqrt(len(rows.sizes) + rows.numbers.shape[1] + 1)
        return _Growth(rows, self._plan(drawn=drawn), self.seed).trees(rows.rate)


class OzaBoost(HoeffdingTree, frozen=True):
    trees: Annotated[int, Meta(ge=1)] = 10

    def fit(self, rows: Rows, rng: Generator) -> Predictor:
        plan = self._plan(self.trees, boosted=True)
        trees = _Growth(rows, plan, self.seed).trees(rows.rate)
        error = plan.tallies[:, 0] / plan.tallies.sum(axis=1)
        error = error[np.logical_and.accumulate((error > 0) & (error < 0.5))]
        return replace(trees, say=np.log((1 - error) / error)) if len(error) else Constant(rows.rate)


class _Growth:
    """Learns the rows, doubling each array as it fills up."""

    def __init__(self, rows: Rows, plan: Plan, seed: int) -> None:
        sizes = np.array([*rows.sizes, *[0] * rows.numbers.shape[1]], np.int64)
        observed = max(plan.drawn - 1, 1) if plan.drawn else len(sizes)  # MOA leaves out the last column drawn
        room = len(plan.tallies) * (int(sizes.max()) + len(sizes) + 2)  # the most that one row can take
        # Observer 0 stays unused, since 0 means "none".
        self.progress = np.array([(0, 0, len(plan.tallies), 1, 0, seed ^ 0x5DEECE66D, nan)], PROGRESS)
        arrays = np.zeros(0, NODE), np.zeros(0, OBSERVER), np.zeros(0, CELL)
        self.pool = Pool(*arrays, sizes, observed)
        stream = _values(rows.codes, rows.numbers), frozen(rows.label), frozen(rows.weight, float)
        self._make_room(room)
        while self.progress["rows"][0] < len(rows):
            learn(self.pool, plan, self.progress, *stream, room)
            self._make_room(room)

    def trees(self, rate: float) -> HoeffdingTrees:
        pool, used = self.pool, self.progress[0]
        nodes, observers = pool.nodes[: used["nodes"]], pool.observers[: used["observers"]]
        return HoeffdingTrees(nodes, observers, pool.cells, pool.sizes, pool.observed, np.empty(0), rate)

    def _make_room(self, room: int) -> None:
        nodes, observers, cells = self.pool[:3]
        used = self.progress[0]
        if len(cells) // 2 - used["cells"] < room:
            cells = np.zeros(max(2 << int(used["cells"] + room).bit_length(), 4096), CELL)
            move_cells(self.pool.cells, cells)
        nodes, observers = _holding(nodes, used["nodes"] + room), _holding(observers, used["observers"] + room)
        self.pool = self.pool._replace(nodes=nodes, observers=observers, cells=cells)


def _holding(records: Records, needed: int) -> Records:
    if len(records) >= needed:
        return records
    larger = np.zeros(2 * needed, records.dtype)
    larger[: len(records)] = records
    return larger


def _values(codes: Codes, numbers: Floats) -> Floats:
    return frozen(np.concatenate([codes, numbers], axis=1, dtype=np.float64))
