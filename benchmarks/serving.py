"""Scoring one row, a request and a large file, each beside its peer, on the synthetic log best_30min."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import cycle, islice
from threading import Event
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cvrflow
from benchmarks.harness import WORK, measured, memory_of, print_table, synthetic_log
from cvrflow.api import champions
from cvrflow.api.scoring import Champions
from cvrflow.components.data.rows import Rows
from cvrflow.components.learners.catalogue import LEARNERS, SHORTCUTS
from cvrflow.components.learners.deep.variants import VARIANTS
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.model import Model
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.scoring.routing import Route, Router
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.services.mlflow_store import tracking_uri
from cvrflow.infra.settings import load_settings
from tests.champions import Server, mlflow_process, published, served
from tests.servers import eventually

FOLDER = WORK / "serving"
HOME = FOLDER / "home"
DEFAULT_CHAMPION = "blend"
CANDIDATE_COLUMNS = ("campaign", "vertical", "account", "manager")
FILE_ROWS = 2_000_000
PEER_SCRIPT = """
import pickle, sys, pandas
frame = pandas.read_csv(sys.argv[1])
frame["probability"] = pickle.load(open(sys.argv[2], "rb")).predict_proba(frame)[:, 1]
frame.to_csv(sys.argv[3], index=False)
"""


@cache
def log() -> pd.DataFrame:
    return pd.read_csv(synthetic_log("best_30min"), nrows=100_000)


@cache
def rows() -> Rows:
    return snapshot_from_files(log()[:50_000], load_settings()).traffic["BEST"]


@cache
def clicks() -> list[dict[str, Any]]:
    """Later than the training rows, so some levels are new."""
    return log()[-2000:][["traffic", *rows().schema.features]].to_dict("records")


@cache
def model(learner: str, seed: int = 0) -> Model:
    # These train slowly, and their size hardly depends on the number of rows.
    length = 10_000 if learner in (*VARIANTS, *SHORTCUTS) else 50_000
    return fit(Recipe.of("onehot", "none", learner), rows()[seed:length], seed)


@cache
def pipeline() -> Any:
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), list(rows().schema.features)))
    return make_pipeline(encoder, LogisticRegression()).fit(log()[:50_000], log()["sale"][:50_000])


@cache
def registered(learner: str) -> str:
    """A dataset, named after the learner, with that champion."""
    publication = published(model(learner), dataset=learner)
    assert publication.promoted, publication.reason
    return learner


def timed(call: Callable[[Any], object], inputs: Sequence[Any], seconds: float) -> dict[str, float]:
    for item in inputs[:20]:
        call(item)
    times, end = [], perf_counter() + seconds
    for item in cycle(inputs):
        started = perf_counter()
        call(item)
        times.append(perf_counter() - started)
        if started > end and len(times) >= 100:
            break
    return {"p50": np.median(times), "p99": np.quantile(times, 0.99), "rate": len(times) / sum(times)}


def single_row(learner: str) -> dict[str, Any]:
    scorer = Champions(learner, Router("traffic", {"BEST": Route(learner, 1, ModelScorer(model(learner)))}))
    peer = pipeline()
    return {
        "own": timed(scorer.score_one, clicks(), 1),
        "peer": timed(lambda click: peer.predict_proba(pd.DataFrame([click])), clicks(), 0.5),
    }


@contextmanager
def client(server: Server, path: str) -> Iterator[Callable[[bytes], bytes]]:
    """One keep-alive connection on a bare socket, since http.client would take longer than the server."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ".encode()
    with socket.create_connection(("127.0.0.1", server.port)) as connection, connection.makefile("rb") as replies:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def post(body: bytes) -> bytes:
            connection.sendall(b"%s%d\r\n\r\n%s" % (head, len(body), body))
            status, length = replies.readline(), 0
            while (line := replies.readline()).strip():
                length = int(line[15:]) if line.lower().startswith(b"content-length:") else length
            reply = replies.read(length)
            if b" 200 " not in status:
                raise ConnectionError(status, reply)
            return reply

        yield post


def requests_to(server: Server, path: str, bodies: Sequence[object]) -> dict[str, float]:
    with client(server, path) as post:
        return timed(post, [json.dumps(body).encode() for body in bodies], 4)


def http(learner: str) -> dict[str, Any]:
    candidates = [{name: click[name] for name in CANDIDATE_COLUMNS} | {"payout": 1.5} for click in clicks()[:1000]]
    with served(HOME, "--dataset", registered(learner)) as server:
        score = requests_to(server, "/score", clicks())
        rank = requests_to(server, "/rank", [{"context": own, "candidates": candidates} for own in clicks()[:20]])
    # MLflow logs a warning for every request with a column outside the signature, so it is sent none.
    features = rows().schema.features
    singles = [{"dataframe_records": [{name: click[name] for name in features}]} for click in clicks()]
    merged = ([[(own | other)[name] for name in features] for other in candidates] for own in clicks()[:20])
    batches = [{"dataframe_split": {"columns": features, "data": data}} for data in merged]
    command = "models", "serve", "-m", f"models:/{learner}.BEST@champion", "--env-manager", "local"
    store = {"MLFLOW_TRACKING_URI": tracking_uri(load_settings())}
    started = perf_counter()
    with mlflow_process(*command, env=store) as (peer, _):
        start = perf_counter() - started
        return {
            "score": {"own": score, "peer": requests_to(peer, "/invocations", singles)},
            "rank": {"own": rank, "peer": requests_to(peer, "/invocations", batches)},
            "peer_start": start,
        }


