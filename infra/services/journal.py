"""Keeps Prefect's records true: complete when a command ends, and marked as crashed when it was killed."""

import fcntl
import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, Any
from uuid import UUID, uuid4

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed

from cvrflow.infra.home import Home
from cvrflow.infra.services.station import hold, is_held

_UNFINISHED = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
FINISHED = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}
_PATIENCE_SECONDS = 20


class _Journal(logging.Handler):
    """Learns the ids of this process's runs from their log records, so no flow has to report itself."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self.file = file
        self.flow_runs: set[str] = set()
        self.last_task_runs: deque[str] = deque(maxlen=100)

    def emit(self, record: logging.LogRecord) -> None:
        if task_run := getattr(record, "task_run_id", None):
            self.last_task_runs.append(task_run)
        elif flow_run := getattr(record, "flow_run_id", None):
            self.note(flow_run)

    def note(self, flow_run: str) -> None:
        if flow_run not in self.flow_runs:
            self.flow_runs.add(flow_run)
            with suppress(OSError):
                self.file.write(f"{flow_run}\n".encode())
                self.file.flush()


@contextmanager
def journalled(home: Home) -> Iterator[None]:
    folder = home.folder("services", "commands")
    path = folder / uuid4().hex
    with home.lock("commands"):
        for abandoned in (file for file in folder.iterdir() if not is_held(file, fcntl.LOCK_EX)):
            mark_crashed(abandoned.read_text().split())
            abandoned.unlink(missing_ok=True)
        journal = _Journal(hold(path, fcntl.LOCK_EX))
    if (context := FlowRunContext.get()) and context.flow_run:
        journal.note(str(context.flow_run.id))
    loggers = [logging.getLogger(name) for name in ("prefect.flow_runs", "prefect.task_runs")]
    for logger in loggers:
        logger.addHandler(journal)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(journal)
        # Inside a flow run, or with the server gone, the journal stays for the next command to settle.
        with journal.file, suppress(httpx.HTTPError):
            if not context:
                _wait_for_records(set(journal.last_task_runs))
                mark_crashed(list(journal.flow_runs))
                path.unlink(missing_ok=True)


def mark_crashed(flow_runs: Sequence[str]) -> None:
    """Those of the flow runs that never ended, with their task runs."""
    if not flow_runs:
        return
    crashed: Any = Crashed(message="Its process ended before the run did.")
    with get_client(sync_client=True) as client:
        for run in _ids(client, "flow_runs", {"flow_runs": {"id": {"any_": flow_runs}, "state": _UNFINISHED}}):
            tasks = {"task_runs": {"flow_run_id": {"any_": [run]}, "state": _UNFINISHED}}
            while found := _ids(client, "task_runs", tasks):
                for task_run in found:
                    client.set_task_run_state(UUID(task_run), crashed, force=True)
            client.set_flow_run_state(UUID(run), crashed, force=True)


def _ids(client: SyncPrefectClient, kind: str, query: dict[str, Any]) -> list[str]:
    route: Any = f"/{kind}/filter"
    return [run["id"] for run in client.request("POST", route, json=query).json()]


def _wait_for_records(task_runs: set[str]) -> None:
    """Task runs reach the server as events, which it stores in order a moment later."""
    with ThreadPoolExecutor(1) as thread:  # under a notebook's event loop, they would return without waiting
        thread.submit(APILogWorker.drain_all, timeout=_PATIENCE_SECONDS).result()
        thread.submit(EventsWorker.drain_all, timeout=_PATIENCE_SECONDS * 3).result()
    if not task_runs:
        return
    query = {"task_runs": {"id": {"any_": list(task_runs)}, "state": FINISHED}}
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            if client.request("POST", "/task_runs/count", json=query).json() == len(task_runs):
                return
            time.sleep(0.1)
