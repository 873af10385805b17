"""Paper 1's stream engine (Figure 1): K requesters per stream, a filter layer, and first-in-first-out storage.

The queues between the layers are bounded, so a slow store slows the requests and memory stays flat.
"""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from msgspec import structs

from cvrflow.components.data.reading import Reading
from cvrflow.components.durations import seconds, spell
from cvrflow.components.errors import ServiceError
from cvrflow.infra.dsp.client import DspClient, Fault, Reply
from cvrflow.infra.dsp.recording import Collected, Fetch, Recorder
from cvrflow.infra.dsp.settings import STREAMS, Stream
from cvrflow.infra.dsp.sifting import Sifted, Sifter
from cvrflow.infra.mongo.store import EventStore
from cvrflow.infra.progress import log

_QUEUED = 3  # batches waiting to be stored
_GRACE = 2  # seconds for the requests under way when the time is up
_TOTALS_EVERY = 0.25
_LONGEST_PAUSE = 0.5
_LONGEST_BACK_OFF = 10


@dataclass
class _Source:
    """What one stream's requesters share."""

    stream: Stream
    sifter: Sifter
    cursor: str | None = None
    pause: float = 0
    longest_page: int = 0
    answered: bool = False
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    problem: str = "no answer in time"
    next_totals: float = 0  # on the monotonic clock
    heard: float = field(default_factory=time.monotonic)

    def pace(self, fresh_share: float) -> None:
        """Ask at once while replies are mostly new, and less often while they mostly repeat."""
        if fresh_share > 0.4:
            self.pause = 0
        elif fresh_share > 0.2:
            self.pause /= 2
        else:
            self.pause = min(2 * self.pause + 0.01, _LONGEST_PAUSE)


