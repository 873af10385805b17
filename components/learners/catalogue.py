"""Learners by name. A learner's module, and the library behind it, is imported when it is first made."""

from typing import Any

from cvrflow.components.errors import InputError
from cvrflow.components.learners.deep.variants import VARIANTS
from cvrflow.components.learners.outside.classes import expanded, find_class
from cvrflow.components.model.catalogue import build, unknown
from cvrflow.components.model.protocols import Learner
from cvrflow.components.model.recipe import Part

_PACKAGE = "cvrflow.components.learners"

# Each name's class, and the parameters that the name stands for.
_BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "logistic": ("logistic:Logistic", {}),
    "xgboost": ("boosting:XGBoost", {}),
    "forest": ("forest.learner:Forest", {}),
    "ozaboost": ("moa.learners:OzaBoost", {}),
    "stump": ("moa.learners:Stump", {}),
    "random_hoeffding": ("moa.learners:RandomHoeffdingTree", {}),
    "blend": ("blend:Blend", {}),
    **{name: ("deep.learner:Deep", dict(fixed)) for name, fixed in VARIANTS.items()},
}

# River's trees stop splitting where one class has over `max_share_to_split`, as it has with rare sales.
SHORTCUTS = {
    "ftrl": Part(
        "river.linear_model.LogisticRegression",
        {"optimizer": {"name": "river.optim.FTRLProximal", "params": {"alpha": 0.1}}},
    ),
    "hoeffding_tree": Part("river.tree.HoeffdingTreeClassifier", {"max_share_to_split": 1.0}),
    "adaptive_forest": Part("river.forest.ARFClassifier", {"max_share_to_split": 1.0}),
}

LEARNERS: tuple[str, ...] = (*_BUILT_IN, *SHORTCUTS)

# Paper 1's six learners, with the defaults of rminer 1.4.2 and MOA 2014.04.
PAPER_LEARNERS: tuple[Part, ...] = (
    Part("logistic", {"l2": 0.0, "iterations": 100}),
    Part("forest", {"trees": 500, "min_leaf": 1, "max_levels": 65_000, "votes": True}),
    Part("xgboost", {"rounds": 2, "learning_rate": 0.3, "depth": 6, "base_score": 0.5}),
    Part("ozaboost"),
    Part("stump"),
    Part("random_hoeffding"),
)


def make_learner(part: Part) -> Learner:
    """
    >>> make_learner(Part("logistic", {"l2": 3}))
    Logistic(l2=3.0, iterations=200)
    """
    if "." in part.name or part.name in SHORTCUTS:
        return _outside(expanded(part, SHORTCUTS))
    if part.name not in _BUILT_IN:
        raise unknown("learner", part.name, (*LEARNERS, "or a classifier's import path"))
    location, fixed = _BUILT_IN[part.name]
    learner: Learner = build("learner", f"{_PACKAGE}.{location}", part, fixed)
    return learner


def _outside(part: Part) -> Learner:
    declared = find_class(part.name)
    if hasattr(declared, "learn_one") and hasattr(declared, "predict_proba_one"):
        from cvrflow.components.learners.outside.online import Online

        return Online(part)
    if hasattr(declared, "fit"):
        from cvrflow.components.learners.outside.scikit import Estimator

        return Estimator(part)
    raise InputError(
        f'"{part.name}" is not a classifier. It needs fit and predict_proba, or learn_one and predict_proba_one.'
    )
