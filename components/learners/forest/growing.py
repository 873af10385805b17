"""Growing one Gini tree on binned rows.

The inner loops are free of unpredictable branches, and index by unsigned numbers to spare Numba's wraparound.
"""

from typing import Any, NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float64, int64, uint64

from cvrflow.components.arrays import Indices, loop, step
from cvrflow.components.learners.forest.nodes import COLUMN, INSIDE, LOW, OFFSET, ONES, OUTSIDE, SPAN, UNIT, Array
from cvrflow.components.learners.forest.workspace import APART, COPIES, Workspace

_HALF = (1 << 32) - 1  # a tally holds sales in its high half and clicks in its low half


class Rules(NamedTuple):
    categories: int  # they are the first columns
    min_leaf: int
    votes: bool


@loop
def grow(
    binned: Array, sizes: Indices, drawn: int, rules: Rules, seed: int, work: Workspace, tree: Array, used: int
) -> tuple[int, int]:
    """Fill `tree`, and `work.members` from `used`. Return how much of each is used; -1 if `members` is too short."""
    whole, half = 0, len(work.draws) // 2
    for index in range(drawn):
        whole += _tally(_by_class(work.draws[index]))
    # The first node has an empty set, so that the root is a child like any other.
    tree[0, :] = 0
    tree[0, OFFSET], tree[0, OUTSIDE], nodes = ONES, _leaf(whole, rules), 1
    waiting = _push(work.pending, 0, 0, drawn, whole, 0, OUTSIDE, 0, rules)

    while waiting:
        waiting -= 1
        task = work.pending[waiting]
        start, stop, whole, parent, side, constant = task[0], task[1], task[2], task[3], task[4], task[5]
        draws = work.draws[start:stop]
        seed, live = _draw_candidates(work.columns, work.candidates, constant, seed)
        _count(binned, sizes, draws, work.candidates[:live], work.histograms)

        best, column, cut, left, bins, trial = 0, -1, 0, 0, 0, 0
        for index in range(live):
            candidate, histogram, present = work.candidates[index], work.histograms[index], work.present[trial]
            count = _list_bins(binned[candidate], draws, sizes[candidate], histogram, work.flags, present)
            constant |= _flag(candidate) if count == 1 else 0
            if candidate < rules.categories:
                _sort_by_rate(present[:count], histogram, work.running)
            purity, before = _best_cut(present[:count], histogram, work.running, whole, rules.min_leaf)
            if purity > best:
                best, column, cut, left, bins = purity, candidate, before, work.running[before - 1], count
                trial = 1 - trial
        if column < 0:
            continue

        node, present = tree[nodes], work.present[1 - trial]
        chosen, inside, span = present[:cut], left, 0
        if column >= rules.categories:
            span = (present[cut - 1] + present[cut] + 1) // 2
            node[LOW], node[SPAN], node[OFFSET] = 0, span, ONES - span
        else:
            if used + sizes[column] // 8 + 1 > len(work.members):
                return nodes, -1
            if 2 * (left & _HALF) > whole & _HALF:  # absent levels follow the larger child
                chosen, inside = present[cut:bins], whole - left
            used = _write_set(chosen, node, work.members, used)
        node[COLUMN], node[INSIDE], node[OUTSIDE] = column, _leaf(inside, rules), _leaf(whole - inside, rules)
        tree[parent, side] = nodes - parent
        if _can_split(inside, rules) | _can_split(whole - inside, rules):
            start, stop = (start + half, stop + half) if start < half else (start - half, stop - half)
            middle = start + _partition(binned[column], draws, span, chosen, work.flags, work.draws[start:stop])
            waiting = _push(work.pending, waiting, start, middle, whole - inside, nodes, OUTSIDE, constant, rules)
            waiting = _push(work.pending, waiting, middle, stop, inside, nodes, INSIDE, constant, rules)
        nodes += 1
    return nodes, used


@step
def _by_class(draw: int) -> Any:
    """Its count: in the high half for a sale, and otherwise in the low half."""
    return int64(uint64(draw) >> uint64(32)) << (int64(draw) << 5 & 63)


@step
def _tally(by_class: int) -> int:
    return by_class + (by_class >> 32)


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
def _flag(column: int) -> int:
    return 1 << column if column < 63 else 0


@step
def _draw_candidates(columns: Indices, candidates: Indices, constant: int, seed: int) -> tuple[int, int]:
    """Draw without replacement, and keep those not known to be constant. As in R, they are not replaced."""
    live = 0
    for index in range(len(candidates)):
        seed = seed * 6364136223846793005 + 1442695040888963407
        other = uint64(index + (((seed >> 32) & _HALF) * (len(columns) - index) >> 32))
        columns[other], columns[index] = columns[index], columns[other]
        candidates[live] = columns[index]
        live += constant & _flag(columns[index]) == 0
    return seed, live


@step
def _count(binned: Array, sizes: Indices, draws: Array, columns: Indices, histograms: Indices) -> None:
    """Three columns in a pass cost little more than one."""
    large = len(draws) > 2 * APART
    for column in columns:
        large &= sizes[column] <= APART
    for first in range(0, len(columns), 3):
        rest, into = columns[first:], histograms[first:]
        if len(rest) > 2:
            _count_together((binned[rest[0]], binned[rest[1]], binned[rest[2]]), draws, into, large)
        elif len(rest) == 2:
            _count_together((binned[rest[0]], binned[rest[1]]), draws, into, large)
        else:
            _count_together((binned[rest[0]],), draws, into, large)
    for lane in range(len(columns) if large else 0):
        histogram = histograms[lane]
        for at in range(sizes[columns[lane]]):
            for copy in range(1, COPIES):
                histogram[at] += histogram[at + copy * APART]
                histogram[at + copy * APART] = 0


