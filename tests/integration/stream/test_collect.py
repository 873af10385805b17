import json
import socket
import ssl
import time

import pytest
import trustme
from pymongo.collection import Collection
from pymongo.errors import AutoReconnect

from cvrflow.components.errors import InputError, ServiceError
from cvrflow.infra.dsp import client
from cvrflow.infra.dsp.simulator import Simulator, running_clock
from cvrflow.infra.dsp.world import Scenario, World
from cvrflow.infra.mongo.snapshots import stored_dataset
from cvrflow.infra.settings import load_settings
from tests.dsp import START, Answer, in_turn, mock_dsp, redirect, redirects, sale, stamp

TOKEN = "s3cr3t-t0ken"


def levels_of(snapshot, name):
    rows = next(iter(snapshot.traffic.values()))
    return set(rows.levels[snapshot.schema.categories.index(name)].to_pylist())


def test_the_command_needs_no_config_and_counts_what_is_new(cli, mongo_server, mongo):
    with mock_dsp(redirects=[*redirects(0, 100), {"site": "x"}], sales=[sale(5), sale(7)]) as dsp:
        first, again = (cli("collect", "--url", dsp.url, "--seconds", 1, "--json") for _ in range(2))
    counts = [json.loads(result.stdout) for result in (first, again)]
    assert [(c["redirects"], c["sales"], c["filtered"], c["quarantined"]) for c in counts] == [(100, 2, 0, 1), (0,) * 4]
    assert counts[1]["duplicates"] >= 102
    assert counts[0]["seconds"] >= 1
    assert stored_dataset(mongo_server, load_settings()) == "dsp"
    assert [entry["kind"] for entry in mongo.cvrflow_dsp.event_log.find()] == ["start", "stop"] * 2


def test_overlapping_replies_are_stored_once_and_in_order(collect, mongo):
    with mock_dsp(redirects=in_turn(*(redirects(start, start + 40) for start in range(0, 200, 20)))) as dsp:
        counts = collect(dsp.url, requesters=1, redirects={"limit": 40})
    assert (counts.redirects, counts.gaps) == (220, 0)
    assert [event["_id"] for event in mongo.cvrflow_dsp.redirects.find()] == [f"c{n}" for n in range(220)]
    assert {request.query["limit"] for request in dsp.requests if request.path == "redirects"} == {"40"}


def test_k_requesters_ask_at_once_and_then_sleep(collect):
    asked = []

    def slowly(_):
        asked.append(1)
        deadline = time.monotonic() + 30
        while 1 < len(asked) < 4 and time.monotonic() < deadline:
            time.sleep(0.01)
        return [redirect(len(asked))] if time.monotonic() < deadline else Answer(status=400)

    with mock_dsp(redirects=slowly) as dsp:
        collect(dsp.url, requesters=4, redirects={"sleep": 3600}, timeout=60, until=lambda c: c.duplicates >= 2)
    assert len(asked) == 4


def test_sales_early_late_or_alone_are_positive_rows_but_only_in_covered_periods(collect, snapshot, mongo):
    clicks = [event for event in redirects(100, 200) if event["click_id"] != "c150"]
    sales = [sale(110, payout="9"), sale(120, delay=3 * 86_400), sale(150), sale(20, delay=100)]
    with mock_dsp(redirects=in_turn([], [], clicks), sales=sales) as dsp:
        counts = collect(dsp.url, until=lambda c: c.redirects)
    found = snapshot()
    rows = found.traffic["BEST"]
    assert (counts.sales, mongo.cvrflow_dsp.sales.count_documents({}), found.rows) == (4, 4, 100)
    assert (rows.time[rows.label] - START).tolist() == [110, 120, 150]
    assert (rows.sale_time - rows.time)[rows.label].tolist() == [1, 3 * 86_400, 1]
    assert found.schema.features == ("site",)
    assert any("1 sales are left out" in note for note in found.notes)
    assert not found.rates_known


def test_sales_are_observed_until_the_newest_click_even_without_a_new_sale(collect, snapshot):
    with mock_dsp(redirects=redirects(0, 100), sales=[sale(5)]) as dsp:
        collect(dsp.url)
    assert snapshot().observed_until == START + 99


