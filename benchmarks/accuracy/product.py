"""cvrflow's side: the champion that `run` hands a user who gives no options, and one fit of `blend`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import pandas as pd

import cvrflow
from benchmarks.accuracy.logs import Log
from benchmarks.accuracy.peers import Result
from benchmarks.harness import ROOT


def champion(log: Log) -> Result:
    """In a process and a home of its own. Its CPU seconds include the workers and the servers."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        log.earlier.to_csv(folder / "earlier.csv", index=False)
        log.later[[name for name in log.later if name != log.target]].to_csv(folder / "later.csv", index=False)
        own = ("CVRFLOW_", "MLFLOW_TRACKING_URI", "PREFECT_API_URL")
        env = {key: value for key, value in os.environ.items() if not key.startswith(own)}
        env |= {"CVRFLOW_HOME": str(folder / "home"), "PYTHONPATH": str(ROOT)}
        before = os.times()
        subprocess.run([sys.executable, "-m", __name__], cwd=folder, env=env, check=True)
        after = os.times()
        spent = after.children_user + after.children_system - before.children_user - before.children_system
        return {**json.loads((folder / "result.json").read_text()), "cpu_seconds": spent}


def single_fit(log: Log) -> Result:
    """From text to a calibrated model, on one thread, with the libraries already loaded."""
    features, label = log.earlier[log.features], log.labels(log.earlier)
    model = cvrflow.ConversionClassifier("onehot", "none", "blend")
    model.fit(features[:5000], label[:5000])
    started = process_time()
    model.fit(features, label)
    seconds = process_time() - started
    return {"scores": model.predict_proba(log.later[log.features])[:, 1].tolist(), "cpu_seconds": seconds}


def _run_and_score() -> None:
    started = perf_counter()
    traffic = cvrflow.run("earlier.csv")["traffic"]
    seconds = perf_counter() - started
    promoted = [found for found in traffic.values() if found["promoted"]]
    later = pd.read_csv("later.csv", dtype=str, keep_default_na=False)
    result = {
        "scores": cvrflow.load().score(later).tolist() if promoted else None,
        "wall_seconds": seconds,
        "recipes": [
            " / ".join(found[part] for part in ("encoder", "balancer", "learner", "length")) for found in promoted
        ],
        "reasons": [found["reason"] for found in traffic.values() if not found["promoted"]],
    }
    Path("result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    _run_and_score()
