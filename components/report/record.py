"""Everything that a report shows, as plain data. It is stored, so that the report can be drawn again."""

from msgspec import Struct

from cvrflow.components.data.schema import Schema
from cvrflow.components.model.card import Figures
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.statistics.curves import Curves
from cvrflow.components.validation.result import ValidationResult

FORMAT = 1


class Table(Struct, frozen=True):
    name: str  # of its CSV file
    title: str
    note: str
    headers: list[str]
    rows: list[list[str | int | float | None]]


class CellRecord(Struct, frozen=True, kw_only=True):
    stage: int
    data: str  # the data set and variant, where there are several
    recipe: Recipe
    figures: Figures
    aucs: list[float | None]  # for each of the stage's windows
    complete: bool
    failure: str | None
    curve: list[list[float]]  # a deep learner's, on its last window


class Standing(Struct, frozen=True, kw_only=True):
    """What became of a traffic type's winner."""

    promoted: bool
    reason: str
    model: str | None = None
    version: int | None = None  # the new one, or else the sitting champion
    importance: dict[str, float] = {}
    fits: int = 0


class TrafficRecord(Struct, frozen=True, kw_only=True):
    rows: int
    sales: int
    rate: float
    standing: Standing
    winner: Recipe | None
    figures: Figures  # the winner's, in stage two
    baseline: Figures | None
    gain_over_baseline: tuple[float, float] | None  # in AUC, and its standard error
    curves: Curves | None
    cells: list[CellRecord]


class Record(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    dataset: str
    preset: str
    seed: int
    version: str
    time: float
    snapshots: list[str]
    simulated: bool
    schema: Schema
    groups: dict[str, str]  # each feature's context group
    notes: list[str]
    validations: list[ValidationResult]
    traffic: dict[str, TrafficRecord]
    tables: list[Table] = []
    fits: int
    seconds: float
