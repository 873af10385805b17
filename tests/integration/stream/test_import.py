import json

import numpy as np
import pandas as pd
import pytest

from cvrflow.api.events import import_files
from cvrflow.components.errors import InputError
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.settings import load_settings
from tests.synthetic import START, click_log

pytestmark = pytest.mark.usefixtures("mongo_server")
DAY = pd.Timedelta("1D")


def saved(log, name="clicks.csv", **options):
    log.to_csv(name, **{"index": False} | options)
    return name


def from_file(path, **flags):
    settings = load_settings(paths=[path], **flags)
    return snapshot_from_files(settings.paths, settings)


@pytest.fixture(scope="module")
def week():
    """Coarse times and few levels, so that many rows are truly alike."""
    log = click_log(7000, traffic=("BEST", "TEST")).drop(columns=["bid", "campaign"])
    log["click_time"] = (START + np.arange(7000) * DAY / 1000).astype("datetime64[s]").astype("datetime64[h]")
    waits = pd.to_timedelta(np.random.default_rng(0).integers(0, 30 * 3600, 7000), unit="s")
    log["sale_time"] = (log["click_time"] + waits).where(log["sale"] == 1)
    assert log.drop(columns=["sale", "sale_time"]).duplicated().sum() > 1000
    return log


def as_known(log, end):
    sold = log["sale_time"] < end
    return log.assign(sale=sold.astype(int), sale_time=log["sale_time"].where(sold), revenue=sold * 2.5)


@pytest.mark.parametrize("with_id", [False, True])
def test_a_week_of_overlapping_exports_ends_with_every_row_once(week, snapshot, with_id):
    log = week.assign(click_id=[f"c{n}" for n in range(len(week))]) if with_id else week
    added = []
    for day in range(1, 8):
        end = START + day * DAY
        export = as_known(log[log["click_time"].between(end - 3 * DAY, end, inclusive="left")], end)
        export = export.reset_index(drop=True)[np.roll(export.columns, day)]
        added.append(import_files([saved(export, f"day-{day}.csv", index=True)], dataset="shop"))
        known = as_known(log[log["click_time"] < end], end)
        assert (snapshot("shop").rows, snapshot("shop").sales) == (len(known), known["sale"].sum())
    assert (sum(c.redirects for c in added), sum(c.sales for c in added)) == (7000, known["sale"].sum())
    assert snapshot("shop").digest == from_file(saved(known)).digest
    assert "revenue" in snapshot("shop").schema.excluded


@pytest.mark.parametrize("sales", [0, 1])
def test_a_first_export_with_too_few_sales_does_not_make_revenue_an_attribute(week, snapshot, sales):
    log = week[:1000]
    first = log["sale_time"].min() + pd.Timedelta(seconds=sales)
    assert import_files([saved(as_known(log, first))]).sales == sales
    counts = import_files([saved(as_known(log, START + 9 * DAY))])
    assert (counts.redirects, counts.sales) == (0, log["sale"].sum() - sales)
    assert snapshot("clicks").schema.features == ("browser", "country")


def test_the_command_imports_a_folder_and_knows_it_again(cli, tmp_path, snapshot):
    log = click_log(600)
    for traffic, part in (("BEST", log[:400]), ("TEST", log[400:])):
        (tmp_path / "exports" / f"traffic={traffic}").mkdir(parents=True)
        saved(part, f"exports/traffic={traffic}/log.csv")
    counts = json.loads(cli("import", "exports", "--json").stdout)
    assert (counts["dataset"], counts["redirects"], counts["sales"]) == ("exports", 600, log["sale"].sum())
    again = import_files(["exports"])
    assert (again.redirects, again.sales, again.duplicates) == (0, 0, 600)
    assert snapshot("exports").digest == from_file("exports").digest


