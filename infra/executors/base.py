"""What a study asks of its workers, wherever they are."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from cvrflow.components.data.rows import Rows
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study.evaluate import Outcomes, evaluate
from cvrflow.components.study.traffic import Traffic
from cvrflow.components.study.windows import Window
from cvrflow.infra.settings import Settings


@dataclass(frozen=True)
class Job:
    window: Window
    recipes: Sequence[Recipe]
    seed: int
    observed_until: float
    calibrate: bool

    def run(self, rows: Rows) -> Outcomes:
        return evaluate(rows, [self.window], self.recipes, self.seed, self.observed_until, self.calibrate)


class WorkerDiedError(Exception):
    """The job may be tried again."""


class Executor(Protocol):
    @property
    def workers(self) -> int: ...

    def run(self, traffic: Traffic, job: Job) -> Outcomes:
        """Deliver the rows to a worker and wait for its result. Many threads may call this at once."""

    def close(self) -> None:
        """Stop the work at once. Calls of `run` that wait, and later ones, raise."""


def open_executor(settings: Settings) -> AbstractContextManager[Executor]:
    if settings.scheduler:
        from cvrflow.infra.executors.cluster import cluster

        return cluster(settings.scheduler)
    from cvrflow.infra.executors.local import local_processes

    return local_processes(settings.workers, settings.state)
