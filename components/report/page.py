"""One HTML file with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from cvrflow.components.learners.deep.variants import ABLATIONS, BASELINES
from cvrflow.components.model.recipe import Part
from cvrflow.components.report import charts, labels
from cvrflow.components.report.record import CellRecord, Record
from cvrflow.components.study.monitoring import Health


def render(record: Record, health: Mapping[str, Health]) -> str:
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {
        "auc": labels.auc_with_interval,
        "count": lambda number: f"{number:,}",
        "figure": labels.figure,
        "moment": lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC",
        "ranked": _ranked,
        "recipe": labels.short_recipe,
    }
    deep = {"ablations": ABLATIONS, "baselines": BASELINES, "labelled": _labelled}
    return environment.get_template("page.html.jinja").render(record=record, health=health, charts=charts, **deep)


def _ranked(cells: Sequence[CellRecord], stage: int) -> list[CellRecord]:
    own = (cell for cell in cells if cell.stage == stage)
    return sorted(
        own,
        key=lambda cell: (bool(cell.failure), -cell.figures.windows / max(len(cell.aucs), 1), -(cell.figures.auc or 0)),
    )


def _labelled(cells: Sequence[CellRecord], learners: Mapping[str, Part], field: str) -> dict[str, object]:
    """A field of each of paper 2's models in stage one, under the paper's name for it."""
    scored = {cell.recipe.learner: cell for cell in cells if cell.stage == 1 and cell.figures.auc is not None}
    return {label: getattr(scored[part], field) for label, part in learners.items() if part in scored}