def test_the_time_between_two_collections_is_a_gap(collect, snapshot, mongo):
    for start in (0, 1000):
        with mock_dsp(redirects=redirects(start, start + 50), sales=[sale(10), sale(500, delay=start)]) as dsp:
            collect(dsp.url)
    gap = mongo.cvrflow_dsp.event_log.find_one({"kind": "gap", "stream": "redirects"})
    assert (gap["start"] - START, gap["end"] - START) == (49, 1000)
    assert (snapshot().rows, snapshot().sales) == (100, 1)


@pytest.mark.parametrize(("tolerated", "sales"), [("0.2s", 0), ("1h", 1)])
def test_an_outage_that_loses_redirects_is_a_gap_and_mere_sampling_is_not(collect, snapshot, tolerated, sales):
    replies = in_turn(redirects(0, 50), Answer(status=503, headers={"Retry-After": "0.5"}), redirects(1000, 1050))
    with mock_dsp(redirects=replies, sales=[sale(500)]) as dsp:
        counts = collect(dsp.url, requesters=1, gap=tolerated, until=lambda c: c.redirects == 100)
    assert (counts.gaps, snapshot().sales) == (1 - sales, sales)


def test_filters_keep_and_drop_by_value(collect, snapshot):
    events = [redirect(n, traffic=["BEST", "TEST"][n % 2], campaign=n % 5) for n in range(100)]
    with mock_dsp(redirects=events, sales=[sale(0, campaign=0), sale(2, campaign=2.0)]) as dsp:
        counts = collect(dsp.url, keep={"traffic": ["BEST"]}, drop={"campaign": [2]})
    assert (counts.redirects, counts.sales, counts.filtered) == (40, 1, 61)
    assert levels_of(snapshot(), "campaign") == {"0", "1", "3", "4"}


def test_faults_are_retried_and_logged(collect, mongo):
    whole, asked = json.dumps(redirects(0, 100)).encode(), []
    cut = whole[: whole.index(b'{"click_id": "c40"')]
    faults = in_turn(
        Answer(status=500),
        Answer(cut),
        Answer(cut, headers={"Content-Length": len(whole)}),
        Answer(status=429, headers={"Retry-After": "1"}),
        Answer(b"<html>"),
        Answer(whole),
    )
    with mock_dsp(redirects=lambda request: asked.append(time.monotonic()) or faults(request)) as dsp:
        counts = collect(dsp.url, requesters=1, timeout=60, until=lambda c: c.redirects)
    assert (counts.redirects, counts.retries) == (100, 5)
    assert asked[4] - asked[3] >= 1
    reasons = [entry["reason"] for entry in mongo.cvrflow_dsp.event_log.find({"kind": "retry"})]
    assert [reason[:14] for reason in reasons[:4]] == ["HTTP 500", "the reply is c", "the connection", "HTTP 429"]


def test_mongodb_dropping_the_connection_after_40_of_100_leaves_exactly_100(collect, mongo, monkeypatch):
    insert_many, dropped = Collection.insert_many, []

    def breaking(self, documents, **options):
        if self.name == "redirects" and not dropped:
            dropped.append(insert_many(self, documents[:40], **options))
            raise AutoReconnect("connection closed")
        return insert_many(self, documents, **options)

    monkeypatch.setattr(Collection, "insert_many", breaking)
    with mock_dsp(redirects=redirects(0, 100)) as dsp:
        counts = collect(dsp.url)
    assert len(dropped[0].inserted_ids) == 40
    assert counts.redirects == mongo.cvrflow_dsp.redirects.count_documents({}) == 100
    assert mongo.cvrflow_dsp.event_log.count_documents({"kind": "retry", "source": "mongodb"}) == 1


