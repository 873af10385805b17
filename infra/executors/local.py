"""Worker processes on this machine, which map the rows from a file and so share one copy of them."""

import os
import pickle
import shutil
import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from queue import LifoQueue
from threading import Lock, Thread
from typing import Any
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout
from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from cvrflow.components.data.rows import Rows
from cvrflow.components.study.evaluate import Outcomes
from cvrflow.components.study.traffic import Traffic
from cvrflow.infra.executors.base import Job, WorkerDiedError
from cvrflow.infra.home import Home

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_ARRAYS = [field.name for field in fields(Rows) if field.name not in ("sizes", "levels", "schema")]


class LocalProcesses:
    """A pool per worker, so that one worker's death breaks nobody else's job."""

    def __init__(self, workers: int, folder: Path) -> None:
        self.workers = workers
        self._folder = folder
        self._lock = Lock()
        self._pools: list[ProcessPoolExecutor | None] = [None] * workers
        self._idle: LifoQueue[int] = LifoQueue()
        self._closed = False
        for slot in range(workers):
            self._idle.put(slot)

    def run(self, traffic: Traffic, job: Job) -> Outcomes:
        slot = self._idle.get()
        try:
            with self._lock:
                if self._closed:
                    raise InterruptedError("The study was stopped.")
                pool = self._pools[slot] = self._pools[slot] or _start_pool()
                future = pool.submit(_work, self._deliver(traffic), job)
            outcomes: Outcomes = future.result()
        except BrokenProcessPool as error:
            self._pools[slot] = None
            raise WorkerDiedError from error
        finally:
            self._idle.put(slot)
        return outcomes

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for pool in filter(None, self._pools):
            pool.shutdown(kill_workers=True)

    def _deliver(self, traffic: Traffic) -> Path:
        folder = self._folder / traffic.digest
        if not (folder / "rest").exists():
            folder.mkdir(exist_ok=True)
            for name in _ARRAYS:
                np.save(folder / name, getattr(traffic.rows, name))
            (folder / "rest").write_bytes(pickle.dumps(traffic.rows[:0]))
        return folder


@contextmanager
def local_processes(workers: int | None, home: Home) -> Iterator[LocalProcesses]:
    with _scratch(home) as folder:
        processes = LocalProcesses(workers or cpu_count(), folder)  # loky's count honours affinity and cgroups
        try:
            yield processes
        finally:
            processes.close()


@contextmanager
def _scratch(home: Home) -> Iterator[Path]:
    """A folder that is locked while in use. Unlocked ones were left by killed studies, and go."""
    parent = home.folder("scratch")
    with home.lock("scratch"):
        for left in parent.iterdir():
            try:
                with FileLock(left / "lock", timeout=0):
                    shutil.rmtree(left, ignore_errors=True)
            except Timeout:
                continue
        folder = parent / uuid4().hex
        folder.mkdir()
        in_use = FileLock(folder / "lock").acquire()
    with in_use:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _start_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, env=_ONE_THREAD, initializer=_begin, initargs=(os.getpid(),))


def _begin(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.dup2(2, 1)  # whatever a library prints must not spoil --json
    warnings.simplefilter("ignore")
    Thread(target=end_with_parent, daemon=True).start()


def _work(folder: Path, job: Job) -> Outcomes:
    return job.run(_mapped(folder))


@cache
def _mapped(folder: Path) -> Rows:
    # Copy-on-write, because Numba would compile every kernel a second time for read-only arrays.
    arrays: dict[str, Any] = {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in _ARRAYS}
    empty: Rows = pickle.loads((folder / "rest").read_bytes())
    return replace(empty, **arrays)
