"""What the adapters of outside classifiers share."""

import numpy as np
from numpy.random import Generator

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import CvrflowError


def unweighted(rows: Rows, rng: Generator) -> Rows:
    """As many rows, in the same order, drawn by weight: for a class that takes no weights."""
    copies = np.floor(rows.weight / rows.weight.mean() + rng.random(len(rows))).astype(np.int64)
    sample = rows[np.repeat(np.arange(len(rows)), copies)]
    sample.weight[:] = 1
    return sample


def checked(scores: Floats, path: str) -> Floats:
    valid = (scores >= 0) & (scores <= 1 + 1e-6)
    if not valid.all():
        raise CvrflowError(f"{path} gave {scores[~valid][0]} as a probability. Check its parameters.")
    return np.minimum(scores, 1.0)
