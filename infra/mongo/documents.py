"""What is stored in MongoDB.

A redirect is {_id, format, time, fields, received, position}, and a sale has `sale_time` too. Both are written
once and never changed. Times are seconds since 1970 on the DSP's clock; `received` is on the writer's.
"""

import math
import re
from typing import Any, Literal
from uuid import uuid4

from msgspec import Struct, field

from cvrflow.components.data.reading import DateOrder
from cvrflow.infra.dsp.settings import Stream

FORMAT = 1
MAX_ID_LENGTH = 512
MAX_EVENT_BYTES = 65_536
MAX_ATTRIBUTES = 1000
MAX_NESTING = 16

Document = dict[str, Any]
Counts = list[tuple[str, float]]  # by traffic type, whose names need not be valid keys

_RESERVED = re.compile(r"[%.$\0]")


def stored_name(name: str) -> str:
    """An attribute's name without the characters that mean something to MongoDB. `urllib.parse.unquote` undoes it.

    >>> stored_name("geo.city"), stored_name("$price")
    ('geo%2Ecity', '%24price')
    """
    return _RESERVED.sub(lambda found: f"%{ord(found[0]):02X}", name)


def _unique() -> str:
    return uuid4().hex


class Description(Struct, frozen=True, kw_only=True):
    """A dataset, as its first writer settled it."""

    name: str
    format: int = FORMAT
    identity: str = field(default_factory=_unique)  # differs if the dataset is dropped and made again
    simulated: bool = False
    target: str = "sale"
    time: str | None = None
    traffic: str | None = None
    sale_time: str | None = None
    id: str | None = None
    key: tuple[str, ...] = ()  # the attributes that no sale changes; without an id, they tell rows apart
    outcomes: tuple[str, ...] = ()  # other columns that change with a sale
    indexes: tuple[str, ...] = ()  # row numbers, which are not stored

    # How the first file was read. These hold until the settings say otherwise.
    columns: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    time_format: str | None = None
    positive: str | None = None


class Mark(Struct, frozen=True):
    """The DSP's counters, read just after the events stored up to `received`."""

    received: int  # milliseconds since 1970
    time: float
    counts: Counts


class Period(Struct, kw_only=True):
    """A stretch in which one stream was collected without an outage."""

    id: str = field(default_factory=_unique, name="_id")
    format: int = FORMAT
    stream: Stream
    start: float = math.inf  # on the DSP's clock
    end: float = -math.inf
    opened: int = 0  # the first and the last `received`
    closed: int = 0
    imported: int | None = None  # for a file, its rows; the id is then a hash of its content
    first: Mark | None = None
    last: Mark | None = None
    skips: int = 0  # replies that did not reach back to the one before
    skipped_seconds: float = 0
    passed: Counts = []  # new events that the filter kept, and those that it did not
    filtered: Counts = []


class Bookmark(Struct, frozen=True, kw_only=True):
    """How far a cursor-paged stream is stored."""

    path: str = field(name="_id")
    format: int = FORMAT
    cursor: str
    end: float
