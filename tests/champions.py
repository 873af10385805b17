"""Small champions on synthetic clicks, and a real scoring server, for the tests of the registry and of scoring."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

from msgspec import structs

from cvrflow.components.model.card import Figures, ModelCard, Verdict
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Recipe
from cvrflow.infra.settings import load_settings
from cvrflow.registry.champions import Registry
from cvrflow.registry.promotion import publish_model
from tests.servers import eventually
from tests.synthetic import click_log, rows_of

CLICK = {"traffic": "BEST", "country": "country-1", "campaign": "campaign-2", "browser": "browser-0", "bid": 1.1}
PASSED = Verdict(True, "beats chance")


@cache
def trained(seed=0, signal=1.0, traffic="traffic"):
    rows = rows_of(click_log(2000, seed=seed, signal=signal))
    rows = replace(rows, schema=structs.replace(rows.schema, traffic=traffic))
    return fit(Recipe.of("onehot", "none", "logistic"), rows, seed)


def card_of(model, dataset="clicks", traffic="BEST", verdict=PASSED, trained_until=1e9):
    return ModelCard(
        dataset=dataset,
        traffic=traffic,
        recipe=model.recipe,
        snapshot="0" * 16,
        seed=0,
        simulated=True,
        rows=2000,
        sales=200,
        rate=0.1,
        trained_from=0.0,
        trained_until=trained_until,
        figures=Figures(auc=0.75, auc_interval=(0.7, 0.8), calibration=1.0),
        verdict=verdict,
        importance={"country": 0.7, "bid": 0.3},
    )


def published(model, settings=None, **card):
    """Publish as a run would: against the sitting champion."""
    settings, card = settings or load_settings(), card_of(model, **card)
    sitting = Registry(settings).champion(card.dataset, card.traffic)
    return publish_model(settings, model, card, sitting and sitting.number)


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    def connection(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=120))

    def ask(self, path, body=None, headers=None, connection=None):
        """The status and the reply, parsed if it is JSON. With a body it is a POST."""
        with self.connection() as own:
            connection = connection or own
            sent = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request("GET" if body is None else "POST", path, sent, headers or {})
            reply = connection.getresponse()
            text = reply.read().decode()
        return reply.status, json.loads(text) if "json" in reply.headers["content-type"] else text


@contextmanager
def served(home, *arguments, env=None):
    log = Path(home).parent / f"serve-{time.monotonic_ns()}.log"
    command = [sys.executable, "-m", "cvrflow", "serve", "--port", "0", *arguments]
    with log.open("w") as output:
        process = subprocess.Popen(command, env=os.environ | {"CVRFLOW_HOME": str(home)} | (env or {}), stderr=output)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"at http://\S+:(\d+)\.", log.read_text())

    try:
        yield Server(process, int(eventually(address)[1]))
    finally:
        process.terminate()
        process.wait(60)
    assert "Traceback" not in log.read_text()


@contextmanager
def mlflow_process(*arguments, env=None):
    """`mlflow server` or `mlflow models serve`, and a function that kills it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", *arguments, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    variables = os.environ | path | (env or {})
    server = Server(subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, start_new_session=True), port)

    def answers():
        assert server.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def stop():
        if server.process.poll() is None:
            os.killpg(server.process.pid, 9)
            server.process.wait()

    try:
        eventually(answers, 400)
        yield server, stop
    finally:
        stop()
