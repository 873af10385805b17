"""`cvrflow validate` and the flows' task, on files and on a real MongoDB and Prefect server."""

import json
from pathlib import Path

import pytest
from prefect import flow
from prefect.artifacts import Artifact
from prefect.client.orchestration import get_client
from prefect.utilities.annotations import quote

from cvrflow.api import events, validation
from cvrflow.components.errors import ValidationError
from cvrflow.flows.validate import FAILED_EVENT, validate
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.settings import load_settings
from tests.servers import eventually
from tests.synthetic import click_log

LOG = click_log(4000).assign(click_id=range(4000))
DEAD = LOG.assign(sale=LOG["sale"].where(LOG.index < 3000, 0))


def test_the_command_fails_accepts_and_starts_no_server(cli, home):
    DEAD.to_csv("clicks.csv", index=False)

    failed = cli("validate", "clicks.csv", "--json")
    accepted = cli("validate", "clicks.csv", "--accept")
    unreadable = cli("validate", "gone.csv")

    result = json.loads(failed.stdout)
    assert (failed.returncode, accepted.returncode, unreadable.returncode) == (1, 0, 2)
    assert (result["success"], result["rows"], result["sales"]) == (False, 4000, DEAD["sale"].sum())
    assert "expect_column_values_to_be_between" in result["failures"][0]
    assert "hold 0 sales" in failed.stderr
    assert "Accepted and recorded" in accepted.stdout
    assert "Traceback" not in failed.stderr + unreadable.stderr
    assert {path.name for path in home.iterdir()} == {"datasets", "locks"}


def test_stored_events_share_the_baseline_of_their_files(mongo_server, prefect_server):
    DEAD[:3000].to_csv("first.csv", index=False)
    DEAD.to_csv("second.csv", index=False)
    assert validation.validate("first.csv", dataset="shop").success

    events.import_files([Path("first.csv")], dataset="shop")
    healthy = validation.validate()
    events.import_files([Path("second.csv")], dataset="shop")
    dead = validation.validate()

    assert (healthy.success, healthy.dataset, healthy.rows, healthy.warnings) == (True, "shop", 3000, ())
    assert (dead.success, dead.rows) == (False, 4000)
    assert "feed of sales" in dead.verdict


def test_a_failure_stops_the_flow_and_reaches_prefect(prefect_server):
    settings, trained = load_settings(), []

    @flow
    def study(log):
        result = validate(quote(snapshot_from_files(logs[log], settings)), "My shop", quote(settings))
        trained.append((log, result.success))

    def failures():
        with get_client(sync_client=True) as client:
            wanted = {"event": {"name": [FAILED_EVENT]}, "resource": {"id_prefix": ["cvrflow.dataset.My-shop"]}}
            return client.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]

    logs = {"good": LOG, "dead": DEAD.assign(traffic="![x](y)")}
    study("good")
    with pytest.raises(ValidationError, match="feed of sales"):
        study("dead")

    assert trained == [("good", True)]
    [event] = eventually(failures, seconds=60)
    assert event["payload"]["dataset"] == "My shop"
    key = "validation-" + event["resource"]["prefect.resource.id"].rpartition(".")[2].lower()
    markdown = Artifact.get(key).data
    assert "**failed**" in markdown
    assert r"\!\[x\]\(y\)" in markdown