def test_any_names_and_values_read_back_exactly(collect, snapshot, mongo):
    names = ["geo.city", "$price", "$ref", "$id", "a%2Eb", "nul\0", "_id", "time", "sale", "país"]
    big = [9007199254740992, 9007199254740993, 18446744073709551615]
    values = [42, 42.0, "42", "007", "NA", None, True, float("nan"), {"a": [1]}]
    events = [redirect(n, big=big[n % 3], mixed=values[n % 9], **dict.fromkeys(names, f"v{n % 2}")) for n in range(90)]
    events[0]["click_id"] = big[2]
    with mock_dsp(redirects=events, sales=[events[0] | {"click_id": str(big[2]), "sale_time": stamp(9)}]) as dsp:
        assert collect(dsp.url).quarantined == 0
    found = snapshot()
    assert (found.rows, found.sales) == (90, 1)
    assert set(found.schema.categories) == {*names, "big", "mixed", "site"}
    assert levels_of(found, "big") == set(map(str, big))
    assert levels_of(found, "mixed") == {"42", "007", "NA", "", "true", '{"a":[1]}'}
    assert mongo.cvrflow_dsp.redirects.find_one()["_id"] == "18446744073709551615"


def test_a_malformed_event_goes_to_quarantine_with_its_reason(collect, mongo):
    with mock_dsp(redirects=[redirect(1), redirect(2, click_time="soon"), 7, redirect(3, site="\ud800")]) as dsp:
        counts = collect(dsp.url)
    assert (counts.redirects, counts.quarantined) == (1, 3)
    entry = mongo.cvrflow_dsp.quarantine.find_one({"reason": {"$regex": "click_time"}})
    assert json.loads(entry["event"]) == redirect(2, click_time="soon")


def test_another_protocol_with_a_cursor_resumes_where_it_stopped(collect, snapshot):
    clicks = [{"meta": {"uid": n}, "ts": (START + n) * 1000, "mode": "live", "site": f"s{n % 3}"} for n in range(250)]
    available = [150]

    def page(request):
        start = int(request.query.get("after", 0))
        items = clicks[start : min(start + int(request.query["n"]), available[0])]
        return {"data": {"items": items}, "paging": {"next": start + len(items) if items else None}}

    protocol = {
        "redirects": {"path": "v2/clicks", "limit": 40, "parameters": {"account": 7}},
        "sales": {"path": "v2/orders", "events": "orders"},
        "limit_parameter": "n",
        "events": "data.items",
        "fields": {"click_id": "meta.uid", "click_time": "ts", "traffic": "mode", "sale_time": "paid"},
        "cursor": {"parameter": "after", "next": "paging.next"},
    }
    with mock_dsp(**{"v2/clicks": page, "v2/orders": {"orders": [clicks[3] | {"paid": stamp(9)}]}}) as dsp:
        first = collect(dsp.url, **protocol)
        available[0] = 250
        dsp.requests.clear()
        second = collect(dsp.url, **protocol)
        resumed = next(request.query for request in dsp.requests if request.path == "v2/clicks")
        again = collect(dsp.url, reset_cursor=True, **protocol)
    assert (first.redirects, second.redirects, again.redirects) == (150, 100, 0)
    assert resumed == {"after": "150", "n": "40", "account": "7"}
    assert again.duplicates >= 250
    found = snapshot()
    assert (list(found.traffic), found.rows, found.sales, found.schema.time) == (["live"], 250, 1, "ts")


def test_the_cursor_is_not_saved_before_its_events(collect, mongo, monkeypatch):
    def full_disk(self, *_, **__):
        raise ServiceError("no room")

    def page(request):
        return redirects(0, 10) if "cursor" not in request.query else []

    with mock_dsp(redirects=page) as dsp:
        with monkeypatch.context() as patch:
            patch.setattr("cvrflow.infra.mongo.store.EventStore.add", full_disk)
            with pytest.raises(ServiceError, match="no room"):
                collect(dsp.url, cursor={"field": "click_id"}, until=lambda _: False)
        assert mongo.cvrflow_dsp.cursors.count_documents({}) == 0
        assert collect(dsp.url, cursor={"field": "click_id"}).redirects == 10
    assert mongo.cvrflow_dsp.cursors.find_one()["cursor"] == "c9"


def test_a_cursor_that_is_never_found_is_pointed_out(collect, caplog, monkeypatch):
    monkeypatch.setattr("cvrflow.infra.progress.log.propagate", True)
    with mock_dsp(redirects=redirects(0, 10)) as dsp:
        collect(dsp.url, cursor={"next": "paging.next"}, redirects={"limit": 10})
    assert "names no cursor" in caplog.text


