"""Studies survive dead workers and a dead command, and give one result on any workers."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

import cvrflow
from tests.synthetic import click_log

pytestmark = pytest.mark.usefixtures("prefect_server")
ROOT = str(Path(__file__).parents[2])


@pytest.fixture(autouse=True)
def log(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ROOT)
    click_log(4000).to_csv("clicks.csv", index=False)


def fragile(**params):
    return {"name": "tests.fragile.Fragile", "params": {"tally": str(Path("tally").absolute()), **params}}


def tally():
    return Path("tally").read_text().split() if Path("tally").exists() else []


def cells(result):
    record = json.loads(Path(result["report"]).with_name("record.json").read_text())
    return [(c["stage"], c["recipe"], c["aucs"], c["failure"]) for c in record["traffic"]["ALL"]["cells"]]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_result_does_not_depend_on_workers_or_tasks():
    matrix = {"encoders": ["top5", "idf"], "balancers": ["both", "smote"], "learners": ["xgboost", "ozaboost"]}
    one = cvrflow.study("clicks.csv", dataset="one", matrix=matrix, workers=1, windows_per_task=5)
    two = cvrflow.study("clicks.csv", dataset="two", matrix=matrix, workers=2, windows_per_task=1)
    assert cells(one) == cells(two)
    assert one["traffic"] == two["traffic"]
    assert one["fits"] == two["fits"] > 0


def test_a_dead_worker_costs_a_retry():
    result = cvrflow.study("clicks.csv", matrix={"learners": [fragile(die="once")]}, workers=1)
    assert Path("tally.died").exists()
    assert all(failure is None and None not in aucs for _, _, aucs, failure in cells(result))


def test_a_recipe_that_always_kills_its_worker_fails_alone():
    result = cvrflow.study("clicks.csv", matrix={"learners": ["logistic", fragile(die="always")]}, workers=1)
    failures = {recipe["learner"]["name"]: failure for _, recipe, _, failure in cells(result)}
    assert failures["logistic"] is None
    assert "worker died" in failures["tests.fragile.Fragile"]
    assert result["traffic"]["ALL"]["learner"] == "logistic"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_study_resumes_and_repeats_no_finished_work(stop, home):
    learner = fragile(pause=0.3)
    Path("cvrflow.toml").write_text(
        f'workers = 1\n[[matrix.learners]]\nname = "{learner["name"]}"\n'
        f'params = {{tally = "{learner["params"]["tally"]}", pause = 0.3}}'
    )
    with subprocess.Popen(
        [sys.executable, "-m", "cvrflow", "study", "clicks.csv"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as command:
        wait_until(lambda: len(tally()) >= 4)
        family = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(stop)
        assert "Traceback" not in command.communicate(timeout=120)[1]
    assert command.returncode != 0
    wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))

    with closing(sqlite3.connect(next(home.rglob("outcomes.db")))) as store:
        [(finished,)] = store.execute("SELECT count(*) FROM outcomes")
    assert finished >= 3
    assert cvrflow.study("clicks.csv")["fits"] == 5 + 2 * 5 - finished  # the baseline joins stage two
    client = MlflowClient(f"sqlite:///{home}/mlflow/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("cvrflow/clicks").experiment_id])
    parents = sorted(run.info.status for run in runs if "mlflow.parentRunId" not in run.data.tags)
    assert parents in (["FAILED", "FINISHED"], ["FINISHED", "KILLED"])
    assert not list((home / "scratch").iterdir())


@contextmanager
def dask(*arguments, folder):
    folder.mkdir()
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_result(tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    from distributed import Client

    matrix = {"balancers": ["under"], "learners": ["xgboost", fragile(pause=0.2)]}
    found = str(tmp_path / "scheduler.json")
    worker = (
        "worker",
        "--scheduler-file",
        found,
        "--nthreads",
        "1",
        "--no-nanny",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    with (
        dask(
            "scheduler",
            "--port",
            "0",
            "--scheduler-file",
            found,
            "--dashboard-address",
            "127.0.0.1:0",
            folder=tmp_path / "s",
        ),
        dask(*worker, folder=tmp_path / "w1") as first,
        dask(*worker, folder=tmp_path / "w2") as second,
        Client(scheduler_file=found, set_as_default=False, timeout=120) as client,
        ThreadPoolExecutor() as threads,
    ):
        client.wait_for_workers(2, timeout=120)

        def kill_one_midway():
            wait_until(lambda: len(set(tally())) == 2)
            os.kill(first.pid, signal.SIGKILL)

        killed = threads.submit(kill_one_midway)
        remote = cvrflow.study(
            "clicks.csv", dataset="remote", matrix=matrix, race=False, scheduler=client.scheduler.address
        )
        killed.result()
        assert set(tally()) == {str(first.pid), str(second.pid)}
        assert tally()[-1] == str(second.pid)
    assert cells(remote) == cells(cvrflow.study("clicks.csv", dataset="local", matrix=matrix, race=False))
