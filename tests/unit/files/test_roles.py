import numpy as np
import pandas as pd
import pytest

from cvrflow.components.data.describing import describe
from cvrflow.components.errors import InputError
from tests.synthetic import click_log

LOG = click_log(600, delay=30, traffic=("BEST", "TEST"))
SOLD = LOG["sale"] == 1
FEATURES = ("browser", "campaign", "country", "bid")
NOISE = np.random.default_rng(0).random(len(LOG))
EPOCH = 1_711_377_000 + np.arange(len(LOG))


def test_roles_are_inferred_and_described(snapshot_of):
    snapshot = snapshot_of(LOG.assign(click_id=range(600)).rename(columns={"sale_time": "installed"}))
    schema = snapshot.schema
    roles = schema.target, schema.time, schema.traffic, schema.sale_time, schema.id
    assert roles == ("sale", "click_time", "traffic", "installed", "click_id")
    assert (schema.features, schema.numbers) == (FEATURES, ("bid",))
    assert "installed (the sale time, which gives the label away)" in "\n".join(describe(snapshot))


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (NOISE * SOLD, "label away"),
        (np.where(SOLD, NOISE.astype(str), "NA"), "label away"),
        (NOISE * (SOLD & (NOISE > 0.5)), "label away"),
        (np.where(SOLD, "paid", np.where(NOISE > 0.5, "open", "lost")), "label away"),
        (1 - LOG["sale"], "label away"),
        (np.arange(600), "unique"),
        ([f"order-{index}" for index in range(600)], "unique"),
        ([*NOISE[1:], "about 0.5"], 'holds "about 0.5"'),
        (None, "empty"),
        (LOG["click_time"].where(NOISE > 0.7), "a time"),
    ],
)
def test_leaks_and_ids_are_left_out_unless_asked_for(snapshot_of, values, reason):
    log = LOG.assign(extra=values)
    schema = snapshot_of(log).schema
    assert schema.features == FEATURES
    assert reason in schema.excluded["extra"]
    assert "extra" in snapshot_of(log, features="extra,country").schema.features


@pytest.mark.parametrize(
    "values",
    [
        np.where(NOISE < 0.2, 0, LOG["sale"]) | (NOISE > 0.9),
        np.arange(600) == SOLD.argmax(),
        np.arange(600) // 2,
        np.resize(["4.1.12", "5.2.10"], 600),
        NOISE,
        np.resize(["09:00 - 10:00", "10:00 - 11:00"], 600),
    ],
    ids=["strong", "rare", "many levels", "versions", "unique decimals", "hours"],
)
def test_honest_columns_stay(snapshot_of, values):
    assert "extra" in snapshot_of(LOG.assign(extra=values)).schema.features


def test_whole_numbers_are_categories_unless_named(snapshot_of):
    log = LOG.assign(age=np.resize([20, 30, None], 600))
    assert "age" in snapshot_of(log).schema.categories
    assert "age" in snapshot_of(log, numeric="Age").schema.numbers


def test_a_spoiled_number_is_pointed_out(snapshot_of):
    log = LOG.assign(bid=["$1.5", *LOG["bid"][1:]]).to_csv(index=False)
    assert '"$1.5" is not a number' in snapshot_of(log).notes[0]
    assert '"4,000" differs' in snapshot_of(LOG.assign(slot=np.resize(["30", "4,000"], 600))).notes[0]
    with pytest.raises(InputError, match='line 2: in column "bid"'):
        snapshot_of(log, numeric="bid")


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({"click": NOISE > 0.5}, {}, '"sale", "click". Name one with --target'),
        ({"click": NOISE > 0.5, "sale": 0}, {}, '"sale", "click". Name one with --target'),
        ({"seen": LOG["click_time"]}, {}, '"click_time", "seen". Name one with --time'),
        ({"click_time": EPOCH, "signup_date": "2023-05-17"}, {}, '"click_time", "signup_date". Name one'),
        ({"click_time": LOG["click_time"].shift(), "joined": "2023-05-17"}, {}, '"click_time", "joined". Name one'),
        ({"click_time": LOG["click_time"].astype(str) + " CET"}, {}, "CET.*--time.*--ignore"),
        ({"click_time": LOG["click_time"].dt.strftime("%a %b %d %H:%M:%S %Y")}, {}, "--time.*--ignore"),
        ({"click_time": "2024-03-25", "time": LOG["click_time"].dt.strftime("%H:%M:%S")}, {}, "Join them.*--time"),
        ({"traffic_type": "a"}, {}, "--traffic"),
        ({}, {"target": "sael"}, 'Did you mean "sale"'),
        ({}, {"ignore": "nothing"}, '--ignore names "nothing"'),
        ({}, {"features": "sale"}, "not known at the click"),
        ({}, {"target": "sale", "time": "sale"}, "both the target and the time"),
        ({}, {"ignore": ",".join(FEATURES)}, "No column is left"),
        ({"traffic": range(600)}, {}, "600 traffic types"),
    ],
)
def test_an_unclear_role_is_an_error(snapshot_of, columns, flags, message):
    with pytest.raises(InputError, match=message):
        snapshot_of(LOG.assign(**columns), **flags)


