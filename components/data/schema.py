"""Which column plays which role."""

from typing import Literal

from msgspec import Struct

from cvrflow.components.data.reading import DateOrder, Reading

ALL_TRAFFIC = "ALL"


class Roles(Struct, frozen=True, kw_only=True):
    """What the user said about the columns. The rest is inferred."""

    target: str | None = None
    time: str | None = None
    traffic: str | None = None
    sale_time: str | None = None
    id: str | None = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()


class Schema(Struct, frozen=True, kw_only=True):
    """The settled roles, saved with every snapshot and model."""

    target: str = "sale"
    time: str | None = None
    traffic: str | None = None
    sale_time: str | None = None
    id: str | None = None
    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    excluded: dict[str, str] = {}  # column -> why it is not a feature

    # How the log was read, so that a single row is read alike when it is scored.
    decimal: Literal[".", ","] = "."
    date_order: DateOrder | None = None
    time_format: str | None = None  # what times written as bare numbers mean
    positive: str | None = None  # the target's value for a sale, where it is not a usual one

    @property
    def features(self) -> tuple[str, ...]:
        return self.categories + self.numbers

    @property
    def reading(self) -> Reading:
        return Reading(date_order=self.date_order, decimal=self.decimal, positive=self.positive)
