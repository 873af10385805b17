"""From a learner's scores to true-rate probabilities."""

from dataclasses import dataclass

import numpy as np

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.state import Stored

# Keeps the log-odds finite where a forest votes 0 or 1.
_EDGE = 1e-7


def log_odds(probability: Floats) -> Floats:
    clipped = np.minimum(np.maximum(probability, _EDGE), 1 - _EDGE)
    return np.log(clipped / (1 - clipped))


def sigmoid(margin: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(margin, -700.0)))


def restore_rate(probability: Floats, odds_factor: float) -> Floats:
    """The probability as it would be without resampling.

    >>> restore_rate(np.array([0.5]), odds_factor=0.25)
    array([0.2])
    """
    scaled = probability * odds_factor
    return scaled / (scaled + (1 - probability))


@dataclass(frozen=True, eq=False)
class Calibration(Stored):
    """A rising line in log-odds, so that it never changes a ranking."""

    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, probability: Floats) -> Floats:
        return sigmoid(self.slope * log_odds(probability) + self.shift)


def calibration_split(rows: Rows) -> int:
    """Where the newest training rows begin, which are held out to fit the calibration."""
    return int(len(rows) * 0.8)


def fit_calibration(scores: Floats, held_out: Rows) -> Calibration:
    """Match out-of-sample scores to the rate of the rows that they were made for."""
    rate, mean = (np.array([value]) for value in (held_out.rate, np.average(scores, weights=held_out.weight)))
    return Calibration(shift=float((log_odds(rate) - log_odds(mean))[0]))
