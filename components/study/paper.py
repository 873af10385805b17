"""Paper 1's layout: data sets kept apart, two variants of each, and finalists by the selection rule."""

from collections.abc import Iterable, Sequence

from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.statistics.wilcoxon import pseudo_median
from cvrflow.components.study.cells import Cell, Track, best_first
from cvrflow.components.study.contest import Contest
from cvrflow.components.study.plan import Plan
from cvrflow.components.study.selection import Run, Selection
from cvrflow.components.study.traffic import Traffic
from cvrflow.components.study.windows import TEST_ROWS, TRAIN_ROWS, Window, rolling


def realistic_rate(traffic: str) -> float:
    return 0.005 if traffic.upper() == "TEST" else 0.01


def paper_contest(data_sets: Sequence[Traffic], length: str, seed: int) -> Contest:
    """The oldest data set is stage one and the rest are stage two. A single one is split between the stages."""
    by_age = sorted(data_sets, key=lambda data: data.rows.time[0])
    train_rows = int(length) if length.isdecimal() else TRAIN_ROWS
    tracks = []
    for position, collected in enumerate(by_age):
        for data in (collected, collected.realistic(realistic_rate(collected.name), seed)):
            windows = rolling(len(data.rows), train_rows)
            needed = 2 if len(by_age) == 1 else 1
            if len(windows) < needed:
                raise InputError(
                    f"The paper preset needs {train_rows + needed * TEST_ROWS:,} rows, but {data} has "
                    f"{len(data.rows):,}. The default preset fits its windows to a shorter log."
                )
            if len(by_age) == 1:
                half = len(windows) // 2
                tracks += [Track(data, 1, windows[:half]), Track(data, 2, windows[half:])]
            else:
                tracks.append(Track(data, 2 if position else 1, windows))
    return Contest(max(reversed(by_age), key=lambda data: data.rows.time[-1]), tracks)


def runs_of(cells: Iterable[Cell]) -> list[Run]:
    """A run per cell that has an AUC.

    A cell that racing stopped has seen only some windows, which may have been easy or hard. Its AUC is moved by as
    much as the track's leader's is between those windows and all.
    """
    successful = [cell for cell in cells if not cell.failure]
    runs = []
    for track in dict.fromkeys(cell.track for cell in successful):
        own = [cell for cell in successful if cell.track is track]
        leader = next(iter(best_first(cell for cell in own if cell.complete)), None)
        for cell in own:
            if (auc := _median_auc(cell, cell.outcomes)) is None:
                continue
            if leader and not cell.complete:
                auc += (_median_auc(leader, leader.outcomes) or 0) - (_median_auc(leader, cell.outcomes) or 0)
            recipe, data = cell.recipe, track.traffic
            runs.append(
                Run(
                    traffic=data.name,
                    variant=data.variant,
                    encoder=str(recipe.encoder),
                    balancer=str(recipe.balancer),
                    learner=str(recipe.learner),
                    auc=auc,
                    seconds=cell.figures.seconds,
                )
            )
    return runs


def selected(selection: Selection, traffic: str, recipes: Sequence[Recipe]) -> list[Recipe]:
    return [
        recipe
        for recipe in recipes
        if str(recipe.encoder) == selection.encoder
        and str(recipe.balancer) == selection.balancers.get(traffic)
        and str(recipe.learner) in selection.learners
    ]


def finalists(selection: Selection, contest: Contest, plan: Plan) -> list[Recipe]:
    """After a race the rule has pooled mostly cells that stopped early, so the best single cell joins its choice."""
    collected = (cell for cell in contest.stage(1) if cell.complete and cell.track.traffic.variant == "collected")
    best = [cell.recipe for cell in best_first(collected)[:1] if plan.race]
    return list(dict.fromkeys([*selected(selection, contest.name, plan.recipes), *best]))


def _median_auc(cell: Cell, windows: Iterable[Window]) -> float | None:
    return pseudo_median([cell.outcomes[window].score.auc for window in windows])
