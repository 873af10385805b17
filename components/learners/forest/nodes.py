"""How trees are stored, and the walk down them.

A node sends a row to its `INSIDE` child if the row's bin is in the node's set, which is `SPAN` bits of
`members` from `OFFSET`, for the bins from `LOW`, and then a zero. A child is given as its distance from the node,
or, for a leaf, as -1 minus its prediction in units of 1 / `UNIT`.
"""

from typing import Any

from numpy import empty, int64, uint64
from numpy.typing import NDArray

from cvrflow.components.arrays import Indices, loop, step

Array = NDArray[Any]
COLUMN, LOW, SPAN, OFFSET, OUTSIDE, INSIDE = range(6)
UNIT = 1 << 30
ONES = 256  # `members` begins with this many ones and a zero byte, whose tails are the sets "up to a bin"
_CROWD = 24  # rows at a node, from which they are quicker divided together than walked singly
_WALKERS = 512  # enough to hide the wait for memory


def scratch_for(rows: int) -> tuple[Indices, Indices]:
    """What `walk` needs: two lines for groups of rows and two for walkers, and a stack of groups."""
    return empty((4, rows + _WALKERS), int64), empty((rows + 2, 4), int64)


@loop
def walk(
    nodes: Array, members: Array, roots: Indices, binned: Array, lines: Indices, pending: Indices, totals: Indices
) -> None:
    """Add each row's leaves to `totals`. Rows go down a tree in groups, and singly once a group is small."""
    walkers, active = lines[2], 0
    for tree in range(len(roots)):
        root, end = roots[tree], roots[tree + 1] if tree + 1 < len(roots) else len(nodes)
        if 16 * len(totals) > end - root:  # most nodes will be needed, and reading them in order caches them fastest
            for at in range(root, end, 2):
                lines[3, 0] += nodes[at, COLUMN]
        for row in range(len(totals)):
            lines[0, row] = row
        waiting = _push(pending, 0, root, 0, len(totals), 0)
        while waiting:
            waiting -= 1
            at, start, stop, line = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2], pending[waiting, 3]
            rows = lines[line, start:stop]
            if at < 0:
                for index in range(len(rows)):
                    totals[uint64(rows[index])] += ~at
            elif len(rows) < _CROWD:
                for index in range(len(rows)):
                    walkers[uint64(active + index)] = rows[index] << 32 | at
                active += len(rows)
            else:
                node = nodes[at]
                middle = start + _divide(node, members, binned[node[COLUMN]], rows, lines[1 - line, start:stop])
                waiting = _push(pending, waiting, node[OUTSIDE] + at * (node[OUTSIDE] > 0), start, middle, 1 - line)
                waiting = _push(pending, waiting, node[INSIDE] + at * (node[INSIDE] > 0), middle, stop, 1 - line)
        if active >= _WALKERS or end == len(nodes):
            _walk_singly(nodes, members, binned, walkers[:active], lines[3], totals)
            active = 0


@step
def _push(pending: Indices, top: int, node_or_leaf: int, start: int, stop: int, line: int) -> int:
    pending[top, 0], pending[top, 1], pending[top, 2], pending[top, 3] = node_or_leaf, start, stop, line
    return top + (stop > start)


@step
def _inside(low: int, span: int, offset: int, members: Array, value: int) -> Any:
    bit = offset + int64(min(uint64(int64(value) - low), uint64(span)))  # a value below wraps round to a huge one
    return int64(members[uint64(bit >> 3)]) >> (bit & 7) & 1


@step
def _divide(node: Array, members: Array, column: Array, rows: Indices, target: Indices) -> int:
    """Copy the rows inside the node's set to the end of `target`, and the others, whose number is returned, before."""
    low, span, offset = node[LOW], node[SPAN], node[OFFSET]
    front, back = 0, len(rows) - 1
    for index in range(len(rows)):
        row = rows[index]
        value = column[uint64(row)]
        inside: Any = int64(value < span) if offset + span == ONES else _inside(low, span, offset, members, value)
        target[uint64(front)] = target[uint64(back)] = row
        front, back = front + 1 - inside, back - inside
    return front


@step
def _walk_singly(
    nodes: Array, members: Array, binned: Array, walkers: Indices, steps: Indices, totals: Indices
) -> None:
    """A walker is a row, in its high half, at a node. They step in turn, so that their memory reads overlap."""
    active = len(walkers)
    while active:
        for index in range(active):
            row, node = uint64(walkers[index] >> 32), nodes[uint64(walkers[index] & 0xFFFFFFFF)]
            inside = _inside(node[LOW], node[SPAN], node[OFFSET], members, binned[uint64(node[COLUMN]), row])
            steps[index] = node[uint64(OUTSIDE + inside)]
        going = 0
        for index in range(active):
            walker, child = walkers[index], steps[index]
            leaf = int(child >> 63)  # all ones or zero
            totals[uint64(walker >> 32)] += ~child & leaf
            walkers[uint64(going)] = walker + child
            going += 1 + leaf
        active = going
