"""Any classifier with scikit-learn's interface. Categories reach it as indicators, and numbers as they are."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy.sparse import issparse
from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from cvrflow.components.arrays import Codes, Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.components.learners.indicators import Indicators
from cvrflow.components.learners.outside.adapting import checked, unweighted
from cvrflow.components.learners.outside.classes import instantiate, running, takes
from cvrflow.components.learners.outside.saving import Saved
from cvrflow.components.model.calibration import sigmoid
from cvrflow.components.model.protocols import Order
from cvrflow.components.model.recipe import Part
from cvrflow.components.model.state import Stored

_DENSE_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class FittedEstimator(Stored):
    estimator: Saved
    indicators: Indicators
    sparse: bool

    def predict(self, codes: Codes, numbers: Floats) -> Floats:
        estimator, scores = self.estimator.value, np.empty(len(codes))
        batch = max(1, _DENSE_CELLS // 10 // len(self.indicators.columns))
        for start in range(0, len(codes), batch):
            part = slice(start, start + batch)
            matrix = _matrix(self.indicators, codes[part], numbers[part], self.sparse)
            if hasattr(estimator, "predict_proba"):
                scores[part] = estimator.predict_proba(matrix)[:, 1]
            else:
                scores[part] = sigmoid(estimator.decision_function(matrix))
        return checked(scores, self.estimator.path)


@dataclass(frozen=True)
class Estimator:
    part: Part

    # Merging identical rows would change what a bootstrap, a batch or a minimum leaf size means.
    order: ClassVar[Order] = "stream"
    takes_missing: ClassVar[bool] = False

    def __post_init__(self) -> None:
        made = instantiate(self.part)
        scores = any(hasattr(made, method) for method in ("predict_proba", "decision_function"))
        if not scores or (hasattr(made, "__sklearn_tags__") and is_regressor(made)):
            raise InputError(f"{self.part} cannot score clicks: choose a classifier with predict_proba.")

    def fit(self, rows: Rows, rng: Generator) -> FittedEstimator:
        estimator = instantiate(self.part, int(rng.integers(2**31)))
        weights = {}
        if not takes(estimator.fit, "sample_weight"):
            rows = unweighted(rows, rng)
        elif (rows.weight != 1).any():
            weights["sample_weight"] = rows.weight.copy()

        indicators = Indicators.fit(rows)
        sparse = hasattr(estimator, "__sklearn_tags__") and bool(get_tags(estimator).input_tags.sparse)
        if rows.sizes and not sparse and len(rows) * len(indicators.columns) > _DENSE_CELLS:
            raise CvrflowError(
                f"{self.part} takes no sparse input, and {len(rows):,} rows of {len(indicators.columns):,} "
                "indicators are too many. Use an encoder such as top30 or idf."
            )
        with running(self.part), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(_matrix(indicators, rows.codes, rows.numbers, sparse), rows.label.astype(int), **weights)
            return FittedEstimator(Saved.of(self.part.name, estimator), indicators, sparse)


def _matrix(indicators: Indicators, codes: Codes, numbers: Floats, sparse: bool) -> Any:
    matrix = indicators.matrix(codes, numbers.copy())  # an estimator may write to its input
    return matrix.toarray() if issparse(matrix) and not sparse else matrix
