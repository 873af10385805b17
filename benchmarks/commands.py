"""Every command as a person runs it, start-up included, on a small and a large log."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.harness import DATA, command, measured, print_table, synthetic_log

_SEED = 7  # of logs that nothing was tuned on


def session(log: Path) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        scored = Path(folder) / "scored.csv"
        steps = {
            "--help": ["--help"],
            "init": ["init", log],
            "validate": ["validate", log],
            "backtest": ["backtest", log, "--train-rows", 5000, "--test-rows", 1000, "--windows", 5],
            "run": ["run", log],
            "run, unchanged input": ["run", log],
            "score": ["score", log, "-o", scored],
            "models": ["models"],
            "monitor": ["monitor", log],
            "report": ["report"],
            "import": ["import", log],
            "status": ["status"],
            "prune": ["prune"],
        }
        seconds = {}
        for name, arguments in steps.items():
            started = perf_counter()
            subprocess.run(
                [sys.executable, "-m", "cvrflow", *map(str, arguments)],
                cwd=folder,
                env=os.environ | {"CVRFLOW_HOME": f"{folder}/home"},
                capture_output=True,
                check=True,
            )
            seconds[name] = perf_counter() - started
    return seconds


def whole_run(*paths: Path) -> dict:
    done = command("run", *paths)
    return {"rows": done["result"]["rows"], "seconds": done["seconds"], "megabytes": done["megabytes"]}


def main() -> None:
    logs = {
        "Avazu, 10,000 rows": DATA / "avazu/impressions.csv.gz",
        "best_1day, 347,000 rows": synthetic_log("best_1day", _SEED),
    }
    times = {name: measured("commands", name, lambda log=log: session(log)) for name, log in logs.items()}
    rows = [[f"`{step}`", *(f"{own[step]:.2f}" for own in times.values())] for step in next(iter(times.values()))]
    print_table("Seconds by command", ["command", *logs], rows)

    runs = {
        "the simulated demo": whole_run,
        "TalkingData": lambda: whole_run(DATA / "talkingdata/clicks.csv.gz"),
        "best_30min × 41 (synthetic)": lambda: whole_run(synthetic_log("best_30min", _SEED, times=41)),
    }
    results = {name: measured("commands", name, measure) for name, measure in runs.items()}
    rows = [
        [name, f"{own['rows']:,}", f"{own['seconds']:.0f} s", f"{own['megabytes']:,.0f} MB"]
        for name, own in results.items()
    ]
    print_table("`cvrflow run` in a fresh home", ["log", "rows", "time", "peak memory with workers and servers"], rows)


if __name__ == "__main__":
    main()
