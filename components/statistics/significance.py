"""One-sided tests on the scores of test windows. Pairs are counted within a window, so drift earns nothing."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from cvrflow.components.arrays import Floats, kernel
from cvrflow.components.data.rows import Rows
from cvrflow.components.statistics.metrics import log_losses, pairs_of_rows, placements

_PERMUTATIONS = 3999
_NEVER = 1e-12


def chance_p(scores: Sequence[Floats], windows: Sequence[Rows], rng: Generator) -> float:
    """How often labels shuffled within each window are ranked as well as the real ones."""
    ranked = [(_ranks(predicted), window) for predicted, window in zip(scores, windows, strict=True)]
    observed = sum(ranks[window.label].sum() for ranks, window in ranked)
    excess = observed - sum(window.sales * len(window) / 2 for window in windows)
    # By Hoeffding's bound, which holds for draws without replacement, no shuffle would come near a result so far out.
    if excess > np.sqrt(-np.log(_NEVER) / 2 * sum(window.sales * len(window) ** 2 for window in windows)):
        return 1 / (1 + _PERMUTATIONS)
    shuffled = sum(_sums_of_draws(ranks, window.sales, _PERMUTATIONS, rng) for ranks, window in ranked)
    return (1 + np.count_nonzero(shuffled >= observed)) / (1 + _PERMUTATIONS)


def auc_gain(first: Sequence[Floats], second: Sequence[Floats], windows: Sequence[Rows]) -> tuple[float, float]:
    """The first model's AUC less the second's, and the standard error of that difference (DeLong's)."""
    pairs = np.concatenate([pairs_of_rows(window.label, window.weight) for window in windows])
    gains = np.concatenate(
        [
            placements(one, window.label, window.weight) - placements(other, window.label, window.weight)
            for one, other, window in zip(first, second, windows, strict=True)
        ]
    )
    sales = sum(window.sales for window in windows)
    if not pairs.any() or sales < 2:
        return 0.0, np.inf
    gain = np.average(gains, weights=pairs)
    variance = (pairs**2 * (gains - gain) ** 2).sum() * sales / (sales - 1)
    return float(gain), float(np.sqrt(variance) / (pairs.sum() / 2))  # each pair is counted from both its rows


def log_loss_gain(first: Floats, second: Floats, rows: Rows) -> tuple[float, float]:
    """How much lower the first model's log loss is, and the standard error of that difference."""
    gains = log_losses(second, rows.label) - log_losses(first, rows.label)
    gain = np.average(gains, weights=rows.weight)
    return float(gain), float(np.sqrt((rows.weight**2 * (gains - gain) ** 2).sum()) / rows.weight.sum())


def gain_p(gain: float, error: float) -> float:
    """How often two equally good models would differ by this much in the first one's favour."""
    return NormalDist().cdf(-gain / error) if error else float(gain <= 0)


def _ranks(scores: Floats) -> Floats:
    """From ½, with ties at their mean."""
    _, position, ties = np.unique(scores, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(ties) - ties / 2)[position]
    return ranks


@kernel
def _sums_of_draws(values: Floats, drawn: int, repeats: int, rng: Generator) -> Floats:
    """Sums of values drawn without replacement, by partial Fisher-Yates shuffles."""
    pool = values.copy()
    sums = np.zeros(repeats)
    for repeat in range(repeats):
        for place in range(drawn):
            other = place + int(rng.random() * (len(pool) - place))
            pool[place], pool[other] = pool[other], pool[place]
            sums[repeat] += pool[place]
    return sums
