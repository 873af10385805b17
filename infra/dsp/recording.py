"""The storage layer: a batch's events first, then the period that they cover, then the cursor."""

import math
from collections import Counter
from dataclasses import dataclass

from msgspec import Struct

from cvrflow.components.durations import seconds, spell
from cvrflow.infra.dsp.settings import DspSettings, Stream
from cvrflow.infra.dsp.sifting import Sifted
from cvrflow.infra.mongo.documents import Bookmark, Counts, Mark, Period
from cvrflow.infra.mongo.store import EventStore
from cvrflow.infra.progress import log

_PERIOD_MILLISECONDS = 600_000  # each period has sampling rates of its own


class Collected(Struct):
    """What one collection or import newly stored."""

    dataset: str = ""
    redirects: int = 0
    sales: int = 0
    duplicates: int = 0
    filtered: int = 0
    quarantined: int = 0
    seconds: float = 0
    retries: int = 0
    gaps: int = 0
    simulated: bool = False

    def count(self, stream: Stream, added: int) -> None:
        setattr(self, stream, getattr(self, stream) + added)

    def summary(self) -> str:
        names = ("duplicates", "filtered", "quarantined", "retries", "gaps")
        others = ", ".join(f"{name} {getattr(self, name):,}" for name in names if getattr(self, name))
        return (
            f"Stored {self.redirects:,} new {'simulated ' * self.simulated}redirects and {self.sales:,} sales "
            f'in dataset "{self.dataset}" in {spell(self.seconds)}{f" ({others})" if others else ""}.'
        )


@dataclass
class Fetch:
    """The circumstances of one reply."""

    stream: Stream
    silence: float  # seconds since the stream's previous reply
    cursor: str | None = None
    complete_until: float = -math.inf  # for sales: the DSP's clock when they were asked for
    totals: dict[str, float] | None = None


class Recorder:
    def __init__(self, store: EventStore, stream: Stream, dsp: DspSettings, path: str, collected: Collected) -> None:
        self.store, self.stream, self.path, self.collected = store, stream, path, collected
        self._paged = dsp.cursor is not None
        self._longest_silence = seconds(dsp.gap) + (dsp.stream(stream).sleep or 0)
        self.bookmark = store.bookmark(path) if self._paged else None
        self.period = Period(stream=stream)
        if self.bookmark and math.isfinite(self.bookmark.end):  # the cursor bridges the time without a collector
            self.period.start = self.period.end = self.bookmark.end

    def record(self, fetch: Fetch, batch: Sifted) -> None:
        stamp = self.store.stamp()
        added = self.store.add(self.stream, batch.documents, stamp)
        repeated = batch.repeated + len(batch.documents) - added
        self.collected.count(self.stream, added)
        self.collected.duplicates += repeated
        self.collected.filtered += batch.filtered.total()
        if batch.refused and (new := self.store.quarantine(self.stream, batch.refused)):
            if not self.collected.quarantined:
                log.warning("An event of %s went to quarantine: %s.", self.stream, batch.refused[0][1])
            self.collected.quarantined += new
        if not self._paged and not repeated and batch.fresh:
            self._note_skip(fetch, batch)
        self._extend(fetch, batch, stamp)
        if fetch.cursor is not None and (not self.bookmark or self.bookmark.cursor != fetch.cursor):
            self.bookmark = Bookmark(path=self.path, cursor=fetch.cursor, end=self.period.end)
            self.store.save(self.bookmark)

    def close(self) -> None:
        if self.period.skips:
            period = self.period
            details = {"start": period.start, "end": period.end, "seconds": period.skipped_seconds}
            self.store.note("skips", stream=self.stream, replies=period.skips, **details)

    def _note_skip(self, fetch: Fetch, batch: Sifted) -> None:
        """The reply does not reach back to what is stored. That is sampling, unless an outage caused it."""
        period = self.period
        if not period.opened:
            ends = (other.end for other in self.store.periods() if other.stream == self.stream)
            self._note_gap(max(ends, default=math.inf), batch.start, "no collector ran")
        elif fetch.silence > self._longest_silence and self._note_gap(period.end, batch.start, "an outage"):
            self._begin(Period(stream=self.stream))
        elif -math.inf < period.end < batch.start:
            period.skips += 1
            period.skipped_seconds += batch.start - period.end

    def _note_gap(self, start: float, end: float, cause: str) -> bool:
        if not -math.inf < start < end:
            return False
        self.collected.gaps += 1
        self.store.note("gap", stream=self.stream, start=start, end=end, reason=cause)
        log.info("The %s have a gap of %s: %s.", self.stream, spell(end - start), cause)
        return True

    def _extend(self, fetch: Fetch, batch: Sifted, stamp: int) -> None:
        old = self.period
        before = (old.start, old.end, old.last)
        was_reset = fetch.totals and old.last and any(fetch.totals.get(name, 0) < n for name, n in old.last.counts)
        if was_reset or 0 < old.opened < stamp - _PERIOD_MILLISECONDS:
            start = old.end if math.isfinite(old.end) else math.inf
            self._begin(Period(stream=self.stream, start=start, end=old.end, first=None if was_reset else old.last))
        period = self.period
        period.opened, period.closed = period.opened or stamp, stamp
        period.start = min(period.start, batch.start)
        period.end = max(period.end, batch.end, fetch.complete_until)
        period.passed, period.filtered = _sum(period.passed, batch.passed), _sum(period.filtered, batch.filtered)
        if fetch.totals is not None:
            period.last = Mark(stamp, period.end, list(fetch.totals.items()))
            period.first = period.first or period.last
        if batch.fresh or before != (period.start, period.end, period.last):
            self.store.save(period)

    def _begin(self, period: Period) -> None:
        self.close()
        self.period = period


def _sum(counts: Counts, more: Counter[str]) -> Counts:
    known = dict(counts)
    return [(name, known.get(name, 0) + more[name]) for name in known | dict(more)]
