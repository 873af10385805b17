"""Pruning after real runs on synthetic logs."""

import sqlite3
from contextlib import closing

import numpy as np

import cvrflow
from cvrflow.api import services
from cvrflow.infra.services.session import starting
from cvrflow.infra.settings import load_settings
from cvrflow.registry.entries import model_name
from tests.servers import prefect_rows
from tests.synthetic import click_log

OPTIONS = {
    "dataset": "ads / EU",
    "preset": "quick",
    "workers": 1,
    "matrix": {"encoders": ["top10"], "balancers": ["none"], "learners": ["logistic"]},
}


def stock(home):
    with closing(sqlite3.connect(home / "mlflow" / "mlflow.db")) as store:
        runs = {run for (run,) in store.execute("SELECT run_uuid FROM runs")}
    return {
        "snapshots": set(home.glob("datasets/*/snapshots/*/")),
        "reports": set(home.glob("datasets/*/reports/*")),
        "mlflow_runs": runs,
        "mlflow_files": {path for path in (home / "mlflow" / "artifacts").rglob("*") if path.is_file()},
    }


def test_prune_frees_an_old_study_and_keeps_the_champions_and_the_newest(home, tmp_path, monkeypatch):
    import mlflow

    log, stocks = click_log(8000), []
    with starting(load_settings(), "prefect"):  # one start serves every call
        for command, rows in [(cvrflow.run, 6000), (cvrflow.study, 7000), (cvrflow.study, 8000)]:
            command(log[:rows], **OPTIONS)
            stocks.append(stock(home))
        champion, old, full = stocks
        scores = cvrflow.load().score(log[:50])

        assert not any(services.prune().removed.values())
        planned = services.prune(older_than="0.1s", dry_run=True)
        assert stock(home) == full
        pruned = services.prune(older_than="0.1s")

    assert pruned.removed == planned.removed
    assert pruned.bytes >= planned.bytes > 0
    left = stock(home)
    for kind in ("snapshots", "mlflow_runs", "mlflow_files"):
        assert old[kind] - champion[kind]
        assert left[kind] == full[kind] - (old[kind] - champion[kind]), kind
    assert left["reports"] == full["reports"] - old["reports"]
    assert (pruned.removed["caches"], pruned.removed["prefect_runs"]) == (1, 6)
    assert prefect_rows(home, "SELECT id FROM flow_run") == []

    # MLflow's own copy of the champion is whole, even after the home has moved.
    monkeypatch.setenv("CVRFLOW_HOME", str(home.rename(tmp_path / "moved home")))
    np.testing.assert_array_equal(cvrflow.load().score(log[:50]), scores)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/moved home/mlflow/mlflow.db")
    model = mlflow.pyfunc.load_model(f"models:/{model_name(OPTIONS['dataset'], 'ALL')}@champion")
    np.testing.assert_allclose(np.ravel(model.predict(log[:50])), scores, atol=1e-6)
