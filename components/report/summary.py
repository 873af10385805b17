"""From a finished contest to its part of the record."""

from cvrflow.components.model.recipe import Recipe
from cvrflow.components.report.record import CellRecord, Standing, TrafficRecord
from cvrflow.components.statistics.curves import curves
from cvrflow.components.statistics.significance import auc_gain
from cvrflow.components.study.cells import Cell
from cvrflow.components.study.contest import Contest


def traffic_record(
    contest: Contest, winner: Recipe | None, baseline: Recipe | None, standing: Standing
) -> TrafficRecord:
    figures, tests = contest.figures(winner), contest.final_tests
    scores = contest.finalist(winner).scores if winner and figures.auc is not None else None
    has_baseline = bool(contest.final_cells(baseline))
    comparable = scores and baseline and has_baseline and figures.sales > 1
    data_sets = {track.traffic.source: track.traffic for track in reversed(contest.tracks)}.values()
    return TrafficRecord(
        rows=sum(len(data.rows) for data in data_sets),
        sales=sum(data.rows.sales for data in data_sets),
        rate=contest.newest.rate,
        standing=standing,
        winner=winner,
        figures=figures,
        baseline=contest.figures(baseline) if has_baseline else None,
        gain_over_baseline=(
            auc_gain(scores, contest.finalist(baseline).scores, tests) if comparable and scores and baseline else None
        ),
        curves=curves(scores, tests) if scores else None,
        cells=[_cell_record(cell) for cell in contest.cells],
    )


def _cell_record(cell: Cell) -> CellRecord:
    outcomes = [cell.outcomes.get(window) for window in cell.track.windows]
    return CellRecord(
        stage=cell.track.stage,
        data=str(cell.track.traffic),
        recipe=cell.recipe,
        figures=cell.figures,
        aucs=[outcome.score.auc if outcome else None for outcome in outcomes],
        complete=cell.complete,
        failure=cell.failure,
        curve=cell.in_order[-1].curve if cell.outcomes else [],
    )
