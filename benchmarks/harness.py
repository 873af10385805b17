"""What all benchmarks share: their logs, and results that are kept so that a run can resume."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from time import perf_counter
from typing import Any

import psutil

from cvrflow.infra.home import replacing, safe_name

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("CVRFLOW_TEST_DATA", ROOT.parent / "shared" / "data"))
WORK = ROOT / ".bench"


def synthetic_log(name: str, seed: int = 0, times: int = 1) -> Path:
    """One of the eight synthetic logs the size of paper 1's, such as best_30min."""
    path = WORK / "logs" / f"seed{seed}-times{times}" / f"{name}.csv"
    if not path.with_suffix(".truth.csv").exists():
        options = ["--seed", str(seed), "--times", str(times), "--only", name]
        subprocess.run([sys.executable, DATA.parent / "tools" / "paper_scale.py", path.parent, *options], check=True)
    return path


def measured(benchmark: str, case: str, measure: Callable[[], Any]) -> Any:
    """Measure a case, with its peer, once. Delete .bench/results/BENCHMARK to measure again."""
    path = WORK / "results" / benchmark / f"{safe_name(case)}.json"
    if not path.exists():
        result = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_text(json.dumps(result, indent=1, default=float))
    return json.loads(path.read_text())


@contextmanager
def memory_of(pid: int, every: float = 0.5) -> Iterator[list[float]]:
    """Samples of the megabytes held by a process and its descendants, shared pages counted once."""
    samples: list[float] = []
    done = Event()

    def sample() -> None:
        while not done.wait(every):
            try:
                parent = psutil.Process(pid)
                samples.append(sum(p.memory_full_info().pss for p in (parent, *parent.children(True))) / 1e6)
            except psutil.Error:
                continue

    watcher = Thread(target=sample)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def command(*arguments: object, keep: Path | None = None) -> dict[str, Any]:
    """A command in a fresh home: its wall time, its peak memory with workers and servers, and what it printed."""
    with TemporaryDirectory() as home:
        started = perf_counter()
        line = [sys.executable, "-m", "cvrflow", *map(str, arguments), "--json"]
        with (
            subprocess.Popen(line, env=os.environ | {"CVRFLOW_HOME": home}, stdout=subprocess.PIPE) as process,
            memory_of(process.pid, every=2) as samples,
        ):
            result = json.loads(process.communicate()[0])
        seconds = perf_counter() - started
        if keep:
            shutil.copytree(Path(result["report"]).parent, keep, dirs_exist_ok=True)
    return {"seconds": seconds, "megabytes": max(samples, default=0), "result": result}


def print_table(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Markdown, ready for docs/performance.md."""
    lines = [headers, ["---"] * len(headers), *rows]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n")
