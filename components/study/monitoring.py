"""How a champion does on the clicks since its training, and whether that has drifted.

Each signal is measured per period, in units of its own noise, and watched by river's Page-Hinkley test. The noise
includes a floor, so that on heavy traffic a harmless bias of a few percent does not become an alarm.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.card import Figures, ModelCard
from cvrflow.components.model.model import Model
from cvrflow.components.statistics.metrics import WindowScore, pooled_auc, score_window, summarise
from cvrflow.components.study.windows import consecutive

_MOST_PERIODS = 48
_SALES_PER_PERIOD = 25  # expected ones, so that a dead sales feed still makes periods
_FLOORS = {"auc": 0.01, "calibration": 0.08, "unseen": 0.03}
_SLACK = 1.5  # deviations within this many units of noise never add up
_THRESHOLD = 5.0
_PRIMING = 500  # periods of "as expected" that the detector starts from


class Period(Struct, frozen=True):
    until: float
    rows: int
    auc: float | None
    calibration: float | None
    unseen: float  # the share of values that are new to the model, weighted by their feature's importance


class Health(Struct, frozen=True, kw_only=True):
    model: str
    version: int
    timed: bool
    study_auc: float | None
    figures: Figures
    unseen: float | None
    periods: list[Period]
    alarms: dict[str, int]  # signal -> the period in which its drift was detected


def check_health(name: str, version: int, model: Model, card: ModelCard, rows: Rows) -> Health:
    """`rows` are newer than the model's training, and weighted for the sales still to come."""
    rows = rows.with_features(model.schema)
    codes = model.vocabulary.translate(rows)
    scores = model.predict(codes, rows.numbers) if len(rows) else np.empty(0)
    unseen = np.zeros(len(rows))
    for column, (feature, levels) in enumerate(zip(model.schema.categories, model.vocabulary.levels, strict=True)):
        unseen += card.importance.get(feature, 0) * (codes[:, column] == len(levels))

    edges = _edges(scores * rows.weight / (rows.weight[rows.label].mean() if rows.sales else 1))
    parts = [slice(start, stop) for start, stop in pairwise(edges)]
    windows = [_scored(scores[part], rows[part]) for part in parts]
    periods = [
        Period(float(rows.time[part][-1]), figures.rows, figures.auc, figures.calibration, float(unseen[part].mean()))
        for part, figures in zip(parts, map(summarise, windows), strict=True)
    ]
    return Health(
        model=name,
        version=version,
        timed=rows.schema.time is not None,
        study_auc=card.figures.auc,
        figures=summarise([window for own in windows for window in own]),
        unseen=float(unseen.mean()) if len(rows) else None,
        periods=periods,
        alarms=find_alarms(windows, [period.unseen for period in periods], card),
    )


def usual_unseen(train: Rows, importance: Mapping[str, float]) -> float:
    """The share of values in the newest fifth of the training rows that the older rows lack."""
    cut = len(train) * 4 // 5
    columns = zip(train.schema.categories, train.codes.T, strict=True)
    return float(sum(importance.get(name, 0) * (~np.isin(own[cut:], own[:cut])).mean() for name, own in columns))


def find_alarms(periods: Sequence[Sequence[WindowScore]], unseen: Sequence[float], card: ModelCard) -> dict[str, int]:
    deviations = {
        "auc": [min(_auc_deviation(windows, card.figures), _SLACK) for windows in periods],  # better is no drift
        "calibration": [_calibration_deviation(windows, card) for windows in periods],
        "unseen": [max(share - card.unseen, 0) / _FLOORS["unseen"] for share in unseen],
    }
    return {signal: at for signal, values in deviations.items() if (at := _first_alarm(values)) is not None}


def _edges(expected_sales: Floats) -> list[int]:
    """Periods that each expect equally many sales."""
    running = np.cumsum(expected_sales)
    if not len(running):
        return []
    count = int(np.clip(running[-1] // _SALES_PER_PERIOD, 1, _MOST_PERIODS))
    inner = np.searchsorted(running, running[-1] * np.arange(1, count) / count)
    return sorted({0, *inner.tolist(), len(running)})


def _scored(scores: Floats, rows: Rows) -> list[WindowScore]:
    parts = (slice(*window) for window in consecutive(0, len(rows)))
    return [score_window(scores[part], rows.label[part], rows.weight[part]) for part in parts]


def _auc_deviation(windows: Sequence[WindowScore], study: Figures) -> float:
    pooled, sales = pooled_auc(windows), sum(window.sales for window in windows)
    if not pooled or study.auc is None or study.auc_interval is None:
        return 0.0
    # The study's own error, scaled to this many sales, holds up where a few lucky sales understate the period's.
    study_error = (study.auc_interval[1] - study.auc_interval[0]) / (2 * 1.96)
    error = max(pooled[1], study_error * np.sqrt(study.sales / sales))
    return float((pooled[0] - study.auc) / np.sqrt(error**2 + study_error**2 + _FLOORS["auc"] ** 2))


def _calibration_deviation(windows: Sequence[WindowScore], card: ModelCard) -> float:
    sales, sold = sum(window.sales for window in windows), sum(window.sale_weight for window in windows)
    expected = sum(window.predicted for window in windows) * (sales / sold if sales else 1)
    # Square roots make counts' noise even; a model's level is known only as well as its training sales allow.
    level_variance = _FLOORS["calibration"] ** 2 + 2 / max(card.sales, 1)
    return float(2 * (np.sqrt(sales + 3 / 8) - np.sqrt(expected + 3 / 8)) / np.sqrt(1 + expected * level_variance))


def _first_alarm(deviations: Sequence[float]) -> int | None:
    from river.drift import PageHinkley  # slow to import

    detector = PageHinkley(min_instances=0, delta=_SLACK, threshold=_THRESHOLD, alpha=1.0)
    for position, value in enumerate([0.0] * _PRIMING + list(deviations), -_PRIMING):
        detector.update(value)
        if detector.drift_detected:
            return position
    return None
