"""One recipe as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cvrflow.components.arrays import Floats
from cvrflow.components.data.building import build_snapshot
from cvrflow.components.data.kinds import holds_decimals
from cvrflow.components.data.names import require_column
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.rows import Rows
from cvrflow.components.data.schema import ALL_TRAFFIC, Schema
from cvrflow.components.errors import InputError
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.importance import importance
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.files.read import frame_table

Params = Mapping[str, Any] | None


class ConversionClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An encoder, a balancer and a learner, with calibrated true-rate probabilities.

    Every column of `X` is a feature, and rows come oldest first. Columns of decimals and those in `numeric`
    (names, or positions) are numbers; all others are categories. A DataFrame's columns match by name.

    >>> clicks = pd.DataFrame({"site": ["news", "games"] * 50})
    >>> model = ConversionClassifier("top10", "none", "logistic").fit(clicks, [1, 0] * 50)
    >>> model.predict(pd.DataFrame({"site": ["games", "news"]}))
    array([0, 1])
    """

    def __init__(
        self,
        encoder: str = "onehot",
        balancer: str = "none",
        learner: str = "blend",
        *,
        encoder_params: Params = None,
        balancer_params: Params = None,
        learner_params: Params = None,
        numeric: Sequence[str | int] = (),
        random_state: Any = 0,
    ) -> None:
        self.encoder = encoder
        self.balancer = balancer
        self.learner = learner
        self.encoder_params = encoder_params
        self.balancer_params = balancer_params
        self.learner_params = learner_params
        self.numeric = numeric
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` says how many clicks each row stands for."""
        frame = _frame(X)
        validate_data(self, frame, y, skip_check_array=True)
        y = column_or_1d(check_array(y, dtype=None, ensure_2d=False, input_name="y"), warn=True)
        check_classification_targets(y)
        weight = _weights(sample_weight, len(frame))
        check_consistent_length(frame, y)
        classes = np.unique(y[weight > 0])
        if len(classes) != 2:
            found = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"Only binary classification is supported. y holds {found}; give sales and non-sales.")

        rows = self._rows(frame_table(frame), y == classes[1], weight)
        recipe = Recipe.of(
            Part(self.encoder, dict(self.encoder_params or {})),
            Part(self.balancer, dict(self.balancer_params or {})),
            Part(self.learner, dict(self.learner_params or {})),
            length="all",
        )
        state = self.random_state
        seed = int(state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31))
        self.model_ = fit(recipe, rows, seed)
        self.classes_ = classes
        shares = importance(self.model_, rows, seed)
        self.feature_importances_ = np.array([shares[name] for name in self._columns])
        return self

    def predict_proba(self, X: Any) -> Floats:
        """[rows, 2], in the order of `classes_`."""
        check_is_fitted(self, "model_")
        frame = _frame(X)
        if not (hasattr(self, "feature_names_in_") and isinstance(X, pd.DataFrame)):
            validate_data(self, frame, reset=False, skip_check_array=True)
            frame = frame.set_axis(self._columns, axis="columns")
        probability = ModelScorer(self.model_).table(frame_table(frame))
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any) -> Any:
        """The likelier class. Where sales are rare that is seldom a sale, so rank by `predict_proba`."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _rows(self, table: pa.Table, label: Any, weight: Floats) -> Rows:
        self._columns = names = table.column_names
        wanted = [self.numeric] if isinstance(self.numeric, str) else self.numeric
        named = {_column(names, column) for column in wanted}
        numbers = tuple(sorted(name for name in names if name in named or holds_decimals(table[name], ".")))
        target = "_" * max(map(len, names)) + "sale"  # longer than any feature's name
        schema = Schema(target=target, categories=tuple(sorted({*names} - {*numbers})), numbers=numbers)
        table = table.append_column(target, pa.array(["0", "1"]).take(label.astype(np.int8)))
        rows = build_snapshot(table, schema, Reading(), weight=weight).traffic[ALL_TRAFFIC]
        return rows if weight.all() else rows[weight > 0]


def _frame(X: Any) -> pd.DataFrame:
    """Without an index, which is no feature. An array keeps its values as they are: 007 is not 7."""
    if not isinstance(X, pd.DataFrame):
        values = np.array(X, object) if isinstance(X, list | tuple) else X
        return pd.DataFrame(check_array(values, dtype=None, ensure_all_finite=False))
    if not X.shape[1]:
        raise InputError("X has no columns. Give at least one feature.")
    return X.reset_index(drop=True)


def _column(names: list[str], wanted: str | int) -> str:
    if isinstance(wanted, str):
        return require_column(names, wanted, "numeric")
    if not -len(names) <= wanted < len(names):
        raise InputError(f"numeric names the position {wanted}, but X has {len(names)} columns.")
    return names[wanted]


def _weights(given: Any, rows: int) -> Floats:
    weight = np.ones(rows) if given is None else np.array(given, float)
    if weight.shape != (rows,) or not (np.isfinite(weight) & (weight >= 0)).all():
        raise InputError(f"sample_weight needs one number for each of the {rows:,} rows, finite and not negative.")
    if not weight.any():
        raise InputError("sample_weight is zero for every row. Give some rows a weight above zero.")
    return weight
