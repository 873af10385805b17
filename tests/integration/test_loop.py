"""The whole loop, on real Prefect and MLflow."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import cvrflow
from cvrflow.api.monitoring import monitor
from cvrflow.components.errors import InputError, ValidationError
from cvrflow.flows.refit import refit
from cvrflow.infra.settings import load_settings
from tests.synthetic import click_log

pytestmark = pytest.mark.usefixtures("prefect_server")
ONE_RECIPE = {"matrix": {"learners": ["logistic"]}, "workers": 1}


def store(home):
    return f"sqlite:///{home}/mlflow/mlflow.db"


def test_talkingdata_with_no_options_ends_in_a_champion_that_scores_alike_everywhere(real_logs, cli, home):
    path = real_logs / "talkingdata/clicks.csv.gz"
    done = cli("run", path, "--json")
    assert done.returncode == 0, done.stderr
    assert not any(noise in done.stderr for noise in ("Traceback", "INFO", "Finished in state", "UserWarning"))
    result = json.loads(done.stdout)
    columns, champion = result["columns"], result["traffic"]["ALL"]
    assert (columns["target"], columns["time"], result["sales"]) == ("is_attributed", "click_time", 227)
    assert "attributed_time" in columns["excluded"]
    assert "attributed_time" not in columns["features"]
    assert champion["promoted"]
    assert champion["auc"] >= 0.93

    import mlflow

    frame = pd.read_csv(path)
    assert cli("score", path, "-o", "scored.csv").returncode == 0
    scored = pd.read_csv("scored.csv")["probability"].to_numpy()
    assert cvrflow.load().score(frame) == pytest.approx(scored, abs=1e-6)
    mlflow.set_tracking_uri(store(home))
    try:
        served = mlflow.pyfunc.load_model(f"models:/{champion['model']}@champion").predict(frame)
    finally:
        mlflow.set_tracking_uri(None)
    assert np.ravel(served) == pytest.approx(scored, abs=1e-6)


def test_shuffled_labels_promote_nothing(real_logs):
    log = pd.read_csv(real_logs / "talkingdata/clicks.csv.gz").drop(columns="attributed_time")
    log["is_attributed"] = np.random.default_rng(0).permutation(log["is_attributed"])
    result = cvrflow.run(log, preset="quick")["traffic"]["ALL"]
    assert (result["promoted"], result["version"]) == (False, None)
    assert result["reason"].startswith("no signal")


def test_noise_promotes_nothing_although_the_rate_drifts(real_logs):
    rng, sales = np.random.default_rng(0), pd.read_csv(real_logs / "bank/calls.csv.gz", sep=";")["y"]
    log = pd.DataFrame({f"noise{n}": rng.integers(0, 12, len(sales)) for n in range(6)} | {"y": sales})
    result = cvrflow.run(log, preset="quick")["traffic"]["ALL"]
    assert not result["promoted"]
    assert result["reason"].startswith("no signal")


def test_mlflow_holds_a_parent_and_a_child_per_cell_and_a_failed_cell_stops_nothing(home):
    matrix = {"encoders": ["top5"], "learners": ["logistic", {"name": "sklearn.svm.NuSVC", "params": {"nu": 0.99}}]}
    log = click_log(4000)
    log["traffic"] = np.where(np.arange(4000) % 25, "BEST", "TEST")
    result = cvrflow.run(log, dataset="it's <b>", matrix=matrix, race=False, seed=7, workers=1)
    assert result["traffic"]["BEST"]["promoted"]
    assert result["traffic"]["TEST"]["reason"].startswith("too few sales")

    client = MlflowClient(store(home))
    runs = client.search_runs([client.get_experiment_by_name("cvrflow/it's <b>").experiment_id])
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    cells = {
        tuple(run.data.params[key] for key in ("traffic", "stage", "encoder", "learner")): run
        for run in runs
        if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    }
    assert parent.info.status == "FINISHED"
    winner, failed = cells["BEST", "2", "top5", "logistic"], cells["BEST", "1", "top5", "sklearn.svm.NuSVC"]
    assert winner.data.metrics["auc"] == result["traffic"]["BEST"]["auc"]
    assert [point.step for point in client.get_metric_history(winner.info.run_id, "window_auc")] == list(range(5))
    assert len(client.get_metric_history(winner.info.run_id, "window_seconds")) == 5
    lineage = {key: winner.data.params[key] for key in ("seed", "version", "snapshot")}
    assert lineage == {"seed": "7", "version": cvrflow.__version__, "snapshot": parent.data.params["snapshot"]}
    assert (failed.info.status, "infeasible" in failed.data.tags["failure"]) == ("FAILED", True)


def test_a_champion_changes_only_when_there_is_a_reason():
    log = click_log(9000)

    def run(rows, **options):
        result = cvrflow.run(log[:rows], **ONE_RECIPE | options)
        own = result["traffic"]["ALL"]
        return own["promoted"], own["version"], result["fits"], own["reason"]

    assert cvrflow.study(log[:6000], **ONE_RECIPE)["traffic"]["ALL"]["version"] is None
    assert run(6000)[:3] == (True, 1, 1)  # the study's fits are kept
    assert run(6000)[:3] == (False, 1, 0)
    promoted, version, _, reason = run(9000)
    assert (promoted, version, "refitted" in reason) == (True, 2, True)
    assert run(7000, true_rate=0.01)[::3] == (False, "the champion was trained on newer rows than this log has")
    assert run(9000, true_rate=0.01)[:2] == (True, 3)
    assert cvrflow.load().score(log).mean() == pytest.approx(0.01, rel=0.2)


def test_a_winner_that_cannot_be_measured_against_the_champion_only_challenges(home):
    log = click_log(7000)
    log.to_csv("clicks.csv", index=False)

    def doubt(**options):
        own = cvrflow.run("clicks.csv", **ONE_RECIPE | options)["traffic"]["ALL"]
        assert not own["promoted"]
        assert own["reason"].endswith("waits as the challenger for `cvrflow promote`")
        return own["reason"]

    cvrflow.run(log[:6000], dataset="clicks", true_rate=0.01, **ONE_RECIPE)
    assert "trained with --true-rate 0.01" in doubt()
    assert "already waits" in doubt()
    assert monitor([Path("clicks.csv")])["traffic"]["ALL"]["calibration"] == pytest.approx(1, abs=0.3)
    assert refit(load_settings(paths=["clicks.csv"]))["ALL"].promoted
    assert cvrflow.load().score(log).mean() == pytest.approx(0.01, rel=0.2)
    assert "already waits" in doubt()

    for saved in home.rglob("arrays.npz"):
        saved.unlink()
    assert "does not load" in doubt(true_rate=0.01)

    client = MlflowClient(store(home))
    foreign = client.create_model_version("clicks.ALL", str(home))
    client.set_registered_model_alias("clicks.ALL", "champion", foreign.version)
    assert "not registered by cvrflow" in doubt(true_rate=0.02)
    assert monitor([Path("clicks.csv")])["traffic"] == {}


def test_a_forgotten_traffic_column_or_ignore_leaves_the_champions_in_place():
    log = click_log(4000).assign(mode="BEST")

    def reasons(**options):
        return [own["reason"] for own in cvrflow.run(log, **ONE_RECIPE | options)["traffic"].values()]

    reasons(traffic="mode", ignore="bid")
    assert "with --ignore bid, which" in reasons(traffic="mode")[0]
    assert "with --traffic mode, which" in reasons(ignore="bid")[0]
    assert cvrflow.load().versions == {"BEST": 1}


def test_a_scheduled_refit_waits_for_sales_and_for_a_persons_decision(home):
    log = click_log(7000)

    def refitted(rows, **options):
        log[:rows].to_csv("clicks.csv", index=False)
        return refit(load_settings(paths=["clicks.csv"], **options))["ALL"]

    cvrflow.run(log[:5000], dataset="clicks", matrix={"encoders": ["top1"], "learners": ["logistic"]}, workers=1)
    assert "a refit waits for 40" in refitted(5100).reason
    assert refitted(6000).promoted
    assert len(list(home.glob("datasets/clicks/snapshots/*/"))) == 1
    assert cvrflow.run("clicks.csv", promotion="manual", **ONE_RECIPE)["traffic"]["ALL"]["version"] == 3
    assert "would displace version 3" in refitted(7000, promotion="manual").reason


def test_an_outside_class_is_promoted_and_scores():
    matrix = {"encoders": ["idf"], "balancers": ["tomek"], "learners": ["sklearn.naive_bayes.GaussianNB", "ftrl"]}
    log = click_log(3000, signal=2)
    result = cvrflow.run(log, matrix=matrix, workers=1)["traffic"]["ALL"]
    assert (result["promoted"], result["balancer"]) == (True, "tomek")
    scorer = cvrflow.load()
    assert scorer.score_one(log.iloc[0].to_dict()) == pytest.approx(scorer.score(log)[0])


def test_a_week_of_overlapping_exports_ends_with_every_row_once_and_a_refitted_champion(mongo_server):
    from cvrflow.api.events import import_files

    log, versions = click_log(14_000, delay=300), []
    log["click_id"] = "c" + log.index.astype(str)
    for day in range(1, 8):
        export = log[max(day - 2, 0) * 2000 : day * 2000].copy()
        pending = export["sale_time"] > export["click_time"].max()
        export.loc[pending, ["sale", "sale_time"]] = [0, pd.NaT]
        export.to_csv(f"day{day}.csv", index=False)
        import_files([Path(f"day{day}.csv")], dataset="week")
        result = cvrflow.run(stored=True, **ONE_RECIPE)
        versions.append(result["traffic"]["ALL"]["version"])
    assert (result["rows"], result["sales"]) == (14_000, (log["sale_time"] <= log["click_time"].max()).sum())
    assert versions == sorted(versions)
    assert versions[-1] >= 4


def test_monitoring_finds_drift_and_a_refit_on_spoilt_labels_is_held_back(browser):
    log = click_log(30_000)
    log[:10_000].to_csv("clicks.csv", index=False)
    cvrflow.run("clicks.csv", **ONE_RECIPE)
    log[:20_000].to_csv("clicks.csv", index=False)
    steady = monitor([Path("clicks.csv")])
    assert (steady["drift"], steady["traffic"]["ALL"]["rows"]) == (False, 10_000)

    log.loc[20_000:, "sale"] = np.random.default_rng(0).permutation(log["sale"][20_000:])
    log.to_csv("spoilt.csv", index=False)
    drifted = monitor([Path("spoilt.csv")])
    assert drifted["traffic"]["ALL"]["drift"] == ["auc"]
    browser.goto(Path(drifted["report"]).as_uri())
    assert browser.get_by_text("drift in auc").is_visible()
    assert browser.locator("figure", has_text="AUC since training").locator("svg").is_visible()

    held_back = refit(load_settings(paths=["spoilt.csv"], dataset="clicks"))["ALL"]
    assert (held_back.promoted, held_back.version, "no signal" in held_back.reason) == (False, 1, True)
    assert refit(load_settings(paths=["clicks.csv"]))["ALL"].version == 2


def test_the_report_works_offline_and_keeps_users_text_as_text(browser):
    hostile = "<img src=x onerror=alert(1)> $a_{b$"
    log = click_log(3000, traffic=(hostile,)).rename(columns={"country": f"<script>{hostile}"})
    result = cvrflow.run(log, dataset="</title><h1>x", preset="quick", workers=1)
    requests, problems = [], []
    browser.on("request", lambda request: requests.append(request.url))
    browser.on("console", lambda message: problems.append(message.text))
    browser.goto(Path(result["report"]).as_uri())

    assert (requests, problems) == ([Path(result["report"]).as_uri()], [])
    assert browser.locator("img, script").count() == 0
    assert browser.locator("h1").all_inner_texts() == ["</title><h1>x"]
    assert f"{result['traffic'][hostile]['auc']:.3f}" in browser.locator(".card").inner_text()
    assert browser.locator(".leaderboard").last.locator("tr").count() == 1 + 3
    for title in ("AUC over the windows", "AUC against effort", "Calibration", "Lift", "Feature importance"):
        assert browser.locator("figure", has_text=title).locator("svg").bounding_box()["width"] > 300
    assert "Row count" in browser.locator(".validation").text_content()


def test_the_paper_preset_keeps_files_apart_and_writes_its_tables():
    for day, name in enumerate(["oldest", "later", "latest"]):
        log = click_log(12_000, seed=day, traffic=("BEST",))
        log["click_time"] += pd.Timedelta(days=day)
        log.to_csv(f"{name}.csv", index=False)
    matrix = {"encoders": ["top2", "top30", "idf"], "balancers": ["none", "under"], "learners": ["logistic", "stump"]}
    result = cvrflow.run(["latest.csv", "oldest.csv", "later.csv"], preset="paper", matrix=matrix | {"lengths": [4000]})
    assert (result["rows"], result["traffic"]["BEST"]["promoted"]) == (36_000, True)

    tables = {path.stem: list(csv.DictReader(path.open())) for path in Path(result["report"]).parent.glob("*.csv")}
    assert len(tables) == 7
    assert {(row["data set"], row["variant"], row["stage"]) for row in tables["table1_datasets"]} == {
        (name, variant, "1" if name == "oldest" else "2")
        for name in ("oldest", "later", "latest")
        for variant in ("collected", "realistic")
    }
    pooled = tables["table6_learners"][-1]
    assert float(pooled["AUC logistic"]) > float(pooled["AUC stump"])
    assert "AUC top2" not in tables["table4_encoders"][0]
    assert {row["learner"] for row in tables["table7_stage2"]} == {"logistic", "stump"}


def test_the_deep_preset_draws_paper_2s_figures(browser):
    result = cvrflow.run(click_log(2500, rate=0.2, signal=2), preset="deep", context={"time": {}}, workers=1)
    browser.goto(Path(result["report"]).as_uri())
    for title, label in {
        "Figure 2": "time",
        "Figure 3": "Linear + DNN + XGB",
        "Figure 4": "xDeepFM",
        "by second": "PNN",
    }.items():
        assert label in browser.locator("figure", has_text=title).text_content()


def test_a_budget_adds_recipes():
    log = click_log(1500, rate=0.2)
    assert cvrflow.study(log, budget="1h", workers=1)["fits"] > cvrflow.study(log, dataset="plain", workers=1)["fits"]


def test_bad_input_stops_before_any_training(home):
    log = click_log(500)
    with pytest.raises(ValidationError, match=r"expect_column_mean_to_be_between.*0 sales"):
        cvrflow.run(log.assign(sale=0), target="sale")
    assert not list(home.rglob("outcomes.db"))
    with pytest.raises(InputError, match="needs 56,000 rows"):
        cvrflow.run(log, preset="paper")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["absent.csv"], 2, "absent.csv"),
        (["clicks.csv", "--target", "sold"], 2, "sold"),
        (["clicks.csv"], 1, "0 sales"),
    ],
)
def test_the_command_explains_bad_input_without_a_traceback(cli, arguments, status, message):
    click_log(100).assign(sale=0).to_csv("clicks.csv", index=False)
    done = cli("run", *arguments)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (status, True, False), done.stderr
