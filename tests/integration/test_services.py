"""Local servers under real faults: shared, killed, moved, and never left behind."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import httpx
import psutil
import pytest
from pymongo import MongoClient

from cvrflow.components.errors import ServiceError
from cvrflow.infra.home import Home
from cvrflow.infra.services import mongod
from cvrflow.infra.services.mlflow_store import artifact_root, tracking_uri
from cvrflow.infra.services.mongod import Mongod
from cvrflow.infra.services.prefect_server import PrefectServer
from cvrflow.infra.services.session import mongo_uri, running, starting
from cvrflow.infra.settings import load_settings
from tests.servers import eventually, prefect_rows, processes_in

PREAMBLE = """
import os, sys
from cvrflow.infra.settings import load_settings
from cvrflow.infra.services.prefect_server import PrefectServer
from cvrflow.infra.services.session import running
settings = load_settings()
"""
HOLD_MONGO = """
with running(settings, "mongo"):
    print("ready", flush=True)
    input()
"""


@pytest.fixture
def command():
    """Starts a Python program that uses the servers as a command does."""
    started = []

    def start(body, env=None):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        program = [sys.executable, "-c", PREAMBLE + textwrap.dedent(body)]
        started.append(subprocess.Popen(program, text=True, env=env, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def ready(process):
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def mongod_pid(home):
    return Mongod(Home(home)).station.read()["pid"]


def test_two_commands_share_a_server_and_the_last_one_out_stops_it(command, home):
    first, second = command(HOLD_MONGO), command(HOLD_MONGO)
    ready(first), ready(second)
    assert [process.name() for process in processes_in(home)].count("mongod") == 1
    pid = mongod_pid(home)

    first.communicate("\n")
    assert psutil.pid_exists(pid)
    second.communicate("\n")

    assert (first.returncode, second.returncode) == (0, 0)
    assert not psutil.pid_exists(pid)
    eventually(lambda: not processes_in(home))


def test_a_killed_command_leaves_no_process_and_its_runs_show_as_crashed(command, home, tmp_path):
    killed = command("""
        with running(settings, "prefect"):
            from prefect import flow, get_client, task
            from prefect.runtime import task_run

            @task
            def wait():
                with get_client(sync_client=True) as client:
                    while not client.request("POST", "/task_runs/count", json={}).json():
                        pass
                print("ready", flush=True)
                input()

            flow(lambda: wait(), name="killed")()
    """)
    ready(killed).kill()
    eventually(lambda: not processes_in(home))
    assert prefect_rows(home, "SELECT state_type FROM flow_run") == [("RUNNING",)]

    # The next command also shows that a failing flow is silent, fully recorded, and leaves the caller as it was.
    user = tmp_path / "user"
    user.mkdir()
    env = {name: value for name, value in os.environ.items() if name != "PREFECT_HOME"} | {"HOME": str(user)}
    following = command(
        """
        import logging
        import cvrflow.flows
        from prefect import flow, task
        from prefect.settings import get_current_settings

        @task
        def divide(by):
            return 1 / by

        before = dict(os.environ)
        with running(settings, "prefect"), running(settings, "prefect"):
            try:
                flow(lambda: [divide(by) for by in range(150, -1, -1)], name="failing")()
            except ZeroDivisionError:
                print("failed")
        assert dict(os.environ) == before
        assert get_current_settings().api.url is None
        assert not logging.getLogger().handlers
        """,
        env,
    )
    assert following.communicate() == ("failed\n", "")
    assert prefect_rows(home, "SELECT state_type FROM flow_run ORDER BY created") == [("CRASHED",), ("FAILED",)]
    tasks = dict(prefect_rows(home, "SELECT state_type, count(*) FROM task_run GROUP BY 1"))
    assert tasks == {"CRASHED": 1, "COMPLETED": 150, "FAILED": 1}
    assert list(user.iterdir()) == []
    eventually(lambda: not processes_in(home))


def test_one_process_uses_two_homes_in_turn(tmp_path):
    """The first start of one of them is cut short, as when a command finds its file missing."""
    from prefect import flow, task

    homes = [tmp_path / "one", tmp_path / "two"]
    with starting(load_settings(home=homes[0]), "prefect"):
        eventually(lambda: (homes[0] / "prefect" / "prefect.db").exists())
    for path in homes:
        with running(load_settings(home=path), "prefect"):
            assert httpx.post(os.environ["PREFECT_API_URL"] + "/flows/count").status_code == 401
            flow(lambda: task(lambda: 1, name="step")(), name=path.name)()
    for path in homes:
        assert prefect_rows(path, "SELECT name FROM flow") == [(path.name,)]
        assert prefect_rows(path, "SELECT state_type FROM task_run") == [("COMPLETED",)]


def test_a_flow_outlives_a_killed_prefect_server(home):
    from prefect import flow

    server = PrefectServer(Home(home))
    with running(load_settings(), "prefect"):
        flow(lambda: os.kill(server.station.read()["pid"], signal.SIGKILL), name="survivor")()
        assert server.restarts == 1
    assert prefect_rows(home, "SELECT state_type FROM flow_run") == [("COMPLETED",)]


def test_mongod_is_restarted_with_its_data_in_a_long_path_with_spaces(tmp_path, caplog):
    settings = load_settings(home=tmp_path / ("a long, long name " * 8) / "état")
    with running(settings, "mongo"), MongoClient(mongo_uri(settings), journal=True) as client:
        client.ads.clicks.insert_one({"_id": 7})
        pid = mongod_pid(settings.home)
        assert psutil.Process(pid).net_connections("inet") == []
        scratch = Path(Mongod(settings.state).station.read()["scratch"])
        assert scratch.stat().st_mode & 0o077 == 0

        os.kill(pid, signal.SIGKILL)
        eventually(lambda: mongod_pid(settings.home) != pid and Mongod(settings.state).answers())

        assert list(client.ads.clicks.find()) == [{"_id": 7}]
    assert not scratch.exists()


def test_a_failure_after_a_server_died_names_the_server(home):
    settings = load_settings()

    def lose_the_server():
        with running(settings, "mongo"):
            pid = mongod_pid(home)
            os.kill(pid, signal.SIGKILL)
            eventually(lambda: mongod_pid(home) != pid)
            raise ConnectionResetError

    with pytest.raises(ServiceError, match=r"MongoDB stopped while the command ran.*run the command again"):
        lose_the_server()


def test_a_server_whose_keeper_was_killed_is_stopped_and_replaced(command, home):
    holder = ready(command(HOLD_MONGO))
    orphan = psutil.Process(mongod_pid(home))
    orphan.parent().kill()
    holder.kill()
    eventually(lambda: not Mongod(Home(home)).station.is_kept())

    with running(load_settings(), "mongo"):
        assert mongod_pid(home) != orphan.pid
    eventually(lambda: not processes_in(home))


def test_a_server_stops_when_its_home_is_moved(command, home):
    ready(command(HOLD_MONGO))
    moved = home.rename(home.with_name("moved"))
    eventually(lambda: not processes_in(moved))


def test_a_server_that_cannot_start_says_why(tmp_path, monkeypatch):
    broken = tmp_path / "mongod"
    broken.write_text("#!/bin/sh\necho this CPU has no AVX\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr(mongod, "mongod_program", lambda: str(broken))

    with pytest.raises(ServiceError, match=r"MongoDB did not start.*no AVX"), running(load_settings(), "mongo"):
        pass


@pytest.mark.parametrize(
    ("name", "variable", "address"),
    [
        ("prefect", "PREFECT_API_URL", "http://ann:hunter2@127.0.0.1:{}/api"),
        ("mlflow", "MLFLOW_TRACKING_URI", "http://ann:hunter2@127.0.0.1:{}"),
        ("mlflow", "MLFLOW_TRACKING_URI", "postgresql+psycopg2://ann:hunter2@127.0.0.1:{}/runs"),
        ("mongo", "CVRFLOW_MONGO_URI", "mongodb://ann:hunter2@127.0.0.1:{}/?serverSelectionTimeoutMS=200"),
        ("mongo", "CVRFLOW_MONGO_URI", "mongodb://ann:hunter2/@x@127.0.0.1:{}"),
    ],
)
def test_an_unreachable_team_server_is_named_without_its_password(name, variable, address, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        monkeypatch.setenv(variable, address.format(port))
        with pytest.raises(ServiceError) as raised, running(load_settings(), name):
            pass
    assert f"127.0.0.1:{port}" in str(raised.value)
    assert variable in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_four_commands_create_one_mlflow_store_and_a_moved_home_keeps_its_files(command, home, tmp_path):
    from mlflow import MlflowClient

    writers = [
        command("""
            from cvrflow.infra.services.mlflow_store import artifact_root, tracking_uri
            uri = tracking_uri(settings)
            from mlflow import MlflowClient
            client, name = MlflowClient(uri, uri), str(os.getpid())
            run = client.create_run(client.create_experiment(name, f"{artifact_root(settings)}/{name}")).info
            client.log_dict(run.run_id, {"writer": name}, "model/note.json")
            client.create_registered_model(name)
            client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id)
        """)
        for _ in range(4)
    ]
    for writer in writers:
        _, errors = writer.communicate()
        assert writer.returncode == 0, errors

    settings = load_settings(home=home.rename(tmp_path / "a new place"))
    uri = tracking_uri(settings)
    client = MlflowClient(uri, uri)
    versions = client.search_model_versions()
    assert sorted(version.name for version in versions) == sorted(str(writer.pid) for writer in writers)
    for version in versions:
        assert client.get_model_version_download_uri(version.name, version.version).startswith(artifact_root(settings))
        note = client.download_artifacts(version.run_id, "model/note.json", str(tmp_path))
        assert json.loads(Path(note).read_text()) == {"writer": version.name}
    assert not home.exists()
