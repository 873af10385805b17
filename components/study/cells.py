"""A track is a set of test windows; a cell is one recipe's results on a track."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cvrflow.components.arrays import Floats
from cvrflow.components.data.rows import Rows
from cvrflow.components.model.card import Figures
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.statistics.metrics import summarise
from cvrflow.components.study.evaluate import Failure, Outcome
from cvrflow.components.study.traffic import Traffic
from cvrflow.components.study.windows import Window


@dataclass(frozen=True, eq=False)
class Track:
    traffic: Traffic
    stage: int
    windows: list[Window]

    @property
    def calibrated(self) -> bool:
        """Stage one only ranks, which calibration does not change."""
        return self.stage == 2

    @cached_property
    def tests(self) -> list[Rows]:
        return [window.test(self.traffic.rows, self.traffic.observed_until) for window in self.windows]


@dataclass(eq=False)
class Cell:
    track: Track
    recipe: Recipe
    outcomes: dict[Window, Outcome] = field(default_factory=dict)
    failure: str | None = None

    def add(self, window: Window, outcome: Outcome | Failure) -> None:
        if isinstance(outcome, Outcome):
            self.outcomes[window] = outcome
        else:  # the same reason in whatever order the workers finish
            self.failure = min(filter(None, (self.failure, outcome.reason)))

    @property
    def complete(self) -> bool:
        """It neither failed nor was stopped by racing."""
        return not self.failure and len(self.outcomes) == len(self.track.windows)

    @property
    def in_order(self) -> list[Outcome]:
        return [self.outcomes[window] for window in sorted(self.outcomes)]

    @property
    def figures(self) -> Figures:
        return figures_of(self.in_order)

    @property
    def scores(self) -> list[Floats]:
        return [np.frombuffer(outcome.predictions) for outcome in self.in_order]


def figures_of(outcomes: Iterable[Outcome]) -> Figures:
    outcomes = list(outcomes)
    return summarise([outcome.score for outcome in outcomes], [outcome.seconds for outcome in outcomes])


def best_first(cells: Iterable[Cell]) -> list[Cell]:
    """By AUC. Ties keep the matrix's order, in which simpler recipes come first."""
    return sorted(cells, key=lambda cell: -(cell.figures.auc or 0))
