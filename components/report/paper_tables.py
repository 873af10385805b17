"""The equivalents of paper 1's Tables I to VII."""

import csv
import io
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec import structs

from cvrflow.components.durations import spell
from cvrflow.components.report.labels import short_part, short_recipe
from cvrflow.components.report.record import Table
from cvrflow.components.statistics.wilcoxon import pseudo_median, signed_rank_p
from cvrflow.components.study.cells import Cell, Track
from cvrflow.components.study.contest import Contest
from cvrflow.components.study.paper import runs_of, selected
from cvrflow.components.study.selection import Run, Selection, at_levels, options

Value = str | int | float | None
_MEDIANS = "Pseudo-medians over windows, then over runs. AUC in %, effort in seconds a window."


def paper_tables(contests: Sequence[Contest], selection: Selection) -> list[Table]:
    tracks = [track for contest in contests for track in contest.tracks]
    runs = runs_of(cell for contest in contests for cell in contest.stage(1))
    kept = at_levels(runs, selection.levels)
    balancers = ", ".join(f"{balancer} for {traffic}" for traffic, balancer in selection.balancers.items())
    learners = ", ".join(short_part(learner) for learner in selection.learners)
    return [
        _data_sets(tracks),
        _attributes(tracks),
        _by_factor(
            "3_pruning", "III. Pruned levels", [r for r in runs if r.levels], "encoder", f"F = {selection.levels}"
        ),
        _by_factor("4_encoders", "IV. Encoders", kept, "encoder", selection.encoder),
        _by_factor("5_balancers", "V. Balancers", kept, "balancer", balancers),
        _by_factor("6_learners", "VI. Learners", kept, "learner", learners),
        _stage_two([cell for contest in contests for cell in contest.stage(2)], selection),
    ]


def as_csv(table: Table) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: Value) -> Value:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    text = io.StringIO()
    lines: list[Sequence[Value]] = [table.headers, *table.rows]
    csv.writer(text, lineterminator="\n").writerows(map(inert, line) for line in lines)
    return text.getvalue()


def _data_sets(tracks: Sequence[Track]) -> Table:
    rows: list[list[Value]] = []
    for track in tracks:
        data, clicks = track.traffic, track.traffic.rows
        timed = clicks.schema.time is not None
        start = f"{datetime.fromtimestamp(clicks.time[0], UTC):%Y-%m-%d %H:%M}" if timed else None
        duration = spell(clicks.time[-1] - clicks.time[0]) if timed else None
        counts = [len(clicks) - clicks.sales, clicks.sales, len(track.windows)]
        rows.append([data.name, data.source, data.variant, track.stage, start, duration, *counts])
    headers = ["traffic", "data set", "variant", "stage", "start", "duration", "no sale", "sales", "windows"]
    return Table("table1_datasets", "Table I. Data sets", "", headers, rows)


def _attributes(tracks: Sequence[Track]) -> Table:
    schema = tracks[0].traffic.rows.schema
    logs = {track.traffic.digest: track.traffic.rows for track in tracks if track.traffic.variant == "collected"}
    rows: list[list[Value]] = []
    for name in schema.categories:
        codes = (
            log.codes[:, log.schema.categories.index(name)] for log in logs.values() if name in log.schema.categories
        )
        levels = [len(np.unique(column)) for column in codes]
        rows.append([name, "category", min(levels), max(levels)])
    rows += [[name, "number", None, None] for name in schema.numbers]
    return Table(
        "table2_attributes", "Table II. Attributes", "", ["attribute", "kind", "fewest levels", "most levels"], rows
    )


def _by_factor(name: str, title: str, runs: Sequence[Run], factor: str, choice: str) -> Table:
    columns = list(dict.fromkeys(getattr(run, factor) for run in runs))
    groups: dict[tuple[str, str], list[Run]] = {}
    for pooled in ([], ["variant"], ["variant", "traffic"]):
        for run in runs:
            group = structs.replace(run, **dict.fromkeys(pooled, "all"))
            groups.setdefault((group.traffic, group.variant), []).append(run)
    rows: list[list[Value]] = []
    for (traffic, variant), members in groups.items():
        found = {option.name: option for option in options(members, factor)}
        aucs = [round(100 * found[column].auc, 2) if column in found else None for column in columns]
        efforts = [round(found[column].seconds, 3) if column in found else None for column in columns]
        rows.append([traffic, variant, len(members), *aucs, *efforts])
    headers = [f"{figure} {short_part(column)}" for figure in ("AUC", "effort") for column in columns]
    note = f"{_MEDIANS} Chosen: {choice}." if runs else ""
    return Table(f"table{name}", f"Table {title}", note, ["traffic", "variant", "runs", *headers], rows)


def _stage_two(cells: Sequence[Cell], selection: Selection) -> Table:
    def label(cell: Cell) -> str:
        """A finalist that the rule did not choose, such as the champion's recipe, is named in full."""
        chosen = selected(selection, cell.track.traffic.name, [cell.recipe])
        return short_part(str(cell.recipe.learner)) if chosen else short_recipe(cell.recipe)

    rows: list[list[Value]] = []
    finished = [cell for cell in cells if cell.complete and cell.figures.median_auc is not None]
    for track in dict.fromkeys(cell.track for cell in finished):
        own = [cell for cell in finished if cell.track is track]
        best = max(own, key=lambda cell: cell.figures.median_auc or 0)
        for cell in own:
            p = signed_rank_p(*([outcome.score.auc for outcome in one.in_order] for one in (cell, best)))
            data, figures = track.traffic, [*_medians([cell]), None if p is None else float(f"{p:.3g}")]
            rows.append([data.name, data.variant, data.source, len(track.windows), label(cell), *figures])
    groups: dict[tuple[str, str, str], list[Cell]] = {}
    for cell in finished:
        groups.setdefault((cell.track.traffic.name, cell.track.traffic.variant, label(cell)), []).append(cell)
    rows += [[*key[:2], "all", None, key[2], *_medians(group), None] for key, group in groups.items()]
    note = (
        f"{_MEDIANS} p is Wilcoxon's paired test against the data set's best learner; "
        "training windows overlap, so it is optimistic."
    )
    headers = ["traffic", "variant", "data set", "windows", "learner", "AUC", "effort", "p"]
    return Table("table7_stage2", "Table VII. Stage two", note, headers, rows)


def _medians(cells: Sequence[Cell]) -> list[Value]:
    auc = pseudo_median([cell.figures.median_auc for cell in cells]) or 0
    return [round(100 * auc, 2), round(pseudo_median([cell.figures.seconds for cell in cells]) or 0, 3)]
