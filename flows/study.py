"""The two-stage study: many recipes on the earlier windows, the finalists on the later ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import monotonic

from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner

from cvrflow.components.durations import seconds
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study import paper, racing
from cvrflow.components.study.budget import within_budget
from cvrflow.components.study.cells import Cell
from cvrflow.components.study.contest import Contest
from cvrflow.components.study.gate import Decision, decide
from cvrflow.components.study.plan import Plan
from cvrflow.components.study.selection import Selection, select
from cvrflow.components.study.traffic import Traffic
from cvrflow.flows.backtests import Backtests
from cvrflow.flows.tasks import opaque, uncached_task
from cvrflow.infra.executors.base import Executor, open_executor
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings
from cvrflow.infra.store.outcomes import open_outcomes
from cvrflow.registry.tracking import StudyTracker


@dataclass(frozen=True, repr=False)
class Brief:
    settings: Settings
    plan: Plan
    traffic: Mapping[str, Sequence[Traffic]]  # each type's data sets
    champions: Mapping[str, Recipe | None]
    tracker: StudyTracker
    started: float  # by the monotonic clock; the budget counts from here


@dataclass(frozen=True, repr=False)
class Study:
    plan: Plan
    contests: list[Contest]
    decisions: dict[str, Decision]
    selection: Selection | None
    fits: int


def study(dataset: str, brief: Brief) -> Study:
    with open_executor(brief.settings) as executor, open_outcomes(brief.settings.state, dataset) as store:
        backtests = Backtests(executor, store, brief.settings.seed, brief.settings.windows_per_task)

        # Two tasks per worker: one waits with the next job while the other stores its result. One more logs.
        @flow(name="study", task_runner=ThreadPoolTaskRunner(2 * executor.workers + 1), validate_parameters=False)
        def two_stages(dataset: str, preset: str) -> Study:
            try:
                return _two_stages(brief, backtests)
            finally:
                executor.close()  # or the flow would wait for the tasks that are still to run

        return two_stages(dataset, brief.plan.preset)


def _two_stages(brief: Brief, backtests: Backtests) -> Study:
    plan = _budgeted(brief, backtests, backtests.executor)
    contests = _contests(brief, plan)

    first = [cell for c in contests for cell in c.enter(1, plan.recipes_for(len(c.newest.rows)))]
    backtests.run("Stage one", first, plan.race)
    recording = record_cells.submit(opaque(brief.tracker), opaque(first))  # while stage two runs

    runs = paper.runs_of(first) if plan.preset == "paper" else []
    selection = select(runs) if runs else None
    for contest in contests:
        chosen = paper.finalists(selection, contest, plan) if selection else contest.leaders(plan.favourite)
        contest.finalists = list(dict.fromkeys(filter(None, [brief.champions[contest.name], *chosen])))

    second = [cell for c in contests for cell in c.enter(2, [*c.finalists, plan.baseline])]
    backtests.run("Stage two", second, race=False)
    recording.result()
    record_cells(opaque(brief.tracker), opaque(second))

    decisions = {contest.name: gate(opaque(contest), opaque(brief)) for contest in contests}
    return Study(plan, contests, decisions, selection, backtests.fits)


@uncached_task("log to MLflow")
def record_cells(tracker: StudyTracker, cells: Sequence[Cell]) -> None:
    for cell in cells:
        tracker.log_cell(cell)
    failed = [cell for cell in cells if cell.failure]
    for cell in failed[:3]:
        log.warning("%s failed on %s: %s", cell.recipe, cell.track.traffic, cell.failure)
    if len(failed) > 3:
        log.warning("%s more cells failed; the report lists them.", len(failed) - 3)


@uncached_task("gate")
def gate(contest: Contest, brief: Brief) -> Decision:
    champion, plan = brief.champions[contest.name], brief.plan
    return decide(contest.evidence(champion, plan.favourite, brief.settings.seed, by_median=plan.preset == "paper"))


def _contests(brief: Brief, plan: Plan) -> list[Contest]:
    if plan.preset == "paper":
        length = plan.recipes[0].length
        return [paper.paper_contest(data_sets, length, brief.settings.seed) for data_sets in brief.traffic.values()]
    return [Contest.of(traffic, plan.windows) for (traffic,) in brief.traffic.values()]


def _budgeted(brief: Brief, backtests: Backtests, executor: Executor) -> Plan:
    if not brief.settings.budget:
        return brief.plan
    tracks = [contest.tracks[0] for contest in _contests(brief, brief.plan) if contest.tracks[0].windows]

    def probe(recipes: Sequence[Recipe]) -> list[float]:
        cells = [Cell(track, recipe) for track in tracks for recipe in recipes]
        backtests.fill([(cell, racing.rounds(cell.track.windows)[0][-1]) for cell in cells])
        return [sum(cell.figures.seconds for cell in cells if cell.recipe == recipe) for recipe in recipes]

    probe(brief.plan.recipes)  # first, so that its time and the workers' start are no longer counted as free
    left = seconds(brief.settings.budget) - (monotonic() - brief.started)
    plan = within_budget(brief.plan, left, executor.workers, probe)
    log.info("The budget allows %s recipes on up to %s windows a stage.", len(plan.recipes), plan.windows[1])
    return plan