def test_how_the_first_file_was_read_is_remembered(snapshot):
    log = click_log(400).assign(outcome=lambda log: log.pop("sale").map({0: "lost", 1: "won"}))
    options = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y %H:%M:%S"}
    flags = {"target": "outcome", "positive": "won", "date_order": "day-first", "ignore": "browser"}
    import_files([saved(log[:200], **options)], **flags)
    import_files([saved(log.rename(columns=str.upper), "later.csv", **options)], dataset="clicks")
    assert snapshot("clicks").digest == from_file(saved(log, **options), **flags).digest


def test_odd_names_and_huge_ids_read_back(snapshot, mongo):
    log = click_log(300).rename(columns={"country": "geo.city", "bid": "$price"})
    log["click_id"] = [str(18446744073709551615 - n) for n in range(300)]
    import_files([saved(log)])
    assert snapshot("clicks").digest == from_file("clicks.csv").digest
    assert mongo.cvrflow_clicks.redirects.find_one()["_id"] == "18446744073709551615"


def test_a_separate_log_of_sales_relabels(snapshot):
    log = click_log(300, delay=5).assign(click_id=[f"c{n}" for n in range(300)])
    clicks, sales = saved(log.drop(columns=["sale", "sale_time"])), log[log["sale"] == 1][["click_id", "sale_time"]]
    assert import_files([clicks], sales=saved(sales[:10], "sales.csv")).sales == 10
    assert import_files([clicks], sales=saved(sales, "sales.csv")).sales == len(sales) - 10
    assert (snapshot("clicks").rows, snapshot("clicks").sales) == (300, len(sales))


def test_two_imports_at_once_store_each_row_once(week, snapshot, at_once):
    one, other = saved(week[:5000], "one.csv"), saved(week[2000:], "other.csv")
    counts = at_once(*(lambda path=path: import_files([path], dataset="shop") for path in (one, other)))
    assert sum(c.redirects for c in counts) == snapshot("shop").rows == 7000
    assert snapshot("shop").sales == week["sale"].sum()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: log.assign(sale=log["sale"].astype(str).mask(log.index == 350, "pending")), "line 152.*pending"),
        (lambda log: log.assign(click_time=log["click_time"].mask(log.index == 350)), "line 152.*needs a time"),
        (lambda log: log.drop(columns="country"), 'lacks "country"'),
    ],
)
def test_a_bad_file_says_why_and_adds_nothing(snapshot, spoil, message):
    log = click_log(400)
    import_files([saved(log[:200])])
    with pytest.raises(InputError, match=message):
        import_files([saved(spoil(log[200:]))])
    assert snapshot("clicks").rows == 200


def test_ids_that_restart_in_every_export_are_not_taken_for_repeats():
    log = click_log(400)
    import_files([saved(log[:200].assign(id=range(200)))])
    with pytest.raises(InputError, match="--ignore id"):
        import_files([saved(log[200:].assign(id=range(200)))])


def test_a_new_name_for_known_columns_is_pointed_out(caplog, monkeypatch):
    monkeypatch.setattr("cvrflow.infra.progress.log.propagate", True)
    import_files([saved(click_log(100), "monday.csv")])
    import_files([saved(click_log(200), "tuesday.csv")])
    assert "give --dataset monday" in caplog.text


def test_ipinyous_repeated_rows_are_real(real_logs, snapshot):
    path = real_logs / "ipinyou" / "impressions.csv.gz"
    log = pd.read_csv(path, dtype=str, keep_default_na=False)
    assert import_files([saved(log[:30_000])], dataset="ipinyou").redirects == 30_000
    counts = import_files([path], dataset="ipinyou")
    assert (counts.redirects, counts.duplicates) == (17_923, 30_000)
    assert snapshot("ipinyou").digest == from_file(path).digest


def test_a_resaved_file_adds_nothing(real_logs, snapshot):
    log = pd.read_csv(real_logs / "talkingdata" / "clicks.csv.gz", nrows=5000, parse_dates=["click_time"])
    import_files([saved(log)])
    resaved = saved(log.astype({"app": float}), "resaved.csv", date_format="%Y/%m/%d %H:%M:%S", sep=";")
    assert import_files([resaved], dataset="clicks").redirects == 0
