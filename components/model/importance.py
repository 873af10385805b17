"""Which raw features a model relies on."""

from collections.abc import Mapping

import numpy as np

from cvrflow.components.data.rows import Rows
from cvrflow.components.model.calibration import log_odds
from cvrflow.components.model.model import Model
from cvrflow.components.model.recipe import generator

_SAMPLE = 4000
_DOMINANT = 0.5


def importance(model: Model, rows: Rows, seed: int) -> dict[str, float]:
    """Each feature's share of how far the predictions move when it is shuffled, largest first.

    The distance is the symmetric Kullback-Leibler divergence. It needs no labels, so it is steady with few sales
    and does not reward a feature for having been memorised. A model that uses no feature gives each 0.
    """
    names = model.schema.features
    if not len(rows):
        return dict.fromkeys(names, 0.0)
    rng = generator(seed, "importance")
    sample = rows[np.sort(rng.choice(len(rows), _SAMPLE, p=rows.weight / rows.weight.sum()))]
    codes, numbers = model.vocabulary.translate(sample), sample.numbers
    before = model.predict(codes, numbers)
    order = rng.permutation(_SAMPLE)
    moved = {}
    for name, column in zip(names, [*codes.T, *numbers.T], strict=True):
        original = column.copy()
        column[:] = original[order]
        after = model.predict(codes, numbers)
        column[:] = original
        moved[name] = float(((after - before) * (log_odds(after) - log_odds(before))).sum())
    total = sum(moved.values()) or 1.0
    return {name: moved[name] / total for name in sorted(moved, key=lambda name: -moved[name])}


def dominance_notes(traffic: str, shares: Mapping[str, float]) -> list[str]:
    """A feature that carries most of a model may be a leak."""
    return [
        f'"{name}" carries {share:.0%} of the model for {traffic}. '
        "If it is known only after the click, leave it out with --ignore."
        for name, share in shares.items()
        if share > _DOMINANT and len(shares) > 2
    ]