def large_file() -> dict[str, Any]:
    """Whole commands, start-up included, from CSV to CSV."""
    source, output, saved = FOLDER / "large.csv", FOLDER / "scored.csv", FOLDER / "pipeline.pickle"
    saved.write_bytes(pickle.dumps(pipeline()))
    header, *lines = synthetic_log("best_30min").read_bytes().splitlines(keepends=True)

    def run(count: int, *command: Any) -> dict[str, float]:
        with source.open("wb") as file:
            file.writelines([header, *islice(cycle(lines), count)])
        started = perf_counter()
        with subprocess.Popen([sys.executable, *command]) as process, memory_of(process.pid, 0.2) as megabytes:
            assert process.wait() == 0
            return {"rows": count, "rate": count / (perf_counter() - started), "megabytes": max(megabytes)}

    own = "-m", "cvrflow", "score", source, "-o", output, "--dataset", registered("logistic")
    return {
        "cvrflow score": [run(count, *own) for count in (FILE_ROWS, 4 * FILE_ROWS)],
        "pandas and scikit-learn": [run(FILE_ROWS, "-c", PEER_SCRIPT, source, saved, output)],
    }


def changes_under_load() -> dict[str, Any]:
    batch, stop, scores = clicks()[:5], Event(), {}
    for seed in (0, 5000):
        version = published(model("logistic", seed), dataset="changes").version
        scores[version] = [(cvrflow.load("changes").score_one(click), version) for click in batch]

    def load() -> list[int]:
        sent = failed = mixed = 0
        with client(server, "/score") as post:
            while not stop.is_set():
                sent += 1
                try:
                    reply = json.loads(post(json.dumps(batch).encode()))
                except ConnectionError:
                    failed += 1
                    continue
                found = [(own["probability"], own["version"]) for own in reply]
                mixed += not np.allclose(found, scores[reply[0]["version"]], rtol=0, atol=1e-12)
        return [sent, failed, mixed]

    delays = []
    with served(HOME, "--dataset", "changes") as server, ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(load) for _ in range(2)]
        try:
            for change in range(20):
                wanted = (
                    champions.promote(2, dataset="changes") if change % 2 else champions.rollback(dataset="changes")
                )
                started = perf_counter()
                eventually(lambda wanted=wanted: server.ask("/score", batch[0])[1]["version"] == wanted.version)
                delays.append(perf_counter() - started)
        finally:
            stop.set()
        return {"counts": np.sum([own.result() for own in clients], axis=0).tolist(), "delay": max(delays)}


def latency_row(name: str, case: dict[str, Any], limit: float | None) -> list[str]:
    own, peer = case["own"], case["peer"]
    times = [f"{side[figure] * 1e3:.3f}" for side in (own, peer) for figure in ("p50", "p99")]
    target = f"{limit * 1e3:g}: {'met' if own['p99'] <= limit else 'MISSED'}" if limit else "none"
    return [name, *times, f"{own['rate']:,.0f}", f"{own['rate'] / peer['rate']:.1f}x", target]


def row_limit(learner: str) -> float | None:
    """River's learners are not built in, and are held only to the gate's limit."""
    return 1e-4 if learner == "logistic" else 1e-2 if learner in (*VARIANTS, *SHORTCUTS) else 1e-3


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):
        os.environ.pop(name, None)
    os.environ["CVRFLOW_HOME"] = str(HOME)
    headers = ["p50 ms", "p99 ms", "peer p50 ms", "peer p99 ms", "calls/s", "times the peer's", "p99 target ms"]

    singles = {name: measured("serving", f"row-{name}", lambda name=name: single_row(name)) for name in LEARNERS}
    print_table(
        "score_one, beside a scikit-learn pipeline (one-hot, logistic regression) on a one-row DataFrame",
        ["learner", *headers],
        [latency_row(name, case, row_limit(name)) for name, case in singles.items()],
    )
    web = {
        name: measured("serving", f"http-{name}", lambda name=name: http(name))
        for name in ("logistic", DEFAULT_CHAMPION)
    }
    routes = {"score": ("/score", 0.002), "rank": ("/rank, 1,000 candidates", 0.010)}
    print_table(
        "One keep-alive client, beside `mlflow models serve` with the same model and rows",
        ["request", *headers],
        [
            latency_row(f"{path}, {name}", web[name][key], limit)
            for key, (path, limit) in routes.items()
            for name in web
        ],
    )
    print_table(
        "A large CSV file, logistic, start-up included",
        ["command", "rows", "rows/s", "peak MB"],
        [
            [name, *(f"{figure:,.0f}" for figure in run.values())]
            for name, runs in measured("serving", "file", large_file).items()
            for run in runs
        ],
    )
    changes = measured("serving", "changes", changes_under_load)
    print_table(
        "20 promotions and rollbacks under two clients' load",
        ["requests", "failed", "not from one whole version", "longest delay s", "a restart of `mlflow models serve` s"],
        [
            [
                *(f"{count:,}" for count in changes["counts"]),
                f"{changes['delay']:.2f}",
                f"{web['logistic']['peer_start']:.1f}",
            ]
        ],
    )
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
