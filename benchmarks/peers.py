"""A window of paper 1 as one would write it with pandas, imbalanced-learn, scikit-learn, XGBoost and river.

Everything runs on one thread. Settings that a part leaves open are those of cvrflow's learner of that name.
"""

import random
import re
import warnings
from collections.abc import Callable
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, SMOTEN, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from river.ensemble import AdaBoostClassifier
from river.forest.adaptive_random_forest import BaseTreeClassifier
from river.tree import HoeffdingTreeClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import ThreadpoolController
from xgboost import XGBClassifier, XGBRFRegressor

from cvrflow.components.arrays import Floats
from cvrflow.components.learners.catalogue import make_learner
from cvrflow.components.model.recipe import Part

Frame = pd.DataFrame
# Takes the learner's settings, training features and labels, and test features. Integer columns are categories.
Peer = Callable[[Any, Frame, pd.Series, Frame], Floats]
_POOLS = ThreadpoolController()


def plain_window(
    train_frame: Frame,
    test_frame: Frame,
    features: list[str],
    target: str,
    encoder: str,
    balancer: str,
    learner: Part,
    peer: Peer | None = None,
) -> Floats:
    """True-rate probabilities for the test rows. Every feature is a category, and the target holds 0 and 1."""
    label = train_frame[target].astype(int)
    if label.nunique() < 2:
        return np.full(len(test_frame), label.mean())
    with _POOLS.limit(limits=1):
        train, test = encode(train_frame[list(features)], test_frame[list(features)], encoder)
        train, balanced = balance(train, label, balancer)
        scores = (peer or PEERS[learner.name])(make_learner(learner), train, balanced, test).astype(float)
    factor = label.mean() / (1 - label.mean()) * (1 - balanced.mean()) / balanced.mean()
    return scores * factor / (scores * factor + (1 - scores))


def encode(train: Frame, test: Frame, encoder: str) -> tuple[Frame, Frame]:
    kind, limit = re.findall(r"^([a-z]+)(\d*)$", encoder)[0]
    encoded: tuple[dict[str, Any], dict[str, Any]] = {}, {}
    for name in train:
        if kind == "raw" and pd.api.types.is_numeric_dtype(train[name]):
            encoded[0][name], encoded[1][name] = (frame[name].to_numpy(float, na_value=0) for frame in (train, test))
            continue
        codes, levels = pd.factorize(train[name], sort=True, use_na_sentinel=False)
        if kind == "raw":
            table = np.append(np.arange(1.0, len(levels) + 1), 0)
        else:
            rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
            table = np.minimum(np.append(rank, len(levels)), int(limit or len(levels)))
        if kind == "idf":
            idf = np.log(len(train) / np.bincount(table[codes]))
            table = np.append(idf[table[:-1]], idf.max())
        # The table's last entry is for unseen levels, whose index is -1.
        encoded[0][name], encoded[1][name] = table[codes], table[levels.get_indexer(test[name])]
    return Frame(encoded[0], index=train.index), Frame(encoded[1])


def balance(train: Frame, label: pd.Series, balancer: str) -> tuple[Frame, pd.Series]:
    if balancer == "none":
        return train, label
    counts = label.value_counts()
    (majority, most), (minority, fewest) = counts.items()
    if balancer == "under":
        samplers = [RandomUnderSampler(random_state=0)]
    elif balancer == "over":
        samplers = [RandomOverSampler(random_state=0)]
    elif balancer == "both":
        half = len(label) // 2
        samplers = [
            RandomOverSampler(sampling_strategy={minority: half}, random_state=0),
            RandomUnderSampler(sampling_strategy={majority: half}, replacement=True, random_state=0),
        ]
    else:
        options = {"sampling_strategy": {minority: 3 * fewest}, "random_state": 0}
        smote = SMOTEN if _is_nominal(train) else SMOTE
        samplers = [
            RandomUnderSampler(sampling_strategy={majority: min(4 * fewest, most)}, replacement=True, random_state=0),
            smote(k_neighbors=min(5, fewest - 1), **options) if fewest > 1 else RandomOverSampler(**options),
        ]
    for sampler in samplers:
        train, label = sampler.fit_resample(train, label)
    order = np.random.default_rng(0).permutation(len(label))
    return train.iloc[order], label.iloc[order]


def logistic(settings: Any, train: Frame, label: pd.Series, test: Frame) -> Floats:
    features = _one_hot(drop_first=not settings.l2) if _is_nominal(train) else StandardScaler()
    model = LogisticRegression(C=1 / settings.l2 if settings.l2 else np.inf, max_iter=settings.iterations)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(features.fit_transform(train), label)
    return model.predict_proba(_transformed(features, test))[:, 1]


