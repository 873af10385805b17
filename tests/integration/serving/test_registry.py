import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import cvrflow
from cvrflow.api import champions
from cvrflow.cli.main import main
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.errors import InputError, ServiceError, ValidationError
from cvrflow.components.model.card import Verdict
from cvrflow.components.model.model import Constant
from cvrflow.components.scoring import readiness
from cvrflow.infra.settings import load_settings
from cvrflow.infra.store.snapshots import save_snapshot
from cvrflow.registry.client import experiment_id
from cvrflow.registry.follower import Follower
from cvrflow.registry.promotion import publish_model
from cvrflow.registry.readers import ClientReader
from tests.champions import CLICK, card_of, published, trained
from tests.servers import eventually
from tests.synthetic import click_rows

ROOT = Path(__file__).resolve().parents[3]


def best():
    return next(model for model in champions.models(dataset="clicks") if model.traffic == "BEST")


def story():
    return [(change.action, change.version) for change in best().history]


def test_a_version_carries_its_card_for_programs_and_for_people(registry):
    champion = registry.champion("clicks", "BEST")
    assert (champion.name, champion.number, champion.card) == ("clicks.BEST", 2, card_of(trained(2)))
    description = registry.client.get_model_version_by_alias("clicks.BEST", "champion").description
    for fact in ("simulated", "onehot / none / logistic", "2,000 clicks", "0.7500", "beats chance", "`country` 70.0%"):
        assert fact in description
    assert registry.champion("clicks", "TEST") is None
    assert [entry.traffic.name for entry in registry.entries("clicks")] == ["BEST", "TEST"]


def test_reading_the_store_directly_agrees_with_mlflows_client(registry):
    published(trained(3))
    registry.client.delete_model_version("clicks.BEST", "1")
    registry.client.create_registered_model("someone else's")
    reader = ClientReader(registry.client)
    assert registry.entries() == reader.entries()
    assert registry.versions(registry.entries()[0]) == reader.versions("clicks.BEST")
    assert [version.number for version in reader.versions("clicks.BEST")] == [2, 3]
    assert reader.versions("clicks.BEST", 1) == []


def test_users_names_stay_text(registry):
    dataset, traffic = "../o'brien%: <b>/ä", "x' OR name LIKE '%"
    assert published(trained(1), dataset=dataset, traffic=traffic).promoted
    assert cvrflow.load(dataset).versions == {traffic: 1}
    name = registry.champion(dataset, traffic).name
    assert len(ClientReader(registry.client).versions(name)) == 1
    first = experiment_id(registry.client, registry.settings, dataset)
    registry.client.delete_experiment(first)
    assert experiment_id(registry.client, registry.settings, dataset) == first
    assert registry.client.get_experiment(first).lifecycle_stage == "active"


def test_the_dataset_is_needed_only_where_several_have_champions(registry):
    published(trained(1), dataset="demo")
    registry.note_traffic("noise", "BEST", 0.1, trained(1).schema)
    assert registry.only_dataset(None) == "clicks"
    published(trained(1), dataset="other")
    with pytest.raises(InputError, match="--dataset: clicks, other"):
        registry.only_dataset(None)
    with pytest.raises(InputError, match='"clcks"'):
        registry.only_dataset("clcks")


def test_the_server_does_not_take_an_unclear_dataset_for_an_outage(registry):
    assert Follower(registry.settings).dataset == "clicks"
    published(trained(1), dataset="other")
    with pytest.raises(InputError, match="--dataset: clicks, other"):
        Follower(registry.settings)


def test_a_true_base_rate_does_not_give_way_to_a_samples(registry):
    def base_rate(rate, is_true):
        registry.note_traffic("clicks", "TEST", rate, trained(1).schema, is_true)
        return cvrflow.load().score_one(CLICK | {"traffic": "TEST"})

    assert [base_rate(0.005, True), base_rate(0.2, False), base_rate(0.004, True)] == [0.005, 0.005, 0.004]


def test_an_empty_home_says_what_to_do(home):
    assert champions.models() == []
    with pytest.raises(InputError, match="cvrflow run"):
        cvrflow.load()


def test_a_rollback_pauses_promotion_until_someone_promotes_by_hand(registry):
    assert champions.rollback().version == 1
    shown = CliRunner().invoke(main, ["models"]).stdout
    assert "paused" in shown
    assert "rolled back" in shown

    waiting = published(trained(3))
    assert not waiting.promoted
    assert "paused" in waiting.reason
    assert (best().champion, best().challenger) == (1, 3)

    champions.promote(traffic="BEST")
    assert (best().champion, best().challenger, best().paused) == (3, None, None)
    assert published(trained(4)).promoted
    assert story() == [("promoted", 1), ("promoted", 2), ("rolled back", 1), ("promoted by hand", 3), ("promoted", 4)]
    assert all(change.who and change.time and change.evidence for change in best().history)

    # Further rollbacks go further back, and pass over the version that was abandoned.
    assert [champions.rollback(traffic="BEST").version for _ in range(2)] == [3, 1]
    with pytest.raises(InputError, match="no earlier champion"):
        champions.rollback(traffic="BEST")


def test_with_manual_promotion_a_winner_only_challenges(registry):
    result = published(trained(3), load_settings(promotion="manual"))
    assert (result.promoted, result.version, best().champion, best().challenger) == (False, 3, 2, 3)
    with pytest.raises(InputError, match="not an earlier champion"):
        champions.rollback(3, "BEST")
    published(trained(3), traffic="TEST")
    with pytest.raises(InputError, match="--traffic: BEST, TEST"):
        champions.promote()
    printed = CliRunner().invoke(main, ["promote", "--traffic", "BEST", "--json"]).stdout
    assert json.loads(printed).items() >= {"version": 3, "previous": 2, "action": "promoted by hand"}.items()


