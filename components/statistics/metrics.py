"""How good a window's scores are, in sums that add up over windows."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from cvrflow.components.arrays import Bools, Floats
from cvrflow.components.model.card import Figures
from cvrflow.components.statistics.wilcoxon import pseudo_median

_SALES_FOR_AN_INTERVAL = 10  # fewer cannot show their own spread


class WindowScore(Struct, frozen=True, array_like=True):
    rows: int
    sales: int
    sale_weight: float
    other_weight: float
    auc: float | None  # None with one class
    loss: float  # this and the next two are weighted sums
    predicted: float
    top_tenth_sales: float
    moments: tuple[float, float, float]  # sums of pairs² × placement⁰, ¹ and ², for the AUC's variance

    @property
    def pairs(self) -> float:
        return self.sale_weight * self.other_weight


def placements(scores: Floats, label: Bools, weight: Floats) -> Floats:
    """For each row, the share of the other class that it is ranked correctly against. Ties count half.

    Their mean over either class is the AUC.

    >>> placements(np.array([0.9, 0.4, 0.4, 0.1]), np.array([True, True, False, False]), np.ones(4))
    array([1.  , 0.75, 0.75, 1.  ])
    """
    _, rank = np.unique(scores, return_inverse=True)

    def share_below(of: Bools) -> Floats:
        at = np.bincount(rank, weight * of)
        shares: Floats = ((np.cumsum(at) - at / 2) / (at.sum() or 1))[rank]
        return shares

    return np.where(label, share_below(~label), 1 - share_below(label))


def pairs_of_rows(label: Bools, weight: Floats) -> Floats:
    """The weight of the sale and non-sale pairs that each row is part of."""
    pairs: Floats = weight * np.where(label, weight[~label].sum(), weight[label].sum())
    return pairs


def log_losses(scores: Floats, label: Bools) -> Floats:
    return -np.log(np.maximum(np.where(label, scores, 1 - scores), 1e-15))


def sales_in_top(shares: Floats, scores: Floats, label: Bools, weight: Floats) -> Floats:
    """The weight of the sales among each best-scored share of clicks. Tied clicks are taken pro rata."""
    _, rank = np.unique(-scores, return_inverse=True)
    clicks, sales = (np.append(0, np.cumsum(np.bincount(rank, part))) for part in (weight, weight * label))
    return np.asarray(np.interp(shares * clicks[-1], clicks, sales))


def score_window(scores: Floats, label: Bools, weight: Floats) -> WindowScore:
    placed, pairs = placements(scores, label, weight), pairs_of_rows(label, weight)
    spread = pairs**2
    return WindowScore(
        rows=len(label),
        sales=int(label.sum()),
        sale_weight=float(weight[label].sum()),
        other_weight=float(weight[~label].sum()),
        auc=float(np.average(placed[label], weights=weight[label])) if pairs.any() else None,
        loss=float((weight * log_losses(scores, label)).sum()),
        predicted=float((weight * scores).sum()),
        top_tenth_sales=float(sales_in_top(np.array([0.1]), scores, label, weight)[0]),
        moments=(float(spread.sum()), float((spread * placed).sum()), float((spread * placed**2).sum())),
    )


def pooled_auc(windows: Sequence[WindowScore]) -> tuple[float, float] | None:
    """The AUC over pairs within windows, and its standard error (DeLong's, stratified by window)."""
    pairs = sum(window.pairs for window in windows)
    if not pairs:
        return None
    auc = sum(window.pairs * (window.auc or 0) for window in windows) / pairs
    zeroth, first, second = np.sum([window.moments for window in windows], axis=0)
    return auc, float(np.sqrt(max(second - 2 * auc * first + auc**2 * zeroth, 0)) / pairs)


def summarise(windows: Sequence[WindowScore], seconds: Sequence[float] = ()) -> Figures:
    sold = sum(window.sale_weight for window in windows)
    unsold = sum(window.other_weight for window in windows)
    loss = sum(window.loss for window in windows)
    own_rate_loss = sum(-part * np.log(part / (sold + unsold)) for part in (sold, unsold) if part)
    pooled, sales = pooled_auc(windows), sum(window.sales for window in windows)
    return Figures(
        auc=pooled[0] if pooled else None,
        auc_interval=_interval(*pooled) if pooled and sales >= _SALES_FOR_AN_INTERVAL else None,
        median_auc=pseudo_median([window.auc for window in windows]),
        log_loss=loss / (sold + unsold) if windows else None,
        normalized_entropy=float(loss / own_rate_loss) if own_rate_loss else None,
        calibration=sum(window.predicted for window in windows) / sold if sold else None,
        top_tenth=sum(window.top_tenth_sales for window in windows) / sold if sold else None,
        seconds=pseudo_median(seconds) or 0.0,
        windows=len(windows),
        rows=sum(window.rows for window in windows),
        sales=sales,
    )


def _interval(auc: float, error: float) -> tuple[float, float]:
    """95%, symmetric in log-odds: near 1, an AUC from few sales errs further down than up."""
    if not 0 < auc < 1:
        return auc, auc
    stretch = float(np.exp(1.96 * error / (auc * (1 - auc))))
    odds = auc / (1 - auc)
    return odds / (odds + stretch), odds * stretch / (odds * stretch + 1)
