"""One traffic type's way through the two stages."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cvrflow.components.data.rows import Rows
from cvrflow.components.model.card import Figures
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.statistics.wilcoxon import pseudo_median
from cvrflow.components.study.cells import Cell, Track, best_first, figures_of
from cvrflow.components.study.gate import Evidence, Finalist
from cvrflow.components.study.traffic import Traffic
from cvrflow.components.study.windows import stages

FINALISTS = 3


@dataclass(eq=False)
class Contest:
    newest: Traffic  # what the winner is refitted on
    tracks: list[Track]
    cells: list[Cell] = field(default_factory=list)
    finalists: list[Recipe] = field(default_factory=list)

    @classmethod
    def of(cls, traffic: Traffic, windows: tuple[int, int]) -> "Contest":
        first, second = stages(traffic.rows, *windows)
        return cls(traffic, [Track(traffic, 1, first), Track(traffic, 2, second)])

    @property
    def name(self) -> str:
        return self.newest.name

    def enter(self, stage: int, recipes: Sequence[Recipe | None]) -> list[Cell]:
        tracks = [track for track in self.tracks if track.stage == stage]
        cells = [Cell(track, recipe) for track in tracks for recipe in dict.fromkeys(recipes) if recipe]
        self.cells += cells
        return cells

    def stage(self, stage: int) -> list[Cell]:
        return [cell for cell in self.cells if cell.track.stage == stage]

    def leaders(self, favourite: Recipe | None) -> list[Recipe]:
        """Of the recipes that ran to stage one's end, the favourite and the best."""
        ranked = [cell.recipe for cell in best_first(cell for cell in self.stage(1) if cell.complete)]
        return sorted(ranked, key=lambda recipe: recipe != favourite)[:FINALISTS]

    def final_cells(self, recipe: Recipe | None) -> list[Cell]:
        """A recipe's stage-two cells on the rows as collected, or none if any of them failed."""
        cells = [cell for cell in self.stage(2) if cell.recipe == recipe and _collected(cell.track)]
        return cells if all(cell.complete for cell in cells) else []

    def figures(self, recipe: Recipe | None) -> Figures:
        return figures_of(outcome for cell in self.final_cells(recipe) for outcome in cell.in_order)

    @property
    def final_tests(self) -> list[Rows]:
        return [test for track in self.tracks if track.stage == 2 and _collected(track) for test in track.tests]

    def finalist(self, recipe: Recipe) -> Finalist:
        cells = self.final_cells(recipe)
        constant_loss = sum(outcome.constant_loss for cell in cells for outcome in cell.in_order)
        return Finalist(recipe, [scores for cell in cells for scores in cell.scores], constant_loss)

    def evidence(self, champion: Recipe | None, favourite: Recipe | None, seed: int, by_median: bool) -> Evidence:
        def merit(recipe: Recipe) -> float:
            medians = [cell.figures.median_auc for cell in self.stage(2) if cell.recipe == recipe]
            return (pseudo_median(medians) if by_median else self.figures(recipe).auc) or 0.0

        ranked = sorted(filter(self.final_cells, self.finalists), key=merit, reverse=True)
        return Evidence(self.final_tests, [self.finalist(recipe) for recipe in ranked], champion, seed, favourite)


def _collected(track: Track) -> bool:
    return track.traffic.variant == "collected"
