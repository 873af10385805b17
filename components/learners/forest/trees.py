"""Growing and walking Gini trees over binned rows.

A node sends a row to its `INSIDE` child if the row's bin is in the node's set, which is `SPAN` bits of
`members` from `OFFSET`, for the bins from `LOW`, and then a zero. A child is given as its distance from the node,
or, for a leaf, as -1 minus its prediction in units of 1 / `UNIT`.

The inner loops are free of unpredictable branches, and index by unsigned numbers to spare Numba's wraparound.
"""

from typing import Any, NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import int64, uint64
from numpy.typing import NDArray

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.learners.compiled import loop, step

Array = NDArray[Any]
COLUMN, LOW, SPAN, OFFSET, OUTSIDE, INSIDE = range(6)
UNIT = 1 << 30
ONES = 256  # `members` begins with this many ones and a zero byte, whose tails are the sets "up to a bin"
_HALF = (1 << 32) - 1  # a tally holds sales in its high half and clicks in its low half


class Rules(NamedTuple):
    categories: int  # they are the first columns
    candidates: int
    min_leaf: int
    votes: bool


class Workspace(NamedTuple):
    nodes: Array
    members: Array
    pending: Indices  # per node to grow: first and last draw, tally, parent, side, and a mask of constant columns
    spare: Array  # as long as the draws
    columns: Indices
    histogram: Indices  # tallies by bin, all zero between uses
    present: Indices  # [2, bins]: the bins at a node, for the best column so far and for the one on trial
    tallies: Indices  # of the present bins
    rates: Floats


@loop
def grow(binned: Array, sizes: Indices, draws: Array, rules: Rules, seed: int, work: Workspace) -> tuple[int, int]:
    """Fill `work.nodes` and `work.members`, and return how much of each is used; -1 if `members` is too short."""
    whole = 0
    for draw in draws:
        whole += _tally(draw)
    # The first node has an empty set, so that the root is a child like any other.
    work.nodes[0, :] = 0
    work.nodes[0, OFFSET], work.nodes[0, OUTSIDE] = ONES, _leaf(whole, rules)
    nodes, used = 1, ONES // 8 + 1
    waiting = _push(work.pending, 0, 0, len(draws), whole, 0, OUTSIDE, 0, rules)

    while waiting:
        waiting -= 1
        task = work.pending[waiting]
        start, stop, whole, parent, side, constant = task[0], task[1], task[2], task[3], task[4], task[5]
        own = draws[start:stop]
        best, best_column, best_cut, best_left, best_count, trial = 0.0, -1, 0, 0, 0, 0
        for drawn in range(rules.candidates):
            seed = seed * 6364136223846793005 + 1442695040888963407
            other = drawn + (((seed >> 32) & _HALF) * (len(sizes) - drawn) >> 32)
            column = work.columns[other]
            work.columns[other], work.columns[drawn] = work.columns[drawn], column
            flag = 1 << column if column < 63 else 0
            if constant & flag:
                continue
            present = work.present[trial]
            count = _count(binned, column, sizes[column], own, work.histogram, present, work.tallies)
            if count == 1:
                constant |= flag
                continue
            if column < rules.categories:
                _sort_by_rate(present, work.tallies, work.rates, count)
            purity, cut, left = _best_cut(work.tallies, count, whole, rules.min_leaf)
            if purity > best:
                best, best_column, best_cut, best_left, best_count = purity, column, cut, left, count
                trial = 1 - trial
        if best_column < 0:
            continue

        node, present, inside = work.nodes[nodes], work.present[1 - trial], best_left
        if best_column >= rules.categories:
            span = (present[best_cut - 1] + present[best_cut] + 1) // 2
            node[LOW], node[SPAN], node[OFFSET] = 0, span, ONES - span
        elif used + sizes[best_column] // 8 + 1 > len(work.members):
            return nodes, -1
        elif 2 * (best_left & _HALF) <= whole & _HALF:  # absent levels follow the larger child
            used = _write_set(present[:best_cut], node, work.members, used)
        else:
            used, inside = _write_set(present[best_cut:best_count], node, work.members, used), whole - best_left
        node[COLUMN], node[INSIDE], node[OUTSIDE] = best_column, _leaf(inside, rules), _leaf(whole - inside, rules)
        work.nodes[parent, side] = nodes - parent
        if _can_split(inside, rules) or _can_split(whole - inside, rules):
            middle = start + _partition(binned, own, work.spare, node, work.members)
            waiting = _push(work.pending, waiting, start, middle, whole - inside, nodes, OUTSIDE, constant, rules)
            waiting = _push(work.pending, waiting, middle, stop, inside, nodes, INSIDE, constant, rules)
        nodes += 1
    return nodes, used


@step
def _tally(draw: int) -> Any:
    count = int64(draw) >> 32
    return count | (count << 32 & -(int64(draw) & 1))


@step
def _row(draw: int) -> Any:
    return uint64((int64(draw) & _HALF) >> 1)


@step
def _leaf(tally: int, rules: Rules) -> int:
    sales, clicks = tally >> 32, tally & _HALF
    if rules.votes:
        return -1 - UNIT // 2 * ((2 * sales > clicks) + (2 * sales >= clicks))
    return -1 - int(sales / max(clicks, 1) * UNIT)


