"""Fit recipes before each window and score them on it. This is all that workers do."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from time import perf_counter

import numpy as np
from msgspec import Struct

from cvrflow.components.data.rows import Rows
from cvrflow.components.model.fitting import Training
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.statistics.metrics import WindowScore, log_losses, placements, score_window
from cvrflow.components.study.windows import Window


class Outcome(Struct, frozen=True, array_like=True, tag=True):
    """One recipe on one window."""

    score: WindowScore
    seconds: float  # to encode, balance, fit and predict, as if nothing were shared; calibration apart
    constant_loss: float  # the loss of predicting the training rows' rate
    sale_placements: bytes  # float32, for racing
    predictions: bytes  # float64; kept with calibration only, since stage one would fill the disk
    curve: list[list[float]] = []  # a deep learner's seconds, training loss and validation loss by epoch


class Failure(Struct, frozen=True, array_like=True, tag=True):
    reason: str
    lasting: bool = True  # whether trying again would end the same way


Outcomes = dict[tuple[Window, Recipe], Outcome | Failure]
_PASSING = (MemoryError, OSError, ImportError)
_warm: set[tuple[str, bool]] = set()


def evaluate(
    rows: Rows,
    windows: Sequence[Window],
    recipes: Sequence[Recipe],
    seed: int,
    observed_until: float = np.inf,
    calibrate: bool = True,
) -> Outcomes:
    outcomes: Outcomes = {}
    # In this order, neighbours share their training rows, encoding and sample.
    ordered = sorted(recipes, key=lambda recipe: (recipe.length, str(recipe.encoder), str(recipe.balancer)))
    for window in windows:
        test = window.test(rows, observed_until)
        for length, alike in groupby(ordered, lambda recipe: recipe.length):
            train = window.training(rows, length, seed)
            training = Training(train, f"{seed}/{window.start}")
            constant_loss = float((test.weight * log_losses(np.full(len(test), train.rate), test.label)).sum())
            for recipe in alike:
                _warm_up(recipe, train)
                try:
                    outcomes[window, recipe] = _outcome(training, recipe, test, constant_loss, calibrate)
                except Exception as error:  # one recipe's fault is a result, and the others go on
                    lasting = not any(isinstance(cause, _PASSING) for cause in (error, error.__cause__))
                    outcomes[window, recipe] = Failure(f"{type(error).__name__}: {error}"[:1000], lasting)
    return outcomes


def _warm_up(recipe: Recipe, train: Rows) -> None:
    """Load a new part's libraries and kernels on a few rows, so that this is not counted as its effort."""
    parts = {(part.name, train.numbers.shape[1] > 0) for part in (recipe.encoder, recipe.balancer, recipe.learner)}
    if not parts <= _warm:
        _warm.update(parts)
        few = train[np.union1d(np.flatnonzero(train.label)[:20], np.flatnonzero(~train.label)[:100])]
        with suppress(Exception):  # the real fit will tell
            Training(few, 0).fit(recipe)[0].predict_rows(few)


def _outcome(training: Training, recipe: Recipe, test: Rows, constant_loss: float, calibrate: bool) -> Outcome:
    model, seconds = training.fit(recipe)
    if calibrate:
        model = training.calibrated(model)
    started = perf_counter()
    scores = np.asarray(model.predict_rows(test), float)
    seconds += perf_counter() - started
    if not ((scores >= 0) & (scores <= 1)).all():
        raise ArithmeticError("it predicts values that are not probabilities")
    return Outcome(
        score=score_window(scores, test.label, test.weight),
        seconds=seconds,
        constant_loss=constant_loss,
        sale_placements=placements(scores, test.label, test.weight)[test.label].astype(np.float32).tobytes(),
        predictions=scores.tobytes() if calibrate else b"",
        curve=np.asarray(getattr(model.predictor, "curve", ())).tolist(),
    )