def xgboost(settings: Any, train: Frame, label: pd.Series, test: Frame, sparse: bool = False) -> Floats:
    """On a frame of indicators, unless they are too many to hold densely."""
    if _is_nominal(train):
        features = _one_hot(drop_first=True, sparse=sparse or train.max().sum() > 500)
        train, test = features.fit_transform(train), _transformed(features, test)
    model = XGBClassifier(
        n_estimators=settings.rounds,
        learning_rate=settings.learning_rate,
        max_depth=settings.depth,
        min_child_weight=settings.min_child_weight,
        reg_lambda=settings.l2,
        base_score=settings.base_score,
        n_jobs=1,
    )
    return model.fit(train, label).predict_proba(test)[:, 1]


def forest(settings: Any, train: Frame, label: pd.Series, test: Frame) -> Floats:
    """On the codes as numbers, which is twice as fast as on indicators."""
    model = RandomForestClassifier(settings.trees, min_samples_leaf=settings.leaf_size(len(train)), random_state=0)
    model.fit(train.to_numpy(np.float32), label)
    values = test.to_numpy(np.float32)
    if settings.votes:
        return np.mean([tree.predict(values, check_input=False) for tree in model.estimators_], axis=0)
    return model.predict_proba(values)[:, 1]


def lightgbm_forest(settings: Any, train: Frame, label: pd.Series, test: Frame) -> Floats:
    """Squared error on a label of 0 and 1 is Gini impurity, and its leaves hold rates. Its smoothing is off."""
    from lightgbm import LGBMRegressor

    model = LGBMRegressor(
        boosting_type="rf",
        n_estimators=settings.trees,
        num_leaves=min(4096, len(train) // settings.leaf_size(len(train))),
        min_child_samples=settings.leaf_size(len(train)),
        min_data_per_group=settings.leaf_size(len(train)),
        cat_smooth=0,
        cat_l2=0,
        subsample=0.632,
        subsample_freq=1,
        feature_fraction_bynode=isqrt(train.shape[1]) / train.shape[1],
        n_jobs=1,
        verbose=-1,
    )
    model.fit(train, label, categorical_feature=list(train) if _is_nominal(train) else "auto")
    return model.predict(test).clip(0, 1)


def xgboost_forest(settings: Any, train: Frame, label: pd.Series, test: Frame) -> Floats:
    if _is_nominal(train):
        kinds = {name: pd.CategoricalDtype(range(train[name].max() + 2)) for name in train}
        train, test = train.astype(kinds), test.astype(kinds)
    model = XGBRFRegressor(
        n_estimators=settings.trees,
        max_depth=30,
        min_child_weight=settings.leaf_size(len(train)),
        subsample=0.632,
        colsample_bynode=isqrt(train.shape[1]) / train.shape[1] + 1e-6,
        enable_categorical=True,
        n_jobs=1,
    )
    return model.fit(train, label).predict(test).clip(0, 1)


def river_model(name: str, train: Frame) -> Any:
    """River's nearest counterpart. At its default `max_share_to_split` it would not split on rare sales."""
    options = {"nominal_attributes": list(train) if _is_nominal(train) else None, "max_share_to_split": 1.0}
    if name == "stump":
        return HoeffdingTreeClassifier(max_depth=1, grace_period=1000, leaf_prediction="mc", **options)
    if name == "random_hoeffding":
        return BaseTreeClassifier(max_features=max(isqrt(train.shape[1] + 1) - 1, 1), rng=random.Random(1), **options)
    return AdaBoostClassifier(HoeffdingTreeClassifier(**options), n_models=10, seed=1)


def records(frame: Frame) -> list[dict[str, Any]]:
    names = list(frame)
    return [dict(zip(names, row, strict=True)) for row in frame.to_numpy().tolist()]


def river_scores(model: Any, test: Frame) -> Floats:
    return np.array([model.predict_proba_one(row).get(True, 0.0) for row in records(test)])


def _online(name: str) -> Peer:
    def peer(settings: Any, train: Frame, label: pd.Series, test: Frame) -> Floats:
        model = river_model(name, train)
        for row, sale in zip(records(train), label.astype(bool).tolist(), strict=True):
            model.learn_one(row, sale)
        return river_scores(model, test)

    return peer


def _is_nominal(frame: Frame) -> bool:
    return all(map(pd.api.types.is_integer_dtype, frame.dtypes))


def _one_hot(drop_first: bool, sparse: bool = True) -> OneHotEncoder:
    return OneHotEncoder(drop="first" if drop_first else None, handle_unknown="ignore", sparse_output=sparse)


def _transformed(features: Any, test: Frame) -> Any:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about unseen levels
        return features.transform(test)


PEERS: dict[str, Peer] = {
    "logistic": logistic,
    "xgboost": xgboost,
    "forest": forest,
    **{name: _online(name) for name in ("stump", "random_hoeffding", "ozaboost")},
}
