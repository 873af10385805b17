"""The points behind the report's calibration and lift charts."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.statistics.metrics import sales_in_top


class Curves(Struct, frozen=True):
    predicted: list[float]  # the mean score of each group of similarly scored clicks
    observed: list[float]  # its rate of sales
    click_shares: list[float]  # best-scored first, within each window
    sale_shares: list[float]


def curves(scores: Sequence[Floats], windows: Sequence[Rows]) -> Curves:
    """For windows that hold at least one sale."""
    score = np.concatenate(scores)
    weight = np.concatenate([window.weight for window in windows])
    sold = weight * np.concatenate([window.label for window in windows])

    # Groups that expect equally many sales are about equally certain, however skewed the scores are.
    groups = int(np.clip(np.count_nonzero(sold) // 15, 3, 10))
    order = np.argsort(score, kind="stable")
    expected = np.cumsum((score * weight)[order])
    group = np.searchsorted(
        score[order][np.searchsorted(expected, expected[-1] * np.arange(1, groups) / groups)], score
    )
    clicks = np.bincount(group, weight)
    predicted, observed = (np.bincount(group, part)[clicks > 0] / clicks[clicks > 0] for part in (score * weight, sold))

    shares = np.linspace(0, 1, 101)
    caught = np.sum([sales_in_top(shares, s, w.label, w.weight) for s, w in zip(scores, windows, strict=True)], axis=0)
    return Curves(predicted.tolist(), observed.tolist(), shares.tolist(), (caught / sold.sum()).tolist())
