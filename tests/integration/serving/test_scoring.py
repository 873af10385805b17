import csv
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cvrflow
from cvrflow.api import champions, scoring
from cvrflow.cli.main import main
from cvrflow.components.errors import InputError
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Recipe
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.services.mlflow_store import tracking_uri
from cvrflow.infra.settings import load_settings
from cvrflow.registry.follower import Follower
from tests.champions import CLICK, mlflow_process, published, served, trained
from tests.synthetic import click_log

HEADER = "note,bid,traffic,browser,campaign,country\n"


def train_on(path, dataset):
    snapshot = snapshot_from_files([path], load_settings())
    rows = snapshot.traffic["ALL"]
    model = replace(fit(Recipe.of("onehot", "none", "logistic"), rows, 0), contexts=snapshot.contexts)
    assert published(model, dataset=dataset, traffic="ALL").promoted
    return model.predict_rows(rows)


def test_every_route_gives_the_backtests_scores_for_a_frame_as_pandas_reads_it(registry, home, tmp_path, monkeypatch):
    import mlflow

    log = click_log(1500).assign(remark='a "note", not a feature', hour=np.arange(1500) % 24)
    log["campaign"] = log["campaign"].str.removeprefix("campaign-")  # whole numbers
    log["site"] = log.pop("country").str.removeprefix("country-").mask(log.index % 7 == 0)  # floats, by the blanks
    log["large"] = (2**64 - 1 - log.index.to_numpy("uint64") % 3).astype(str)
    log.loc[::11, "browser"] = log.loc[::13, "bid"] = None
    path = tmp_path / "log.csv"
    log.to_csv(path, index=False)
    expected = pytest.approx(train_on(path, "log"), abs=1e-9)
    frame = pd.read_csv(path)
    assert (frame["campaign"].dtype, frame["site"].dtype, frame["large"].dtype) == ("int64", "float64", "uint64")
    records = json.loads(json.dumps(frame.astype(object).where(frame.notna(), None).to_dict("records")))

    scoring.score(path, tmp_path / "scored.parquet", dataset="log")
    assert pd.read_parquet(tmp_path / "scored.parquet")["probability"].to_numpy() == expected
    loaded = cvrflow.load("log")
    assert loaded.score(frame) == expected
    assert loaded.score(frame[frame.columns[::-1]]) == expected
    assert [loaded.score_one(row) for row in frame.to_dict("records")] == expected
    assert [loaded.score_one(row) for _, row in frame.iterrows()] == expected
    with served(home, "--dataset", "log") as server:
        assert [reply["probability"] for reply in server.ask("/score", records)[1]] == expected
        assert server.ask("/invocations", path.read_bytes(), {"content-type": "text/csv"})[1]["predictions"] == expected

    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", tracking_uri(registry.settings))
        patch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
        model = mlflow.pyfunc.load_model("models:/log.ALL@champion")
        assert {"site", "bid"} <= set(model.metadata.signature.inputs.input_names())
        assert model.predict(frame) == expected
        with mlflow_process("models", "serve", "-m", "models:/log.ALL@champion", "--env-manager", "local") as (peer, _):
            split = {"dataframe_split": frame.to_dict("split")}
            for body in ({"dataframe_records": records}, split):
                reply = peer.ask("/invocations", body, {"content-type": "application/json"})[1]
                assert reply["predictions"] == expected


def test_a_file_keeps_its_rows_order_and_text_and_imports_no_mlflow(registry, tmp_path, cli):
    rows = '"a,""b""",1.10,BEST,browser-0,campaign-2,country-1\n007,,TEST,x,y,NA\n =1+1,1e0,BEST,,z,NA\n'
    (tmp_path / "in.csv").write_text(HEADER + rows)
    done = cli("score", "in.csv", env={"PYTHONPROFILEIMPORTTIME": "1"})
    scored = list(csv.reader(io.StringIO(done.stdout)))
    assert [row[:-2] for row in scored] == list(csv.reader(io.StringIO(HEADER + rows)))
    assert [row[-1] for row in scored] == ["model_version", "2", "0", "2"]
    assert [float(row[-2]) for row in scored[1:3]] == [cvrflow.load().score_one(CLICK), 0.02]
    assert "no champion for TEST" in done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"mlflow", "prefect", "sklearn", "scipy"}

    (tmp_path / "again.csv").write_text(done.stdout)
    again = CliRunner().invoke(main, ["score", "again.csv"]).stdout.partition("\n")[0]
    assert again.endswith("input_probability,input_model_version,probability,model_version")


