from pathlib import Path

import numpy as np
import pytest

from cvrflow.components.errors import InputError
from tests.synthetic import click_log

LOG = click_log(300, delay=30).assign(click_id=[f"c{index}" for index in range(300)])
CLICKS, SALES = LOG.drop(columns=["sale", "sale_time"]), LOG[LOG["sale"] == 1]
VIEWS = """user,shop,time_stamp
u1,s1,2024-03-01 10:00:05
u1,s2,2024-03-01 10:00:06
u2,s1,2024-03-01 10:00:07
,s1,2024-03-01 10:00:08
u1,s1,2024-03-01 11:00:00
u1,s1,2024-03-01 13:00:00
u3,s1,2024-03-03 12:00:00
"""
PAYMENTS = """Shop,User,time_stamp
s1,u1,2024-03-01 12:30:01
s1,u1,2024-03-01 12:00:01
s1,u2,2024-03-02 10:00:08
s1,,2024-03-01 12:00:00
s9,u9,2024-03-03 13:00:00
"""


@pytest.mark.parametrize("columns", [["click_id", "sale_time"], ["click_id", "click_time", "country", "sale_time"]])
def test_sales_join_by_click_id(snapshot_of, columns):
    SALES[columns][::-1].to_csv("sales.csv", index=False)
    assert snapshot_of(CLICKS, sales="sales.csv").digest == snapshot_of(LOG).digest


def test_sales_need_no_time_and_may_repeat(snapshot_of):
    Path("sales.csv").write_text("click_id\nc1\nc1\nc7\nunknown\n")
    snapshot = snapshot_of(CLICKS.rename(columns={"click_id": "id"}), sales="sales.csv")
    assert np.flatnonzero(snapshot.traffic["ALL"].label).tolist() == [1, 7]
    assert snapshot.schema.sale_time is None
    assert "2 clicks have one, and 2 of 4 sales" in snapshot.notes[0]


def test_a_sales_log_may_list_other_outcomes(snapshot_of):
    LOG[["click_id", "sale", "sale_time"]].to_csv("sales.csv", index=False)
    assert snapshot_of(CLICKS, sales="sales.csv").digest == snapshot_of(LOG).digest


@pytest.mark.parametrize(
    ("horizon", "delays"),
    [(None, {0: 7196, 4: 3601}), ("90m", {4: 3601}), ("2d", {0: 7196, 2: 86_401, 4: 3601})],
)
def test_a_view_converts_when_its_user_pays_at_that_shop_in_time(snapshot_of, horizon, delays):
    Path("payments.csv").write_text(PAYMENTS)
    snapshot = snapshot_of(VIEWS, sales="payments.csv", horizon=horizon)
    rows = snapshot.traffic["ALL"]
    assert {row: rows.sale_time[row] - rows.time[row] for row in np.flatnonzero(rows.label)} == delays
    assert (len(rows), snapshot.observed_until - rows.time[-1]) == (7, 3600)
    assert snapshot.schema.features == ("shop", "user")
    assert horizon or snapshot.horizon == 86_400


def test_an_ignored_key_still_joins(snapshot_of):
    Path("payments.csv").write_text(PAYMENTS)
    snapshot = snapshot_of(VIEWS, sales="payments.csv", ignore="user")
    assert (snapshot.sales, snapshot.schema.features) == (2, ("shop",))


def test_an_empty_log_of_sales_labels_nothing(snapshot_of):
    Path("sales.csv").write_text("click_id,sale_time\n")
    assert snapshot_of(CLICKS, sales="sales.csv").sales == 0


@pytest.mark.parametrize(
    ("clicks", "sales", "message"),
    [
        (VIEWS, "order,amount\n1,2\n", "share no column"),
        (VIEWS, "user,shop\nu1,s1\n", "both logs need a time"),
        (VIEWS, PAYMENTS + "s1,u1,never\n", r'sales\.csv, line 7.*"never"'),
        ("id,user,time\n1,u,2024-01-01\n", "id,user,time\n1,u,2024-01-01\n", "--id id"),
        ("click_id,a,sale\n1,a,0\n", "click_id\n1\n", 'already have a column "sale"'),
    ],
)
def test_an_unclear_join_is_an_error(snapshot_of, clicks, sales, message):
    Path("sales.csv").write_text(sales)
    with pytest.raises(InputError, match=message):
        snapshot_of(clicks, sales="sales.csv")


def test_a_stray_sale_far_ahead_does_not_date_the_labels(snapshot_of, tmp_path):
    (tmp_path / "sales.csv").write_text("click_id,paid\n2,2024-01-03\n9,2042-01-03\n")
    snapshot = snapshot_of("click_id,site,time\n1,a,2024-01-01\n2,b,2024-01-02\n", sales="sales.csv")
    assert snapshot.observed_until == snapshot.traffic["ALL"].sale_time[1]
