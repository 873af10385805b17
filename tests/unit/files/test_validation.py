from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cvrflow.api.validation import validate
from cvrflow.components.errors import InputError
from cvrflow.infra.settings import load_settings
from cvrflow.infra.store.baselines import check_snapshot, read_record
from cvrflow.infra.store.snapshots import save_snapshot
from tests.synthetic import click_log

LOG = click_log(4000, traffic=("BEST", "TEST"))
NEXT = click_log(4000, traffic=("BEST", "TEST"), seed=1).assign(click_time=LOG["click_time"] + pd.Timedelta("1D"))
ROW = np.arange(4000)


def failures(log, **settings):
    return " ".join(validate(log, validation=settings).failures)


def with_sales(log, where):
    return log.assign(sale=log["sale"] * where)


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ("site,sale\n", "expect_table_row_count_to_be_between): the log has a header and no rows"),
        ("site,bought", "a header and no rows"),
        ("traffic,click_time,site,sale\n", "a header and no rows"),
        ("site,sale\na,0\nb,0\n", "one class only: 0 sales in 2 rows"),
        ("site,sale\na,1\nb,1\n", "one class only: 2 sales in 2 rows"),
    ],
)
def test_an_empty_or_one_class_log_fails_and_cannot_be_accepted(text, failure):
    Path("log.csv").write_text(text)
    result = validate("log.csv", accept=True)
    assert not result.success
    assert failure in result.failures[0]


@pytest.mark.parametrize(
    ("log", "failure"),
    [
        (with_sales(LOG, ROW < 3000), "Check the feed of sales"),
        (with_sales(LOG, ROW < 600), "Check the feed of sales"),
        (with_sales(LOG, (ROW < 2500) | (LOG["traffic"] == "BEST")), "rows of TEST hold 0 sales"),
        (LOG[(ROW < 3000) | (LOG["sale"] == 1)], "Check the feed of clicks"),
        (LOG.assign(click_id=ROW % 3990), '10 rows repeat an earlier "click_id"'),
        (LOG.assign(sale_time=(LOG["click_time"] - pd.Timedelta("2h")).where(LOG["sale"] == 1)), "by up to 2h"),
    ],
    ids=["dead feed", "long dead feed", "one dead feed", "no clicks", "repeated ids", "early sales"],
)
def test_faults_that_need_no_baseline(log, failure):
    assert failure in failures(log)


@pytest.mark.parametrize(
    "log",
    [
        LOG.sample(frac=1, random_state=0),
        with_sales(LOG, (ROW < 2000) | (ROW % 2 == 0)),
        with_sales(LOG, (ROW < 100) | (LOG["traffic"] == "BEST")),
        with_sales(LOG, LOG["traffic"] == "BEST"),
        LOG[(ROW < 1000) | (ROW > 3000)],
    ],
    ids=["unsorted", "drift", "few sales", "no sales in one type", "gap"],
)
def test_ordinary_logs_pass(log):
    assert failures(log) == ""


def test_late_sales_are_no_dead_feed():
    log = click_log(4000, delay=100)
    log["sale_time"] += pd.Timedelta("1000s")
    arrived = log["sale_time"] <= log["click_time"].max()
    log = log.assign(sale=arrived, sale_time=log["sale_time"].where(arrived))
    assert "--sale-time or --horizon" in failures(log.drop(columns="sale_time"))
    assert validate(log.drop(columns="sale_time"), horizon="25m", dataset="other").success
    assert failures(log) == ""
    alive = log["sale_time"] < log["click_time"][2500]
    assert "feed of sales" in failures(log.assign(sale=alive, sale_time=log["sale_time"].where(alive)))


@pytest.mark.parametrize("sales", [False, True])
def test_sampling_weights_are_allowed_for(snapshot_of, sales):
    """From halfway, only one in a hundred of one class is fetched."""
    log = LOG.drop(columns="traffic")
    thinned = snapshot_of(log[(ROW <= 2000) | (log["sale"] != sales) | (ROW % 100 == 0)])
    rows = thinned.traffic["ALL"]
    weight = np.where((rows.label == sales) & (rows.time > rows.time[2000]), 100.0, 1.0)
    weighted = replace(thinned, digest="weighted", traffic={"ALL": replace(rows, weight=weight)})
    assert check_snapshot(snapshot_of(log), "shop", load_settings()).success
    for snapshot, alarmed in ((weighted, False), (thinned, True)):
        result = check_snapshot(snapshot, "shop", load_settings())
        assert any("Sales ratio" in finding for finding in result.failures + result.warnings) == alarmed


@pytest.mark.parametrize(
    ("log", "failure"),
    [
        (with_sales(NEXT, ROW % 10 == 0), "Sales ratio like the last good snapshot's"),
        (NEXT.assign(sale=1 - NEXT["sale"]), "Sales ratio like the last good snapshot's"),
        (NEXT.drop(columns="country"), 'lacks "country"'),
        (NEXT.assign(country=None), '"country" is empty in 100.0%'),
        (NEXT.assign(country="unknown"), '"country" has 1 levels'),
        (NEXT.assign(bid="$" + NEXT["bid"].astype(str)), '"bid" held numbers'),
    ],
    ids=["fall", "flip", "column", "empty", "cardinality", "type"],
)
def test_faults_that_the_baseline_shows(log, failure):
    assert failures(LOG) == ""
    assert failure in failures(log)
    assert failure in failures(log), "a failed log must not become the baseline"


