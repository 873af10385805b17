import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from cvrflow.api import champions
from cvrflow.cli.main import main
from cvrflow.components.errors import InputError
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.server import running
from cvrflow.server.messages import MAX_BODY_BYTES, MAX_COLUMNS, MAX_NESTING, MAX_ROWS
from tests.champions import CLICK, served, trained
from tests.servers import eventually

TOKEN = "a-token-for-this-test"


def expected(version, click=CLICK):
    probability = pytest.approx(ModelScorer(trained(version)).records([click])[0], abs=1e-12)
    return {"probability": probability, "model": "clicks.BEST", "version": version}


def nested(levels):
    return json.dumps(CLICK)[:-1] + ', "extra": ' + "[" * levels + "]" * levels + "}"


def samples(text, name):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {tuple(sorted(sample.labels.values())): sample.value for sample in found if sample.name == name}


@pytest.fixture(scope="module")
def server(original_home):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        with served(original_home) as server:
            yield server


def test_score_takes_one_click_or_a_list_of_any_traffic_types(server):
    assert server.ask("/score", CLICK) == (200, expected(2))
    new = CLICK | {"country": "never seen", "bid": None}
    base_rate = {"probability": 0.02, "model": "clicks.TEST", "version": 0}
    assert server.ask("/score", [CLICK, {"traffic": "TEST"}, new]) == (200, [expected(2), base_rate, expected(2, new)])
    assert server.ask("/score", []) == (200, [])
    assert server.ask("/score", nested(MAX_NESTING - 1)) == (200, expected(2))


def test_rank_orders_by_probability_times_payout(server):
    candidates = [{"campaign": f"campaign-{n}", "payout": n % 5} for n in range(40)] + [{"bid": 3}]
    status, reply = server.ask("/rank", {"context": CLICK, "candidates": candidates})
    scores = [own["probability"] for own in server.ask("/score", [CLICK | own for own in candidates])[1]]
    values = [score * own.get("payout", 1) for score, own in zip(scores, candidates, strict=True)]
    order = sorted(range(41), key=lambda index: -values[index])
    assert (status, reply["model"], reply["version"]) == (200, "clicks.BEST", 2)
    assert reply["ranking"] == [{"index": n, "probability": scores[n], "value": values[n]} for n in order]
    top = server.ask("/rank", {"context": CLICK, "candidates": candidates, "top": 3})[1]
    assert top["ranking"] == reply["ranking"][:3]
    assert server.ask("/rank", {"context": CLICK, "candidates": []})[1]["ranking"] == []


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_records": [CLICK]},
        {"dataframe_split": {"columns": list(CLICK), "data": [list(CLICK.values())], "index": [0]}},
        {"instances": [CLICK]},
        {"inputs": {name: [value] for name, value in CLICK.items()}},
        {"inputs": CLICK | {"extra": float("nan")}},
    ],
)
def test_invocations_speaks_mlflows_formats(server, body):
    assert server.ask("/invocations", body) == (200, {"predictions": [expected(2)["probability"]]})


