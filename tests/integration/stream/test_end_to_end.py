import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from pymongo import MongoClient

from cvrflow.infra.dsp.demo import sample_demo
from cvrflow.infra.dsp.replay import Replay
from cvrflow.infra.dsp.simulator import PASSING_FAULTS, Simulator, running_clock
from cvrflow.infra.dsp.world import Scenario
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.home import Home
from cvrflow.infra.mongo.snapshots import snapshot_from_store
from cvrflow.infra.services.mongod import Mongod
from cvrflow.infra.settings import load_settings
from tests.dsp import mock_dsp, redirects, sale
from tests.servers import serving
from tests.synthetic import click_log

PAGED = """
[dsp]
events = "events"
timeout = 1
cursor = { next = "next" }
redirects = { path = "pages/redirects", limit = 2500 }
sales = { path = "pages/sales", limit = 50, sleep = 0.5 }
"""


@contextmanager
def command(*arguments, **options):
    line = [sys.executable, "-m", "cvrflow", *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.05)


def test_talkingdata_survives_every_fault_and_both_kills(real_logs, home):
    path, settings = real_logs / "talkingdata" / "clicks.csv.gz", load_settings()
    Path("cvrflow.toml").write_text(PAGED)
    replay = Replay(path, settings, Scenario())
    simulator = Simulator(replay, running_clock(replay, 1e6), ["all"], fault_every=4)
    with serving(Mongod(Home(home))) as mongod, simulator.serving() as url, MongoClient(mongod.address) as client:
        stored = client.cvrflow_dsp
        with command("collect", "--url", url) as collector:
            wait_until(lambda: stored.redirects.estimated_document_count() > 20_000, collector)
        assert stored.redirects.count_documents({}) < 60_000
        with command("collect", "--url", url, "--json", stderr=subprocess.PIPE) as collector:
            wait_until(lambda: stored.redirects.estimated_document_count() > 60_000, collector)
            server = psutil.Process(mongod.station.read()["pid"])
            keeper = server.parent()
            keeper.suspend()  # or it might restart the server before the collector has missed it
            try:
                server.kill()
                assert any("MongoDB does not answer" in line for line in collector.stderr)
            finally:
                keeper.resume()
            wait_until(lambda: mongod.restarts and mongod.answers(), collector)
            wait_until(lambda: stored.redirects.count_documents({}) >= 100_000, collector)
            wait_until(lambda: stored.sales.count_documents({}) >= 227, collector)
            collector.terminate()
            counts = json.loads(collector.communicate()[0])
        assert collector.returncode == 0
        assert stored.event_log.count_documents({"kind": "retry", "source": "mongodb"}) >= 1
        assert stored.quarantine.count_documents({"stream": "redirects"}) == 3
        found = snapshot_from_store(mongod.address, "dsp", settings)
    assert set(simulator.injected) == set(PASSING_FAULTS)
    assert 40_000 < counts["redirects"] < 80_000
    assert (found.rows, found.sales) == (100_000, 227)
    rows, expected = found.traffic["ALL"], snapshot_from_files([path], settings).traffic["ALL"]
    for name in ("codes", "label", "weight", "time", "sale_time"):
        np.testing.assert_array_equal(getattr(rows, name), getattr(expected, name))


def test_the_simulate_command_replays_a_file_until_it_is_stopped(collect, snapshot):
    log = click_log(500, delay=5, traffic=("BEST", "TEST"))
    log.to_csv("clicks.csv", index=False)
    with command("simulate", "clicks.csv", "--rate", "5000", "--faults", "error,cutoff", "--json") as simulator:
        url = json.loads(simulator.stdout.readline())["url"]
        counts = collect(url, until=lambda c: c.redirects == 500 and c.sales == log["sale"].sum() and c.retries)
        simulator.terminate()
        assert simulator.wait() == 0
    found = snapshot(counts.dataset)
    assert (found.simulated, found.rows, found.schema.numbers) == (True, 500, ("bid",))


def test_the_demo_is_seeded_and_continues_its_timeline(mongo_server, mongo, snapshot):
    settings = load_settings()
    for hours in (1, 2):
        sample_demo(mongo_server, settings, hours)
    in_two_steps = snapshot("demo")
    mongo.drop_database("cvrflow_demo")
    sample_demo(mongo_server, settings, 3)
    assert snapshot("demo").digest == in_two_steps.digest
    assert in_two_steps.simulated
    assert in_two_steps.rates_known


def test_the_flows_fill_their_datasets_and_keep_the_token_out_of_prefect(prefect_server, mongo_server, snapshot):
    from prefect import get_client
    from prefect.blocks.system import Secret

    from cvrflow.flows.collect import collect_events, import_files, sample_simulator

    Secret(value="t0ken-in-a-block").save("dsp-token", overwrite=True)
    with mock_dsp(redirects=redirects(0, 50), sales=[sale(3)]) as dsp:
        settings = load_settings(dsp={"url": dsp.url, "seconds": 1, "token_secret": "dsp-token"})
        state = collect_events(settings, "live", return_state=True)
    assert {request.headers["Authorization"] for request in dsp.requests} == {"Bearer t0ken-in-a-block"}
    with get_client(sync_client=True) as client:
        assert "t0ken" not in client.read_flow_run(state.state_details.flow_run_id).model_dump_json()
    assert snapshot("live").rows == 50

    click_log(200).to_csv("clicks.csv", index=False)
    assert import_files(settings, "files", [Path("clicks.csv")]).redirects == 200

    assert 150_000 < sample_simulator(settings).redirects < 200_000
    test = snapshot("demo").traffic["TEST"]
    assert test[int(0.7 * len(test)) :].sales > 150
