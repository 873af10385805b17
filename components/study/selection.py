"""Paper 1's choice of F, encoder, balancer and learners, as a rule."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from cvrflow.components.statistics.wilcoxon import pseudo_median

_TOLERANCE = 0.01  # one point of AUC
_PRUNED = re.compile(r"(?:top|idf)(\d+)")


class Run(Struct, frozen=True, kw_only=True):
    """A successful cell's pseudo-medians over its windows."""

    traffic: str
    variant: str = "collected"
    encoder: str = ""
    balancer: str = ""
    learner: str = ""
    auc: float
    seconds: float

    @property
    def levels(self) -> str | None:
        """The paper's F, for a pruned encoder."""
        match = _PRUNED.fullmatch(self.encoder)
        return match[1] if match else None


class Option(NamedTuple):
    name: str
    auc: float
    seconds: float
    runs: int


class Selection(Struct, frozen=True):
    levels: str | None
    encoder: str
    balancers: dict[str, str]  # by traffic type
    learners: list[str]


def options(runs: Iterable[Run], factor: str) -> list[Option]:
    """Each value of a factor with the pseudo-medians of its runs, the leader first."""
    groups = defaultdict(list)
    for run in runs:
        if name := getattr(run, factor):
            groups[name].append(run)
    found = [
        Option(name, _median(group, lambda run: run.auc), _median(group, lambda run: run.seconds), len(group))
        for name, group in groups.items()
    ]
    return sorted(found, key=lambda option: (-option.auc, option.seconds, option.name))


def choose(runs: Iterable[Run], factor: str) -> str:
    """The leader, unless an option at most one point behind takes at most half its effort."""
    leader, *others = options(runs, factor)
    thrifty = (o for o in others if leader.auc - o.auc <= _TOLERANCE + 1e-12 and o.seconds <= leader.seconds / 2)
    return next(thrifty, leader).name


def choose_learners(runs: Sequence[Run]) -> list[str]:
    """Each traffic type's best two and its fastest."""
    chosen: list[Option] = []
    for own in _by_traffic(runs).values():
        ranked = options(own, "learner")
        chosen += [*ranked[:2], min(ranked, key=lambda option: option.seconds)]
    return list(dict.fromkeys(option.name for option in chosen))


def at_levels(runs: Iterable[Run], levels: str | None) -> list[Run]:
    """Once F is chosen, encoders pruned to other sizes play no further part."""
    return [run for run in runs if run.levels in (None, levels)]


def select(runs: Sequence[Run]) -> Selection:
    levels = choose(runs, "levels") if any(run.levels for run in runs) else None
    kept = at_levels(runs, levels)
    balancers = {traffic: choose(own, "balancer") for traffic, own in _by_traffic(kept).items()}
    return Selection(levels, choose(kept, "encoder"), balancers, choose_learners(kept))


def _by_traffic(runs: Sequence[Run]) -> dict[str, list[Run]]:
    return {name: [run for run in runs if run.traffic == name] for name in dict.fromkeys(run.traffic for run in runs)}


def _median(runs: Sequence[Run], value: Callable[[Run], float]) -> float:
    return pseudo_median([value(run) for run in runs]) or 0.0