def test_two_collectors_store_each_event_once(collect, mongo, at_once):
    with mock_dsp(redirects=redirects(0, 3000)) as one, mock_dsp(redirects=redirects(1000, 4000)) as other:
        counts = at_once(lambda: collect(one.url), lambda: collect(other.url))
    assert sum(c.redirects for c in counts) == mongo.cvrflow_dsp.redirects.count_documents({}) == 4000


def test_a_401_stops_at_once_and_the_token_shows_nowhere(cli, mongo):
    with mock_dsp(redirects=in_turn(redirects(0, 10), Answer(TOKEN.encode(), 401))) as dsp:
        result = cli("collect", "--url", dsp.url, "--requesters", 1, "--debug", env={"CVRFLOW_DSP_TOKEN": TOKEN})
    assert result.returncode == 1
    assert "HTTP 401). Check the token in CVRFLOW_DSP_TOKEN" in result.stderr
    assert [r.headers["Authorization"] for r in dsp.requests if r.path == "redirects"] == [f"Bearer {TOKEN}"] * 2
    assert mongo.cvrflow_dsp.redirects.count_documents({}) == 10
    assert TOKEN not in result.stdout + result.stderr + str(list(mongo.cvrflow_dsp.event_log.find()))


def test_a_redirect_is_followed_only_on_the_same_server(collect, monkeypatch):
    monkeypatch.setenv("CVRFLOW_DSP_TOKEN", TOKEN)
    with mock_dsp(redirects=Answer(status=307, headers={"Location": "/moved"}), moved=redirects(0, 5)) as dsp:
        assert collect(dsp.url).redirects == 5
    with mock_dsp() as other, mock_dsp(redirects=Answer(status=302, headers={"Location": other.url})) as dsp:
        with pytest.raises(ServiceError, match="not followed"):
            collect(dsp.url)
        assert other.requests == []


def test_a_token_is_not_sent_unencrypted_beyond_this_machine(collect, monkeypatch):
    monkeypatch.setenv("CVRFLOW_DSP_TOKEN", TOKEN)
    monkeypatch.setattr(client, "_is_loopback", lambda _: False)
    with mock_dsp(redirects=redirects(0, 5)) as dsp:
        with pytest.raises(InputError, match="unencrypted"):
            collect(dsp.url)
        assert dsp.requests == []
        assert collect(dsp.url, token_over_http=True).redirects == 5


def test_https_is_verified_and_a_private_ca_can_be_named(collect, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with mock_dsp(tls, redirects=redirects(0, 5)) as dsp:
        with pytest.raises(ServiceError, match=r"certificate verify failed.*ca_file"):
            collect(dsp.url)
        assert collect(dsp.url, ca_file="ca.pem").redirects == 5


def test_a_dsp_that_never_answers_is_an_error(collect, mongo):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceError, match=r"gave no redirects.*cannot connect"):
            collect(f"http://127.0.0.1:{closed.getsockname()[1]}", seconds=0.3)
    assert "cvrflow_dsp" not in mongo.list_database_names()


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        ({"redirects": Answer(status=404)}, "HTTP 404"),
        ({"redirects": {"items": []}}, "keys 'items'.*`events`"),
        ({"sales": Answer(status=503)}, "gave no sales.*HTTP 503"),
        ({"redirects": redirects(0, 2000)}, "Lower the stream's `limit`"),
    ],
)
def test_a_dsp_that_cannot_be_read_says_why(collect, monkeypatch, routes, message):
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 100_000)
    with mock_dsp(**routes) as dsp, pytest.raises(ServiceError, match=message):
        collect(dsp.url, patience="1s", until=lambda _: False)


def test_simulated_and_real_events_never_mix(collect, snapshot, mongo_server):
    world = World(Scenario(clicks_per_hour=500))
    with Simulator(world, running_clock(world, 1e6, world.start + 7200)).serving() as simulator:
        counts = collect(simulator)
        assert "simulated redirects" in counts.summary()
        assert snapshot(stored_dataset(mongo_server, load_settings())).simulated
        with mock_dsp(redirects=redirects(0, 5)) as real:
            collect(real.url)
            for url, dataset in ((simulator, "dsp"), (real.url, counts.dataset), (real.url, "demo")):
                with pytest.raises(InputError, match="simulated"):
                    collect(url, dataset)
    assert stored_dataset(mongo_server, load_settings()) == "dsp"
    assert snapshot().rows == 5
