from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from bson import json_util

from cvrflow.api.events import import_files
from cvrflow.components.errors import InputError, ValidationError
from cvrflow.infra.mongo import mirror
from cvrflow.infra.mongo.snapshots import stored_dataset
from cvrflow.infra.mongo.store import EventStore
from cvrflow.infra.settings import load_settings
from tests.dsp import START, mock_dsp, redirects, sale
from tests.synthetic import click_log

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def add(mongo_server):
    log = click_log(1000, delay=5)

    def run(start, stop, dataset="shop", **flags):
        log[start:stop].to_csv("part.csv", index=False)
        return import_files(["part.csv"], dataset=dataset, **flags)

    return run


@pytest.fixture
def fetched(monkeypatch):
    """The ids that snapshots read from MongoDB."""
    ids, table = [], mirror._table
    monkeypatch.setattr(mirror, "_table", lambda found: ids.extend(d["_id"] for d in found) or table(found))
    return ids


def test_a_snapshot_reads_only_what_is_new_and_equals_a_fresh_one(add, snapshot, fetched, tmp_path):
    add(0, 600)
    first = snapshot("shop")
    fetched.clear()
    assert (snapshot("shop").digest, fetched) == (first.digest, [])
    counts = add(300, 1000)
    second = snapshot("shop")
    assert len(fetched) == 400 + counts.sales
    assert second.digest == snapshot("shop", home=tmp_path / "other").digest


def test_a_snapshot_follows_deletions_late_writes_and_a_dropped_dataset(add, snapshot, mongo):
    add(0, 600)
    snapshot("shop")
    stored = mongo.cvrflow_shop.redirects
    early = stored.find_one()
    stored.insert_one(early | {"_id": "slow writer", "received": early["received"] - timedelta(hours=1)})
    assert snapshot("shop").rows == 601
    stored.delete_many({"time": {"$gte": START + 500}, "_id": {"$nin": mongo.cvrflow_shop.sales.distinct("_id")}})
    assert snapshot("shop").rows == stored.count_documents({}) < 550
    mongo.drop_database("cvrflow_shop")
    add(900, 1000)
    assert snapshot("shop").rows == 100


def test_neither_a_batch_under_way_nor_the_retention_makes_a_snapshot_read_everything(add, snapshot, mongo, fetched):
    stored, kept = mongo.cvrflow_shop.redirects, {"store": {"retention": "7d"}}
    for hours, start in ((2, 0), (1, 300), (0, 600)):
        add(start, start + 300, **kept)
        earlier = datetime.now(UTC) - timedelta(hours=hours)
        stored.update_many({"time": {"$gte": START + start}}, {"$set": {"received": earlier}})
    snapshot("shop")
    stored.insert_one(stored.find_one({"time": START + 899}) | {"_id": "rest of the batch"})
    stored.delete_many({"time": {"$lt": START + 300}})
    fetched.clear()
    assert (snapshot("shop").rows, len(fetched)) == (601, 301)


def test_a_damaged_local_copy_is_made_anew(add, snapshot, home):
    add(0, 600)
    digest = snapshot("shop").digest
    for path in home.rglob("*.parquet"):
        path.write_bytes(path.read_bytes()[:100])
    assert snapshot("shop").digest == digest


def test_a_snapshot_takes_a_time_range(add, snapshot):
    add(0, 1000)

    def seconds(**options):
        time = snapshot("shop", **options).traffic["ALL"].time - START
        return time[0], time[-1], len(time)

    assert seconds(since=START + 100, until="2024-01-01 00:05") == (100, 299, 200)
    assert seconds(since=START + 200, until=START + 400) == (200, 399, 200)
    assert seconds() == (0, 999, 1000)
    assert seconds(store={"history": "5m"}) == (699, 999, 301)
    with pytest.raises(ValidationError, match="in that time range"):
        seconds(since=START + 5000)
    with pytest.raises(InputError, match='"soon" is not a time'):
        seconds(since="soon")


def test_retention_is_off_until_it_is_set_and_goes_by_arrival(add, mongo):
    def expiry():
        indexes = mongo.cvrflow_shop.redirects.index_information().values()
        return [(index["key"], index["expireAfterSeconds"]) for index in indexes if "expireAfterSeconds" in index]

    add(0, 100)
    assert expiry() == []
    add(100, 200, store={"retention": "30d"})
    add(200, 300, store={"retention": "7d"})
    assert expiry() == [([("received", 1)], 7 * 86_400)]
    add(300, 400)
    assert expiry() == []


def test_sales_that_outlive_their_periods_redirects_are_left_out(collect, snapshot, mongo):
    with mock_dsp(redirects=redirects(0, 100), sales=[sale(10), sale(80)]) as dsp:
        collect(dsp.url, flags={"store": {"retention": "7d"}})
    mongo.cvrflow_dsp.redirects.delete_many({"time": {"$lt": START + 50}})
    assert (snapshot().rows, snapshot().sales) == (50, 1)


def test_the_dataset_that_is_meant(add, mongo_server, snapshot):
    with pytest.raises(ValidationError, match="No events are stored"):
        stored_dataset(mongo_server, load_settings())
    add(0, 100, "Shop/$1")
    assert stored_dataset(mongo_server, load_settings()) == "Shop/$1"
    add(0, 200, "shop/$1")
    assert (snapshot("Shop/$1").rows, snapshot("shop/$1").rows) == (100, 200)
    with pytest.raises(InputError, match="Several datasets"):
        stored_dataset(mongo_server, load_settings())
    with pytest.raises(InputError, match=r'Choose from "[Ss]hop'):
        snapshot("other")


@pytest.fixture
def restore(mongo):
    def run(name):
        for database, collections in json_util.loads((SAMPLES / name).read_text()).items():
            for collection, documents in collections.items():
                mongo[database][collection].insert_many(documents)

    return run


def test_collected_documents_of_format_1_open_whole(restore, snapshot, mongo):
    restore("format-1.json")
    found = snapshot("collected")
    rows = found.traffic["BEST"]
    assert (rows.time - START).tolist() == [0, 1, 2, 3, 10, 11, 12, 20, 21, 22, 23]
    assert (rows.sale_time[rows.label] - START).tolist() == [2, 11, 12, 13]
    assert found.schema.features == ("geo.city", "site")
    assert (found.rates_known, found.observed_until) == (True, START + 23)
    assert rows.weight[~rows.label].min() > 1
    assert EventStore(mongo, "collected", load_settings().store).bookmark("redirects").cursor == "c23"


def test_imported_documents_of_format_1_still_know_their_rows(restore, snapshot):
    restore("format-1.json")
    Path("again.csv").write_text((SAMPLES / "format-1.csv").read_text().replace(",", ";"))
    counts = import_files(["again.csv"], dataset="imported")
    assert (counts.redirects, counts.sales, counts.duplicates) == (0, 0, 5)
    assert (snapshot("imported").rows, snapshot("imported").sales) == (5, 2)


@pytest.mark.parametrize("collection", ["dataset", "periods", "redirects", "sales"])
def test_documents_from_a_newer_release_are_refused(restore, snapshot, mongo, collection):
    restore("format-1.json")
    mongo.cvrflow_collected[collection].update_one({}, {"$set": {"format": 2, "time": "another shape"}})
    with pytest.raises(InputError, match="format 2, from a newer cvrflow"):
        snapshot("collected")
