"""Paper 1's statistics, as R's wilcox.test computes them."""

from collections.abc import Sequence

import numpy as np

# Beyond this, all pairs would take too much memory; evenly spaced order statistics stand in for the sample.
_MOST_VALUES = 3000


def pseudo_median(values: Sequence[float | None]) -> float | None:
    """The Hodges-Lehmann estimate: the median of all pairs' means. Missing values are left out.

    >>> pseudo_median([72.6, 79.4, None, 72.4])
    74.25
    """
    sample = np.array(values, float)
    sample = sample[~np.isnan(sample)]
    if len(sample) > _MOST_VALUES:
        sample = np.quantile(sample, (np.arange(_MOST_VALUES) + 0.5) / _MOST_VALUES)
    first, second = np.triu_indices(len(sample))
    return float(np.median((sample[first] + sample[second]) / 2)) if len(sample) else None


def signed_rank_p(first: Sequence[float | None], second: Sequence[float | None]) -> float | None:
    """The two-sided p-value of the paired signed-rank test, or None where no pair differs."""
    from scipy.stats import wilcoxon  # slow to import

    complete = np.array(first, float) - np.array(second, float)
    complete = complete[~np.isnan(complete)]
    differences = complete[complete != 0]
    if not len(differences):
        return None
    exact = len(complete) < 50 and len(np.unique(np.abs(differences))) == len(complete)
    return float(wilcoxon(differences, correction=True, method="exact" if exact else "asymptotic").pvalue)
