"""Hoeffding trees (Domingos and Hulten, 2000) with adaptive naive Bayes leaves, and Oza and Russell's boosting (2001).

The order of the arithmetic is MOA's wherever a last bit could move a split. These kernels call each other, so they
share one file.
"""

from math import ceil, erfc, exp, floor, inf, isnan, log, nan, pi, sqrt
from typing import Any

from numpy import uint64

from cvrflow.components.arrays import Bools, Floats, loop, step
from cvrflow.components.learners.moa.pool import EQUALS, LEAF, MULTIWAY, THRESHOLD, Plan, Pool, Records

Record = Any
Pair = tuple[float, float]


@loop
def learn(pool: Pool, plan: Plan, progress: Records, values: Floats, label: Bools, weight: Floats, room: int) -> None:
    """Go on from `progress` until the rows end, or until some array has less than `room` entries left."""
    at = progress[0]
    while at.rows < len(label):
        free = min(len(pool.nodes) - at.nodes, len(pool.observers) - at.observers, len(pool.cells) // 2 - at.cells)
        if free < room:
            return
        row, sale, w = values[at.rows], int(label[at.rows]), weight[at.rows]
        at.rows += 1
        at.weight += w
        emphasis = 1.0
        for tree in range(len(plan.tallies) if w > 0 else 0):
            copies = _poisson(at, emphasis) if plan.boosted else 1
            if copies > 0:
                _learn_row(pool, plan, at, tree, row, sale, w * copies)
            if plan.boosted:
                no, yes = _votes(pool, tree, row)
                right = int((yes > no) == sale)
                plan.tallies[tree, right] += emphasis * w
                emphasis *= at.weight / (2 * plan.tallies[tree, right])


@loop
def vote(pool: Pool, say: Floats, values: Floats, votes: Floats) -> None:
    """Without `say`, the first tree's votes; with it, the sum of each tree's shares times its say."""
    for tree in range(max(len(say), 1)):
        for index in range(len(values)):
            no, yes = _votes(pool, tree, values[index])
            if not len(say):
                votes[index, 0], votes[index, 1] = no, yes
            elif no + yes > 0:
                votes[index, 0] += no / (no + yes) * say[tree]
                votes[index, 1] += yes / (no + yes) * say[tree]


@loop
def split_stump(pool: Pool, progress: Records) -> None:
    root = pool.nodes[0]
    best, chosen, best_kind, best_value = -inf, 0, LEAF, 0.0
    for observer in range(root.observers, root.observers + pool.observed):
        merit, kind, value = _offer(pool, observer, root)
        if merit > best:
            best, chosen, best_kind, best_value = merit, observer, kind, value
    if best > -inf:
        _split(pool, progress[0], root, chosen, best_kind, best_value)


@step
def _child(node: Record, row: Floats) -> Any:
    value = row[node.column]
    if node.kind == MULTIWAY:
        return node.children + int(value)
    return node.children + (value != node.value if node.kind == EQUALS else value > node.value)


@step
def _votes(pool: Pool, tree: int, row: Floats) -> Pair:
    node = pool.nodes[tree]
    while node.kind != LEAF and pool.nodes[_child(node, row)].exists:
        node = pool.nodes[_child(node, row)]
    if node.kind != LEAF or node.majority_right > node.bayes_right:
        return node.counts[0], node.counts[1]
    return _bayes(pool, node, row)


@step
def _bayes(pool: Pool, leaf: Record, row: Floats) -> Pair:
    total = leaf.counts[0] + leaf.counts[1]
    no, yes, no_power, yes_power = leaf.counts[0] / total, leaf.counts[1] / total, 0.0, 0.0
    for index in range(leaf.observers, leaf.observers + pool.observed if leaf.observers else 0):
        seen = pool.observers[uint64(index)]
        value = row[uint64(seen.column)]
        if pool.sizes[uint64(seen.column)]:
            counts = _cell(pool.cells, _key(index, int(value))).counts
            no *= (counts[0] + 1) / (seen.weight[0] + seen.high[0]) if seen.weight[0] else 0.0
            yes *= (counts[1] + 1) / (seen.weight[1] + seen.high[1]) if seen.weight[1] else 0.0
        else:
            no, no_power = no * seen.peak[0], no_power + seen.decay[0] * (value - seen.mean[0]) ** 2
            yes, yes_power = yes * seen.peak[1], yes_power + seen.decay[1] * (value - seen.mean[1]) ** 2
    return (no * exp(-no_power), yes * exp(-yes_power)) if no_power or yes_power else (no, yes)


@step
def _learn_row(pool: Pool, plan: Plan, at: Record, tree: int, row: Floats, sale: int, w: float) -> None:
    leaf = pool.nodes[tree]
    while leaf.kind != LEAF:
        leaf = pool.nodes[_child(leaf, row)]
    if plan.grace < inf:  # a stump never votes by Bayes
        leaf.majority_right += w * (leaf.exists and (leaf.counts[1] > leaf.counts[0]) == sale)
        no, yes = _bayes(pool, leaf, row)
        leaf.bayes_right += w * ((yes > no) == sale)
    leaf.exists = 1
    leaf.counts[sale] += w
    if not leaf.observers:
        _choose_columns(pool, plan.drawn, at, leaf)
    for index in range(leaf.observers, leaf.observers + pool.observed):
        _observe(pool, at, index, row, sale, w)
    total = leaf.counts[0] + leaf.counts[1]
    if total - leaf.last_attempt >= plan.grace:
        leaf.last_attempt = total
        if leaf.counts[0] and leaf.counts[1]:
            _attempt_split(pool, plan, at, leaf)


@step
def _choose_columns(pool: Pool, drawn: int, at: Record, leaf: Record) -> None:
    leaf.observers = at.observers
    own = pool.observers[at.observers :]
    at.observers += pool.observed
    for index in range(drawn or pool.observed):
        own[index].column = index
        repeated = drawn > 0
        while repeated:
            own[index].column, repeated = _next_int(at, len(pool.sizes)), False
            for earlier in range(index):
                repeated |= own[earlier].column == own[index].column


@step
def _observe(pool: Pool, at: Record, index: int, row: Floats, sale: int, w: float) -> None:
    seen, c = pool.observers[uint64(index)], uint64(sale)
    value, first = row[uint64(seen.column)], seen.weight[c] == 0
    seen.weight[c] += w
    if pool.sizes[uint64(seen.column)]:
        key = _key(index, int(value))
        cell = _cell(pool.cells, key)
        at.cells += cell.key == 0
        cell.key = key
        cell.counts[c] += w
        seen.high[c] = max(seen.high[c], value + 1)
        return
    if first:
        seen.mean[c] = seen.low[c] = seen.high[c] = value
    before = value - seen.mean[c]
    seen.mean[c] += w * before / seen.weight[c]
    seen.squares[c] += w * before * (value - seen.mean[c])
    seen.low[c], seen.high[c] = min(seen.low[c], value), max(seen.high[c], value)
    if seen.weight[c] > 1 and seen.squares[c] > 0:
        seen.decay[c] = (seen.weight[c] - 1) / (2 * seen.squares[c])
        seen.peak[c] = sqrt(seen.decay[c] * (1 / pi))
    else:  # 1 at the mean and 0 elsewhere
        seen.decay[c], seen.peak[c] = 1e300, 1.0


@step
def _attempt_split(pool: Pool, plan: Plan, at: Record, leaf: Record) -> None:
    best, second, chosen, best_kind, best_value = -inf, -inf, 0, LEAF, 0.0
    for index in range(leaf.observers, leaf.observers + pool.observed):
        merit, kind, value = _offer(pool, index, leaf)
        if kind == LEAF:
            continue
        second = max(second, min(merit, best))
        later = pool.observers[index].column >= pool.observers[chosen].column
        if merit > best or (merit == best and later):
            best, chosen, best_kind, best_value = merit, index, kind, value
    bound = sqrt(log(1 / plan.confidence) / (2 * leaf.last_attempt))
    if best_kind == LEAF:
        leaf.majority_right = leaf.bayes_right = leaf.observers = 0
    elif best - second > bound or bound < plan.tie:
        _split(pool, at, leaf, chosen, best_kind, best_value)


@step
def _offer(pool: Pool, index: int, leaf: Record) -> tuple[float, int, float]:
    """An observer's first split of highest merit; of kind LEAF if it has none."""
    seen, before = pool.observers[index], _entropy(leaf.counts[0], leaf.counts[1])
    best, kind, best_value = -inf, LEAF, 0.0
    if pool.sizes[seen.column]:
        total, after, large = seen.weight[0] + seen.weight[1], 0.0, 0
        for code in range(int(max(seen.high[0], seen.high[1]))):
            counts = _cell(pool.cells, _key(index, code)).counts
            no, yes = counts[0], counts[1]
            after += (no + yes) * _entropy(no, yes)
            if (no + yes) / total > 0.01:
                large += 1
                merit = _merit(before, no, yes, seen.weight[0] - no, seen.weight[1] - yes)
                if merit > best:
                    best, best_value = merit, code
        multiway = before - after / total if large >= 2 else -inf
        return (multiway, MULTIWAY, 0.0) if multiway >= best else (best, EQUALS, best_value)
    low = min(seen.low[0] if seen.weight[0] else inf, seen.low[1] if seen.weight[1] else inf)
    high = max(seen.high[0] if seen.weight[0] else -inf, seen.high[1] if seen.weight[1] else -inf)
    for part in range(1, 11):
        threshold = (high - low) / 11 * part + low
        if low < threshold < high:
            (no, other_no), (yes, other_yes) = _divide(seen, 0, threshold), _divide(seen, 1, threshold)
            merit = _merit(before, no, yes, other_no, other_yes)
            if merit > best or kind == LEAF:
                best, kind, best_value = merit, THRESHOLD, threshold
    return best, kind, best_value


@step
def _divide(seen: Record, c: int, threshold: float) -> Pair:
    """A class's estimated weight up to the threshold, and above it."""
    weight = seen.weight[c]
    if not weight or threshold < seen.low[c]:
        return 0.0, weight
    if threshold >= seen.high[c]:
        return weight, 0.0
    gap, deviation = threshold - seen.mean[c], sqrt(seen.squares[c] / (weight - 1)) if weight > 1 else 0.0
    if not deviation > 0:
        return (weight, 0.0) if gap >= 0 else (0.0, weight)
    equal = 1 / (sqrt(2 * pi) * deviation) * exp(-(gap * gap / (2 * deviation * deviation))) * weight
    below = erfc(-(gap / deviation) / sqrt(2)) / 2 * weight - equal
    return below + equal, max(0.0, weight - equal - below)


@step
def _merit(before: float, no: float, yes: float, other_no: float, other_yes: float) -> float:
    one, other = no + yes, other_no + other_yes
    if not min(one, other) / (one + other) > 0.01:
        return -inf
    return before - (one * _entropy(no, yes) + other * _entropy(other_no, other_yes)) / (one + other)


@step
def _entropy(no: float, yes: float) -> float:
    if no <= 0 or yes <= 0:
        return 0.0
    total = no + yes
    return (-no * (log(no) / log(2)) - yes * (log(yes) / log(2)) + total * (log(total) / log(2))) / total


@step
def _split(pool: Pool, at: Record, node: Record, index: int, kind: int, value: float) -> None:
    seen = pool.observers[index]
    node.kind, node.column, node.value, node.children = kind, seen.column, value, at.nodes
    at.nodes += pool.sizes[seen.column] if kind == MULTIWAY else 2
    for branch in range(int(max(seen.high[0], seen.high[1])) if kind == MULTIWAY else 2):
        child = pool.nodes[node.children + branch]
        for c in range(2):
            if kind == THRESHOLD:
                child.counts[c] = _divide(seen, c, value)[branch]
            else:
                count = _cell(pool.cells, _key(index, branch if kind == MULTIWAY else int(value))).counts[c]
                child.counts[c] = seen.weight[c] - count if kind == EQUALS and branch else count
        child.exists, child.last_attempt = 1, child.counts[0] + child.counts[1]


@step
def _key(observer: int, code: int) -> int:
    return observer << 32 | code


@step
def _cell(cells: Records, key: int) -> Record:
    """The cell with this key, or the empty one where it belongs."""
    slot = key * 0x5851F42D4C957F2D >> 32
    while True:
        cell = cells[uint64(slot & (len(cells) - 1))]
        if cell.key == key or cell.key == 0:
            return cell
        slot += 1


@loop
def move_cells(old: Records, new: Records) -> None:
    for index in range(len(old)):
        if old[index].key:
            cell = _cell(new, old[index].key)
            cell.key, cell.counts[0], cell.counts[1] = old[index].key, old[index].counts[0], old[index].counts[1]


@step
def _next(at: Record, bits: int) -> Any:
    at.random = (at.random * 0x5DEECE66D + 11) & ((1 << 48) - 1)
    return at.random >> (48 - bits)


@step
def _uniform(at: Record) -> Any:
    return ((_next(at, 26) << 27) + _next(at, 27)) / (1 << 53)


@step
def _next_int(at: Record, limit: int) -> Any:
    while True:
        draw = _next(at, 31)
        if limit & (limit - 1) == 0:
            return limit * draw >> 31
        if draw - draw % limit + limit - 1 < 1 << 31:
            return draw % limit


@step
def _gaussian(at: Record) -> Any:
    saved, at.gaussian = at.gaussian, nan
    while isnan(saved):
        a, b = 2 * _uniform(at) - 1, 2 * _uniform(at) - 1
        square = a * a + b * b
        if 0 < square < 1:
            factor = sqrt(-2 * log(square) / square)
            saved, at.gaussian = a * factor, b * factor
    return saved


@step
def _poisson(at: Record, mean: float) -> Any:
    if mean >= 100:
        return max(0, floor(mean + sqrt(mean) * _gaussian(at)))
    threshold, term, total, count = _uniform(at) * exp(mean), 1.0, 1.0, 0
    while total <= threshold and count < max(100, 10 * ceil(mean)) - 1:
        count += 1
        term *= mean / count
        total += term
    return count
