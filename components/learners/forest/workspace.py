"""The arrays that growing a forest works in, since its kernels allocate nothing."""

from typing import NamedTuple

import numpy as np

from cvrflow.components.arrays import Indices
from cvrflow.components.learners.forest.nodes import ONES, Array

# Adding to the bin just added to is slow, so a large node fills several copies of its histograms in turn.
COPIES, APART = 4, ONES + 8
_MEMBER_BYTES = 2**28 - 1  # so that a bit's offset fits a node's 32-bit field


class Workspace(NamedTuple):
    members: Array
    pending: Indices  # per node to grow: where its draws start and stop, tally, parent, side, constant columns
    draws: Array  # two halves: a node's draws are in one, and its children's in the other
    columns: Indices  # shuffled as candidates are drawn
    candidates: Indices
    histograms: Indices  # [candidates, bins] of sales and other clicks, all zero between nodes
    present: Indices  # [2, bins]: the bins at a node, for the best column so far and for the one on trial
    running: Indices  # the present bins' cumulative tallies
    flags: Array  # by bin, all zero between uses


def workspace_for(rows: int, sizes: Indices, candidates: int, trees: int) -> Workspace:
    """Room for the largest possible trees. Only what is written takes up memory."""
    bins = int(sizes.max(initial=ONES)) + 1
    members = np.zeros(min(trees * (rows + 2) * (bins // 8 + 2), _MEMBER_BYTES), np.uint8)
    members[: ONES // 8] = 255
    return Workspace(
        members=members,
        pending=np.empty((rows + 2, 6), np.int64),
        draws=np.empty(2 * rows, np.uint64),
        columns=np.arange(len(sizes)),
        candidates=np.empty(candidates, np.int64),
        histograms=np.zeros((candidates, max(bins, COPIES * APART)), np.int64),
        present=np.empty((2, bins), np.int64),
        running=np.empty(bins + 8, np.int64),
        flags=np.zeros(bins, np.uint8),
    )
