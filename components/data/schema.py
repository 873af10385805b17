"""Which column plays which role."""

from msgspec import Struct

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

    @property
    def features(self) -> tuple[str, ...]:
        return self.categories + self.numbers