def test_a_file_of_several_batches_keeps_its_order(registry, tmp_path):
    log = click_log(2000, traffic=("BEST", "TEST"))
    pd.concat([log] * 40).to_csv(tmp_path / "long.csv", index=False)
    assert scoring.score(tmp_path / "long.csv", tmp_path / "out.csv").rows == 80_000
    scored = pd.read_csv(tmp_path / "out.csv")["probability"]
    np.testing.assert_allclose(scored, np.tile(cvrflow.load().score(log), 40), atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ",1,BEST,a,b,c\n,1,OTHER,a,b,c\n", 'in.csv, line 3: the traffic type "OTHER"'),
        (HEADER + ",1,TEST,a,b,c\n,1,BEST,a,b,c\n,low,BEST,a,b,c\n", 'line 4: in column "bid", "low" is not a number'),
        ("traffic,bid,browser,country\nBEST,1,a,b\n", 'in.csv: The model needs the column "campaign"'),
    ],
)
def test_bad_input_names_its_place_and_writes_nothing(registry, tmp_path, text, message):
    (tmp_path / "in.csv").write_text(text)
    done = CliRunner().invoke(main, ["score", "in.csv", "-o", "out.csv"])
    assert (done.exit_code, list(tmp_path.glob("*out.csv"))) == (2, [])
    assert message in done.stderr


def test_a_header_alone_scores_as_a_header(registry, tmp_path):
    (tmp_path / "in.csv").write_text(HEADER)
    assert CliRunner().invoke(main, ["score", "in.csv"]).stdout == HEADER.strip() + ",probability,model_version\n"


def test_a_dataset_without_any_champion_scores_as_its_base_rate(registry):
    registry.note_traffic("noise", "ALL", 0.03, trained(1, traffic=None).schema)
    assert cvrflow.load("noise").score(click_log(3)).tolist() == [0.03] * 3
    with pytest.raises(InputError, match="score_one"):
        cvrflow.load("noise").score(CLICK)


def test_context_is_served_as_it_was_trained_and_follows_fresher_tables(registry, tmp_path):
    log = click_log(1500)
    log.to_csv("log.csv", index=False)
    rates = log.groupby("campaign")["sale"].mean()
    table = pd.DataFrame({"kind": np.where(rates > rates.median(), "good", "poor")}, rates.index)
    table.to_csv("campaigns.csv")
    config = '[context.time]\n[context.tables.campaigns]\npath = "campaigns.csv"\nkey = "campaign"\n'
    (tmp_path / "cvrflow.toml").write_text(config)
    expected = train_on(tmp_path / "log.csv", "log")
    frame = pd.read_csv("log.csv")
    assert cvrflow.load("log").score(frame) == pytest.approx(expected)
    assert cvrflow.load("log").router.records(frame.to_dict("records"))[0] == pytest.approx(expected)

    follower, click = Follower(load_settings(dataset="log")), CLICK | {"campaign": "launched today"}
    scores = []
    for kind in ("poor", "good", None):
        if kind:
            table.loc["launched today"] = kind
        (table if kind else table.rename(columns={"kind": "other"})).to_csv("campaigns.csv")
        follower.refresh()
        scores.append(follower.serving.router.record(click)[0])
    assert scores[0] < scores[1] == scores[2]
    assert "campaigns.csv" in follower.problems["ALL"]


def test_a_teams_mlflow_server_holds_the_champions_and_may_go_down(home, tmp_path, monkeypatch, original_home):
    (tmp_path / "team.db").write_bytes((original_home / "mlflow" / "mlflow.db").read_bytes())
    store = "--backend-store-uri", f"sqlite:///{tmp_path}/team.db", "--artifacts-destination", str(tmp_path / "files")
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
    with mlflow_process("server", *store, env=light) as (team, stop):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{team.port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        from mlflow import MlflowClient

        client = MlflowClient()
        client.rename_experiment(client.get_experiment_by_name("cvrflow models").experiment_id, "from the copy")
        for seed in (1, 2):
            assert published(trained(seed), dataset="team").promoted
        assert len(list((tmp_path / "files").rglob("state.json"))) == 2
        assert not (home / "mlflow" / "mlflow.db").exists()

        elsewhere = load_settings(home=tmp_path / "another machine", dataset="team")
        follower = Follower(elsewhere)
        champions.rollback(dataset="team")
        follower.refresh()
        probability, route = follower.serving.router.record(CLICK)
        assert (probability, route.version) == (cvrflow.load("team").score_one(CLICK), 1)
        assert [change.action for change in champions.models(dataset="team")[0].history][-1] == "rolled back"
        stop()
    follower.refresh()
    for survivor in (follower, Follower(elsewhere)):
        assert "MLflow" in survivor.outage
        assert survivor.serving.router.record(CLICK)[0] == probability
