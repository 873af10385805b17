import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

from cvrflow.api.config import init
from cvrflow.components.data.building import content_hash
from cvrflow.components.errors import InputError
from cvrflow.infra.files.source import dataset_name, snapshot_from_files
from cvrflow.infra.home import Home
from cvrflow.infra.settings import load_settings
from cvrflow.infra.store.snapshots import MANIFEST, latest_snapshot, load_snapshot, save_snapshot
from tests.synthetic import click_log

LOG = click_log(200, delay=30, traffic=("BEST", "TEST"))
SAMPLES = Path(__file__).parent / "samples"


def rehashed(snapshot):
    return content_hash(snapshot.schema, snapshot.traffic, snapshot.observed_until)


def test_a_snapshot_reloads_whole_with_its_contexts(snapshot_of, home):
    Path("cvrflow.toml").write_text("[context.time]\n")
    snapshot = snapshot_of(LOG)
    assert latest_snapshot(Home(home), "../shop") is None
    assert save_snapshot(Home(home), "../shop", snapshot).resolve().is_relative_to(home / "datasets")
    loaded = latest_snapshot(Home(home), "../shop")
    assert rehashed(loaded) == loaded.digest == snapshot.digest
    assert (loaded.schema, loaded.facts) == (snapshot.schema, snapshot.facts)
    assert loaded.contexts[0].gives == snapshot.contexts[0].gives


def test_a_snapshot_of_format_1_opens_whole():
    snapshot = latest_snapshot(Home(SAMPLES / "format-1"), "synthetic")
    best = snapshot.traffic["BEST"]
    assert rehashed(snapshot) == snapshot.digest
    assert (snapshot.rows, snapshot.sales, snapshot.schema.features) == (4, 2, ("site", "bid"))
    assert best.levels[0].take(best.codes[:, 0]).to_pylist() == ["007", "NA", ""]
    np.testing.assert_equal(best.numbers.ravel(), [1.5, np.nan, 0.25])
    np.testing.assert_equal(best.sale_time - best.time, [90, np.nan, np.nan])


def test_a_newer_or_damaged_snapshot_is_refused(home):
    shutil.copytree(SAMPLES / "format-1", home)
    [manifest] = home.rglob(MANIFEST)
    manifest.with_name("rows.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="is damaged"):
        latest_snapshot(Home(home), "synthetic")
    manifest.write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade cvrflow"):
        latest_snapshot(Home(home), "synthetic")
    with pytest.raises(InputError, match="has no snapshot"):
        load_snapshot(Home(home), "synthetic", "0123")


def test_a_dataset_is_named_after_its_first_file(tmp_path):
    names = [dataset_name([Path(path)], load_settings()) for path in ("a/clicks.v2.csv.gz", ".")]
    assert names == ["clicks.v2", tmp_path.name]
    assert dataset_name(LOG, load_settings(dataset="shop")) == "shop"


def test_a_new_file_is_told_how_to_continue_a_dataset(snapshot_of, home):
    save_snapshot(Home(home), "monday", snapshot_of(LOG))
    assert "--dataset monday" in snapshot_of(LOG.to_csv(index=False), "tuesday.csv").notes[0]
    assert not snapshot_of(LOG.to_csv(index=False), "monday.csv").notes
    assert not snapshot_of(LOG.drop(columns="bid").to_csv(index=False), "other.csv").notes


def test_init_pins_the_roles_whatever_the_columns_are_called(snapshot_of):
    odd = {"country": 'a"b\\c,d', "browser": "é😀\x7f\n[x]", "sale": "bought"}
    log = LOG.rename(columns=odd).assign(**{"row\nnumber": range(200)})
    log.to_csv("my log.csv", index=False, sep=";", decimal=",")
    inferred = snapshot_of(Path("my log.csv"), target="bought")

    written = tomllib.loads(init("my log.csv", target="bought").read_text("utf-8"))

    assert (written["dataset"], written["paths"], written["decimal"]) == ("my log", ["my log.csv"], ",")
    assert snapshot_from_files(load_settings().paths, load_settings()).digest == inferred.digest


def test_init_pins_a_separate_log_of_sales():
    Path("clicks.csv").write_text("click_id,site,time\n1,a,2024-01-01\n2,b,2024-01-02\n")
    Path("sales.csv").write_text("click_id,paid\n2,2024-01-03\n")
    init("clicks.csv", sales="sales.csv")
    assert snapshot_from_files(load_settings().paths, load_settings()).sales == 1


def test_init_never_overwrites_and_leaves_nothing_when_it_fails():
    with pytest.raises(InputError, match="does not exist"):
        init("gone.csv")
    assert not Path("cvrflow.toml").exists()
    Path("cvrflow.toml").write_text("seed = 1")
    with pytest.raises(InputError, match="already exists"):
        init("gone.csv")
    assert Path("cvrflow.toml").read_text() == "seed = 1"
