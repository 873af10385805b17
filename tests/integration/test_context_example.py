"""The worked example of docs/context.md, from its generator to a champion that scores."""

import json
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cvrflow
from cvrflow.api.events import import_files
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.mongo.snapshots import snapshot_from_store
from cvrflow.infra.settings import load_settings

DOCS = Path(__file__).resolve().parents[2] / "docs"
CONFIG = (DOCS / "examples" / "shops.toml").read_text()
VIEWS = "synthetic_views.csv"


@pytest.fixture
def example():
    generator = runpy.run_path(DOCS / "examples" / "shops.py")
    generator["write"](Path.cwd(), views=15_000)
    return generator


def backtest_auc(learner, **options):
    return cvrflow.backtest(VIEWS, learner=learner, train_rows=10_000, test_rows=4_000, workers=1, **options)["auc"]


def test_the_docs_show_the_examples_own_config():
    assert CONFIG in (DOCS / "context.md").read_text()


@pytest.mark.parametrize("learner", ["logistic", "xgbdeepfm"])
def test_a_weather_effect_is_found_only_with_the_weather_table(example, learner):
    views, rng = pd.read_csv(VIEWS), np.random.default_rng(0)
    shops = pd.read_csv("synthetic_shops.csv", names=example["SHOP_COLUMNS"])
    weather = pd.read_csv("synthetic_weather.csv", names=example["WEATHER_COLUMNS"])
    sky = views.assign(date=views["time_stamp"].str[:10]).merge(shops).merge(weather, on=["city", "date"])
    paid = sky[rng.random(len(sky)) < np.where(sky["condition"] == "rain", 0.4, 0.03)]
    paid[list(views)].to_csv("synthetic_payments.csv", index=False)
    section = tomllib.loads(CONFIG)["context"]
    # History is left out of both, since a shop's latest sales hint at the day's weather.
    shop_only = {"history": {}, "tables": {"shop": section["tables"]["shop"]}}

    assert backtest_auc(learner, context={"history": {}}) > 0.75
    assert backtest_auc(learner, context=shop_only) < 0.56


def test_it_runs_on_koubeis_real_tables_with_simulated_users(example, real_logs, cli):
    folder = real_logs / "koubei"
    shops = pd.read_csv(folder / "shops.csv.gz", names=example["SHOP_COLUMNS"])
    weather = pd.read_csv(folder / "weather_by_day.csv.gz", names=example["WEATHER_COLUMNS"], parse_dates=["date"])
    views, payments = example["simulate_users"](np.random.default_rng(0), shops, weather, rain="雨", views=15_000)
    views.to_csv(VIEWS, index=False)
    payments.to_csv("synthetic_payments.csv", index=False)
    config = CONFIG.replace('"synthetic_shops.csv"', json.dumps(str(folder / "shops.csv.gz")))
    config = config.replace('"synthetic_weather.csv"', json.dumps(str(folder / "weather_by_day.csv.gz")))
    config = config.replace('country = "CN"', f"holidays = {json.dumps(str(folder / 'holidays.csv.gz'))}")
    Path("cvrflow.toml").write_text(config)

    done = cli("backtest", VIEWS, "--learner", "xgbdeepfm", "--train-rows", 10_000, "--test-rows", 4_000, "--json")

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["auc"] > 0.62
    assert backtest_auc("xgbdeepfm", config=bare_config()) < 0.56
    [rows] = snapshot_from_files([Path(VIEWS)], load_settings()).traffic.values()
    found = {
        name: np.asarray(levels)[codes]
        for name, levels, codes in zip(rows.schema.categories, rows.levels, rows.codes.T, strict=True)
    }
    day = pd.to_datetime(rows.time, unit="s", utc=True).tz_convert("Asia/Shanghai").strftime("%m-%d")
    assert set(found["time_holiday"][day == "10-03"]) == {"yes"}  # National Day
    assert set(found["time_holiday"][day == "10-08"]) == {"no"}  # a Saturday that was worked
    assert "杭州" in found["shop_city"]
    assert "多云" in found["weather_condition"]


def bare_config():
    Path("bare.toml").write_text(CONFIG.partition("[context]")[0])
    return "bare.toml"


def test_stored_events_get_the_same_features_as_files(example, mongo_server):
    import_files()
    settings = load_settings()
    [from_files] = snapshot_from_files(settings.paths, settings).traffic.values()
    [stored] = snapshot_from_store(mongo_server, settings.dataset, settings).traffic.values()

    def features(rows):
        texts = [np.asarray(levels)[codes] for levels, codes in zip(rows.levels, rows.codes.T, strict=True)]
        frame = pd.DataFrame(dict(zip(rows.schema.features, [*texts, *rows.numbers.T], strict=True)))
        return frame.assign(time=rows.time).sort_values(["time", "user_id", "shop_id"], ignore_index=True)

    assert "weather_condition" in stored.schema.features
    pd.testing.assert_frame_equal(features(stored), features(from_files))


def test_a_deep_champion_carries_its_context_and_takes_fresher_weather(example, prefect_server):
    matrix = {"encoders": ["onehot"], "balancers": ["none"], "learners": ["xgbdeepfm"], "lengths": ["all"]}
    result = cvrflow.run(matrix=matrix, workers=1)["traffic"]["ALL"]
    assert result["promoted"], result["reason"]
    assert result["learner"] == "xgbdeepfm"
    views = pd.read_csv(VIEWS).tail(50)
    scores = cvrflow.load().score(views)

    city = pd.read_csv("synthetic_shops.csv", names=example["SHOP_COLUMNS"]).set_index("shop_id")["city"][1]
    later = {"user_id": 1, "shop_id": 1, "time_stamp": "2016-10-20 12:00:00+08:00"}
    forecast = {}
    for sky in ("rain", "sun"):
        Path("synthetic_weather.csv").write_text(f"{city},2016-10-20,25,19,{sky},N,2\n")
        forecast[sky] = cvrflow.load().score_one(later)
    assert forecast["sun"] > 1.5 * forecast["rain"]

    for table in ("synthetic_shops.csv", "synthetic_weather.csv", "cvrflow.toml"):
        Path(table).unlink()
    champions = cvrflow.load()
    assert champions.score(views) == pytest.approx(scores, abs=1e-9)
    assert champions.score_one(views.iloc[-1].to_dict()) == pytest.approx(scores[-1], abs=1e-9)
