"""AUC and normalized entropy, on the test rows and on bootstrap samples of them that all models share."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from cvrflow.components.statistics.metrics import log_losses

RESAMPLES = 500


@dataclass(frozen=True)
class Measured:
    """Each holds the figure for the rows themselves, and then for each resample."""

    auc: np.ndarray
    entropy: np.ndarray


def measure(scores: dict[str, np.ndarray], label: np.ndarray, seed: str) -> dict[str, Measured]:
    rng = np.random.default_rng(list(seed.encode()))
    ranks = {name: np.unique(values, return_inverse=True)[1] for name, values in scores.items()}
    losses = {name: log_losses(values, label) for name, values in scores.items()}
    found = {name: Measured(np.empty(RESAMPLES + 1), np.empty(RESAMPLES + 1)) for name in scores}
    rows = len(label)
    for sample in range(RESAMPLES + 1):
        weight = np.bincount(rng.integers(rows, size=rows), minlength=rows) * 1.0 if sample else np.ones(rows)
        sold, unsold = weight[label], weight * ~label
        rate = sold.sum() / rows
        for name, rank in ranks.items():
            at = np.bincount(rank, unsold)
            beaten = (np.cumsum(at) - at / 2)[rank[label]]
            found[name].auc[sample] = (sold * beaten).sum() / sold.sum() / at.sum()
            found[name].entropy[sample] = (weight * losses[name]).sum() / rows / (entr(rate) + entr(1 - rate))
    return found


def with_interval(difference: np.ndarray) -> str:
    low, high = np.quantile(difference[1:], [0.025, 0.975])
    return f"{difference[0]:+.3f} ({low:+.3f} to {high:+.3f})"
