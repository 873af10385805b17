"""A study's fits on its workers, without Prefect or MLflow."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import WORK, synthetic_log
from cvrflow.components.study.contest import Contest
from cvrflow.components.study.matrix import Matrix
from cvrflow.components.study.paper import paper_contest
from cvrflow.components.study.plan import make_plan
from cvrflow.flows.backtests import Backtests
from cvrflow.infra.executors.base import open_executor
from cvrflow.infra.settings import load_settings
from cvrflow.infra.sources import from_files
from cvrflow.infra.store.outcomes import open_outcomes

LOGS = [f"{traffic}_{span}" for traffic in ("best", "test") for span in ("30min", "1hour", "1day", "1week")]
RACED = make_plan("paper", Matrix(), race=True)
RECIPES = RACED.recipes


class Bare(Backtests):
    def dispatch(self, blocks, advance):
        with ThreadPoolExecutor(2 * self.executor.workers) as threads:
            list(threads.map(lambda block: self.work(block, advance), blocks))


def home_of(seed: int) -> Path:
    return WORK / "homes" / f"seed{seed}"


@contextmanager
def bare(home: Path, seed: int, workers: int = 2) -> Iterator[Bare]:
    settings = load_settings(home=home, workers=workers)
    with open_executor(settings) as executor, open_outcomes(settings.state, "bench") as store:
        yield Bare(executor, store, seed, None)


def contests(seed: int, logs: list[str] = LOGS) -> list[Contest]:
    settings = load_settings()
    clicks = from_files([synthetic_log(name, seed) for name in logs], settings, apart=True)
    return [paper_contest(data_sets, "50000", seed) for data_sets in clicks.traffic(settings).values()]
