"""Fill cells with outcomes: Prefect tasks hand the fits to workers, and only this process writes the results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import ceil
from threading import Lock

from prefect.futures import as_completed

from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study import racing
from cvrflow.components.study.cells import Cell, Track
from cvrflow.components.study.evaluate import Failure, Outcomes
from cvrflow.components.study.windows import Window
from cvrflow.flows.tasks import opaque, uncached_task
from cvrflow.infra.executors.base import Executor, Job, WorkerDiedError
from cvrflow.infra.progress import bar, log
from cvrflow.infra.store.outcomes import OutcomeStore, outcome_key

_TASKS_PER_WORKER = 25  # in a round: enough to even out the load, few enough to cost nothing
_DIED = Failure("its worker died twice, probably for lack of memory", lasting=False)


@dataclass
class Block:
    """What one task runs: recipes that share an encoding, on some windows."""

    track: Track
    recipes: dict[Window, list[Recipe]]

    @property
    def name(self) -> str:
        first, *others = next(iter(self.recipes.values()))
        what = f"{first.encoder} / {len(others) + 1} recipes" if others else str(first)
        numbers = ", ".join(str(self.track.windows.index(window) + 1) for window in list(self.recipes)[:5])
        name = (
            f"stage {self.track.stage}: {self.track.traffic}: {what}: window {numbers}{', …' * (len(self.recipes) > 5)}"
        )
        return name.replace("{", "{{").replace("}", "}}")  # Prefect formats it


@dataclass
class Backtests:
    executor: Executor
    store: OutcomeStore
    seed: int
    windows_per_task: int | None
    fits: int = 0  # done now, not taken from the store
    _waiting: dict[str, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    _lock: Lock = field(default_factory=Lock)

    def run(self, title: str, cells: Sequence[Cell], race: bool) -> None:
        """All tracks advance round by round together, so that no worker waits for another track's end."""
        running = {track: [cell for cell in cells if cell.track is track] for track in {c.track: 0 for c in cells}}
        rounds = [racing.rounds(track.windows) if race else [track.windows] for track in running]
        with bar(title, _fits_left(running)) as update:
            done = 0
            for batches in zip_longest(*rounds, fillvalue=[]):
                wanted = [
                    (c, w) for own, batch in zip(running.values(), batches, strict=True) for w in batch for c in own
                ]
                self.fill(wanted, lambda count: update(advance=count))
                done += len(wanted)
                if race:
                    running = {track: racing.survivors(own) for track, own in running.items()}
                update(completed=done, total=done + _fits_left(running) if race else done)

    def fill(self, wanted: Sequence[tuple[Cell, Window]], advance: Callable[[int], None] = lambda _: None) -> None:
        missing: dict[object, Block] = {}
        for cell, window in wanted:
            key = outcome_key(cell.track, window, cell.recipe, self.seed)
            if (stored := self.store.get(key)) is not None:
                cell.add(window, stored)
                advance(1)
                continue
            if not self._waiting[key]:  # two variants may be the same rows
                shared = cell.recipe if self.windows_per_task == 1 else (cell.recipe.encoder, cell.recipe.length)
                block = missing.setdefault((cell.track, shared), Block(cell.track, defaultdict(list)))
                block.recipes[window].append(cell.recipe)
            self._waiting[key].append(cell)
        self.dispatch(self._split(list(missing.values())), advance)

    def dispatch(self, blocks: Iterable[Block], advance: Callable[[int], None]) -> None:
        tasks = [
            backtest.with_options(task_run_name=block.name).submit(opaque(self), opaque(block), opaque(advance))
            for block in blocks
        ]
        for finished in as_completed(tasks):
            finished.result()

    def work(self, block: Block, advance: Callable[[int], None]) -> None:
        track = block.track
        for window, recipes in block.recipes.items():
            job = Job(window, recipes, self.seed, track.traffic.observed_until, track.calibrated)
            outcomes = {
                outcome_key(track, window, recipe, self.seed): outcome
                for (_, recipe), outcome in self._surviving_deaths(track, job).items()
            }
            self.store.put(outcomes)
            with self._lock:
                self.fits += len(outcomes)
                for key, outcome in outcomes.items():
                    for cell in self._waiting.pop(key):
                        cell.add(window, outcome)
                        advance(1)

    def _surviving_deaths(self, track: Track, job: Job) -> Outcomes:
        """After a worker's death each recipe is tried alone, so that only one that kills workers fails."""
        try:
            return self.executor.run(track.traffic, job)
        except WorkerDiedError:
            log.warning("A worker died; its window is tried again.")
        outcomes: Outcomes = {}
        for recipe in job.recipes:
            try:
                outcomes |= self.executor.run(track.traffic, replace(job, recipes=[recipe]))
            except WorkerDiedError:
                outcomes[job.window, recipe] = _DIED
        return outcomes

    def _split(self, blocks: Sequence[Block]) -> Iterator[Block]:
        jobs = sum(len(block.recipes) for block in blocks)
        size = self.windows_per_task or min(ceil(jobs / (_TASKS_PER_WORKER * self.executor.workers)), 4)
        for block in reversed(blocks):  # a matrix lists its dearest recipes last, and they should not end a round
            windows = list(block.recipes.items())
            for start in range(0, len(windows), size):
                yield Block(block.track, dict(windows[start : start + size]))


@uncached_task("backtest")
def backtest(backtests: Backtests, block: Block, advance: Callable[[int], None]) -> None:
    backtests.work(block, advance)


def _fits_left(running: dict[Track, list[Cell]]) -> int:
    return sum(len(track.windows) - len(cell.outcomes) for track, cells in running.items() for cell in cells)
