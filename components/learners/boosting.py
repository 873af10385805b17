"""Gradient boosting by the XGBoost library (Chen and Guestrin, 2016), on sparse indicators."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
import xgboost
from msgspec import Meta, Struct
from numpy.random import Generator

from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import CvrflowError
from cvrflow.components.learners.boosted import BoostedTrees, singles
from cvrflow.components.learners.indicators import Indicators
from cvrflow.components.model.protocols import Order

Share = Annotated[float, Meta(gt=0, le=1)]


class XGBoost(Struct, frozen=True, forbid_unknown_fields=True):
    rounds: Annotated[int, Meta(ge=1)] = 100
    learning_rate: Annotated[float, Meta(gt=0)] = 0.1
    depth: Annotated[int, Meta(ge=1, le=30)] = 6
    min_child_weight: Annotated[float, Meta(ge=0)] = 1.0
    l2: Annotated[float, Meta(ge=0)] = 1.0
    subsample: Share = 1.0
    colsample: Share = 1.0
    base_score: Annotated[float, Meta(gt=0, lt=1)] | None = None  # the training rate, unless given

    takes_missing: ClassVar[bool] = True

    @property
    def order(self) -> Order:
        # Subsampling would keep or drop a merged row's clicks all together.
        return "any" if self.subsample == 1 else "time"

    def fit(self, rows: Rows, rng: Generator) -> BoostedTrees:
        params = {
            "eta": self.learning_rate,
            "max_depth": self.depth,
            "min_child_weight": self.min_child_weight,
            "lambda": self.l2,
            "subsample": self.subsample,
            "colsample_bytree": self.colsample,
            "base_score": self.base_score or rows.rate,
            "seed": int(rng.integers(2**31)),
        }
        return fit_trees(rows, params, self.rounds, drop_first=True)


def fit_trees(rows: Rows, params: Mapping[str, Any], rounds: int, *, drop_first: bool = False) -> BoostedTrees:
    """Boost with XGBoost's own `params`."""
    # A click's hessian is at most 1/4, so a lighter level can never be split off.
    features = Features(rows, 4 * params.get("min_child_weight", 1), drop_first)
    return export(train(features, rows, params, rounds), features)


class Features:
    """XGBoost's features, and the column and level behind each."""

    def __init__(self, rows: Rows, min_weight: float = 0, drop_first: bool = False) -> None:
        self._indicators = Indicators.fit(rows, min_weight, drop_first)
        self.columns, self.levels = self._indicators.columns, self._indicators.levels
        self.categories = len(rows.sizes)
        self.width = self.categories + rows.numbers.shape[1]

    def matrix(self, rows: Rows) -> xgboost.DMatrix:
        values = self._indicators.matrix(rows.codes, singles(rows.codes[:, :0], rows.numbers))
        return xgboost.DMatrix(values, rows.label, weight=rows.weight, nthread=1)


def train(features: Features, rows: Rows, params: Mapping[str, Any], rounds: int) -> xgboost.Booster:
    settings = {"objective": "binary:logistic", "tree_method": "hist", "base_score": rows.rate, "nthread": 1, **params}
    with xgboost.config_context(nthread=1):
        return xgboost.train(settings, features.matrix(rows), rounds)


def export(booster: xgboost.Booster, features: Features) -> BoostedTrees:
    try:
        learner = msgspec.json.decode(booster.save_raw("json"))["learner"]
    except msgspec.DecodeError:  # JSON has no NaN or infinity
        raise CvrflowError("XGBoost's leaves are not finite. Lower the learning rate, or raise l2.") from None
    trees = learner["gradient_booster"]["model"]["trees"]

    def joined(field: str, dtype: type) -> Any:
        return np.concatenate([np.array(tree[field], dtype) for tree in trees])

    counts = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *counts[:-1]])
    first = np.repeat(roots, counts)
    left, right = joined("left_children", np.int64) + first, joined("right_children", np.int64) + first
    leaf = left < first
    left[leaf] = right[leaf] = np.flatnonzero(leaf)
    feature = np.where(leaf, 0, joined("split_indices", np.int64))
    threshold, missing_left = joined("split_conditions", np.float32), joined("default_left", bool)

    column, level = features.columns[feature], features.levels[feature]
    category = column < features.categories
    below = np.nextafter(threshold, np.float32(-np.inf))
    low = np.where(category, level, np.where(missing_left, threshold, -np.inf))
    high = np.where(category, level, np.where(missing_left, np.inf, below))
    within = np.where(np.where(category, threshold > 1, ~missing_left), left, right)

    depth, nodes = 0, roots
    while len(nodes := nodes[~leaf[nodes]]):
        depth, nodes = depth + 1, np.append(left[nodes], right[nodes])
    base_score = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    return BoostedTrees(
        roots=roots.astype(np.uint32),
        links=np.column_stack([column, np.where(missing_left, left, right), within]).astype(np.uint32),
        bounds=np.column_stack([low, high]).astype(np.float32),
        values=np.where(leaf, threshold, np.float32(0)),
        depth=depth,
        base=-math.log(1 / base_score - 1),
    )