@step
def _count_together(columns: tuple[Array, ...], draws: Array, histograms: Indices, large: bool) -> None:
    turns = len(draws) // COPIES if large else 0
    for turn in range(turns):
        for copy in range(COPIES):
            _add(columns, draws[uint64(turn * COPIES + copy)], histograms, copy * APART)
    for index in range(turns * COPIES, len(draws)):
        _add(columns, draws[uint64(index)], histograms, 0)


@step
def _add(columns: tuple[Array, ...], draw: int, histograms: Indices, offset: int) -> None:
    for lane in range(len(columns)):
        histograms[lane, uint64(offset + columns[lane][_row(draw)])] += _by_class(draw)


@step
def _list_bins(column: Array, draws: Array, size: int, histogram: Indices, flags: Array, present: Indices) -> int:
    """List the bins that the draws fall in, in order unless there are more than a number can have."""
    count = 0
    if size <= 2 * len(draws) + 16:
        for at in range(size):
            present[uint64(count)] = at
            count += histogram[at] != 0
    elif size <= ONES:
        groups = 0  # a bit for every four bins
        for index in range(len(draws)):
            groups |= 1 << int(int64(column[_row(draws[index])]) >> 2 & 63)
        while groups:
            first = trailing_zeros(groups) << 2  # type: ignore[call-arg]  # an intrinsic
            groups &= groups - 1
            for offset in range(4):
                present[uint64(count)] = first + offset
                count += histogram[uint64(first + offset)] != 0
    else:
        for index in range(len(draws)):
            present[uint64(count)] = at = column[_row(draws[index])]
            count += int(flags[uint64(at)] == 0)
            flags[uint64(at)] = 1
        _set_flags(flags, present[:count], 0)
    return count


@step
def _set_flags(flags: Array, bins: Indices, value: int) -> None:
    for index in range(len(bins)):
        flags[uint64(bins[index])] = value


@step
def _sort_by_rate(levels: Indices, histogram: Indices, keys: Indices) -> None:
    """With two classes, the best division of levels is a cut in their order of rates (Breiman et al., 1984)."""
    selling = 0
    for index in range(len(levels)):  # those without sales go last, and need no sorting
        level = levels[index]
        levels[index] = levels[uint64(selling)]
        levels[uint64(selling)] = level
        selling += histogram[uint64(level)] > _HALF
    if selling < 2:
        return
    for index in range(selling):  # a level's rate goes into its high bits
        tally = _tally(histogram[uint64(levels[index])])
        keys[index] = levels[index] = int64((tally >> 32) / (tally & _HALF) * 2.0**46) << 16 | levels[index]
    if selling <= 12:  # insertion, without branches
        for index in range(1, selling):
            key = levels[index]
            for at in range(index):
                levels[at], key = max(levels[at], key), min(levels[at], key)
            levels[index] = key
    elif selling <= 512:  # a key's place is the number of larger ones, which are counted many at a time
        for index in range(8):
            keys[uint64(selling + index)] = 0
        for index in range(selling):
            place = 0
            for other in range(selling + 7 & ~7):
                place += keys[other] > keys[index]
            levels[uint64(place)] = keys[index]
    else:  # Shell sort
        gap = selling
        while gap > 1:
            gap = gap // 3 + 1 if gap > 2 else 1
            for index in range(gap, selling):
                key, at = levels[index], index
                while at >= gap and levels[uint64(at - gap)] < key:
                    levels[uint64(at)], at = levels[uint64(at - gap)], at - gap
                levels[uint64(at)] = key
    for index in range(selling):
        levels[index] &= 0xFFFF


@step
def _best_cut(bins: Indices, histogram: Indices, running: Indices, whole: int, min_leaf: int) -> tuple[int, int]:
    """The cut of least Gini impurity: a rank of its sum of sales² / clicks, and the number of bins before it."""
    left = best = 0
    for index in range(len(bins)):
        left += _tally(histogram[uint64(bins[index])])
        running[index], histogram[uint64(bins[index])] = left, 0
    for index in range(len(bins) - 1):
        left, right = running[index], whole - running[index]
        sales, clicks = float(left >> 32), float(left & _HALF)
        other_sales, others = float(right >> 32), float(right & _HALF)
        purity = (sales * sales * others + other_sales * other_sales * clicks) / (clicks * others)
        # Positive floats order like their bits, so one integer maximum, which is vectorised, also finds the index.
        rank = int(float64(purity).view(int64)) & ~0xFFFF | index + 1
        best = max(best, rank & -int(min(left & _HALF, right & _HALF) >= min_leaf))
    return best >> 16, best & 0xFFFF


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
def _partition(column: Array, draws: Array, span: int, chosen: Indices, flags: Array, target: Array) -> int:
    """Copy the draws inside (below `span`, or else in the chosen bins) to the end of `target`; count the others."""
    chosen = chosen[: 0 if span else len(chosen)]
    _set_flags(flags, chosen, 1)
    front, back = 0, len(draws) - 1
    for index in range(len(draws)):
        draw = draws[index]
        inside: Any = int64(column[_row(draw)] < span) if span else int64(flags[column[_row(draw)]])
        target[uint64(front)] = target[uint64(back)] = draw
        front, back = front + 1 - inside, back - inside
    _set_flags(flags, chosen, 0)
    return front
