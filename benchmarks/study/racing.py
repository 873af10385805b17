"""What racing costs in accuracy. These figures do not need a quiet machine."""

from benchmarks.harness import measured, print_table
from benchmarks.study.bare import RACED, RECIPES, bare, contests, home_of
from cvrflow.components.report.labels import short_recipe
from cvrflow.components.study.cells import Cell, best_first
from cvrflow.components.study.paper import finalists, runs_of, selected
from cvrflow.components.study.selection import select

SEEDS = (0, 1, 2)
_SHORTLIST = 5


def sampled(track):
    """Every tenth window; all of them where there are so few that a tenth would say nothing."""
    return track.windows[5::10] if len(track.windows) > 20 else track.windows


def compare(seed: int) -> list[dict]:
    """The raced winner beside the best of the exhaustive estimate's shortlist, both on every window."""
    field = contests(seed, ["best_30min", "best_1hour", "test_30min", "test_1hour"])
    with bare(home_of(seed), seed) as backtests:
        raced = [cell for contest in field for cell in contest.enter(1, RECIPES)]
        backtests.run("raced", raced, race=True)
        estimate = [Cell(cell.track, cell.recipe) for cell in raced]
        backtests.fill([(cell, window) for cell in estimate for window in sampled(cell.track)])

        def best_in_full(track, recipes):
            cells = [Cell(track, recipe) for recipe in dict.fromkeys(recipes)]
            backtests.run("in full", cells, race=False)
            best = best_first(cell for cell in cells if cell.complete)[0]
            return {"recipe": short_recipe(best.recipe), "auc": best.figures.auc}

        results = []
        for contest in field:
            track = contest.tracks[0]
            own = [best_first(cell for cell in cells if cell.track is track) for cells in (raced, estimate)]
            winner = next(cell.recipe for cell in own[0] if cell.complete)
            shortlist = [cell.recipe for cell in own[1][:_SHORTLIST]]
            by_rule = (
                finalists(select(runs_of(raced)), contest, RACED),
                selected(select(runs_of(estimate)), contest.name, RECIPES),
            )
            pairs = {"best cell": ([winner], [winner, *shortlist]), "best finalist": by_rule}
            for choice, (fast, full) in pairs.items():
                both = {"raced": best_in_full(track, fast), "exhaustive": best_in_full(track, full)}
                results.append({"traffic": contest.name, "choice": choice} | both)
    return results


def main() -> None:
    rows = [
        [
            seed,
            own["traffic"],
            own["choice"],
            *(text for side in ("raced", "exhaustive") for text in (own[side]["recipe"], f"{own[side]['auc']:.4f}")),
            f"{own['raced']['auc'] - own['exhaustive']['auc']:+.4f}",
        ]
        for seed in SEEDS
        for own in measured("study", f"racing{seed}", lambda seed=seed: compare(seed))
    ]
    headers = ["seed", "traffic", "choice", "raced", "AUC", "exhaustive (estimate)", "AUC", "difference"]
    print_table("Racing's winners, on all stage-one windows (synthetic)", headers, rows)
