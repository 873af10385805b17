"""One recipe over rolling windows, with no server and no record."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from threadpoolctl import threadpool_limits

from cvrflow.components.errors import CvrflowError, InputError, ValidationError
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study.cells import figures_of
from cvrflow.components.study.evaluate import Failure, Outcomes
from cvrflow.components.study.traffic import Traffic
from cvrflow.components.study.windows import TRAIN_ROWS, rolling
from cvrflow.infra.executors.base import Job, WorkerDiedError, open_executor
from cvrflow.infra.progress import bar, log
from cvrflow.infra.settings import Settings
from cvrflow.infra.sources import Clicks

Jobs = Sequence[tuple[Traffic, Job]]
_WORTH_WORKERS = 4.0  # seconds of fitting, below which starting workers would cost more than it saves


def backtest_recipe(
    clicks: Clicks, recipe: Recipe, test_rows: int, most: int | None, settings: Settings
) -> dict[str, Any]:
    jobs = _jobs(clicks, recipe, test_rows, most, settings)
    outcomes, windows = [], []
    with bar(str(recipe), len(jobs)) as update:
        for (traffic, job), results in zip(jobs, _run(jobs, settings), strict=True):
            outcome = results[job.window, recipe]
            if isinstance(outcome, Failure):
                raise CvrflowError(f"{recipe} failed on rows {job.window.start:,} and after: {outcome.reason}")
            outcomes.append(outcome)
            score = outcome.score
            windows.append(
                {"traffic": traffic.name, "auc": score.auc, "seconds": outcome.seconds, "sales": score.sales}
            )
            update(advance=1)
    figures = msgspec.to_builtins(figures_of(outcomes))
    tested = {"test_rows": figures["rows"], "test_sales": figures["sales"]}
    return {
        **figures,
        **tested,
        "recipe": str(recipe),
        "rows": clicks.newest.rows,
        "sales": clicks.newest.sales,
        "windows": windows,
    }


def _jobs(clicks: Clicks, recipe: Recipe, test_rows: int, most: int | None, settings: Settings) -> Jobs:
    snapshot = clicks.newest
    if not 0 < snapshot.sales < snapshot.rows:
        raise ValidationError(
            f'The log has {snapshot.rows:,} rows and {snapshot.sales:,} sales in "{snapshot.schema.target}". '
            "A backtest needs both sales and clicks without one."
        )
    if test_rows < 1 or (most is not None and most < 1):
        raise InputError("--test-rows and --windows must be at least 1.")
    train_rows = int(recipe.length) if recipe.length.isdecimal() else min(TRAIN_ROWS, snapshot.rows * 2 // 5)
    traffic = [data for (data,) in clicks.traffic(settings).values()]
    short = [f"{data.name} has {len(data.rows):,}" for data in traffic if len(data.rows) < train_rows + test_rows]
    if short:
        problem = f"A window needs {train_rows + test_rows:,} rows, but {', '.join(short)}"
        if len(short) == len(traffic):
            raise InputError(f"{problem}. Lower --train-rows or --test-rows.")
        log.warning("%s, so that traffic is left out.", problem)
    for note in clicks.notes(settings):
        log.info("%s", note)
    return [
        (data, Job(window, [recipe], settings.seed, data.observed_until, calibrate=True))
        for data in traffic
        for window in rolling(len(data.rows), train_rows, test_rows)[:most]
    ]


def _run(jobs: Jobs, settings: Settings) -> Iterator[Outcomes]:
    """In this process, unless the first window shows that the rest are worth starting workers for."""
    for done, (traffic, job) in enumerate(jobs, 1):
        with threadpool_limits(1):
            results = job.run(traffic.rows)
        yield results
        seconds = sum(getattr(outcome, "seconds", 0) for outcome in results.values())
        if settings.workers != 1 and seconds * (len(jobs) - done) > _WORTH_WORKERS:
            yield from _in_workers(jobs[done:], settings)
            return


def _in_workers(jobs: Jobs, settings: Settings) -> Iterator[Outcomes]:
    with (
        TemporaryDirectory() as scratch,
        open_executor(msgspec.structs.replace(settings, home=Path(scratch))) as executor,
        ThreadPoolExecutor(2 * executor.workers) as threads,
    ):
        try:
            yield from threads.map(lambda pair: executor.run(*pair), jobs)
        except WorkerDiedError:
            raise CvrflowError("A worker died, probably for lack of memory. Try --workers 1.") from None
        finally:
            executor.close()
