"""`crosses`: more categories, from the pairs of columns whose levels matter together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from cvrflow.components.arrays import Codes, Floats, Indices, kernel
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.tables import starts_of
from cvrflow.components.learners.multipliers import fit_multipliers
from cvrflow.components.model.state import Stored

_MOST_COLUMNS = 24  # whose pairs are tried
_VARIANCE = 0.1  # of the effects that the search looks for


@dataclass(frozen=True, eq=False)
class Crossed(Stored):
    """Appends a category per pair of columns. Its last code stands for all rare and new pairs of levels."""

    left: Indices
    right: Indices
    strides: Indices  # the right columns' sizes
    bases: Indices  # a pair of levels has the key base + left * stride + right
    keys: Indices  # sorted; each cross ends with one that no pair of levels has
    starts: Indices  # of each cross in `keys`
    rare: Indices  # each cross's last code

    @classmethod
    def fit(cls, rows: Rows, pairs: Indices, min_rows: int) -> tuple["Crossed", Rows]:
        sizes = np.array(rows.sizes, np.int64)
        left, right = pairs.T.copy()
        spans = sizes[left] * sizes[right]
        bases = starts_of(spans + 1)
        keys, columns = [], []
        for one, other, base, span in zip(left, right, bases, spans, strict=True):
            kept, codes = _frequent(rows.codes[:, one] * sizes[other] + rows.codes[:, other], span, min_rows)
            keys.append(base + np.append(kept, span))
            columns.append(codes)
        counts = [len(own) for own in keys]
        joined = np.concatenate([np.empty(0, np.int64), *keys])
        crossed = cls(left, right, sizes[right], bases, joined, starts_of(counts), np.array(counts, np.int64) - 1)
        return crossed, rows.encoded(np.column_stack([rows.codes, *columns]), rows.numbers, (*rows.sizes, *counts))

    def transform(self, codes: Codes, numbers: Floats) -> tuple[Codes, Floats]:
        keys = codes.take(self.left, axis=1) * self.strides + codes.take(self.right, axis=1) + self.bases
        places = self.keys.searchsorted(keys)
        crosses = np.where(self.keys.take(places) == keys, places - self.starts, self.rare)
        return np.concatenate([codes, crosses], axis=1, dtype=np.int32), numbers


class Crosses(Struct, frozen=True, forbid_unknown_fields=True):
    """Keeps the columns, and adds the pairs that best explain what the columns alone leave unexplained."""

    pairs: Annotated[int, Meta(ge=0)] = 8
    min_rows: Annotated[int, Meta(ge=1)] = 5  # for a pair of levels to get a code of its own

    def fit(self, rows: Rows) -> tuple[Crossed, Rows]:
        probability = np.zeros(len(rows))
        if rows.has_both_classes:
            alone = fit_multipliers(rows, [_VARIANCE] * len(rows.sizes), sweeps=6)
            probability = alone.predict(rows.codes, rows.numbers)
        return Crossed.fit(rows, useful_pairs(rows, probability, range(len(rows.sizes)), self.pairs), self.min_rows)


def useful_pairs(rows: Rows, probability: Floats, columns: Sequence[int], most: int) -> Indices:
    """[pairs, 2], best first, by a score test of whether their joint levels explain the residuals."""
    residual, spread = rows.weight * (rows.label - probability), rows.weight * probability * (1 - probability)
    by_column = np.ascontiguousarray(rows.codes.T)
    varied = np.array([column for column in columns if np.ptp(by_column[column]) > 0], np.int64)
    if len(varied) > _MOST_COLUMNS:
        flat = rows.weight * (rows.label - rows.rate), rows.weight * rows.rate * (1 - rows.rate)
        alone, _ = _scores(by_column, np.column_stack([varied, varied]), *flat)
        varied = np.sort(varied[np.argsort(-alone, kind="stable")[:_MOST_COLUMNS]])
    pairs = np.array([*combinations(varied, 2)], np.int64).reshape(-1, 2)
    scores, levels = _scores(by_column, pairs, residual, spread)
    # Where one column all but determines the other, their cross repeats it.
    new = np.flatnonzero(levels > 1.1 * (np.array(rows.sizes, np.int64)[pairs].max(axis=1) - 1))
    best: Indices = pairs[new[np.argsort(-scores[new], kind="stable")[:most]]]
    return best


def _frequent(keys: Indices, span: int, min_rows: int) -> tuple[Indices, Codes]:
    """The keys that occur often enough, sorted, and each row's place among them, or their number."""
    if span <= 4 * len(keys):
        distinct, inverse, counts = np.arange(span), keys, np.bincount(keys, minlength=span)
    else:
        distinct, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    kept = counts >= min_rows
    return distinct[kept], np.where(kept, np.cumsum(kept) - 1, kept.sum()).astype(np.int32)[inverse]


@kernel
def _scores(columns: Codes, pairs: Indices, residual: Floats, spread: Floats) -> tuple[Floats, Indices]:
    """Each pair's z-score and number of joint levels. These are hashed, and a rare collision only adds noise."""
    slots = 1024
    while slots < 2 * len(residual):
        slots *= 2
    sums, used = np.zeros((slots, 2)), np.empty(len(residual) + 1, np.uint64)
    scores, levels = np.zeros(len(pairs)), np.zeros(len(pairs), np.int64)
    for pair in range(len(pairs)):
        left, right = columns[pairs[pair, 0]], columns[pairs[pair, 1]]
        count = 0
        for row in range(len(residual)):
            slot = np.uint64(((left[row] * 0x5851F42D4C957F2D + right[row] * 0x2545F4914F6CDD1D) >> 36) & (slots - 1))
            used[count] = slot
            count += sums[slot, 1] == 0
            sums[slot, 0] += residual[row]
            sums[slot, 1] += spread[row] + 1e-12
        excess, noise = 0.0, 1e-12
        for slot in used[:count]:
            shrink = 1 / (1 + _VARIANCE * sums[slot, 1]) ** 2
            excess += (sums[slot, 0] ** 2 - sums[slot, 1]) * shrink
            noise += 2 * sums[slot, 1] ** 2 * shrink
            sums[slot, 0] = sums[slot, 1] = 0
        scores[pair], levels[pair] = excess / np.sqrt(noise), count
    return scores, levels
