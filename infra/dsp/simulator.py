"""A simulated DSP: a real HTTP service on loopback, with faults that can be switched on."""

import asyncio
import math
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from threading import Thread

import msgspec
from aiohttp import web

from cvrflow.components.errors import InputError, ServiceError
from cvrflow.infra.dsp.client import SIMULATED_HEADER
from cvrflow.infra.dsp.settings import STREAMS, Cursor, DspSettings, Stream, StreamSettings
from cvrflow.infra.dsp.timeline import Feed, Timeline

PASSING_FAULTS = ("timeout", "reset", "error", "throttle", "cutoff", "malformed")
FAULTS = (*PASSING_FAULTS, "dead-sales")
_MALFORMED = [b'{"click_time":"2024-01-01T00:00:00Z"}', b'{"click_id":"broken","click_time":"soon"}', b'"text"']
_LONGEST_REPLY = 100_000


def running_clock(timeline: Timeline, rate: float, until: float = math.inf) -> Callable[[], float]:
    """A clock that passes about `rate` clicks a second."""
    began = time.monotonic()
    return lambda: min(until, timeline.start + (time.monotonic() - began) * rate / timeline.clicks_per_second)


def paged(url: str) -> DspSettings:
    """How to read the simulator page by page, which misses nothing."""
    return DspSettings(
        url=url,
        redirects=StreamSettings(path="pages/redirects"),
        sales=StreamSettings(path="pages/sales"),
        events="events",
        cursor=Cursor(next="next"),
    )


class Simulator:
    """Every `fault_every`-th request to a stream meets the next of `faults`, which may change while it serves."""

    def __init__(
        self, timeline: Timeline, clock: Callable[[], float], faults: Collection[str] = (), fault_every: int = 5
    ) -> None:
        if unknown := set(faults) - {*FAULTS, "all"}:
            raise InputError(f'There is no fault "{min(unknown)}". Choose from all, {", ".join(FAULTS)}.')
        self.faults = {*faults, *(PASSING_FAULTS if "all" in faults else ())}
        self.clock, self.fault_every = clock, fault_every
        self.injected: Counter[str] = Counter()
        self._feeds = {stream: Feed(timeline, stream) for stream in STREAMS}
        self.requests: Counter[str] = Counter()

    @contextmanager
    def serving(self, port: int = 0) -> Iterator[str]:
        """Serve from a thread, and yield the URL."""
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError:
            raise ServiceError(f"Port {port} is in use or not allowed. Choose another with --port.") from None
        loop = asyncio.new_event_loop()
        thread = Thread(target=loop.run_forever, daemon=True)
        runner = web.AppRunner(self._app(), access_log=None, handler_cancellation=True, shutdown_timeout=0.1)

        async def start() -> None:
            await runner.setup()
            await web.SockSite(runner, listener).start()

        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    def _app(self) -> web.Application:
        async def label(_: web.Request, response: web.StreamResponse) -> None:
            response.headers[SIMULATED_HEADER] = "true"

        app = web.Application()
        app.on_response_prepare.append(label)
        app.router.add_get("/", self._about)
        app.router.add_get("/totals", self._totals)
        for stream in STREAMS:
            app.router.add_get(f"/{stream}", self._handler(stream, pages=False))
            app.router.add_get(f"/pages/{stream}", self._handler(stream, pages=True))
        return app

    async def _about(self, request: web.Request) -> web.Response:
        paths = sorted(resource.canonical for resource in request.app.router.resources())
        return web.json_response({"simulated": True, "paths": paths, "faults": sorted(self.faults)})

    async def _totals(self, _: web.Request) -> web.Response:
        now = self.clock()
        redirects, sales = (self._feeds[stream].totals(now) for stream in STREAMS)
        return web.json_response(
            {traffic: {"redirects": redirects[traffic], "sales": sales[traffic]} for traffic in redirects | sales}
        )

    def _handler(self, stream: Stream, pages: bool) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            fault = self._next_fault(stream)
            if refusal := await _refusal(fault, request):
                return refusal
            feed, cursor = self._feeds[stream], request.query.get("cursor", "")
            try:
                limit = min(max(int(request.query.get("limit", 1000)), 1), _LONGEST_REPLY)
                if stream == "sales" and "dead-sales" in self.faults:
                    events: list[bytes] = []
                elif pages:
                    events, cursor = feed.page(cursor, limit, self.clock())
                else:
                    events = feed.newest(limit, self.clock())
            except ValueError:
                return web.Response(status=400, text="The limit must be a number, and the cursor one of mine.")
            if fault == "malformed":
                events[len(events) // 2 : len(events) // 2] = _MALFORMED
            body = b"[%b]" % b",".join(events)
            if pages:
                body = msgspec.json.encode({"events": msgspec.Raw(body), "next": cursor})
            if fault == "cutoff":
                body = body[: len(body) // 2]
            return web.Response(body=body, content_type="application/json")

        return handle

    def _next_fault(self, stream: Stream) -> str | None:
        self.requests[stream] += 1
        turn, rest = divmod(self.requests[stream], self.fault_every)
        faults = [fault for fault in PASSING_FAULTS if fault in self.faults]
        if rest or not faults:
            return None
        fault = faults[turn % len(faults)]
        self.injected[fault] += 1
        return fault


async def _refusal(fault: str | None, request: web.Request) -> web.Response | None:
    if fault == "timeout":
        await asyncio.sleep(600)
    if fault == "reset" and request.transport:
        request.transport.write(
            b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n%b: true\r\n\r\n[" % SIMULATED_HEADER.encode()
        )
        request.transport.abort()
    if fault == "throttle":
        return web.Response(status=429, headers={"Retry-After": "1"})
    return web.Response(status=503) if fault in ("timeout", "reset", "error") else None
