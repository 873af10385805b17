"""The loop on a team's own servers, given only as addresses. They are infra/compose.yaml's, as plain processes."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psycopg2
import pytest
import yaml
from pymongo import MongoClient

from cvrflow.infra.services.mongod import mongod_program
from cvrflow.infra.services.station import stop
from tests.integration.operating import Prefect, Project
from tests.servers import eventually, processes_in, run_cvrflow
from tests.synthetic import click_log

ROOT = Path(__file__).resolve().parents[2]
COMPOSE = yaml.safe_load((ROOT / "infra" / "compose.yaml").read_text())
SECRETS = {"PASSWORD": "2f6b0c1d9e8a7b6c5d4e", "STORE_PASSWORD": "9a8b7c6d5e4f3a2b1c0d"}
PORTS = {"prefect": 4200, "mlflow": 5000, "postgres": 5432, "mongo": 27017}


def postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not found[-1]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    return Path(found[-1]).parent


@contextmanager
def process(command, folder, variables=None, **options):
    with (folder / f"{Path(command[0]).name}.log").open("w") as log:
        environment = os.environ | (variables or {})
        options |= {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
        started = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, **options)
    try:
        yield started
    finally:
        stop(started.pid)


def wait_for(server, probe):
    def answers():
        assert server.poll() is None, f"{server.args} has ended"
        with suppress(httpx.HTTPError, psycopg2.OperationalError):
            return probe()

    eventually(answers)


def uncontained(service, ports, state):
    """A Compose service's command and variables, with this machine's addresses and folders."""

    def here(text):
        text = re.sub(r"\$\{(\w+):[?-]\}", lambda match: SECRETS.get(match[1], ""), text)
        text = re.sub(rf"\b({'|'.join(PORTS)}):(?=\d{{4,5}}\b)", "127.0.0.1:", text).replace("0.0.0.0", "127.0.0.1")
        text = re.sub(r"\b\d{4,5}\b", lambda match: str(ports.get(int(match[0]), match[0])), text)
        return re.sub(r"^/(state|project)", lambda _: str(state), text)

    program, *arguments = map(here, shlex.split(COMPOSE["services"][service]["command"]))
    variables = {name: here(value) for name, value in COMPOSE["services"][service]["environment"].items()}
    return [Path(sys.executable).with_name(program), *arguments], variables


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    programs, state = postgres_programs(), tmp_path_factory.mktemp("team")
    with ExitStack() as stack:
        reserved = {port: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for port in PORTS.values()}
        ports = {port: listener.getsockname()[1] for port, listener in reserved.items()}
    with ExitStack() as stack:
        command, variables = uncontained("prefect", ports, state)
        prefect = stack.enter_context(process(command, state, variables))
        (state / "mongo").mkdir()
        command = [mongod_program(), "--auth", "--nounixsocket", "--dbpath", "mongo", "--port", ports[27017]]
        stack.enter_context(process(command, state))

        # PostgreSQL refuses to run as root, and cannot then enter pytest's folders.
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (data / "secret").write_text(SECRETS["STORE_PASSWORD"])
        if user:
            shutil.chown(data, "nobody")
        create = [programs / "initdb", "-U", "mlflow", "--pwfile=secret", "--auth=scram-sha-256", "--no-sync", "db"]
        subprocess.run(create, cwd=data, check=True, capture_output=True, **user)
        command = [programs / "postgres", "-D", "db", "-F", "-h", "127.0.0.1", "-p", ports[5432], "-k", data]
        postgres = stack.enter_context(process(command, data, **user))
        database = f"postgresql://mlflow:{SECRETS['STORE_PASSWORD']}@127.0.0.1:{ports[5432]}"
        wait_for(postgres, lambda: psycopg2.connect(f"{database}/postgres").close() is None)
        connection = psycopg2.connect(f"{database}/postgres")
        connection.autocommit = True
        connection.cursor().execute("CREATE DATABASE mlflow")
        connection.close()

        (state / "auth.ini").write_text(COMPOSE["configs"]["mlflow-auth"]["content"])
        command, variables = uncontained("mlflow", ports, state)
        mlflow = stack.enter_context(process(command, state, variables))
        with MongoClient(f"127.0.0.1:{ports[27017]}", serverSelectionTimeoutMS=300_000) as mongo:
            mongo.admin.command("createUser", "cvrflow", pwd=SECRETS["STORE_PASSWORD"], roles=["root"])
        wait_for(prefect, lambda: httpx.get(f"http://127.0.0.1:{ports[4200]}/api/health").is_success)
        wait_for(mlflow, lambda: httpx.get(f"http://127.0.0.1:{ports[5000]}/health").is_success)

        folder = tmp_path_factory.mktemp("project")
        worker, variables = uncontained("worker", ports, folder)
        api = Prefect(f"http://127.0.0.1:{ports[4200]}", SECRETS["PASSWORD"])
        project = Project(folder, variables)
        project.configure(top='dataset = "ads"\npaths = ["exports"]')
        yield SimpleNamespace(project=project, api=api, worker=worker, database=f"{database}/mlflow")


def test_prefect_deploy_all_works_from_a_checkout(team):
    team.api.ask("POST", "/work_pools/", {"name": "cvrflow", "type": "process"})
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | team.project.variables, capture_output=True, text=True)
    deployments = team.api.deployments()
    for found in deployments.values():
        team.api.ask("DELETE", f"/deployments/{found['id']}")
    team.api.ask("DELETE", "/work_pools/cvrflow")

    assert done.returncode == 0, done.stdout + done.stderr
    scheduled = {name: bool(found["schedules"]) for name, found in deployments.items()}
    assert scheduled == dict.fromkeys(["collect", "refit", "monitor", "study"], True) | {
        "promote": False,
        "rollback": False,
    }


def test_the_loop_runs_on_the_teams_servers(team, tmp_path):
    project, api, log = team.project, team.api, click_log(12_000)  # synthetic
    exports = project.folder / "exports"
    exports.mkdir()
    log[:8000].to_csv(exports / "monday.csv", index=False)

    with process(team.worker, project.folder, project.environment) as worker:
        first = eventually(lambda: worker.poll() is not None or api.runs("cvrflow-collect"))
        assert worker.poll() is None, (project.folder / "cvrflow.log").read_text()
        assert 'in dataset "ads"' in api.completed(first[0]["id"])
        studied = project.json("run", "--stored")
        assert (studied["rows"], studied["traffic"]["ALL"]["version"]) == (8000, 1)

        log[8000:].to_csv(exports / "tuesday.csv", index=False)
        project.json("import")
        api.completed(api.start("refit"))
        assert api.completed(api.start("rollback")) == "ads.ALL: version 1 is the champion."
        assert api.completed(api.start("promote", version=2, force=True)) == "ads.ALL: version 2 is the champion."

        worker.send_signal(signal.SIGTERM)
        assert worker.wait(300) == 0
    eventually(lambda: not processes_in(project.home), 60)

    assert not [*project.home.glob("*/*.db"), *project.home.glob("mongo")]
    with psycopg2.connect(team.database) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT name, version FROM registered_model_aliases WHERE alias = 'champion'")
        assert cursor.fetchall() == [("ads.ALL", 2)]
    connection.close()
    said = (project.folder / "cvrflow.log").read_text() + (project.home / "services/worker/log.txt").read_text()
    said += json.dumps([api.ask("POST", f"/{kind}/filter", {}) for kind in ("flow_runs", "deployments", "logs")])
    assert not any(secret in said for secret in SECRETS.values())

    # Another machine, with an empty home, scores with the team's champion.
    scored = run_cvrflow("score", exports / "tuesday.csv", env=project.variables, cwd=tmp_path)
    assert scored.returncode == 0, scored.stderr
    assert {line.rpartition(",")[2] for line in scored.stdout.splitlines()} == {"model_version", "2"}


@pytest.mark.parametrize(
    ("name", "variable"),
    [("prefect", "PREFECT_API_AUTH_STRING"), ("mlflow", "MLFLOW_TRACKING_PASSWORD"), ("mongo", "CVRFLOW_MONGO_URI")],
)
def test_a_wrong_password_is_reported_without_being_shown(team, name, variable, monkeypatch):
    from cvrflow.api.services import status

    for key, value in team.project.variables.items():
        monkeypatch.setenv(key, re.sub("|".join(SECRETS.values()), "hunter2", value) if key == variable else value)
    services = status().services

    assert [key for key, service in services.items() if service.state == "unreachable"] == [name]
    assert re.search("401|[Aa]uthenticat", services[name].problem)
    assert "hunter2" not in repr(services)
