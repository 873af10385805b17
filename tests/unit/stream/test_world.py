import json
import re
import socket
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from cvrflow.components.errors import InputError, ServiceError
from cvrflow.infra.dsp.replay import Replay
from cvrflow.infra.dsp.simulator import Simulator
from cvrflow.infra.dsp.timeline import Feed
from cvrflow.infra.dsp.world import HOUR, LEVELS, Scenario, World
from cvrflow.infra.settings import load_settings
from tests.synthetic import click_log

START = Scenario().start
DOCS = Path(__file__).parents[3] / "docs" / "dsp.md"


def events(world, stream, hours):
    lines = b",".join(event for hour in hours for event in world.block(stream, hour).events)
    return pd.DataFrame(json.loads(b"[%b]" % lines))


def clicks(world, hours):
    log = events(world, "redirects", hours)
    return log.assign(sale=log["click_id"].isin(events(world, "sales", [*hours, hours[-1] + 1])["click_id"]))


@pytest.fixture(scope="module")
def world():
    return World(Scenario(delay=60, drift_after=8 * HOUR))


def test_the_market_has_the_papers_attributes_and_a_signal_until_it_drifts(world):
    earlier, later, drifted = clicks(world, range(5)), clicks(world, range(5, 8)), clicks(world, range(8, 10))
    for name, most in LEVELS.items():
        assert 0.9 * most <= earlier[name].nunique() <= 1.1 * most

    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression(C=0.1, solver="liblinear"))
    model.fit(earlier[list(LEVELS)], earlier["sale"])

    def auc(log):
        return roc_auc_score(log["sale"], model.decision_function(log[list(LEVELS)]))

    assert auc(later) > 0.7
    assert auc(drifted) < auc(later) - 0.1


def test_campaigns_come_and_go(world):
    today, next_week = (set(events(world, "redirects", [hour])["campaign"]) for hour in (12, 12 + 5 * 24))
    assert 0.1 < len(today & next_week) / len(today) < 0.6


def test_a_seed_is_a_market():
    one, same, other = (World(Scenario(seed=seed, clicks_per_hour=100)).block("redirects", 3) for seed in (1, 1, 2))
    assert one.events == same.events != other.events


def test_pages_newest_events_and_totals_agree():
    feed, now = Feed(World(Scenario(clicks_per_hour=300, best_rate=0.3)), "sales"), START + 3.5 * HOUR
    paged, cursor = [], "a cursor from another timeline"
    for moment in (START + 0.2 * HOUR, START + HOUR, now):
        while True:
            page, cursor = feed.page(cursor, 17, moment)
            paged += page
            if not page:
                break
    assert paged == feed.newest(10_000, now)
    assert paged[-70:] == feed.newest(70, now)
    assert feed.totals(now).total() == len(paged) > 100


def test_a_replay_hands_out_sales_when_they_happen_and_drifts():
    log = click_log(400, delay=100)
    log.to_csv("log.csv", index=False)
    replay = Replay(Path("log.csv"), load_settings(), Scenario(drift_after=200))
    sold = [json.loads(event) for event in Feed(replay, "sales").newest(1000, START + 300)]
    assert len(sold) == (log["sale_time"] <= "2024-01-01 00:05").sum()
    served = events(replay, "redirects", [0])
    assert not {"sale", "sale_time"} & set(served)
    assert served["country"][:200].tolist() == log["country"][:200].tolist()
    assert (served["country"][200:] != log["country"][200:]).mean() > 0.5


def test_an_unknown_fault_and_a_port_in_use_are_named(world):
    with pytest.raises(InputError, match='no fault "slow"'):
        Simulator(world, lambda: START, ["slow"])
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ServiceError, match="in use"):
        Simulator(world, lambda: START).serving(taken.getsockname()[1]).__enter__()


@pytest.mark.parametrize("example", re.findall(r"```toml\n(.*?)```", DOCS.read_text(), re.DOTALL))
def test_the_documented_configs_load(example):
    defaults = load_settings()
    Path("cvrflow.toml").write_text(example)
    assert (load_settings().dsp, load_settings().store) != (defaults.dsp, defaults.store)