def test_only_force_passes_a_failed_verdict_and_it_is_recorded(registry):
    assert not published(trained(3), verdict=Verdict(False, "too few sales")).promoted
    with pytest.raises(ValidationError, match="too few sales"):
        champions.promote(3, "BEST")
    assert best().champion == 2
    champions.promote(3, "BEST", force=True)
    assert story()[-1] == ("forced", 3)
    assert "too few sales" in best().history[-1].evidence


def test_promotion_by_hand_compares_on_rows_newer_than_both_models(registry):
    published(trained(3, signal=0.0), load_settings(promotion="manual"))
    rows = click_rows(4000, seed=9)
    save_snapshot(registry.settings.state, "clicks", Snapshot("a" * 16, rows.schema, {"BEST": rows}, rows.time[-1]))
    with pytest.raises(ValidationError, match="worse than the champion on the 4,000 newest rows"):
        champions.promote(3, "BEST")
    published(trained(3, signal=0.0), load_settings(promotion="manual"), trained_until=float(rows.time[-1]))
    assert "no clicks with sales are newer" in champions.promote(4, "BEST").reason


def test_a_model_that_is_slow_or_gives_no_number_is_not_registered(registry, monkeypatch):
    assert "not probabilities" in published(replace(trained(1), predictor=Constant(np.nan))).reason
    monkeypatch.setattr(readiness, "LATENCY_LIMIT", 0)
    assert "over the limit" in published(trained(1)).reason
    assert len(best().versions) == 2


def test_of_promotions_at_once_exactly_one_wins(registry):
    models = [trained(seed) for seed in (3, 4, 5)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda model: publish_model(registry.settings, model, card_of(model), 2), models))
    ((winner, model),) = [(result, model) for result, model in zip(results, models, strict=True) if result.promoted]
    assert sorted(result.version for result in results) == [3, 4, 5]
    assert story()[2:] == [("promoted", winner.version)]
    assert cvrflow.load().score_one(CLICK) == readiness.ModelScorer(model).records([CLICK])[0]


KILLED = """
import os, sys
from mlflow import MlflowClient
from tests.champions import published, trained

model = trained(3)
for step in sys.stdin:
    if os.fork() == 0:
        write = getattr(MlflowClient, step.strip())
        setattr(MlflowClient, step.strip(), lambda *args, **more: (write(*args, **more), os.kill(os.getpid(), 9)))
        published(model)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_a_kill_after_any_write_leaves_one_whole_champion_and_a_true_history(registry):
    steps = {"log_artifacts": 2, "create_model_version": 2, "set_model_version_tag": 2, "set_registered_model_alias": 5}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=ROOT, **pipes) as promoter:
        for step, champion in steps.items():
            print(step, file=promoter.stdin, flush=True)
            assert promoter.stdout.readline() == "-9\n"
            assert cvrflow.load().versions["BEST"] == champion
            assert story()[-1] == ("promoted", champion)
    assert published(trained(4)).promoted
    assert story() == [("promoted", version) for version in (1, 2, 5, 6)]


def test_an_alias_moved_in_mlflow_counts_at_once_and_enters_the_history(registry):
    registry.client.set_registered_model_alias("clicks.BEST", "champion", "1")
    assert cvrflow.load().versions["BEST"] == 1
    published(trained(3))
    assert story()[2:] == [("moved in MLflow", 1), ("promoted", 3)]


def test_a_damaged_copy_is_fetched_again_and_a_damaged_version_cannot_be_forced(registry, home):
    before = cvrflow.load().score_one(CLICK)
    for path in (home / "models").rglob("arrays.npz"):
        path.write_bytes(b"damaged")
    assert cvrflow.load().score_one(CLICK) == before
    for path in (home / "mlflow").rglob("arrays.npz"):
        path.write_bytes(b"damaged")
    with pytest.raises(ServiceError, match=r"clicks\.BEST version 1 are damaged"):
        champions.promote(1, "BEST", force=True)
    with pytest.raises(ServiceError, match="damaged"):
        champions.rollback(traffic="BEST")
    assert (best().champion, best().paused) == (2, None)


def test_champions_survive_moving_the_home(registry, home, tmp_path):
    published(trained(3))
    before = cvrflow.load().score_one(CLICK)
    moved = home.rename(tmp_path / "a new place")
    shutil.rmtree(moved / "models")
    assert cvrflow.load(home=moved).score_one(CLICK) == before
    assert published(trained(4), load_settings(home=moved)).promoted
    assert not home.exists()


def test_a_registry_from_a_newer_release_is_refused(registry):
    registry.client.set_registered_model_tag("clicks.BEST", "cvrflow.format", "99")
    with pytest.raises(InputError, match="newer cvrflow"):
        cvrflow.load()


def test_promotions_and_rollbacks_reach_prefect_as_events(registry, prefect_server):
    from prefect import flow, get_client

    from cvrflow.flows.promote import publish

    flow(lambda: publish(registry.settings, trained(3), card_of(trained(3), traffic="EVENTS"), None), name="test")()
    published(trained(4), traffic="EVENTS")
    champions.rollback(traffic="EVENTS")

    def events():
        query = {"filter": {"resource": {"id": ["cvrflow.model.clicks.EVENTS"]}, "order": "ASC"}}
        with get_client(sync_client=True) as client:
            found = client.request("POST", "/events/filter", json=query).json()["events"]
        return len(found) == 2 and [(event["event"], event["payload"]["version"]) for event in found]

    assert eventually(events) == [("cvrflow.model.promoted", 1), ("cvrflow.model.rolled-back", 1)]
