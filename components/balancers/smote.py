"""`smote`: Chawla et al. (2002), with the counts of R's DMwR, for categories and numbers."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator

from cvrflow.components.balancers.draws import classes, unit_weights
from cvrflow.components.balancers.neighbours import nearest
from cvrflow.components.data.rows import Rows

Count = Annotated[int, Meta(ge=1)]


class Smote(Struct, frozen=True, forbid_unknown_fields=True):
    """Adds rows that lie between a minority row and one of its nearest, and draws from the majority."""

    neighbours: Count = 5
    synthetic: Count = 2  # per minority row
    majority: Count = 2  # per synthetic row

    def resample(self, rows: Rows, rng: Generator) -> Rows:
        if not rows.has_both_classes:
            return rows
        minority, majority = classes(rows)
        near = nearest(rows.codes[minority], rows.numbers[minority], self.neighbours)
        sources = np.repeat(np.arange(len(minority)), self.synthetic)
        partners = minority[near[sources, rng.integers(near.shape[1], size=len(sources))]]

        draws = np.bincount(rng.choice(majority, self.majority * len(sources)), minlength=len(rows))
        copies = np.minimum(draws, 1)
        draws[minority], copies[minority] = 1, 1 + self.synthetic
        positions = np.repeat(np.arange(len(rows)), copies)
        sample = replace(rows, weight=draws * unit_weights(rows))[positions]

        # A minority row's first copy stays as it is. The others become its synthetic rows, so time order holds.
        new = np.flatnonzero(positions[1:] == positions[:-1]) + 1
        codes, numbers = sample.codes[new], sample.numbers[new]
        sample.codes[new] = np.where(rng.random(codes.shape) < 0.5, codes, rows.codes[partners])
        step = rng.random((len(new), 1)) * (rows.numbers[partners] - numbers)
        sample.numbers[new] = numbers + np.nan_to_num(step)
        return sample
