"""What a simulated DSP serves: events laid out in time, of which a clock reveals more and more."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cvrflow.components.arrays import Floats
from cvrflow.infra.dsp.settings import Stream


@dataclass(frozen=True, eq=False)
class Block:
    """A stretch of one stream, in time order."""

    times: Floats
    events: Sequence[bytes]  # JSON objects

    def count(self, now: float) -> int:
        return int(np.searchsorted(self.times, now, side="right"))


class Timeline(Protocol):
    @property
    def name(self) -> str:
        """Differs between timelines, so that one's cursor means nothing in another."""

    @property
    def start(self) -> float: ...

    @property
    def clicks_per_second(self) -> float: ...

    def index(self, now: float) -> int:
        """The block that holds this time. The first is 0."""

    def block(self, stream: Stream, index: int) -> Block:
        """The events that the DSP hands out."""

    def happened(self, stream: Stream, index: int) -> tuple[Floats, NDArray[np.str_]]:
        """The time and traffic type of every event, handed out or not."""


class Feed:
    """One stream of a timeline, as it stands at a given time."""

    def __init__(self, timeline: Timeline, stream: Stream) -> None:
        self.timeline, self.stream = timeline, stream
        self._counted = 0  # whole blocks
        self._totals: Counter[str] = Counter()

    def newest(self, limit: int, now: float) -> list[bytes]:
        found: list[bytes] = []
        for index in range(self.timeline.index(now), -1, -1):
            block = self.timeline.block(self.stream, index)
            end = block.count(now)
            found[:0] = block.events[max(0, end - limit + len(found)) : end]
            if len(found) == limit:
                break
        return found

    def page(self, cursor: str, limit: int, now: float) -> tuple[list[bytes], str]:
        """The events after a cursor, and the cursor after them."""
        name, *place = cursor.split(".")
        index, offset = map(int, place) if name == self.timeline.name else (0, 0)
        found: list[bytes] = []
        while index <= (last := self.timeline.index(now)):
            block = self.timeline.block(self.stream, index)
            taken = block.events[offset : min(block.count(now), offset + limit - len(found))]
            found += taken
            offset += len(taken)
            if len(found) == limit or index == last:
                break
            index, offset = index + 1, 0
        return found, f"{self.timeline.name}.{index}.{offset}"

    def totals(self, now: float) -> Counter[str]:
        last = self.timeline.index(now)
        while self._counted < last:
            self._totals += self._count(self._counted, now)
            self._counted += 1
        return self._totals + self._count(last, now)

    def _count(self, index: int, now: float) -> Counter[str]:
        times, traffic = self.timeline.happened(self.stream, index)
        return Counter(traffic[times <= now].tolist())


def iso_times(times: Floats) -> pa.Array:
    """
    >>> iso_times(np.array([86400.25])).to_pylist()
    ['1970-01-02T00:00:00.250000Z']
    """
    stamps = pa.array(np.nan_to_num(times * 1e6).round().astype("datetime64[us]"), mask=np.isnan(times))
    return pc.binary_join_element_wise(pc.utf8_replace_slice(stamps.cast(pa.string()), 10, 11, "T"), "Z", "")


def as_json(columns: dict[str, list[Any]]) -> list[bytes]:
    encode = msgspec.json.Encoder().encode
    return [encode(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
