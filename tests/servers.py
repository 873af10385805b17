"""Fixtures for real servers and a real browser."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from cvrflow.infra.home import Home
from cvrflow.infra.services.environment import user_cache
from cvrflow.infra.services.mongod import Mongod
from cvrflow.infra.services.prefect_client import pointed
from cvrflow.infra.services.prefect_server import PrefectServer
from cvrflow.infra.services.session import sharing


def pytest_configure():
    """Keep the test modules that import Prefect themselves from creating ~/.prefect."""
    os.environ["PREFECT_HOME"] = str(user_cache())


def eventually(condition, seconds=180):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def processes_in(home):
    """The home's servers and their keepers, which all work in its folders."""
    found = psutil.process_iter(["cwd"])
    return [process for process in found if Path(process.info["cwd"] or "/").is_relative_to(home)]


def prefect_rows(home, query):
    """What the home's Prefect server has stored, whether or not it is up."""
    with closing(sqlite3.connect(home / "prefect" / "prefect.db", timeout=60)) as database:
        return database.execute(query).fetchall()


@contextmanager
def serving(server):
    with sharing([server]):
        server.wait_ready()
        yield server


@pytest.fixture(scope="session")
def shared_prefect(tmp_path_factory):
    with serving(PrefectServer(Home(tmp_path_factory.mktemp("prefect")))) as server:
        yield server


@pytest.fixture(scope="session")
def shared_mongo(tmp_path_factory):
    with serving(Mongod(Home(tmp_path_factory.mktemp("mongo")))) as server:
        yield server


@pytest.fixture
def prefect_server(shared_prefect, home):
    """Flows in this test, and the commands that it runs, use one real Prefect server. Gives its API's address."""
    with pointed(shared_prefect.home):
        yield os.environ["PREFECT_API_URL"]


@pytest.fixture
def mongo_server(shared_mongo, home, monkeypatch):
    """The test and its commands use one real MongoDB, emptied afterwards. Gives its URI."""
    from pymongo import MongoClient

    monkeypatch.setenv("CVRFLOW_MONGO_URI", shared_mongo.address)
    yield shared_mongo.address
    with MongoClient(shared_mongo.address) as client:
        for name in set(client.list_database_names()) - {"admin", "config", "local"}:
            client.drop_database(name)


@pytest.fixture(scope="module")
def chromium():
    """The Chromium on PATH, or else Playwright's own. Not for the session, since Playwright holds an event loop."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield launched
        launched.close()


@contextmanager
def new_page(chromium, **options):
    with chromium.new_context(viewport={"width": 1400, "height": 1000}, **options) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@pytest.fixture
def browser(chromium):
    """A Playwright page."""
    with new_page(chromium) as page:
        yield page


def run_cvrflow(*arguments, env=None, **options):
    """`env` adds to the environment; other options go to `subprocess.run`."""
    command = [sys.executable, "-m", "cvrflow", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | (env or {}), **{"capture_output": True, "text": True} | options)


@pytest.fixture(scope="session")
def cli():
    """Runs `python -m cvrflow ARGS`, and returns the CompletedProcess."""
    return run_cvrflow
