"""Drawing rows by changing their weights."""

from dataclasses import replace

import numpy as np

from cvrflow.components.arrays import Floats, Indices
from cvrflow.components.data.rows import Rows


def classes(rows: Rows) -> tuple[Indices, Indices]:
    """The positions of the minority and of the majority. With equal classes, sales are the majority."""
    sales, others = np.flatnonzero(rows.label), np.flatnonzero(~rows.label)
    return (sales, others) if len(sales) < len(others) else (others, sales)


def unit_weights(rows: Rows) -> Floats:
    """Weights whose mean is 1 in each class, so that the numbers drawn alone set the ratio of the classes."""
    label = rows.label.astype(np.intp)
    means = np.bincount(label, rows.weight) / np.bincount(label)
    return rows.weight / means[label]


def drawn(rows: Rows, positions: Indices) -> Rows:
    """The rows at these positions, each once and in time order, weighted by how often it was drawn."""
    weight = np.bincount(positions, minlength=len(rows)) * unit_weights(rows)
    weighted = replace(rows, weight=weight)
    return weighted if weight.all() else weighted[np.flatnonzero(weight)]
