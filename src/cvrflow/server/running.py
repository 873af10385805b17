"""Runs the scoring server: the socket, the workers, and the thread that follows the registry."""

import errno
import gc
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from tempfile import TemporaryDirectory
from threading import Thread

import uvicorn
from msgspec import structs
from starlette.applications import Starlette
from uvicorn.supervisors import Multiprocess

from cvrflow.components.errors import InputError, ServiceError
from cvrflow.infra.progress import log, show_progress
from cvrflow.infra.settings import Settings
from cvrflow.registry.follower import POLL_SECONDS, Follower
from cvrflow.server.app import create_app
from cvrflow.server.metrics import SHARED_FOLDER

TOKEN_VARIABLE = "CVRFLOW_SERVE_TOKEN"
_SHORTEST_TOKEN = 16


def serve(settings: Settings, host: str, port: int, workers: int, ready: Callable[[dict[str, str]], None]) -> None:
    """Answer requests until interrupted. `ready` gets the dataset and the address."""
    with _bound(host, port) as listener:
        follower = Follower(settings)
        configure = partial(
            uvicorn.Config, log_level="error", access_log=False, lifespan="off", ws="none", proxy_headers=False,
            server_header=False, timeout_keep_alive=75, timeout_graceful_shutdown=5, timeout_worker_healthcheck=60,
        )  # fmt: skip
        listener.listen(2048)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info(f'Serving "{follower.dataset}" at {url}. Ctrl-C stops it.')
        ready({"dataset": follower.dataset, "url": url})
        if workers == 1:
            # uvicorn raises the signal again once it has finished its requests.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                uvicorn.Server(configure(_following(follower))).run([listener])
            return
        worker = partial(_worker, structs.replace(settings, dataset=follower.dataset))
        del follower
        with TemporaryDirectory(dir=settings.state.folder("serving"), prefix=".metrics") as shared:
            os.environ[SHARED_FOLDER] = shared
            supervisor = Multiprocess(configure(worker, factory=True, workers=workers), [listener])
            supervisor.run()
        if any(process.exitcode == uvicorn.config.STARTUP_FAILURE for process in supervisor.processes):
            raise ServiceError("A worker could not start. Run with one worker to see why.")


def _bound(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (socket.gaierror, UnicodeError):
        raise InputError(f'"{host}" is not an address. Give --host one of this machine\'s, like 127.0.0.1.') from None
    token = _token()
    if token is None and not ip_address(address[0]).is_loopback:
        raise InputError(f"Other machines can reach {host}, so it needs a token. Set {TOKEN_VARIABLE} to a secret.")
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise InputError(f"{TOKEN_VARIABLE} is easy to guess. Give it {_SHORTEST_TOKEN} characters or more.")
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise ServiceError(f"Port {port} is in use. Stop what listens there, or choose another --port.") from None
        raise ServiceError(f"Cannot listen on {host} port {port}: {error.strerror}. Check --host and --port.") from None
    return listener


def _token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE) or None


def _worker(settings: Settings) -> Starlette:
    follower = Follower(settings)
    show_progress()
    return _following(follower)


def _following(follower: Follower) -> Starlette:
    app = create_app(follower, _token())
    # While the follower loads a model, a request waits this long for its turn, and not Python's usual 5 ms.
    sys.setswitchinterval(0.0005)
    # A full collection that walks every imported module would stall a request for tens of milliseconds.
    gc.collect()
    gc.freeze()
    Thread(target=_follow, args=(follower,), daemon=True).start()
    return app


def _follow(follower: Follower) -> None:
    parent = multiprocessing.parent_process()
    while parent is None or parent.is_alive():
        time.sleep(POLL_SECONDS)
        follower.refresh()
    # A worker whose parent was killed must not keep the port.
    os.kill(os.getpid(), signal.SIGTERM)