FAULTS = {
    "bad JSON": ("/score", '{"a": ', 400, "not valid JSON"),
    "no body": ("/score", "", 400, "not valid JSON"),
    "not UTF-8": ("/score", b'{"a": "\xff"}', 400, "not valid JSON"),
    "not an object": ("/score", "7", 422, "wrong shape"),
    "missing column": ("/score", {"traffic": "BEST", "country": "a", "bid": 1, "browser": "b"}, 422, '"campaign"'),
    "no traffic": ("/score", {}, 422, '"traffic" is missing'),
    "unknown traffic": ("/score", [CLICK, CLICK | {"traffic": "NEW"}], 422, 'index 1, the traffic type "NEW"'),
    "bad number": ("/score", [{"traffic": "TEST"}, CLICK | {"bid": "low"}], 422, 'index 1, in column "bid", "low"'),
    "large body": ("/score", b" " * (MAX_BODY_BYTES + 1), 413, "8 MiB"),
    "many rows": ("/score", [{}] * (MAX_ROWS + 1), 413, "10,000"),
    "many columns": ("/score", dict.fromkeys(map(str, range(MAX_COLUMNS + 1))), 413, "2,000"),
    "nested": ("/score", nested(MAX_NESTING + 1), 422, "nested"),
    "very nested": ("/score", nested(100_000), 422, "nested"),
    "very nested invocation": ("/invocations", nested(100_000), 422, "nested"),
    "many candidates": ("/rank", {"context": CLICK, "candidates": [{}] * (MAX_ROWS + 1)}, 413, "10,000"),
    "no candidates": ("/rank", {"context": CLICK}, 422, "candidates"),
    "bad payout": ("/rank", {"context": CLICK, "candidates": [{}, {"payout": "much"}]}, 422, "candidates[1]"),
    "bad top": ("/rank", {"context": CLICK, "candidates": [], "top": -1}, 422, "top"),
    "mixed traffic": ("/rank", {"context": CLICK, "candidates": [{}, {"traffic": "TEST"}]}, 422, "differ"),
    "no format": ("/invocations", CLICK, 422, "dataframe_split"),
    "ragged": ("/invocations", {"inputs": {"a": [1], "b": [1, 2]}}, 422, "one value per column"),
    "no route": ("/predict", CLICK, 404, "/score"),
    "wrong method": ("/score", None, 405, "POST"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_request_is_told_the_cause(server, fault):
    path, body, status, cause = FAULTS[fault]
    found, reply = server.ask(path, body)
    assert found == status
    assert cause in reply["error"]
    assert server.ask("/score", CLICK)[0] == 200


def test_a_body_without_a_stated_length_is_held_to_the_limit(server):
    assert server.ask("/score", iter([b" " * MAX_BODY_BYTES, b"{}"]))[0] == 413


def test_health_metrics_and_openapi_describe_the_server(server):
    health = server.ask("/health")[1]
    assert (health["status"], health["registry"], health["problems"]) == ("ok", "up", [])
    assert health["champions"]["BEST"]["age_seconds"] > 0
    assert health["champions"]["TEST"]["version"] == 0

    described = server.ask("/openapi.json")[1]
    assert set(described["paths"]) == {"/score", "/rank", "/invocations", "/health", "/metrics"}
    click = described["components"]["schemas"]["Click"]
    assert set(click["properties"]) == set(CLICK)
    assert server.ask("/score", click["examples"][0])[0] == 200

    metrics = server.ask("/metrics")[1]
    assert samples(metrics, "cvrflow_requests_total")["/score", "200"] >= 1
    assert samples(metrics, "cvrflow_model_version") == {("BEST", "clicks.BEST"): 2, ("TEST", "clicks.TEST"): 0}


def test_twenty_changes_under_load_fail_no_request_and_mix_no_versions(registry, home):
    clicks = [CLICK | {"campaign": f"campaign-{n}"} for n in range(3)]
    whole = {version: [expected(version, click) for click in clicks] for version in (1, 2)}
    stop = Event()

    def load():
        versions = []
        with server.connection() as connection:
            while not stop.wait(0.005):
                status, reply = server.ask("/score", clicks, connection=connection)
                assert status == 200
                assert reply == whole[reply[0]["version"]]
                versions.append(reply[0]["version"])
        return set(versions)

    with served(home) as server, ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(load) for _ in range(2)]
        try:
            for change in range(20):
                move = champions.promote(2, "BEST") if change % 2 else champions.rollback(traffic="BEST")
                eventually(lambda move=move: server.ask("/score", CLICK)[1]["version"] == move.version)
        finally:
            stop.set()
        assert [client.result() for client in clients] == [{1, 2}] * 2


def test_it_follows_mlflow_and_outlives_broken_versions_and_a_dead_registry(registry, home):
    def degraded_by(cause):
        health = server.ask("/health")[1]
        return health["status"] == "degraded" and cause in " ".join(health["problems"])

    client, second = registry.client, registry.champion("clicks", "BEST")
    with served(home) as server:
        client.set_registered_model_alias("clicks.BEST", "champion", "1")
        eventually(lambda: server.ask("/score", CLICK) == (200, expected(1)))

        client.create_model_version("clicks.BEST", str(home / "not a model"))
        client.set_registered_model_alias("clicks.BEST", "champion", "3")
        eventually(lambda: degraded_by("version 3 was not registered by cvrflow"))
        assert server.ask("/score", CLICK) == (200, expected(1))

    shutil.rmtree(home / "mlflow" / "artifacts")
    shutil.rmtree(next((home / "models").rglob(second.digest)))
    client.set_registered_model_alias("clicks.BEST", "champion", "2")
    store = home / "mlflow" / "mlflow.db"
    with served(home) as server:
        assert degraded_by("version 2 cannot be served")
        assert server.ask("/score", CLICK) == (200, expected(1))
        client.set_registered_model_alias("clicks.BEST", "champion", "1")
        eventually(lambda: server.ask("/health")[1]["status"] == "ok")
        whole = store.read_bytes()
        store.write_bytes(b"damaged" * 1000)
        eventually(lambda: degraded_by("registry is down"))
        assert server.ask("/score", CLICK) == (200, expected(1))

    with served(home) as server:
        assert degraded_by("registry is down")
        assert server.ask("/score", CLICK) == (200, expected(1))
        store.write_bytes(whole)
        eventually(lambda: server.ask("/health")[1]["status"] == "ok")
    assert server.process.returncode == 0


def test_workers_share_the_token_and_the_metrics_and_end_with_their_parent(registry, home):
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    with served(home, "--workers", "2", env={"CVRFLOW_SERVE_TOKEN": TOKEN}) as server:
        for headers in ({}, {"Authorization": "Bearer wröng"}):
            assert [server.ask(path, CLICK, headers)[0] for path in ("/score", "/rank", "/invocations")] == [401] * 3
            assert [server.ask(path, None, headers)[0] for path in ("/metrics", "/openapi.json")] == [401] * 2
            assert server.ask("/health", None, headers) == (200, {"status": "ok"})
        for _ in range(20):
            assert server.ask("/score", CLICK, bearer) == (200, expected(2))
        assert samples(server.ask("/metrics", None, bearer)[1], "cvrflow_requests_total")["/score", "200"] == 20

        workers = psutil.Process(server.process.pid).children()
        assert len(workers) >= 2
        server.process.kill()

        def ended(worker):
            try:
                return worker.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        eventually(lambda: all(map(ended, workers)))


@pytest.mark.parametrize(("token", "message"), [("", "needs a token"), ("short", "easy to guess")])
def test_an_address_beyond_loopback_needs_a_token(registry, monkeypatch, token, message):
    monkeypatch.setenv("CVRFLOW_SERVE_TOKEN", token)
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("it must refuse before it binds"))
    with pytest.raises(InputError, match=message):
        running.serve(registry.settings, "0.0.0.0", 0, 1, print)


def test_a_port_in_use_is_a_clear_message(registry):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = CliRunner().invoke(main, ["serve", "--port", str(port)])
    assert done.exit_code == 1
    assert f"Port {port} is in use" in done.stderr
