"""The gate's last check: a model's saved form agrees with the fitted one, and answers in time."""

from statistics import median
from time import perf_counter

import numpy as np

from cvrflow.components.model.card import Verdict
from cvrflow.components.model.model import Model
from cvrflow.components.scoring.scorer import ModelScorer

LATENCY_LIMIT = 0.010  # seconds for one row, as a median
_PROBES = 512
_TIMINGS = 21


def readiness(reloaded: Model, fitted: Model | None = None) -> Verdict:
    """Probes with made-up rows of known, new and missing values."""
    rng = np.random.default_rng(0)
    sizes = [len(texts) + 1 for texts in reloaded.vocabulary.levels]
    codes = (rng.random((_PROBES, len(sizes))) * sizes).astype(np.int32)
    shape = _PROBES, len(reloaded.schema.numbers)
    numbers = np.where(rng.random(shape) < 0.1, np.nan, rng.normal(size=shape) * 10.0 ** rng.integers(-1, 3, shape))
    scores = reloaded.predict(codes, numbers)
    if not ((scores >= 0) & (scores <= 1)).all():
        return Verdict(False, "the model gives scores that are not probabilities")
    if fitted is not None and not np.allclose(scores, fitted.predict(codes, numbers), rtol=0, atol=1e-6):
        return Verdict(False, "the saved model does not score like the fitted one")
    latency = _latency(ModelScorer(reloaded))
    if latency > LATENCY_LIMIT:
        return Verdict(False, f"one row takes {latency * 1e3:.1f} ms, over the limit of {LATENCY_LIMIT * 1e3:g} ms")
    return Verdict(True, f"it reloads and scores a row in {latency * 1e3:.2f} ms")


def _latency(scorer: ModelScorer) -> float:
    scorer.warm()
    rows, seconds = [scorer.example()], []
    for _ in range(_TIMINGS):
        started = perf_counter()
        scorer.records(rows)
        seconds.append(perf_counter() - started)
    return median(seconds)