class Engine:
    """`open_store` is told whether the DSP is simulated, which its first reply shows."""

    def __init__(
        self,
        client: DspClient,
        reading: Reading,
        open_store: Callable[[bool], EventStore],
        cursors: Mapping[Stream, str | None],
    ) -> None:
        self.client, self.dsp, self.open_store = client, client.dsp, open_store
        self.collected = Collected()
        self.store: EventStore | None = None
        self.stop = Event()  # set it, from any thread, to finish what is under way and return
        self._sources = {name: _Source(name, Sifter(name, self.dsp, reading), cursors.get(name)) for name in STREAMS}
        self._replies: asyncio.Queue[tuple[Fetch, Reply, asyncio.Event]] = asyncio.Queue()  # one per requester
        self._batches: asyncio.Queue[tuple[Fetch, Sifted, bool]] = asyncio.Queue(_QUEUED)
        self._faults: deque[dict[str, str | int]] = deque(maxlen=1000)
        self._not_before = 0.0
        self._warned: dict[str, float] = {}
        self._recorders: dict[Stream, Recorder] = {}
        self._newest_click = -math.inf
        self._over = asyncio.Event()

    async def run(self, duration: float | None, drain: bool = False) -> Collected:
        """Collect for so many seconds, or until `stop`. With `drain`, end when the pages run out."""
        began = time.monotonic()
        async with self.client:
            try:
                async with asyncio.TaskGroup() as tasks:
                    helpers = [self._watch(began + (duration or math.inf)), self._filter(), self._write()]
                    started = [tasks.create_task(helper) for helper in helpers]
                    failure = await self._request_all(drain)
                    await self._replies.join()
                    await self._batches.join()
                    for task in started:
                        task.cancel()
            except BaseExceptionGroup as group:
                raise group.exceptions[0] from None
        self.collected.seconds = round(time.monotonic() - began, 3)
        await asyncio.to_thread(self._close, failure)
        if failure:
            raise failure
        return self.collected

    async def _watch(self, deadline: float) -> None:
        while not self.stop.is_set() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        self._over.set()

    async def _request_all(self, drain: bool) -> ServiceError | None:
        """A refusal by the DSP is returned, so that what has arrived is still stored."""
        requesters = 1 if self.dsp.cursor else self.dsp.requesters  # each page names the next
        try:
            sources = self._sources.values()
            await self._within_grace([self._request(source, k, drain) for source in sources for k in range(requesters)])
            if self._sources["redirects"].answered:
                await self._replies.join()
                await self._within_grace([self._last_sales()])
            for source in self._sources.values():
                if not source.answered and not self.stop.is_set():
                    raise self._unreachable(source)
        except ServiceError as error:
            return error
        return None

    async def _within_grace(self, requests: list[Coroutine[None, None, None]]) -> None:
        """Wait for the requests, but not for long once the time is up. The first error ends them all."""

        async def overdue() -> None:
            await self._over.wait()
            await asyncio.sleep(_GRACE)

        tasks = [asyncio.create_task(request) for request in requests]
        together: asyncio.Future[Any] = asyncio.gather(*tasks)
        timer = asyncio.create_task(overdue())
        try:
            await asyncio.wait([together, timer], return_when=asyncio.FIRST_COMPLETED)
            if together.done():
                together.result()
        finally:
            # Again and again, since a cancellation is lost when it coincides with a time-out.
            while pending := [task for task in (*tasks, timer) if task.cancel()]:
                await asyncio.wait(pending, timeout=0.1)
            await asyncio.gather(together, *tasks, return_exceptions=True)

    async def _request(self, source: _Source, number: int, drain: bool) -> None:
        sleep, failures = self.dsp.stream(source.stream).sleep, 0
        if number:  # the first reading of the totals must follow exactly one reply
            await _wait(source.begun, 1)
        while not self._over.is_set():
            if (held := self._not_before - time.monotonic()) > 0:
                await _wait(self._over, held)
                continue
            try:
                reply, behind = await self._fetch(source, failures + 1)
            except Fault as fault:
                failures += 1
                self._note_fault(source, fault, failures)
                pause = min(0.05 * 2 ** min(failures, 10), _LONGEST_BACK_OFF) * random.uniform(0.5, 1)
            else:
                failures = 0
                if drain and not reply.events:
                    return
                pause = 0 if behind else source.pause if sleep is None else sleep
            await _wait(self._over, pause)

    async def _last_sales(self) -> None:
        """One more look, so that the sales are complete up to the last click."""
        source = self._sources["sales"]
        await asyncio.sleep(self._not_before - time.monotonic())
        source.next_totals = 0
        try:
            await self._fetch(source, 1)
        except Fault as fault:
            self._note_fault(source, fault, 1)

    async def _fetch(self, source: _Source, attempt: int) -> tuple[Reply, bool]:
        """Queue one reply, and say whether more pages are waiting."""
        clock = self._newest_click
        reply = await self.client.events(source.stream, source.cursor, attempt)
        now = time.monotonic()
        silence, source.heard, source.answered = now - source.heard, now, True
        source.longest_page = max(source.longest_page, len(reply.events))
        behind = reply.cursor not in (None, source.cursor) and 0 < len(reply.events) == source.longest_page
        fetch = Fetch(source.stream, silence, reply.cursor, -math.inf if behind or source.stream != "sales" else clock)
        source.cursor, taken = reply.cursor or source.cursor, asyncio.Event()
        try:
            if not behind and now >= max(source.next_totals, self._not_before):
                source.next_totals = math.inf  # one reading at a time, so that they are stored in order
                fetch.totals = await self.client.totals(source.stream)
                source.next_totals = time.monotonic() + _TOTALS_EVERY
        finally:
            self._replies.put_nowait((fetch, reply, taken))  # what has arrived is stored, even if the time is up
        source.begun.set()
        await taken.wait()
        return reply, behind

    def _note_fault(self, source: _Source, fault: Fault, attempt: int) -> None:
        now = time.monotonic()
        source.problem = str(fault)
        self._not_before = max(self._not_before, now + fault.retry_after)
        self.collected.retries += 1
        self._faults.append({"source": "dsp", "stream": source.stream, "reason": str(fault), "attempts": attempt})
        if now - self._warned.get(str(fault), -math.inf) > 60:
            self._warned[str(fault)] = now
            log.warning("Asking the DSP for %s failed: %s. Retrying.", source.stream, fault)
        pause = (self.dsp.stream(source.stream).sleep or 0) + fault.retry_after
        if attempt > 1 and now - source.heard > seconds(self.dsp.patience) + pause:
            raise self._unreachable(source)

    def _unreachable(self, source: _Source) -> ServiceError:
        return ServiceError(
            f"The DSP at {self.client.url} gave no {source.stream} for {spell(time.monotonic() - source.heard)}: "
            f"{source.problem}. Check the URL, and that the DSP is up."
        )

    async def _filter(self) -> None:
        while True:
            fetch, reply, taken = await self._replies.get()
            source = self._sources[fetch.stream]
            batch = source.sifter.sift(reply.events, reply.simulated)
            if fetch.stream == "redirects":
                self._newest_click = max(self._newest_click, batch.end)
            source.pace(batch.fresh / max(len(reply.events), 1))
            await self._batches.put((fetch, batch, reply.simulated))
            taken.set()
            self._replies.task_done()

    async def _write(self) -> None:
        while True:
            await asyncio.to_thread(self._record, *await self._batches.get())
            self._batches.task_done()

    def _record(self, fetch: Fetch, batch: Sifted, simulated: bool) -> None:
        if not self.store:
            self.store = self.open_store(simulated)
            self.collected.dataset, self.collected.simulated = self.store.dataset, simulated
            self.store.note("start", url=str(self.client.url))
            self._recorders = {
                stream: Recorder(self.store, stream, self.dsp, self.client.path(stream), self.collected)
                for stream in STREAMS
            }
        if simulated != self.collected.simulated:
            raise ServiceError(f"A simulated and a real DSP have both answered at {self.client.url}. Check the URL.")
        self._log_faults(self.store)
        self._recorders[fetch.stream].record(fetch, batch)

    def _log_faults(self, store: EventStore) -> None:
        while self._faults:
            store.note("retry", **self._faults.popleft())

    def _close(self, failure: ServiceError | None) -> None:
        if self.store:
            self._log_faults(self.store)
            for recorder in self._recorders.values():
                recorder.close()
            self.store.note("stop", **structs.asdict(self.collected), error=failure and str(failure))


async def _wait(event: asyncio.Event, longest: float) -> None:
    if longest > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(longest):
                await event.wait()
