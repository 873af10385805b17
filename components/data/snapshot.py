"""An immutable, time-ordered log with its column roles."""

from dataclasses import dataclass

from cvrflow.components.data.rows import Rows
from cvrflow.components.data.schema import Schema
from cvrflow.components.model.protocols import Context


@dataclass(frozen=True, eq=False)
class Snapshot:
    digest: str  # a hash of the content, and the snapshot's name
    schema: Schema
    traffic: dict[str, Rows]  # by traffic type; all share the same levels
    observed_until: float  # when the labels were last up to date
    contexts: tuple[Context, ...] = ()  # already applied to the rows; a model carries them to serving
    rates_known: bool = False  # the weights undo the collector's sampling
    simulated: bool = False
    notes: tuple[str, ...] = ()  # what a person should know about how the log was read

    @property
    def rows(self) -> int:
        return sum(len(rows) for rows in self.traffic.values())

    @property
    def sales(self) -> int:
        return sum(rows.sales for rows in self.traffic.values())
