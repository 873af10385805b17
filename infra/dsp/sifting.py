"""The filter layer: from a reply's events to documents, without the repeated, the unwanted and the malformed."""

import json
import math
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from cvrflow.components.arrays import Floats
from cvrflow.components.data.reading import Reading
from cvrflow.components.data.schema import ALL_TRAFFIC
from cvrflow.components.data.times import parse_times
from cvrflow.components.data.values import level
from cvrflow.components.errors import InputError
from cvrflow.infra.dsp.client import value_at
from cvrflow.infra.dsp.settings import DspSettings, Stream
from cvrflow.infra.mongo.documents import (
    MAX_ATTRIBUTES,
    MAX_EVENT_BYTES,
    MAX_ID_LENGTH,
    MAX_NESTING,
    Document,
    stored_name,
)

_REMEMBERED = 100_000  # ids; MongoDB refuses the repeats that are older
_YEAR = 366 * 86_400


class _Malformed(Exception):
    pass


@dataclass
class Sifted:
    documents: list[Document] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)  # the event as JSON, and the reason
    repeated: int = 0
    passed: Counter[str] = field(default_factory=Counter)  # by traffic type; counted only if there is a filter
    filtered: Counter[str] = field(default_factory=Counter)
    start: float = math.inf  # when the new events happened
    end: float = -math.inf

    @property
    def fresh(self) -> int:
        return len(self.documents) + self.filtered.total()


