"""Keeps a dataset's champions loaded, following the alias. Whatever fails, it keeps what it has."""

import time
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from cvrflow.components.errors import CvrflowError, InputError, ServiceError
from cvrflow.components.model.state import check_format
from cvrflow.components.scoring.routing import Route, Router
from cvrflow.infra.files.context import tables_stamp
from cvrflow.infra.home import replacing, safe_name
from cvrflow.infra.progress import log
from cvrflow.infra.settings import DEMO_DATASET, Settings
from cvrflow.registry.champions import Registry
from cvrflow.registry.lineup import Seat, lineup, load_route

POLL_SECONDS = 0.5
_SILENT_SECONDS = 10  # a registry that has not answered for this long counts as down
_RETRY_SECONDS = 10  # before loading a broken version again
_FORMAT = 1


class Remembered(Struct, frozen=True):
    """What was served last, for a restart while the registry is down."""

    format: int
    dataset: str
    seats: dict[str, Seat]


@dataclass(frozen=True)
class Serving:
    seats: dict[str, Seat]
    router: Router


@dataclass(frozen=True)
class _Failure:
    seat: Seat
    problem: str
    time: float


class Follower:
    def __init__(self, settings: Settings) -> None:
        """Load the champions, or else the local copy of those that were served last."""
        self._registry = Registry(settings)
        self._folder = settings.state.folder("serving")
        self._failures: dict[str, _Failure] = {}
        self._outage: str | None = None
        self._tables: tuple[tuple[str, int, int], ...] = ()
        self._answered = time.monotonic()
        self.serving = Serving({}, Router(None, {}))
        try:
            self.dataset = self._registry.only_dataset(settings.dataset)
            wanted = lineup(self._registry, self.dataset)
        except CvrflowError as error:
            is_usage = isinstance(error, InputError) and self._registry.entries()
            if is_usage or not (last := self._remembered(settings.dataset)):
                raise
            self.dataset, wanted = last.dataset, last.seats
            self._report_outage(error)
        last = self._remembered(self.dataset)
        self._seat(wanted, spare=last.seats if last else None)
        if broken := [name for name in wanted if name not in self.serving.seats]:
            raise ServiceError(self._failures[broken[0]].problem)
        self._answered = time.monotonic()

    @property
    def outage(self) -> str | None:
        """Why the registry cannot be followed, if it cannot."""
        silence = time.monotonic() - self._answered
        return self._outage or (f"No answer for {silence:.0f} s." if silence > _SILENT_SECONDS else None)

    @property
    def problems(self) -> dict[str, str]:
        """By traffic type: why its champion is not the one that serves."""
        return {name: failure.problem for name, failure in self._failures.items()}

    def refresh(self) -> None:
        """Look at the registry and the look-up tables once."""
        try:
            wanted = lineup(self._registry, self.dataset)
        except Exception as error:
            self._report_outage(error)
            wanted = self.serving.seats
        else:
            if self._outage:
                log.info("The registry answers again.")
            self._outage, self._answered = None, time.monotonic()
        self._seat(wanted)

    def _seat(self, wanted: dict[str, Seat], spare: dict[str, Seat] | None = None) -> None:
        """Load and warm what has changed, then swap in one assignment."""
        old = self.serving
        seats, routes, failures = {}, {}, {}
        with suppress(OSError):  # a table that is being replaced counts at the next look
            self._tables = tables_stamp(self._registry.settings)
        for name, listed in wanted.items():
            seat = msgspec.structs.replace(listed, tables=self._tables)
            result = self._load(name, seat)
            if isinstance(result, _Failure):
                failures[name] = result
                if not (standby := old.seats.get(name) or (spare or {}).get(name)):
                    continue
                seat, result = standby, self._load(name, standby)
            if isinstance(result, Route):
                seats[name], routes[name] = seat, result
        self._failures = failures
        if routes and routes != old.router.routes:
            self.serving = Serving(seats, Router(next(iter(seats.values())).traffic.column, routes))
        if self.serving is not old and len(seats) == len(wanted):
            self._remember()

    def _load(self, name: str, seat: Seat) -> Route | _Failure:
        sitting, failure = self.serving.seats.get(name), self._failures.get(name)
        repeated = failure is not None and failure.seat.answers == seat.answers
        if failure and repeated and time.monotonic() - failure.time < _RETRY_SECONDS:
            return failure
        if sitting and sitting.answers == seat.answers:
            return self.serving.router.routes[name]
        try:
            route = load_route(self._registry, seat)
            route.scorer.warm()
        except Exception as error:
            problem = f"{seat.champion} cannot be served: {error}"
            if not repeated:
                log.warning(problem)
            return _Failure(seat, problem, time.monotonic())
        log.info(f"{name}: {seat.champion or f'no champion, so the base rate {seat.traffic.rate:.4%} as version 0'}")
        return route

    def _report_outage(self, error: Exception) -> None:
        if not self._outage:
            log.warning(f"Serving the local copy of the champions. {error}")
        self._outage = str(error)

    def _remember(self) -> None:
        try:
            with replacing(self._folder / f"{safe_name(self.dataset)}.json") as partial:
                partial.write_bytes(msgspec.json.encode(Remembered(_FORMAT, self.dataset, self.serving.seats)))
        except OSError as error:
            log.warning(f"A restart will need the registry: what serves now could not be saved ({error.strerror}).")

    def _remembered(self, dataset: str | None) -> Remembered | None:
        paths = list(self._folder.glob(f"{safe_name(dataset) if dataset else '[!.]*'}.json"))
        paths = [path for path in paths if path.stem != DEMO_DATASET] or paths
        if len(paths) != 1:
            return None
        try:
            content = msgspec.json.decode(paths[0].read_bytes())
            check_format(str(paths[0]), content["format"], _FORMAT)
            return msgspec.convert(content, Remembered)
        except msgspec.DecodeError:
            return None  # the registry's answer will replace it
