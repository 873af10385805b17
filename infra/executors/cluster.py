"""Workers of a Dask scheduler. Rows travel over the network, so they need no shared disk."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import Lock
from typing import Any

from threadpoolctl import threadpool_limits

from cvrflow import __version__
from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import InputError, ServiceError
from cvrflow.components.study.evaluate import Outcomes
from cvrflow.components.study.traffic import Traffic
from cvrflow.infra.executors.base import Job, WorkerDiedError

try:
    from distributed import Client, KilledWorker
except ImportError:
    raise InputError('A Dask scheduler needs the dask extra: pip install ".[dask]" in the checkout.') from None

_PATIENCE = 60  # seconds to wait for a worker


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._lock = Lock()
        self._delivered: dict[str, Any] = {}
        self._await_worker()
        self.workers: int = sum(client.nthreads().values())

    def run(self, traffic: Traffic, job: Job) -> Outcomes:
        try:
            future = self._client.submit(_work, self._deliver(traffic), job, __version__, pure=False)
            while True:
                try:
                    outcomes: Outcomes = future.result(timeout=_PATIENCE)
                except TimeoutError:
                    self._await_worker()
                else:
                    return outcomes
        except (KilledWorker, CancelledError, OSError) as error:
            if self._client.status != "running":
                raise ServiceError(f"Lost the Dask scheduler at {self._address}. Run again to resume.") from error
            raise WorkerDiedError from error
        except ModuleNotFoundError as error:
            raise ServiceError(f"The Dask workers lack {error.name}. Install cvrflow {__version__} on them.") from error

    def close(self) -> None:
        self._client.close()

    def _deliver(self, traffic: Traffic) -> Any:
        with self._lock:
            known = self._delivered.get(traffic.digest)
            if known is None or known.status != "finished":  # its last copy went with a worker
                self._await_worker()
                [self._delivered[traffic.digest]] = self._client.scatter([traffic.rows], broadcast=True, hash=False)
            return self._delivered[traffic.digest]

    def _await_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise ServiceError(
                f"The Dask scheduler at {self._address} has no workers. Start some with `dask worker`."
            ) from None


@contextmanager
def cluster(address: str) -> Iterator[Cluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, set_as_default=False, timeout=15)
    except (OSError, ValueError) as error:
        raise ServiceError(f"Cannot reach the Dask scheduler at {address}: {error}") from error
    with client:
        yield Cluster(client, address)


def _work(rows: Rows, job: Job, version: str) -> Outcomes:
    if version != __version__:
        raise ServiceError(f"A Dask worker has cvrflow {__version__}, but the study runs {version}. Install the same.")
    with threadpool_limits(1):
        return job.run(rows)
