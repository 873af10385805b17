"""An immutable, time-ordered log with its column roles."""

from dataclasses import dataclass, field

from msgspec import Struct

from cvrflow.components.data.rows import Rows
from cvrflow.components.data.schema import Schema
from cvrflow.components.model.protocols import Context
from cvrflow.components.model.state import Stored


class Facts(Struct, frozen=True, kw_only=True):
    """What validation needs to know about a log, and the rows no longer show."""

    id_column: str | None = None
    repeated_ids: int = 0
    unsorted: int = 0  # rows that were older than the row above
    stray_sale_times: int = 0  # rows with a sale time and no sale


@dataclass(frozen=True, eq=False)
class Contexts(Stored):
    """A snapshot's contexts, as one part that can be saved."""

    contexts: tuple[Context, ...]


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
    horizon: float | None = None  # seconds within which a separate log's sales were joined to their clicks
    facts: Facts = field(default_factory=Facts)

    @property
    def rows(self) -> int:
        return sum(len(rows) for rows in self.traffic.values())

    @property
    def sales(self) -> int:
        return sum(rows.sales for rows in self.traffic.values())
