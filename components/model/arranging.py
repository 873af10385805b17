"""Training rows in the form that a learner asks for."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cvrflow.components.arrays import Bools, Codes, Floats, Indices, frozen, loop, step
from cvrflow.components.data.rows import Rows


def collapse(rows: Rows) -> Rows:
    """Merge rows with the same features and label into the first of them, adding up their weights."""
    group_at = np.full(2 << len(rows).bit_length(), -1, np.int32)  # a hash table, under half full
    first, weight = np.empty(len(rows), np.int64), np.zeros(len(rows))
    features = frozen(rows.codes, np.int32), frozen(rows.numbers, float).view(np.int64)
    groups = _group(*features, frozen(rows.label), frozen(rows.weight, float), group_at, first, weight)
    return replace(rows[first[:groups]], weight=weight[:groups])


def stream(rows: Rows, rng: Generator) -> Rows:
    """Each row as often as its weight says, shuffled: a run of copies would mislead an online learner."""
    copies = np.floor(rows.weight + rng.random(len(rows))).astype(np.int64)
    order = rng.permutation(np.repeat(np.arange(len(rows)), copies))
    return replace(rows[order], weight=np.ones(len(order)))


@loop
def _group(
    codes: Codes, bits: Indices, label: Bools, weight: Floats, group_at: Codes, first: Indices, total: Floats
) -> int:
    """Write each group's first row and total weight, and return the number of groups."""
    slots, groups = len(group_at), 0
    for row in range(len(label)):
        slot = _hash(codes, bits, label, row) & (slots - 1)
        while group_at[slot] >= 0 and not _same(codes, bits, label, row, first[group_at[slot]]):
            slot = (slot + 1) & (slots - 1)
        if group_at[slot] < 0:
            group_at[slot], first[groups] = groups, row
            groups += 1
        total[group_at[slot]] += weight[row]
    return groups


@step
def _hash(codes: Codes, bits: Indices, label: Bools, row: int) -> int:
    mixed = int(label[row])
    for column in range(codes.shape[1]):
        mixed = (mixed + codes[row, column] + 1) * 0x5851F42D4C957F2D
    for column in range(bits.shape[1]):
        mixed = (mixed ^ (mixed >> 29) ^ bits[row, column] ^ (bits[row, column] >> 32)) * 0x5851F42D4C957F2D
    return mixed >> 32


@step
def _same(codes: Codes, bits: Indices, label: Bools, one: int, other: int) -> bool:
    same = bool(label[one] == label[other])
    for column in range(codes.shape[1]):
        same &= codes[one, column] == codes[other, column]
    for column in range(bits.shape[1]):
        same &= bits[one, column] == bits[other, column]
    return same
