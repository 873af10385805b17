"""How to read a log's text where the text alone leaves it open."""

from typing import Literal

from msgspec import Struct

DateOrder = Literal["day-first", "month-first", "year-first"]


class Reading(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    encoding: str = "utf-8-sig"
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    positive: str | None = None  # the target's value for a sale
