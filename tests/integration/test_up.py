"""One `up`, with its UIs in a real browser and its deployments on a real worker. The traffic is simulated."""

import re
import socket
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import httpx
import pytest
from playwright.sync_api import Error, expect

from tests.dsp import mock_dsp, redirects, sale
from tests.integration.operating import Prefect, Project
from tests.servers import eventually, new_page, prefect_rows, processes_in

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("an operator's project"))
    with socket.create_server(("127.0.0.1", 0)) as occupied:
        taken = occupied.getsockname()[1]
        project.configure(services=f"prefect_port = {taken}\nmlflow_port = 0")
        try:
            status = project.json("up", "--simulator")
            password = Path(status["password_file"]).read_text().strip()
            addresses = {name: status["services"][name]["address"] for name in ("prefect", "mlflow")}
            api = Prefect(addresses["prefect"], password)
            yield SimpleNamespace(project=project, status=status, password=password, api=api, taken=taken, **addresses)
        finally:
            stopped = project.json("down")
    assert {service["state"] for service in stopped["services"].values()} == {"down"}
    eventually(lambda: not processes_in(project.home), 60)


def signed_in(page, up, path):
    page.goto(up.prefect + path)
    page.get_by_role("textbox").fill(f"cvrflow:{up.password}")
    page.get_by_role("button", name="Login").click()


@pytest.fixture(scope="module")
def studied(up, chromium):
    """`up` collects at once. Then someone starts a study from the form in the UI."""
    collected = up.api.completed(up.api.runs("cvrflow-collect")[0]["id"])
    with new_page(chromium) as page:
        signed_in(page, up, "/deployments")
        page.get_by_role("link", name="study", exact=True).click()
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_role("menuitem", name="Custom run").click()
        expect(page.get_by_text("The dataset to study.")).to_be_visible()
        expect(page.get_by_role("switch", name="promote")).to_be_checked()  # the form has its defaults
        page.get_by_role("button", name="Submit").click()
        expect(page.get_by_text("scheduled to start")).to_be_visible()
    (run,) = up.api.runs("cvrflow-study")
    return SimpleNamespace(collected=collected, verdicts=up.api.completed(run["id"]))


def champions(up):
    with closing(sqlite3.connect(up.project.home / "mlflow" / "mlflow.db")) as store:
        return dict(store.execute("SELECT name, version FROM registered_model_aliases WHERE alias = 'champion'"))


def test_up_takes_a_free_port_and_status_tells_the_same(up):
    assert {service["state"] for service in up.status["services"].values()} == {"up"}
    assert up.prefect != f"http://127.0.0.1:{up.taken}"
    assert up.project.json("status") == up.status


def test_the_password_is_private(up):
    assert Path(up.status["password_file"]).stat().st_mode & 0o077 == 0
    assert up.project.home.stat().st_mode & 0o077 == 0
    told = [str(up.status), *(str(process.cmdline()) for process in processes_in(up.project.home))]
    told += [log.read_text() for log in up.project.home.glob("services/*/log.txt")]
    assert len(told) > 10
    assert not any(up.password in text for text in told)


def test_both_uis_refuse_a_visitor_without_the_password(up, browser):
    browser.goto(f"{up.prefect}/deployments")
    expect(browser.get_by_role("button", name="Login")).to_be_visible()
    expect(browser.get_by_text("cvrflow-study")).to_have_count(0)
    with pytest.raises(Error, match="ERR_INVALID_AUTH_CREDENTIALS"):
        browser.goto(up.mlflow)

    for auth in (None, ("cvrflow", "a wrong password")):
        assert httpx.post(f"{up.prefect}/api/deployments/filter", auth=auth, timeout=60).status_code == 401
        for route in ("api/2.0/mlflow/registered-models/search", "ajax-api/3.0/mlflow/assistant/config"):
            assert httpx.get(f"{up.mlflow}/{route}", auth=auth, timeout=60).status_code == 401


def test_events_land_a_study_starts_and_champions_appear(up, studied):
    assert re.match(r'Stored [\d,]{7} new simulated redirects and [\d,]{5} sales in dataset "demo"', studied.collected)
    assert set(champions(up)) == {"demo.BEST", "demo.TEST"}, studied.verdicts


