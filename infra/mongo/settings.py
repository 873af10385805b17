"""The config's [store] section."""

from typing import Annotated

from msgspec import Meta, Struct

from cvrflow.components.durations import seconds


class StoreSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    prefix: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9]{0,15}$")] = "cvrflow"  # of each dataset's database
    retention: str | None = None  # events are deleted this long after they arrive
    history: str | None = None  # snapshots reach back this far from the newest click
    since: str | float | None = None  # snapshots hold the clicks from this time
    until: str | float | None = None  # up to, but not including, this one

    def __post_init__(self) -> None:
        for duration in filter(None, (self.retention, self.history)):
            seconds(duration)