def test_drift_from_the_baseline_only_warns():
    validate(LOG)
    drifted = with_sales(NEXT, ROW % 3 == 0).assign(campaign=NEXT["campaign"] + "b", slot="top")
    result = validate(drifted, ignore="browser")
    assert result.success
    assert {warning.split(" (")[0] for warning in result.warnings} == {
        "No new columns",
        "Unseen levels",
        "Sales ratio like the last good snapshot's",
    }


def test_a_few_rows_are_judged_leniently():
    validate(LOG)
    assert failures(with_sales(NEXT, NEXT["sale"].argmax() + 1 > ROW)[:150]) == ""


def test_an_accepted_shift_is_recorded_and_becomes_the_standard(home):
    shifted = with_sales(click_log(16_000, rate=0.3), (np.arange(16_000) < 3000) | (np.arange(16_000) % 10 == 0))
    assert "newest settled rows" in failures(shifted[:8000])
    assert validate(shifted[:8000], accept=True).accepted
    assert failures(shifted[:12_000]) == ""
    assert "hold 0 sales" in failures(with_sales(shifted, np.arange(16_000) < 12_000))
    [acceptance] = read_record(home / "datasets/dataframe/validation.json").accepted
    assert "newest settled rows" in acceptance.failures[0]


def test_another_log_of_the_same_name_matters_once_the_dataset_is_studied(snapshot_of):
    other = LOG.rename(columns=lambda name: name if name == "sale" else f"other_{name}")
    assert failures(other) == failures(LOG) == ""
    save_snapshot(load_settings().state, "dataframe", snapshot_of(LOG))
    assert "--dataset" in validate(other).verdict


def test_configured_bounds():
    log = LOG.assign(country=LOG["country"].where(ROW % 5 > 0))[(ROW < 1000) | (ROW > 1700)]
    found = failures(log, sales_ratio={"TEST": [0.2, 0.3]}, min_rows=5000, max_empty={"Country": 0.1}, max_gap="10m")
    for part in ("TEST has a sales ratio", "min_rows is 5,000", "empty in 20.0%", "no click for 11."):
        assert part in found
    assert "BEST has a sales" not in found
    assert failures(LOG.assign(click_id=ROW % 3990), sales_ratio=[0.05, 0.2], max_repeated_ids=0.01) == ""
    assert failures(with_sales(NEXT, ROW % 10 == 0).assign(click_id=ROW), sales_ratio=[0, 1]) == ""


def test_own_expectations():
    Path("cvrflow.toml").write_text(
        """
        [validation]
        expectations = [
          { type = "expect_column_values_to_be_in_set", column = "browser", value_set = ["browser-0"] },
          { type = "expect_column_mean_to_be_between", column = "bid", max_value = 0.5, severity = "warning" },
          { type = "expect_column_values_to_be_between", column = "slot", min_value = 0, max_value = 11 },
          { type = "ExpectColumnValuesToBeInSet", kwargs = { column = "traffic", value_set = ["BEST", "TEST"] } },
          { type = "expect_column_values_to_not_be_null", column = "gone" },
          { type = "expect_column_values_to_match_regex", column = "country", regex = "(" },
        ]
        """
    )
    result = validate(LOG.assign(slot=ROW % 12), accept=True)
    own = result.checks[-6:]
    assert [check.status for check in own] == ["failed", "warning", "passed", "passed", "failed", "failed"]
    assert f"{(LOG['browser'] != 'browser-0').sum():,} unexpected" in own[0].observed
    assert 'no column "gone"' in own[4].observed
    assert "missing )" in own[5].observed
    with pytest.raises(InputError, match="Bad expectation expect_wonders"):
        failures(LOG, expectations=[{"type": "expect_wonders"}])


@pytest.mark.parametrize("column", ["click_time", "sale_time"])
def test_one_time_far_ahead_fails(column):
    log = LOG.assign(sale_time=(LOG["click_time"] + pd.Timedelta("30D")).where(LOG["sale"] == 1))
    assert failures(log) == ""
    log.loc[(log["sale"] == (column == "sale_time")).argmax(), column] = pd.Timestamp("2042-03-25 14:30:05")
    assert "up to 2042-03-25 14:30 UTC, lie far beyond the rest" in failures(log)


@pytest.mark.parametrize("distinct", [2500, 4000], ids=["a category", "left out"])
def test_one_word_among_the_baselines_numbers_fails(distinct):
    bids = (ROW % distinct + 0.5).tolist()
    assert failures(LOG.assign(bid=bids)) == ""
    found = failures(NEXT.assign(bid=[*bids[:-1], "unknown"]))
    assert '"bid" held numbers' in found
    assert '"unknown"' in found
