"""Whatever goes wrong during a run, the champion stays whole and the next run works."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import cvrflow
from tests.synthetic import click_log

ROOT = Path(__file__).parents[2]
LOG = click_log(6000)
CONFIG = 'dataset = "clicks"\nworkers = 1\n[matrix]\nlearners = ["logistic"]\n'
# Runs the command, and makes the named function fail once it has been reached.
SABOTAGE = """
import errno, os, pkgutil, sys
from cvrflow.cli.main import main

owner, name, fault = sys.argv[1:4]

def fail(*arguments, **options):
    if fault == "kill":
        os.kill(os.getpid(), 9)
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

setattr(pkgutil.resolve_name(owner), name, fail)
main(sys.argv[4:])
"""
STAGES = [
    ("cvrflow.infra.store.snapshots", "_write_rows", "full"),
    ("cvrflow.infra.store.outcomes:OutcomeStore", "put", "full"),
    ("cvrflow.registry.tracking:StudyTracker", "log_cell", "kill"),
    ("cvrflow.registry.champions:Registry", "crown", "kill"),
]

pytestmark = pytest.mark.usefixtures("prefect_server")


def test_a_run_that_is_killed_or_fills_the_disk_at_any_stage_loses_nothing():
    Path("cvrflow.toml").write_text(CONFIG)
    LOG.to_csv("newer.csv", index=False)
    cvrflow.run(LOG[:4000])
    scores = cvrflow.load().score(LOG)
    for stage in STAGES:
        done = subprocess.run(
            [sys.executable, "-c", SABOTAGE, *stage, "run", "newer.csv"], capture_output=True, text=True
        )
        assert done.returncode == (-9 if stage[2] == "kill" else 1), done.stderr
        assert ("The disk is full" in done.stderr, "Traceback" in done.stderr) == (stage[2] == "full", False)
        assert (cvrflow.load().score(LOG) == scores).all()
    assert cvrflow.run("newer.csv")["traffic"]["ALL"]["promoted"]


def test_two_runs_at_once_take_turns_and_promote_once():
    Path("cvrflow.toml").write_text(CONFIG)
    LOG.to_csv("clicks.csv", index=False)
    command = [sys.executable, "-m", "cvrflow", "run", "clicks.csv", "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    results = [json.loads(run.communicate()[0]) for run in runs]
    outcomes = sorted((r["traffic"]["ALL"]["promoted"], r["traffic"]["ALL"]["version"], r["fits"] > 0) for r in results)
    assert outcomes == [(False, 1, False), (True, 1, True)]


def test_the_configuration_pages_examples_run(capsys):
    page = (ROOT / "docs/configuration.md").read_text()
    click_log(3000).to_csv("clicks.csv", index=False)
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert "beats chance" in capsys.readouterr().out
    Path("cvrflow.toml").write_text(page.split("```toml\n")[1].split("```")[0])
    record = json.loads(Path(cvrflow.study(workers=1)["report"]).with_name("record.json").read_text())["traffic"]["ALL"]
    assert record["rate"] == pytest.approx(0.01)
    assert sum(cell["stage"] == 1 for cell in record["cells"]) == 2 * 3 * 2
