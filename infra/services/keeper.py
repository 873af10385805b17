"""A small process beside each local server: restarts it if it dies, and stops it once nobody wants it.

It outlives the command that started it, so a command that is killed leaves nothing running.
Usage: python -m cvrflow.infra.services.keeper COMMAND..., in the server's folder.
"""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from cvrflow.infra.services.station import Station, stop

QUICK_DEATHS = 3  # in a row, after which restarting is pointless
QUICK_SECONDS = 60
LOG_BYTES = 20_000_000


def keep(station: Station, command: list[str]) -> None:
    state = station.read()
    deaths = 0
    with ExitStack() as last:
        if state["scratch"]:
            last.callback(shutil.rmtree, state["scratch"], ignore_errors=True)
        while deaths < QUICK_DEATHS:
            began = time.monotonic()
            server = subprocess.Popen(command, pass_fds=state["sockets"], start_new_session=True)
            try:
                with suppress(OSError):  # a full disk is no reason to stop serving
                    station.write(state | {"pid": server.pid, "birth": psutil.Process(server.pid).create_time()})
                if not _dies_while_wanted(station, server, last):
                    return
            finally:
                stop(server.pid)
            state["restarts"] += 1
            deaths = deaths + 1 if time.monotonic() - began < QUICK_SECONDS else 0


def _dies_while_wanted(station: Station, server: subprocess.Popen[bytes], last: ExitStack) -> bool:
    while server.poll() is None:
        time.sleep(0.5 if station.pin.exists() else 0.05)
        try:
            if not station.folder.samefile("."):
                return False
            if station.log.stat().st_size > LOG_BYTES:
                station.log.write_bytes(station.log.read_bytes()[-LOG_BYTES // 10 :])
            gate = station.hold("gate")
        except FileNotFoundError:  # the home was moved or deleted
            return False
        if not station.is_wanted():
            last.enter_context(gate)  # nobody joins a server that is stopping
            return False
        gate.close()
    return True


if __name__ == "__main__":
    # A handler, unlike an inherited "ignore", gives the server the default behaviour.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    keep(Station(Path.cwd()), sys.argv[1:])
