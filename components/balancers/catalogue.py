"""Balancers by name."""

from cvrflow.components.model.catalogue import build, unknown
from cvrflow.components.model.protocols import Balancer
from cvrflow.components.model.recipe import Part

BALANCERS = {
    "none": "sampling:Keep",
    "under": "sampling:Undersample",
    "over": "sampling:Oversample",
    "both": "sampling:SampleBoth",
    "smote": "smote:Smote",
}
_SHORTCUTS = ("adasyn", "tomek")


def make_balancer(part: Part) -> Balancer:
    """The balancer of this name, or the imbalanced-learn sampler at this import path."""
    if "." in part.name or part.name in _SHORTCUTS:
        from cvrflow.components.balancers.external import external_balancer

        return external_balancer(part)
    if part.name not in BALANCERS:
        raise unknown("balancer", part.name, (*BALANCERS, *_SHORTCUTS, "or a sampler's import path"))
    balancer: Balancer = build("balancer", f"{__package__}.{BALANCERS[part.name]}", part)
    return balancer