def test_the_prefect_ui_shows_the_run_with_its_named_tasks(up, studied, browser):
    signed_in(browser, up, f"/runs/flow-run/{up.api.runs('run')[0]['id']}")
    browser.get_by_role("tab", name="Task Runs").click()
    for task in ("validate", "publish", "report"):
        expect(browser.get_by_role("link", name=re.compile(f"^{task}")).first).to_be_visible()
    browser.get_by_role("tab", name="Logs").click()
    expect(browser.get_by_text("Validation passed.")).to_be_visible()

    browser.goto(f"{up.prefect}/runs/flow-run/{up.api.runs('study')[0]['id']}")
    browser.get_by_role("tab", name="Task Runs").click()
    expect(browser.get_by_role("link", name=re.compile(r"^stage \d: (BEST|TEST): .*logistic")).first).to_be_visible()


def test_the_mlflow_ui_shows_the_cells_and_the_champion(up, studied, chromium):
    with new_page(chromium, http_credentials={"username": "cvrflow", "password": up.password}) as page:
        page.goto(f"{up.mlflow}/#/experiments/1/runs")
        page.get_by_role("gridcell", name="quick study").get_by_role("button").click()
        expect(page.get_by_role("link", name=re.compile(r"^stage 2: BEST: top10")).first).to_be_visible()

        page.goto(f"{up.mlflow}/#/models")
        expect(page.locator("[role=row]", has_text="demo.BEST")).to_contain_text(re.compile(r"@\schampion"))


def test_deployments_have_described_parameters_and_only_the_configured_schedule(up):
    deployments = up.api.deployments()

    assert set(deployments) == {"collect", "monitor", "promote", "refit", "rollback", "study"}
    assert [name for name, found in deployments.items() if found["schedules"]] == ["collect"]
    assert deployments["collect"]["schedules"][0]["schedule"]["cron"] == "0 0 29 2 *"
    for found in deployments.values():
        fields = found["parameter_openapi_schema"]["properties"].values()
        assert fields
        assert all(field["description"] and ("type" in field or "anyOf" in field) for field in fields)


def test_missed_runs_are_made_up_once_and_never_overlap(up, studied):
    def missed(count):
        """Runs that fell due while no worker took any."""
        up.api.ask("PATCH", "/work_pools/cvrflow", {"is_paused": True})
        due = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
        runs = [up.api.start("monitor", {"type": "SCHEDULED", "state_details": {"scheduled_time": due}}) for _ in count]
        with closing(sqlite3.connect(up.project.home / "prefect" / "prefect.db", 60)) as database, database:
            database.executemany("UPDATE flow_run SET auto_scheduled = 1 WHERE id = ?", [(run,) for run in runs])
        up.api.ask("PATCH", "/work_pools/cvrflow", {"is_paused": False})
        return sorted((state["type"], state["message"]) for state in map(up.api.ending, runs))

    *cancelled, made_up = missed(range(4))
    assert [kind for kind, _ in cancelled] == ["CANCELLED"] * 3
    assert made_up == ("COMPLETED", "BEST: no drift. TEST: no drift.")
    assert missed(range(1)) == [("CANCELLED", "Another run has done this one's work since it was due.")]


def test_drift_starts_a_study_of_its_dataset(up, studied):
    event = {
        "id": str(uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": "cvrflow.drift.detected",
        "resource": {"prefect.resource.id": "cvrflow.model.2024.BEST"},
        "payload": {"dataset": "2024"},
    }
    up.api.ask("POST", "/events", [event])

    (run,) = eventually(lambda: up.api.runs("cvrflow-study")[1:])
    assert run["parameters"]["dataset"] == "2024"
    assert '"2024"' in up.api.ending(run["id"])["message"]  # it has no events, and the run says so


def test_the_worker_collects_from_the_dsp_that_the_config_has_come_to_name(up, studied):
    config = up.project.folder / "cvrflow.toml"
    before = config.read_text()
    with mock_dsp(redirects=redirects(0, 50), sales=[sale(7)]) as dsp:
        config.write_text(f'{before}\n[dsp]\nurl = "{dsp.url}"\n')
        try:
            message = up.api.completed(up.api.start("collect", seconds=1))
        finally:
            config.write_text(before)
    assert message.startswith("Stored 50 new redirects and 1 sale")
    assert 'dataset "dsp"' in message


def test_down_cuts_a_run_short_and_leaves_its_deployment_free(up):
    """Last, since it stops what the others share."""
    up.api.start("collect")
    eventually(lambda: any(run["state_type"] == "RUNNING" for run in up.api.runs("sample-simulator")))

    up.project.json("down")

    unfinished = "SELECT name FROM flow_run WHERE state_type IN ('RUNNING', 'PENDING')"
    assert prefect_rows(up.project.home, unfinished) == []
    assert prefect_rows(up.project.home, "SELECT max(active_slots) FROM concurrency_limit_v2") == [(0,)]
