"""The one path from training rows to a model, for backtests, refits and the estimator."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any, TypeVar, cast

import numpy as np

from cvrflow.components.arrays import Bools
from cvrflow.components.balancers.catalogue import make_balancer
from cvrflow.components.data.rows import Rows
from cvrflow.components.encoders.catalogue import make_encoder
from cvrflow.components.encoders.median import MedianFill
from cvrflow.components.errors import CvrflowError
from cvrflow.components.learners.catalogue import make_learner
from cvrflow.components.model.arranging import collapse, stream
from cvrflow.components.model.calibration import calibration_split, fit_calibration
from cvrflow.components.model.model import Constant, Model
from cvrflow.components.model.protocols import Encoding, Order
from cvrflow.components.model.recipe import Part, Recipe, generator
from cvrflow.components.model.vocabulary import Vocabulary

Result = TypeVar("Result")


def fit(recipe: Recipe, rows: Rows, seed: int) -> Model:
    """Fit and calibrate a recipe on all of these rows."""
    training = Training(rows, seed)
    return training.calibrated(training.fit(recipe)[0])


class Training:
    """One set of training rows. Consecutive recipes share its vocabulary, encoding and sample."""

    def __init__(self, rows: Rows, seed: int | str) -> None:
        self._rows = rows
        self._seed = seed
        self._steps: dict[str, tuple[Hashable, Any, float]] = {}
        self._seconds = 0.0

    def fit(self, recipe: Recipe) -> tuple[Model, float]:
        """An uncalibrated model, and the seconds that it would have taken with nothing shared."""
        self._seconds = 0.0
        learner = make_learner(recipe.learner)
        vocabulary, rows = self._shared("vocabulary", (), lambda: Vocabulary.fit(self._rows))
        model = Model(recipe, rows.schema, vocabulary, (), Constant(rows.rate), odds_factor=1.0)
        if not rows.has_both_classes:
            return model, self._seconds

        fill = not learner.takes_missing and rows.numbers.shape[1] > 0
        encodings, encoded = self._shared(
            "encoded", (recipe.encoder, fill), lambda: _encode(recipe.encoder, fill, rows)
        )
        key = (recipe.encoder, fill, recipe.balancer)
        sample = self._shared("sample", key, lambda: self._balance(recipe.balancer, encoded))
        arranged = self._shared(
            learner.order, key, lambda: self._arrange(learner.order, sample, balanced=sample is not encoded)
        )
        started = perf_counter()
        predictor = learner.fit(arranged, generator(self._seed, recipe.learner))
        odds_factor = 1.0 if sample is encoded else _odds(encoded) / _odds(sample)
        model = replace(model, encodings=encodings, predictor=predictor, odds_factor=odds_factor)
        return model, self._seconds + perf_counter() - started

    def calibrated(self, model: Model) -> Model:
        """Add a calibration, learned from how the same recipe does on some of the rows without seeing them."""
        rest, held_out = self._split
        if not self._rows.has_both_classes or not held_out.any():
            return model
        scores = rest.fit(model.recipe)[0].predict_rows(self._rows[held_out])
        if not np.isfinite(scores).all():
            raise CvrflowError(f"{model.recipe} gives scores that are not numbers, so it cannot be calibrated.")
        return replace(model, calibration=fit_calibration(scores, self._rows, held_out))

    @cached_property
    def _split(self) -> tuple["Training", Bools]:
        held_out = calibration_split(self._rows)
        return Training(self._rows[~held_out], self._seed), held_out

    def _shared(self, step: str, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Keep each step's latest result only, so that memory does not grow with the matrix."""
        if step not in self._steps or self._steps[step][0] != key:
            started = perf_counter()
            self._steps[step] = key, compute(), perf_counter() - started
        _, result, seconds = self._steps[step]
        self._seconds += seconds
        return cast(Result, result)

    def _balance(self, balancer: Part, rows: Rows) -> Rows:
        return make_balancer(balancer).resample(rows, generator(self._seed, balancer))

    def _arrange(self, order: Order, rows: Rows, balanced: bool) -> Rows:
        if order == "any":
            return collapse(rows)
        return stream(rows, generator(self._seed, order)) if order == "stream" and balanced else rows


def _encode(encoder: Part, fill: bool, rows: Rows) -> tuple[tuple[Encoding, ...], Rows]:
    encodings: list[Encoding] = []
    if fill:
        medians, rows = MedianFill.fit(rows)
        encodings.append(medians)
    encoding, rows = make_encoder(encoder).fit(rows)
    return (*encodings, encoding), rows


def _odds(rows: Rows) -> float:
    return rows.rate / (1 - rows.rate)
