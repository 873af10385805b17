"""Collecting, importing and snapshots on synthetic events, each beside the plain pymongo way.

`python -m benchmarks.stream soak` watches a collector's memory for ten minutes instead.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import psutil
from pymongo import MongoClient, WriteConcern

from benchmarks.harness import WORK, measured, memory_of, print_table
from cvrflow.infra.dsp.collecting import collect
from cvrflow.infra.dsp.world import Scenario, World
from cvrflow.infra.home import replacing
from cvrflow.infra.mongo.importing import import_logs
from cvrflow.infra.mongo.snapshots import snapshot_from_store
from cvrflow.infra.services.mongod import Mongod
from cvrflow.infra.services.session import mongo_uri, running
from cvrflow.infra.settings import Settings, load_settings

ROWS = 1_000_000
COLLECT_SECONDS = 15
SOAK_SECONDS = 600
SOAK_RATE = 2000
PAGED = {
    "events": "events",
    "cursor": {"next": "next"},
    "redirects": {"path": "pages/redirects"},
    "sales": {"path": "pages/sales"},
}


@contextmanager
def fresh_store() -> Iterator[tuple[Settings, str]]:
    WORK.mkdir(exist_ok=True)
    os.environ.pop("CVRFLOW_MONGO_URI", None)
    with TemporaryDirectory(dir=WORK) as home, running(settings := load_settings(home=home), "mongo"):
        yield settings, mongo_uri(settings)


@contextmanager
def command(*arguments: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    line = [sys.executable, "-m", "cvrflow", *map(str, arguments), "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def timed(action: Callable[[], int], settings: Settings, *others: int) -> dict[str, float]:
    """The rows that the action counts, its seconds, and the CPU seconds here, in mongod and in other processes."""
    processes = [psutil.Process(pid) for pid in (os.getpid(), Mongod(settings.state).station.read()["pid"], *others)]

    def cpu() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    began, used = time.perf_counter(), cpu()
    rows = action()
    return {"rows": rows, "seconds": time.perf_counter() - began, "cpu": cpu() - used}


def simulated_events(stream: str, hours: int) -> Iterator[list[dict[str, Any]]]:
    world = World(Scenario())
    return (json.loads(b"[%b]" % b",".join(world.block(stream, hour).events)) for hour in range(hours))


def exports() -> tuple[Path, Path]:
    """A log of a million clicks, and the 1% that come after them."""
    paths = WORK / "logs" / "stream.csv", WORK / "logs" / "stream-next.csv"
    if not paths[1].exists():
        hours = round(1.05 * ROWS / Scenario().clicks_per_hour)
        clicks, sales = (pd.concat(map(pd.DataFrame, simulated_events(name, hours))) for name in ("redirects", "sales"))
        log = clicks.merge(sales[["click_id", "sale_time"]], how="left")
        log["sale"] = log["sale_time"].notna().astype(int)
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path, part in zip(paths, (log[:ROWS], log[ROWS : ROWS + ROWS // 100]), strict=True):
            with replacing(path) as partial:
                part.to_csv(partial, index=False)
    return paths


def measure_collecting() -> dict[str, Any]:
    results = {}
    with fresh_store() as (settings, uri), MongoClient(uri) as client:
        # Each offers more than can be stored. Pages waste nothing, while the newest events overlap or leave gaps.
        for name, protocol in (("collect, cursor pages", PAGED), ("collect, newest events", {})):
            with command("simulate", "--rate", 80_000) as simulator:
                dsp = protocol | {"url": json.loads(simulator.stdout.readline())["url"], "seconds": COLLECT_SECONDS}

                def sample(dsp: dict[str, Any] = dsp, name: str = name) -> int:
                    counts = collect(uri, load_settings(home=settings.home, dsp=dsp), name)
                    return counts.redirects + counts.sales

                results[name] = timed(sample, settings, simulator.pid)
        hours = simulated_events("redirects", 40)
        batches = [[{"_id": event.pop("click_id"), **event} for event in hour] for hour in hours]
        bare = client.peer.get_collection("events", write_concern=WriteConcern(w=1, j=True))

        def insert() -> int:
            return sum(len(bare.insert_many(batch, ordered=False).inserted_ids) for batch in batches)

        results["peer: a bare `insert_many` loop, events already in memory"] = timed(insert, settings)
    return results


def measure_storing() -> dict[str, Any]:
    log, more = exports()
    with fresh_store() as (settings, uri), MongoClient(uri) as client:

        def insert_with_pandas() -> int:
            parts = (part.rename(columns={"click_id": "_id"}) for part in pd.read_csv(log, chunksize=10_000))
            return sum(len(client.peer.events.insert_many(part.to_dict("records")).inserted_ids) for part in parts)

        def snapshot() -> int:
            return snapshot_from_store(uri, "log", settings).rows

        results = {
            "import": timed(lambda: import_logs(uri, settings, "log", [log]).redirects, settings),
            "peer: `read_csv` and `insert_many`": timed(insert_with_pandas, settings),
            "first snapshot": timed(snapshot, settings),
        }
        import_logs(uri, settings, "log", [more])
        results["next snapshot, 1% new"] = timed(snapshot, settings)
        results["peer: `DataFrame(find())`"] = timed(lambda: len(pd.DataFrame(client.peer.events.find())), settings)
    return results


def measure_soak() -> dict[str, Any]:
    with (
        fresh_store() as (settings, _),
        command("simulate", "--rate", SOAK_RATE, "--faults", "all", "--fault-every", 50) as simulator,
    ):
        url = json.loads(simulator.stdout.readline())["url"]
        environment = os.environ | {"CVRFLOW_HOME": str(settings.home)}
        with (
            command("collect", "--url", url, "--seconds", SOAK_SECONDS, env=environment) as collector,
            memory_of(collector.pid, every=2) as megabytes,
        ):
            counts = json.loads(collector.communicate()[0])
    minutes = SOAK_SECONDS // 60
    size = len(megabytes) // minutes
    return counts | {"megabytes": [median(megabytes[minute * size :][:size]) for minute in range(minutes)]}


def main() -> None:
    if sys.argv[1:] == ["soak"]:
        soak = measured("stream", "soak", measure_soak)
        title = (
            f"A collector's memory over {soak['redirects']:,} redirects and {soak['sales']:,} sales, "
            f"with {soak['retries']} retried faults"
        )
        minutes = [str(minute + 1) for minute in range(len(soak["megabytes"]))]
        print_table(title, ["minute", *minutes], [["median MB", *(round(size) for size in soak["megabytes"])]])
        return
    results = measured("stream", "collecting", measure_collecting) | measured("stream", "storing", measure_storing)
    print_table(
        "Events, with the simulated DSP and MongoDB on the same machine (CPU time includes both)",
        ["case", "rows", "seconds", "rows/s", "CPU seconds", "rows per CPU second"],
        [
            [name, f"{rows:,}", f"{wall:.1f}", f"{rows / wall:,.0f}", f"{cpu:.1f}", f"{rows / cpu:,.0f}"]
            for name, (rows, wall, cpu) in ((name, result.values()) for name, result in results.items())
        ],
    )


if __name__ == "__main__":
    main()
