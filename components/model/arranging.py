"""Training rows in the form that a learner asks for."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cvrflow.components.arrays import Bools, Codes, Floats, Indices, kernel
from cvrflow.components.data.rows import Rows


def collapse(rows: Rows) -> Rows:
    """Merge rows with the same features and label into the first of them, adding up their weights."""
    bits = np.ascontiguousarray(rows.numbers).view(np.int64)
    first, weight = _distinct(np.ascontiguousarray(rows.codes), bits, rows.label, rows.weight)
    return replace(rows[first], weight=weight)


def stream(rows: Rows, rng: Generator) -> Rows:
    """Each row as often as its weight says, shuffled: a run of copies would mislead an online learner."""
    copies = np.floor(rows.weight + rng.random(len(rows))).astype(np.int64)
    order = rng.permutation(np.repeat(np.arange(len(rows)), copies))
    return replace(rows[order], weight=np.ones(len(order)))


@kernel
def _distinct(codes: Codes, bits: Indices, label: Bools, weight: Floats) -> tuple[Indices, Floats]:
    slots = 2
    while slots < 2 * len(label):
        slots *= 2
    group_at = np.full(slots, -1, np.int32)
    first = np.empty(len(label), np.int64)
    total = np.zeros(len(label))
    groups = 0
    for row in range(len(label)):
        slot = _hash(codes, bits, label, row) & (slots - 1)
        while group_at[slot] >= 0 and not _same(codes, bits, label, row, first[group_at[slot]]):
            slot = (slot + 1) & (slots - 1)
        if group_at[slot] < 0:
            group_at[slot], first[groups] = groups, row
            groups += 1
        total[group_at[slot]] += weight[row]
    return first[:groups], total[:groups]


@kernel
def _hash(codes: Codes, bits: Indices, label: Bools, row: int) -> int:
    mixed = int(label[row])
    for column in range(codes.shape[1]):
        mixed = (mixed + codes[row, column] + 1) * 0x5851F42D4C957F2D
    for column in range(bits.shape[1]):
        mixed = (mixed ^ (mixed >> 29) ^ bits[row, column] ^ (bits[row, column] >> 32)) * 0x5851F42D4C957F2D
    return mixed >> 32


@kernel
def _same(codes: Codes, bits: Indices, label: Bools, one: int, other: int) -> bool:
    same = bool(label[one] == label[other])
    for column in range(codes.shape[1]):
        same &= codes[one, column] == codes[other, column]
    for column in range(bits.shape[1]):
        same &= bits[one, column] == bits[other, column]
    return same
