"""Context columns hold what was known at the click, in snapshots and in scoring alike."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cvrflow.components.context.apply import add_context, raw_inputs
from cvrflow.components.context.groups import feature_groups
from cvrflow.components.data.building import click_times
from cvrflow.components.data.roles import infer_schema
from cvrflow.components.data.snapshot import Contexts
from cvrflow.components.errors import InputError
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.model.state import from_state, to_state
from cvrflow.components.scoring.scorer import ModelScorer
from cvrflow.infra.files.context import load_contexts, refresh_contexts, tables_stamp
from cvrflow.infra.files.read import frame_table
from cvrflow.infra.files.source import snapshot_from_files
from cvrflow.infra.settings import load_settings

START = pd.Timestamp("2024-03-01")
SHOPS = {"path": "shops.csv", "key": "shop"}
WEATHER = {"path": "weather.csv", "key": "city", "time": "date", "group": "weather"}
EVERYTHING = {
    "time": {},
    "tables": {"s": SHOPS | {"groups": {"city": "geography"}}, "w": WEATHER | {"key": {"s_city": "city"}}},
    "history": {
        "ad": {"key": "shop", "window": "10h"},
        "u": {"key": "user", "group": "user", "prefers": ["s_city", "s_price"], "usual": ["s_city"]},
        "pair": {"key": ["user", "shop"]},
    },
}


def write(name, *lines):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def contexts_of(log, context, **flags):
    log = pd.DataFrame(log)
    table = frame_table(log if "sale" in log else log.assign(sale=0))
    settings = load_settings(context=context, target="sale", time="at" if "at" in log else None, **flags)
    schema = infer_schema(table, settings.roles, settings.reading)
    return load_contexts(table, schema, settings), table, click_times(table, schema, schema.reading)


def derived(log, context, **flags):
    contexts, table, time = contexts_of(log, context, **flags)
    return add_context(contexts, table, time).drop_columns(table.column_names).to_pandas()


def plain(column):
    return [None if isinstance(value, float) and math.isnan(value) else value for value in column]


@pytest.fixture
def clicks():
    """A shuffled log with tied times and late sales, and its tables."""
    rng, n = np.random.default_rng(0), 600
    write("shops.csv", "shop,city,price", *(f"s{shop},c{shop % 3},{shop}.5" for shop in range(7)))
    write("weather.csv", "city,date,sky", *(f"c{c},2024-03-0{d},sky{c + d}" for c in range(3) for d in range(1, 6)))
    at = START + pd.to_timedelta(rng.integers(200, size=n) * 1801, unit="s")
    sale = rng.random(n) < 0.3
    sold = pd.Series(at + pd.to_timedelta(rng.integers(30, size=n) * 1801, unit="s")).where(sale)
    users, shops = (
        [f"{letter}{code}" for code in rng.integers(size, size=n)] for letter, size in (("u", 25), ("s", 8))
    )
    return pd.DataFrame({"at": at, "user": users, "shop": shops, "sale": sale.astype(int), "sale_time": sold})


@pytest.mark.parametrize("hours", [3, 30, 70])
def test_no_feature_of_a_row_changes_when_later_events_do(clicks, hours):
    before = derived(clicks, EVERYTHING)
    now = clicks["at"][clicks["at"] >= START + pd.Timedelta(hours=hours)].min()
    earlier = (clicks["at"] <= now).to_numpy()
    # From `now` on everything differs: the clicks, the sales (of earlier clicks too) and the weather.
    open_then = ~(clicks["sale_time"] < now)
    changed = clicks.copy()
    changed.loc[open_then, "sale"] = 1 - clicks["sale"]
    changed.loc[open_then, "sale_time"] = clicks["at"].clip(lower=now).where(changed["sale"] == 1)
    changed.loc[~earlier, ["user", "shop"]] = ["u1", "s2"]
    with Path("weather.csv").open("a") as weather:
        weather.write(f"c2,{now + pd.Timedelta(seconds=1)},hail\n")

    after = derived(changed, EVERYTHING)
    cut_short = derived(changed[earlier], EVERYTHING)

    pd.testing.assert_frame_equal(after[earlier], before[earlier], check_exact=True)
    pd.testing.assert_frame_equal(cut_short, before[earlier].reset_index(drop=True), check_exact=True)
    assert all(not after[name].equals(before[name]) for name in before if not name.startswith("time_"))


def test_history_equals_a_plain_count_of_the_past(clicks):
    found = derived(clicks, EVERYTHING).join(clicks)
    for row in found[::15].itertuples():
        past, paid = found[found["at"] < row.at], found[found["sale_time"] < row.at]
        recent = (found["shop"] == row.shop) & (found["at"] >= row.at - pd.Timedelta(hours=10))
        assert np.nan_to_num(row.ad_clicks) == recent[past.index].sum()
        assert np.nan_to_num(row.ad_sales) == recent[paid.index].sum()
        assert np.nan_to_num(row.pair_clicks) == ((past["user"] == row.user) & (past["shop"] == row.shop)).sum()
        assert row.u_prefers_s_price == pytest.approx(paid[paid["user"] == row.user]["s_price"].mean(), nan_ok=True)
        for name, events in (("u_prefers_s_city", paid), ("u_usual_s_city", past)):
            modes = events[(events["user"] == row.user) & (events["s_city"] != "")]["s_city"].mode().tolist()
            value = getattr(row, name)
            assert value in (modes or [""])
            assert getattr(row, f"{name}_match") == (value and row.s_city and ("yes" if value == row.s_city else "no"))


def test_without_sale_times_a_sale_counts_only_after_the_horizon():
    log = {"at": [f"2024-03-01 0{hour}:00" for hour in (0, 1, 3)], "ad": "a", "sale": [1, 0, 0]}
    history = {"history": {"h": {"key": "ad", "smoothing": 2}}}
    found = derived(log, history, horizon="2h")
    assert plain(found["h_sales"]) == [None, 0, 1]
    assert plain(found["h_rate"]) == [None, 0, (1 + 2 * 0.5) / (2 + 2)]
    with pytest.raises(InputError, match="--horizon"):
        derived(log, history)


def test_empty_tables_and_a_log_without_sales_give_missing_values(clicks):
    write("weather.csv", "city,date,sky")
    contexts, table, time = contexts_of(clicks.assign(sale=0, sale_time=None), EVERYTHING, horizon="1h")
    found = add_context(refresh_contexts(contexts, load_settings(context=EVERYTHING)), table, time).to_pandas()
    assert {*found["w_sky"], *found["u_prefers_s_city"], *found["u_prefers_s_city_match"]} == {""}
    assert found["u_prefers_s_price"].isna().all()
    assert found["ad_rate"].max() == 0


def test_a_sale_dated_to_the_day_counts_from_the_end_of_that_day():
    at = ["2024-03-01 09:10:11", "2024-03-02 10:00:01", "2024-03-03 00:00:01"]
    log = {"at": at, "ad": "a", "sale": [1, 0, 0], "sold": ["2024-03-02", None, None]}
    assert plain(derived(log, {"history": {"h": {"key": "ad"}}}, sale_time="sold")["h_sales"]) == [None, 0, 1]


def test_a_reloaded_model_scores_raw_rows_as_the_backtest_does(clicks):
    snapshot = snapshot_from_files(clicks, load_settings(context=EVERYTHING, ignore="user"))
    [rows] = snapshot.traffic.values()
    model = replace(fit(Recipe.of("onehot", "none", "logistic"), rows, 0), contexts=snapshot.contexts)
    Path("shops.csv").unlink()
    scorer = ModelScorer(from_state(to_state(model)))
    raw = clicks.sort_values("at", kind="stable")[["shop", "at", "user"]]

    expected = model.predict_rows(rows)

    assert scorer.table(frame_table(raw)) == pytest.approx(expected, abs=1e-12)
    one_by_one = [scorer.records([record])[0] for record in raw[::20].astype(str).to_dict("records")]
    assert one_by_one == pytest.approx(expected[::20], abs=1e-12)
    assert 0 < scorer.records([{"shop": "never seen", "user": None}])[0] < 1
    assert raw_inputs(model.schema, model.contexts) == ("shop", "user")
    groups = feature_groups(model.contexts, ["shop", "s_price", "s_city", "w_sky", "time_hour", "u_rate"])
    assert list(groups.values()) == ["log", "ad", "geography", "weather", "time", "user"]


def test_the_calendar_follows_the_time_zone_through_a_clock_change():
    at = ["2024-03-31T00:30Z", "2024-03-31T01:30Z", "2024-03-31T22:30Z", "2024-05-31T22:30Z", "2024-12-03T10:00Z"]
    found = derived({"at": at}, {"timezone": "Europe/Berlin", "time": {"country": "de"}})
    assert found.to_dict("list") == {
        "time_hour": ["1", "3", "0", "0", "11"],
        "time_peak": ["no", "no", "no", "no", "yes"],
        "time_weekday": ["Sun", "Sun", "Mon", "Sat", "Tue"],
        "time_weekend": ["yes", "yes", "no", "yes", "no"],
        "time_season": ["Mar-May", "Mar-May", "Mar-May", "Jun-Aug", "Dec-Feb"],
        "time_holiday": ["no", "no", "yes", "no", "no"],
    }


@pytest.mark.parametrize(
    "lines", [["2024-03-02"], ["date,name", "2024-03-02,Some Day"], ["\ufeff20240301,0", "20240302,-1"]]
)
def test_holidays_come_from_a_table(lines):
    write("off.csv", *lines)
    found = derived({"at": ["2024-03-01 12:00", "2024-03-02 12:00"]}, {"time": {"holidays": "off.csv"}})
    assert found["time_holiday"].tolist() == ["no", "yes"]


def test_keys_are_text_and_one_without_a_match_is_missing():
    write("shops.csv", "007;NA;1.5", "7;湖州;", "42;x;2", ";nobody;3")
    table = SHOPS | {"header": ["shop", "city", "price"], "separator": ";"}
    found = derived({"shop": ["007", "7", "42.0", "8", None]}, {"tables": {"s": table}})
    assert found["s_city"].tolist() == ["NA", "湖州", "x", "", ""]
    assert plain(found["s_price"]) == [1.5, None, 2, None, None]


def test_half_hourly_weather_is_joined_as_of_the_click_in_local_time():
    write("weather.csv", "city,date,time,humidity", "a,2016-01-01,1:00 AM,80%", "a,2016-01-01,12:30 AM,89%")
    table = WEATHER | {"time": ["date", "time"], "numeric": ["humidity"], "valid_for": "1h"}
    log = {"city": "a", "at": [f"2015-12-31T{clock}Z" for clock in ("16:29", "16:30", "16:59", "17:00", "18:00")]}

    def humidity(**more):
        return plain(derived(log, {"timezone": "Asia/Shanghai", "tables": {"w": table | more}})["w_humidity"])

    assert humidity() == [None, 89, 89, 80, None]
    assert humidity(delay="30m") == [None, None, None, 89, 80]


@pytest.mark.parametrize("stamp", ["2024-03-01T10:00:00+00:00", "1709287200"])
def test_a_table_with_zoned_times_and_no_key_serves_every_click(stamp):
    write("weather.csv", "date,sky", f"{stamp},sun")
    log = {"at": ["2024-03-01 09:00", "2024-03-01 11:00"]}
    found = derived(log, {"timezone": "Asia/Shanghai", "tables": {"w": WEATHER | {"key": []}}})
    assert found["w_sky"].tolist() == ["", "sun"]


def test_fresher_records_are_laid_over_those_that_a_model_carries():
    write("weather.csv", "city,date,high", "a,2024-03-01,1.5", "a,2024-03-02,2.5")
    context = {"tables": {"w": WEATHER | {"valid_for": "1d"}}}
    log = {"city": ["a", "a", "a", "b"], "at": [f"2024-03-0{day} 12:00" for day in (1, 2, 3, 3)]}
    contexts, table, time = contexts_of(log, context)
    carried, settings = from_state(to_state(Contexts(contexts))).contexts, load_settings(context=context)
    stamp = tables_stamp(settings)

    def highs(settings):
        return plain(add_context(refresh_contexts(carried, settings), table, time)["w_high"].to_pylist())

    write("weather.csv", "high,city,date,extra", "7,a,2024-03-02,x", "8,a,2024-03-03,x", "9,b,2024-03-03,x")
    assert tables_stamp(settings) != stamp
    assert highs(settings) == [1.5, 7, 8, 9]
    assert highs(load_settings()) == [1.5, 2.5, None, None]
    write("weather.csv", "city,date,low", "a,2024-03-03,0")
    with pytest.raises(InputError, match=r'weather\.csv no longer gives.*"w_high"'):
        highs(settings)
    Path("weather.csv").unlink()
    assert highs(settings) == [1.5, 2.5, None, None]


@pytest.mark.parametrize(
    ("context", "lines", "message"),
    [
        ({"timezone": "Mars/Olympus"}, [], "not a time zone"),
        ({"time": {"country": "XX"}}, [], 'country "XX"'),
        ({"time": {"holidays": "shops.csv"}}, ["2024-01-01", "soon"], r'shops\.csv, row 2.*"soon"'),
        ({"tables": {"s": {"path": "shops.csv"}}}, [], "needs a `key`"),
        ({"tables": {"s": SHOPS | {"path": "absent.csv"}}}, [], r"absent\.csv"),
        ({"tables": {"s": SHOPS | {"path": "absent.csv", "header": ["shop"]}}}, [], r"absent\.csv"),
        ({"tables": {"s": SHOPS}}, ["a,x", "b,y"], 'no column "shop".*`header`'),
        ({"tables": {"s": SHOPS}}, ["shop,city", "a,x", "b,y", "a,z"], r'shops\.csv, line 4.*repeats the key "a"'),
        ({"tables": {"s": SHOPS | {"numeric": ["p"]}}}, ["shop,p", "a,cheap"], r'line 2.*"cheap" is not a number'),
        ({"tables": {"s": SHOPS | {"numeric": ["q"]}}}, ["shop,p", "a,1"], 'gives no column "q"'),
        ({"tables": {"s": SHOPS | {"header": ["shop", "p"]}}}, ["a,1", "b,2,3"], r"shops\.csv.*#2.*`header`"),
        ({"tables": {"s": SHOPS | {"time": "day"}}}, ["shop,day,p", "a,,1"], "line 2.*holds no time"),
        ({"tables": {"own": SHOPS}}, ["shop,city", "a,x"], 'second column "own_city"'),
        ({"history": {"h": {"key": "user"}}}, [], r'context\.history\.h\] names "user"'),
        ({"history": {"h": {"key": "shop", "usual": ["sale"]}}}, [], "not known at the click"),
        ({"history": {"h": {"key": "shop", "window": "long"}}}, [], "not a duration"),
    ],
)
def test_a_bad_section_or_table_gets_a_clear_error(context, lines, message):
    write("shops.csv", *lines)
    with pytest.raises(InputError, match=message):
        derived({"at": ["2024-03-01 12:00"], "shop": "a", "own_city": "x"}, context, horizon="1d")


def test_context_by_time_needs_a_log_with_times():
    with pytest.raises(InputError, match="--time"):
        derived({"shop": ["a", "b"]}, {"time": {}})