class Sifter:
    def __init__(self, stream: Stream, dsp: DspSettings, reading: Reading) -> None:
        self.names, self.reading = dsp.fields, reading
        self._times = {"time": self.names.click_time}
        if stream == "sales" and self.names.sale_time:
            self._times["sale_time"] = self.names.sale_time
        self._required = [name for name in (*self._times.values(), self.names.traffic) if name]
        self._nested = [name for name in (self.names.click_id, *self._required) if "." in name]
        self._keep, self._drop = (
            {name: set(map(level, values)) for name, values in rules.items()} for rules in (dsp.keep, dsp.drop)
        )
        self._recent: set[str] = set()
        self._older: set[str] = set()
        self._plain: set[str] = set()  # attribute names that are stored as they are
        self._escaped: dict[str, str] = {}

    def sift(self, events: list[Any], simulated: bool = False) -> Sifted:
        sifted, fresh = Sifted(), {}
        if len(self._recent) > _REMEMBERED:
            self._older, self._recent = self._recent, set()
        recent, older, id_name = self._recent, self._older, self.names.click_id
        for event in events:
            key = event.get(id_name) if type(event) is dict else None
            if type(key) is str and (key in recent or key in older):
                sifted.repeated += 1
                continue
            try:
                key, fields = self._checked(event)
            except _Malformed as reason:
                sifted.refused.append((_as_text(event), str(reason)))
                continue
            if key in fresh or key in recent or key in older:
                sifted.repeated += 1
            else:
                fresh[key] = fields
        if fresh:
            self._finish(fresh, sifted, math.inf if simulated else time.time() + _YEAR)
        return sifted

    def _checked(self, event: Any) -> tuple[str, dict[str, str]]:
        if type(event) is not dict:
            raise _Malformed("it is not a JSON object")
        try:
            for name in self._nested:
                event.setdefault(name, value_at(event, name))
            for name, value in event.items():
                if type(value) is not str:
                    event[name] = str(value) if type(value) is int else _as_level(value)
            size = len("".join(event.values()).encode())
            if not self._plain.issuperset(event):
                self._learn_names(event)
        except UnicodeEncodeError:
            raise _Malformed("its text is not valid UTF-8") from None
        if size > MAX_EVENT_BYTES:
            raise _Malformed(f"it is larger than {MAX_EVENT_BYTES} bytes")
        key = level(event.get(self.names.click_id))
        if not 0 < len(key) <= MAX_ID_LENGTH:
            raise _Malformed(f"its {self.names.click_id} is {'too long' if key else 'missing'}")
        for name in self._required:
            if not event.get(name, "").strip():
                raise _Malformed(f"its {name} is missing")
        return key, event

    def _learn_names(self, event: dict[str, str]) -> None:
        new = event.keys() - self._plain - self._escaped.keys()
        if len(new) + len(self._plain) + len(self._escaped) > MAX_ATTRIBUTES:
            raise _Malformed(f"it takes the stream beyond {MAX_ATTRIBUTES} attribute names")
        if any(len(name.encode()) > MAX_ID_LENGTH for name in new):
            raise _Malformed(f"an attribute's name is longer than {MAX_ID_LENGTH} bytes")
        self._escaped |= {name: stored_name(name) for name in new if stored_name(name) != name}
        self._plain |= new - self._escaped.keys()

    def _finish(self, fresh: dict[str, dict[str, str]], sifted: Sifted, latest: float) -> None:
        events = list(fresh.values())
        columns = [self._parse([event[name] for event in events]) for name in self._times.values()]
        readable = np.all([(times >= 0) & (times <= latest) for times in columns], axis=0)
        sifted.start, sifted.end = _span(columns[-1][readable])
        consumed = {self.names.click_id, self.names.click_time, self.names.sale_time}
        has_filter, has_sale_time = bool(self._keep or self._drop), len(columns) > 1
        rows = zip(fresh, events, readable.tolist(), columns[0].tolist(), columns[-1].tolist(), strict=True)
        for key, event, is_readable, click_time, sale_time in rows:
            if not is_readable:
                name = self.names.sale_time if 0 <= click_time <= latest else self.names.click_time
                sifted.refused.append(
                    (_as_text(event), f"its {name} is not a time, needs `date_order`, or is over a year ahead")
                )
                continue
            self._recent.add(key)
            if has_filter and not self._passes(event, sifted):
                continue
            for name in consumed:
                event.pop(name, None)
            if self._escaped:
                event = {self._escaped.get(name, name): value for name, value in event.items()}
            document = {"_id": key, "time": click_time, "fields": event}
            sifted.documents.append(document | {"sale_time": sale_time} if has_sale_time else document)

    def _passes(self, event: dict[str, str], sifted: Sifted) -> bool:
        passes = all(level(event.get(name)) in values for name, values in self._keep.items()) and not any(
            level(event.get(name)) in values for name, values in self._drop.items()
        )
        (sifted.passed if passes else sifted.filtered)[level(event.get(self.names.traffic, ALL_TRAFFIC))] += 1
        return passes

    def _parse(self, texts: list[str]) -> Floats:
        """NaN for each text that is not a time."""
        column = pa.array(texts, pa.string())
        try:
            return parse_times(column, self.reading, strict=False)
        except InputError:  # some dates are ambiguous, and must not take the others with them
            one = parse_times(column, Reading(date_order="day-first"), strict=False)
            other = parse_times(column, Reading(date_order="month-first"), strict=False)
            return np.where(one == other, one, np.nan)


def _as_level(value: Any) -> str:
    """A nested value stays one cell, as it does in a file and in a scoring request."""
    if _deeper_than(value, MAX_NESTING):
        raise _Malformed(f"it is nested deeper than {MAX_NESTING} levels")
    return level(value)


def _deeper_than(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(item, depth - 1) for item in items)


def _as_text(event: Any) -> str:
    return json.dumps(event) if not _deeper_than(event, 4 * MAX_NESTING) else "(too deep to show)"


def _span(times: Floats) -> tuple[float, float]:
    """From the first time to the last. A straggler from last week does not make the whole week covered.

    >>> _span(np.array([-9e5, 10, 11, 12, 13, 14]))
    (10.0, 14.0)
    """
    if not len(times):
        return math.inf, -math.inf
    low, high = np.quantile(times, [0.25, 0.75], method="nearest")
    reach = max(10 * (high - low), 3600)
    near = times[(times >= low - reach) & (times <= high + reach)]
    return float(near.min()), float(near.max())
