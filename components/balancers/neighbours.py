"""Nearest rows, by differing categories plus squared differences of numbers scaled to their range."""

import numpy as np

from cvrflow.components.arrays import Codes, Floats, Indices, kernel


def nearest(codes: Codes, numbers: Floats, count: int) -> Indices:
    """Each row's nearest other rows, nearest first; ties go to the earlier row. A lone row is its own neighbour.

    >>> nearest(np.array([[0, 0], [1, 1], [0, 1], [0, 0]], np.int32), np.empty((4, 0)), 2).tolist()
    [[3, 2], [2, 0], [0, 1], [0, 2]]
    """
    if len(codes) == 1:
        return np.zeros((1, 1), np.int64)
    count = min(count, len(codes) - 1)
    scaled = _scaled(numbers)
    # The leading zero gives rows without features something to compare.
    features = np.hstack([np.zeros((len(codes), 1), np.int32), codes, scaled.view(np.int32)])
    keys = np.ascontiguousarray(features).view(f"V{features[0].nbytes}").ravel()
    _, first, group, size = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    members, starts = np.argsort(group, kind="stable"), np.append(0, np.cumsum(size))
    found = _search(codes[first].T.copy(), scaled[first].T.copy(), members, starts, count + 1)[group]
    itself = found == np.arange(len(codes))[:, None]
    itself[:, -1] |= ~itself.any(axis=1)
    neighbours: Indices = found[~itself].reshape(len(codes), count)
    return neighbours


def _scaled(numbers: Floats) -> Floats:
    """From 0 to 1, with missing numbers in the middle and without constant columns."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    varies = high > low
    return np.ascontiguousarray(np.nan_to_num((numbers[:, varies] - low[varies]) / (high - low)[varies], nan=0.5))


@kernel
def _search(codes: Codes, numbers: Floats, members: Indices, starts: Indices, count: int) -> Indices:
    """The rows nearest to each group of identical rows, its own included. Features come as [column, group]."""
    groups = len(starts) - 1
    found = np.zeros((groups, count), np.int64)
    differing, distance, best = np.empty(groups, np.int32), np.empty(groups), np.empty(count)
    for group in range(groups):
        if starts[group + 1] - starts[group] >= count:
            for place in range(count):  # a slice would take seconds more to compile
                found[group, place] = members[starts[group] + place]
            continue
        differing[:] = 0
        for column in range(len(codes)):
            levels, own_level = codes[column], codes[column, group]
            for other in range(groups):
                differing[other] += np.int32(levels[other] != own_level)
        for other in range(groups):
            distance[other] = differing[other]
        for column in range(len(numbers)):
            values, own_value = numbers[column], numbers[column, group]
            for other in range(groups):
                distance[other] += (values[other] - own_value) ** 2
        best[:] = np.inf
        worst = np.inf
        for other in range(groups):
            if distance[other] <= worst:
                for member in range(starts[other], min(starts[other + 1], starts[other] + count)):
                    _insert(best, found, group, distance[other], members[member])
                worst = best[-1]
    return found


@kernel
def _insert(best: Floats, found: Indices, group: int, distance: float, row: int) -> None:
    place = len(best)
    while place and (distance, row) < (best[place - 1], found[group, place - 1]):
        place -= 1
        if place + 1 < len(best):
            best[place + 1], found[group, place + 1] = best[place], found[group, place]
    if place < len(best):
        best[place], found[group, place] = distance, row
