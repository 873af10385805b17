"""Any classifier with river's interface, which learns one row at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.learners.outside.adapting import checked, unweighted
from cvrflow.components.learners.outside.classes import instantiate, running, takes
from cvrflow.components.learners.outside.saving import Saved
from cvrflow.components.model.protocols import Order
from cvrflow.components.model.recipe import Part
from cvrflow.components.model.state import Stored


@dataclass(frozen=True, eq=False)
class Dicts(Stored):
    """Rows as river takes them. Numbers are standardised, without which gradient steps go astray."""

    nominal: bool  # whether the class splits on categories; if not, each level is a feature of its own
    centres: Floats
    scales: Floats

    def __call__(self, codes: Codes, numbers: Floats) -> Iterator[dict[int, float]]:
        # Integer keys, because the order of a set of texts, and so the result, would differ between processes.
        categories, columns = codes.shape[1], codes.shape[1] + numbers.shape[1]
        keys = np.tile(np.arange(columns), (len(codes), 1))
        if not self.nominal:
            keys[:, :categories] += codes.astype(np.int64) * columns
        values = np.hstack([codes if self.nominal else np.ones_like(codes), (numbers - self.centres) / self.scales])
        return (dict(zip(key.tolist(), value.tolist(), strict=True)) for key, value in zip(keys, values, strict=True))


@dataclass(frozen=True, eq=False)
class FittedOnline(Stored):
    classifier: Saved
    dicts: Dicts
    rate: float  # the score where the classifier has none

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        answers = map(self.classifier.value.predict_proba_one, self.dicts(codes, numbers))
        scores = [answer.get(True, 0.0) if any(answer.values()) else self.rate for answer in answers]
        return checked(np.array(scores, float), self.classifier.path)


@dataclass(frozen=True)
class Online:
    part: Part

    order: ClassVar[Order] = "stream"
    takes_missing: ClassVar[bool] = False

    def __post_init__(self) -> None:
        instantiate(self.part)

    def fit(self, rows: Rows, rng: Generator) -> FittedOnline:
        categories = list(range(len(rows.sizes))) or None
        classifier = instantiate(self.part, int(rng.integers(2**31)), nominal_attributes=categories)
        weighted = takes(classifier.learn_one, "w")
        rows = rows[rows.weight > 0] if weighted else unweighted(rows, rng)
        spread = rows.numbers.std(axis=0)
        dicts = Dicts(
            takes(type(classifier), "nominal_attributes"),
            rows.numbers.mean(axis=0),
            np.where(np.ptp(rows.numbers, axis=0) > 0, spread, 1.0),
        )
        clicks = zip(dicts(rows.codes, rows.numbers), rows.label.tolist(), rows.weight.tolist(), strict=True)
        with running(self.part):
            for features, sale, weight in clicks:
                classifier.learn_one(features, sale, **({"w": weight} if weighted else {}))
            return FittedOnline(Saved.of(self.part.name, classifier), dicts, rows.rate)
