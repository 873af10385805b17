"""The config's [context] section."""

from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta, Struct

from cvrflow.components.durations import seconds

# The groups of paper 2's Table 5.
Group = Literal["ad", "user", "time", "geography", "weather"]
Names = str | tuple[str, ...]


def listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


class CalendarSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    peak_hours: tuple[Annotated[int, Meta(ge=0, le=23)], ...] = (11, 12, 17, 18)
    country: str | None = None  # whose public holidays count: "CN", or with a region "US-CA"
    holidays: Path | None = None  # a table of dates; where it has a second column, 0 marks an ordinary day


class TableSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    path: Path
    key: Names | dict[str, str] = ()  # as a dict: the log's column -> the table's
    header: tuple[str, ...] = ()  # the columns' names, for a file that has none
    separator: Annotated[str, Meta(pattern=r"^[\t -~]$")] | None = None  # a comma, in a file without a header
    encoding: str | None = None  # the log's, unless given
    use: tuple[str, ...] = ()  # all but the key and the time, unless given
    numeric: tuple[str, ...] = ()
    time: Names = ()  # one column, or a date and a time of day
    delay: str | None = None  # how long after its time a record is known
    valid_for: str | None = None  # how long it then stays current
    group: Group = "ad"
    groups: dict[str, Group] = {}  # for columns that belong elsewhere

    def __post_init__(self) -> None:
        if not self.key and not self.time:
            raise ValueError("a table needs a `key`, a `time` or both")
        for duration in filter(None, (self.delay, self.valid_for)):
            seconds(duration)
            if not self.time:
                raise ValueError("`delay` and `valid_for` need the table's `time`")

    @property
    def joins(self) -> dict[str, str]:
        return self.key if isinstance(self.key, dict) else {name: name for name in listed(self.key)}


class HistorySettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    key: Names
    window: str | None = None  # how far back clicks, sales and the rate reach; the whole log unless given
    smoothing: Annotated[float, Meta(gt=0)] = 20.0  # how many clicks the overall rate counts for
    prefers: tuple[str, ...] = ()  # columns summarised over the key's sales
    usual: tuple[str, ...] = ()  # columns summarised over the key's clicks
    group: Group = "ad"
    groups: dict[str, Group] = {}  # by the name of a derived column without the history's prefix

    def __post_init__(self) -> None:
        if not self.key:
            raise ValueError("a history needs a `key`")
        if self.window:
            seconds(self.window)


class ContextSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    timezone: str = "UTC"
    time: CalendarSettings | None = None
    tables: dict[str, TableSettings] = {}  # joined in order, so a key may come from an earlier table
    history: dict[str, HistorySettings] = {}

    def __post_init__(self) -> None:
        if self.timezone == "UTC":
            return
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'"{self.timezone}" is not a time zone. Write one like "Asia/Shanghai"') from None
