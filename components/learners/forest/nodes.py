"""How trees are stored, and the walk down them.

A node sends a row to its `INSIDE` child if the row's bin is in the node's set, which is `SPAN` bits of
`members` from `OFFSET`, for the bins from `LOW`, and then a zero. A child is given as its distance from the node,
or, for a leaf, as -1 minus its prediction in units of 1 / `UNIT`.
"""

from typing import Any

from numpy import int64, uint64
from numpy.typing import NDArray

from cvrflow.components.arrays import Indices
from cvrflow.components.learners.compiled import loop

Array = NDArray[Any]
COLUMN, LOW, SPAN, OFFSET, OUTSIDE, INSIDE = range(6)
UNIT = 1 << 30
ONES = 256  # `members` begins with this many ones and a zero byte, whose tails are the sets "up to a bin"


@loop
def walk(nodes: Array, members: Array, roots: Indices, binned: Array, walkers: Indices, totals: Indices) -> None:
    """Add each row's leaves to `totals`. Many pairs of row and tree step in turn, so their memory reads overlap."""
    together = max(1, len(walkers) // len(binned))
    for first in range(0, len(roots), together):
        active = 0
        for root in roots[first : first + together]:
            for row in range(len(binned)):
                walkers[active] = row << 32 | root
                active += 1
        while active:
            going = 0
            for index in range(active):
                walker = walkers[index]
                click, node = uint64(walker >> 32), nodes[uint64(walker & 0xFFFFFFFF)]
                above = uint64(int64(binned[click, uint64(node[COLUMN])]) - node[LOW])  # huge if below
                bit = node[OFFSET] + int64(min(above, uint64(node[SPAN])))
                child = int64(node[uint64(OUTSIDE + (int64(members[uint64(bit >> 3)]) >> (bit & 7) & 1))])
                leaf = int(child >> 63)  # all ones or zero
                totals[click] += ~child & leaf
                walkers[uint64(going)] = walker + child
                going += 1 + leaf
            active = going
