"""A fitted recipe: raw values in, true-rate probability out."""

from dataclasses import dataclass

import numpy as np

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.data.schema import Schema
from cvrflow.components.model.calibration import Calibration, restore_rate
from cvrflow.components.model.protocols import Context, Encoding, Predictor
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.model.state import Stored
from cvrflow.components.model.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Constant(Stored):
    """Predicts one rate, where there is nothing to learn from."""

    rate: float

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        return np.full(len(codes), self.rate)


@dataclass(frozen=True, eq=False)
class Model(Stored):
    recipe: Recipe
    schema: Schema
    vocabulary: Vocabulary
    encodings: tuple[Encoding, ...]  # applied in order
    predictor: Predictor
    odds_factor: float  # undoes the balancer
    calibration: Calibration | None = None
    contexts: tuple[Context, ...] = ()

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        """Probabilities for rows coded by this model's vocabulary, in the order of its schema."""
        for encoding in self.encodings:
            codes, numbers = encoding.transform(codes, numbers)
        probability = self.predictor.predict(codes, numbers)
        if self.odds_factor != 1:
            probability = restore_rate(probability, self.odds_factor)
        return self.calibration(probability) if self.calibration else probability

    def predict_rows(self, rows: Rows) -> Floats:
        """Probabilities for rows of a snapshot that has this model's features."""
        rows = rows.with_features(self.schema)
        return self.predict(self.vocabulary.translate(rows), rows.numbers)