@step
def _can_split(tally: int, rules: Rules) -> bool:
    sales, clicks = tally >> 32, tally & _HALF
    return (sales > 0) & (sales < clicks) & (clicks >= 2 * rules.min_leaf)


@step
def _push(
    pending: Indices, top: int, start: int, stop: int, tally: int, parent: int, side: int, constant: int, rules: Rules
) -> int:
    task = pending[top]
    task[0], task[1], task[2], task[3], task[4], task[5] = start, stop, tally, parent, side, constant
    return top + _can_split(tally, rules)


@step
def _count(
    binned: Array, column: int, size: int, draws: Array, histogram: Indices, present: Indices, tallies: Indices
) -> int:
    """List the bins that these draws fall in, with their tallies. A number's bins come in order."""
    count = 0
    if size > ONES:
        for draw in draws:
            at = binned[_row(draw), uint64(column)]
            present[uint64(count)] = at
            count += histogram[at] == 0
            histogram[at] += _tally(draw)
        for index in range(count):
            at = uint64(present[index])
            tallies[index], histogram[at] = histogram[at], 0
        return count

    shift = 0 if size <= 64 else 2
    groups = 0  # a bit for each run of bins that is hit, so that a small node need not look at all of them
    for draw in draws:
        at = binned[_row(draw), uint64(column)]
        histogram[at] += _tally(draw)
        groups |= 1 << (int64(at) >> shift & 63)
    while groups:
        first = trailing_zeros(groups) << shift
        groups &= groups - 1
        for at in range(first, first + (1 << shift)):
            tally = histogram[uint64(at)]
            present[uint64(count)], tallies[uint64(count)], histogram[uint64(at)] = at, tally, 0
            count += tally != 0
    return count


@step
def _sort_by_rate(present: Indices, tallies: Indices, rates: Floats, count: int) -> None:
    """With two classes, the best division of levels is a cut in their order of rates (Breiman et al., 1984)."""
    selling = 0
    for index in range(count):  # most levels have no sale, and need no sorting
        level, tally, other = present[index], tallies[index], uint64(selling)
        present[index], tallies[index] = present[other], tallies[other]
        present[other], tallies[other] = level, tally
        selling += tally > _HALF
    for index in range(selling):
        rates[index] = (tallies[index] >> 32) / (tallies[index] & _HALF)
    gap = 1
    while gap < selling // 8:
        gap = 3 * gap + 1
    while gap:  # Shell sort, highest rate first
        for index in range(gap, selling):
            level, tally, rate, at = present[index], tallies[index], rates[index], index
            while at >= gap and rates[uint64(at - gap)] < rate:
                to, source = uint64(at), uint64(at - gap)
                present[to], tallies[to], rates[to] = present[source], tallies[source], rates[source]
                at -= gap
            present[at], tallies[at], rates[at] = level, tally, rate
        gap //= 3


@step
def _best_cut(tallies: Indices, count: int, whole: int, min_leaf: int) -> tuple[float, int, int]:
    """The cut of least Gini impurity: its sum of sales² / clicks, the bins before it, and their tally."""
    best, best_cut, best_left, left = 0.0, 0, 0, 0
    for index in range(count - 1):
        left += tallies[index]
        right = whole - left
        sales, clicks = float(left >> 32), float(left & _HALF)
        other_sales, other_clicks = float(right >> 32), float(right & _HALF)
        purity = (sales * sales * other_clicks + other_sales * other_sales * clicks) / (clicks * other_clicks)
        if (purity > best) & (min(left & _HALF, right & _HALF) >= min_leaf):
            best, best_cut, best_left = purity, index + 1, left
    return best, best_cut, best_left


@step
def _write_set(levels: Indices, node: Array, members: Array, used: int) -> int:
    low = high = levels[0]
    for level in levels:
        low, high = min(low, level), max(high, level)
    node[LOW], node[SPAN], node[OFFSET] = low, high - low + 1, 8 * used
    end = used + (high - low + 1) // 8 + 1
    for index in range(used, end):
        members[index] = 0
    for level in levels:
        members[used + (level - low >> 3)] |= 1 << (level - low & 7)
    return int(end)


@step
def _is_member(at: int, low: int, span: int, offset: int, members: Array) -> Any:
    bit = int64(offset) + int64(min(uint64(int64(at) - low), uint64(span)))
    return int64(members[uint64(bit >> 3)]) >> (bit & 7) & 1


@step
def _partition(binned: Array, draws: Array, spare: Array, node: Array, members: Array) -> int:
    """Put the draws outside the node's set first, and return how many they are. Both sides keep their order."""
    column, low, span, offset = uint64(node[COLUMN]), node[LOW], node[SPAN], node[OFFSET]
    outside = inside = 0
    for draw in draws:
        member = _is_member(binned[_row(draw), column], low, span, offset, members)
        draws[uint64(outside)] = spare[uint64(inside)] = draw
        inside += member
        outside += 1 - member
    for index in range(inside):
        draws[uint64(outside + index)] = spare[index]
    return outside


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
                row, node = uint64(walker >> 32), nodes[uint64(walker & _HALF)]
                member = _is_member(binned[row, uint64(node[COLUMN])], node[LOW], node[SPAN], node[OFFSET], members)
                child = int64(node[uint64(OUTSIDE + member)])
                totals[row] += max(~child, 0)
                walkers[uint64(going)] = walker + child
                going += child > 0
            active = going