def test_rows_are_in_stable_time_order(snapshot_of):
    snapshot = snapshot_of("ts,site,sale\n1700000060,a,0\n1700000000,b,1\n1700000060,c,0\n1700000000,d,0\n")
    assert snapshot.traffic["ALL"].codes.ravel().tolist() == [1, 3, 0, 2]
    assert snapshot.observed_until == 1_700_000_060


def test_without_times_the_position_counts(snapshot_of):
    snapshot = snapshot_of("hour,traffic,sale\n18,b,0\n17,a,1\n18,b,0\n")
    assert {name: rows.time.tolist() for name, rows in snapshot.traffic.items()} == {"a": [1], "b": [0, 2]}


def test_a_time_that_is_often_empty_is_no_rival(snapshot_of):
    assert snapshot_of(LOG.assign(last_seen=LOG["click_time"].where(NOISE > 0.2))).schema.time == "click_time"


def test_epoch_times_are_found_under_a_name_in_camel_case(snapshot_of):
    snapshot = snapshot_of(LOG.drop(columns=["click_time", "sale_time"]).assign(clickedAt=EPOCH))
    assert snapshot.schema.time == "clickedAt"
    assert "since 1970" in snapshot.notes[0]


@pytest.mark.parametrize("never", ["1970-01-01 00:00:00", "0001-01-01", "1970-01-01T00:00:00.000Z", "9999-12-31"])
def test_a_date_that_stands_for_never_is_no_sale_time(snapshot_of, never):
    log = LOG.assign(sale_time=LOG["sale_time"].astype(str).where(SOLD, never))
    assert snapshot_of(log).digest == snapshot_of(LOG).digest


@pytest.mark.parametrize(("horizon", "hours"), [(None, [15, 39, 2]), ("20h", [15, 20, 2])])
def test_a_sale_dated_to_the_day_is_known_at_its_end_within_the_log_and_horizon(snapshot_of, horizon, hours):
    log = """time,site,sale,sale_time
        2024-03-01 09:00:00,a,1,2024-03-01
        2024-03-01 09:00:00,a,1,2024-03-02
        2024-03-03 09:00:00,a,1,2024-03-03
        2024-03-03 11:00:00,b,0,"""
    snapshot = snapshot_of(log, horizon=horizon)
    rows = snapshot.traffic["ALL"]
    assert ((rows.sale_time - rows.time)[:3] / 3600).tolist() == hours
    assert snapshot.observed_until == rows.time[-1]


@pytest.mark.parametrize("digits", [1, 9], ids=["a category", "left out"])
def test_the_line_of_a_spoiled_number_is_named(snapshot_of, digits):
    log = LOG.assign(bid=[*NOISE[1:].round(digits), "about 1.2"]).to_csv(index=False)
    [note] = snapshot_of(log).notes
    assert '"about 1.2" is not a number' in note
    assert "log.csv, line 601" in note


def test_labels_are_observed_until_the_newest_sale(snapshot_of):
    late = LOG.assign(sale_time=LOG["sale_time"] + pd.Timedelta("1D"))
    assert snapshot_of(late).observed_until == late["sale_time"].max().timestamp()


def test_contexts_become_features(snapshot_of, tmp_path):
    (tmp_path / "regions.csv").write_text("country,region\ncountry-0,north\n")
    (tmp_path / "cvrflow.toml").write_text('[context.tables.geo]\npath = "regions.csv"\nkey = "country"\n')
    snapshot = snapshot_of(LOG.drop(columns="traffic"), ignore="country")
    [derived] = snapshot.contexts[0].gives
    rows, index = snapshot.traffic["ALL"], snapshot.schema.categories.index(derived)
    regions = rows.levels[index].take(rows.codes[:, index]).to_pylist()
    assert regions == np.where(LOG["country"] == "country-0", "north", "").tolist()
