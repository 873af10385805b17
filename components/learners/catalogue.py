"""Learners by name. A learner's module, and the library behind it, is imported when it is first made."""

from typing import Any

from cvrflow.components.learners.deep.variants import VARIANTS
from cvrflow.components.model.catalogue import build, unknown
from cvrflow.components.model.protocols import Learner
from cvrflow.components.model.recipe import Part

_PACKAGE = "cvrflow.components.learners"

# Each name's class, and the parameters that the name stands for.
_BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "logistic": ("logistic:Logistic", {}),
    "xgboost": ("boosting:XGBoost", {}),
    "blend": ("blend:Blend", {}),
    **{name: ("deep.learner:Deep", dict(fixed)) for name, fixed in VARIANTS.items()},
}

LEARNERS: tuple[str, ...] = (*_BUILT_IN,)

# Paper 1's six learners, with the defaults of rminer 1.4.2 and MOA 2014.04.
PAPER_LEARNERS: tuple[Part, ...] = (
    Part("logistic", {"l2": 0.0, "iterations": 100}),
    Part("forest", {"trees": 500, "min_leaf": 1, "max_levels": 32_000, "votes": True}),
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
    if part.name not in _BUILT_IN:
        raise unknown("learner", part.name, LEARNERS)
    location, fixed = _BUILT_IN[part.name]
    learner: Learner = build("learner", f"{_PACKAGE}.{location}", part, fixed)
    return learner
