"""A project folder that is worked as an operator would: through commands and Prefect's API."""

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tests.servers import eventually, run_cvrflow

# One cheap recipe, and no schedule whose tick could fall into a test.
CONFIG = """
preset = "quick"
workers = 1
{top}
[matrix]
encoders = ["top10"]
balancers = ["none"]
learners = ["logistic"]

[services]
collect = "0 0 29 2 *"
refit = "off"
monitor = "off"
study = "off"
{services}
"""
ENDED = {"COMPLETED", "FAILED", "CRASHED", "CANCELLED"}


@dataclass
class Project:
    folder: Path
    variables: dict = field(default_factory=dict)

    @property
    def home(self):
        return self.folder / ".cvrflow"

    @property
    def environment(self):
        """Empty values hide the developer's own servers."""
        hidden = {name: "" for name in os.environ if name.startswith("CVRFLOW_")}
        hidden |= {name: "" for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL") if name in os.environ}
        return hidden | self.variables

    def configure(self, top="", services=""):
        (self.folder / "cvrflow.toml").write_text(CONFIG.format(top=top, services=services))

    def json(self, *arguments):
        done = run_cvrflow(*arguments, "--json", env=self.environment, cwd=self.folder)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


class Prefect:
    def __init__(self, address, password):
        self.client = httpx.Client(base_url=f"{address}/api", auth=("cvrflow", password), timeout=120, trust_env=False)

    def ask(self, method, route, body=None):
        while (reply := self.client.request(method, route, json=body)).status_code == 503:
            time.sleep(0.2)  # its SQLite file is busy; Prefect's own client also tries again
        return reply.json() if reply.raise_for_status().content else None

    def deployments(self):
        return {found["name"]: found for found in self.ask("POST", "/deployments/filter", {})}

    def start(self, name, state=None, **parameters):
        body = {"parameters": parameters, "state": state or {"type": "SCHEDULED"}}
        return self.ask("POST", f"/deployments/{self.deployments()[name]['id']}/create_flow_run", body)["id"]

    def runs(self, flow):
        """Those that no schedule made, oldest first."""
        found = self.ask("POST", "/flow_runs/filter", {"flows": {"name": {"any_": [flow]}}})
        return sorted((run for run in found if not run["auto_scheduled"]), key=lambda run: run["created"])

    def ending(self, run):
        eventually(lambda: self.ask("GET", f"/flow_runs/{run}")["state_type"] in ENDED)
        return self.ask("GET", f"/flow_runs/{run}")["state"]

    def completed(self, run):
        """The run's closing message."""
        state = self.ending(run)
        assert state["type"] == "COMPLETED", state["message"]
        return state["message"]
