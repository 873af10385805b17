from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.errors import InputError
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study.delays import Delays, as_known, known_sales
from cvrflow.components.study.traffic import check_true_rate, rate_notes, traffic_of
from cvrflow.components.study.windows import Window, newest
from tests.synthetic import click_rows

LOGISTIC = Recipe.of("onehot", "none", "logistic")


def snapshot_of(rows, observed_until=None):
    until = observed_until or rows.time[-1]
    exported = replace(
        rows, label=known_sales(rows, until), sale_time=np.where(rows.sale_time > until, np.nan, rows.sale_time)
    )
    return Snapshot("digest", rows.schema, {"ALL": exported}, until)


def test_the_delay_distribution_is_learned_although_young_clicks_hide_their_slow_sales():
    rows = click_rows(40_000, rate=0.2, delay=6000)
    ages = np.array([1000.0, 6000, 15_000])
    assert Delays.learn(rows, rows.time[-1]).arrived(ages) == pytest.approx(1 - np.exp(-ages / 6000), abs=0.02)


@pytest.mark.parametrize("rate", [0.03, 0.4])
def test_with_a_third_of_a_windows_sales_still_to_come_scores_keep_the_final_rate(rate):
    rows = click_rows(70_000, rate=rate, delay=8000)
    train = Window(65_000, 70_000).training(rows, "20000", seed=0)
    final = rows[45_000:65_000]
    assert len(train) == 20_000
    assert train.sales < 0.7 * final.sales
    assert fit(LOGISTIC, train, 0).predict_rows(rows[65_000:]).mean() == pytest.approx(final.rate, rel=0.1)


def test_talkingdatas_real_delays_are_corrected_for(real_logs):
    log = pd.read_csv(real_logs / "talkingdata/clicks.csv.gz", parse_dates=["click_time", "attributed_time"])
    delays = (log["attributed_time"] - log["click_time"]).dropna().dt.total_seconds().to_numpy()
    rows, rng = click_rows(90_000, rate=0.1, delay=1), np.random.default_rng(0)
    rows = replace(rows, sale_time=np.where(rows.label, rows.time + rng.choice(delays, len(rows)), np.nan))
    train, final = newest(rows, "3600", rows.time[-1], seed=0), rows[-3600:]
    assert train.sales < 0.75 * final.sales
    assert train.rate == pytest.approx(final.rate, rel=0.1)


def test_young_test_rows_do_not_make_a_true_model_look_too_high():
    rows = click_rows(40_000, rate=0.1, delay=3000)
    snapshot = snapshot_of(rows)
    test = Window(34_000, 40_000).test(snapshot.traffic["ALL"], snapshot.observed_until)
    assert test.sales < 0.7 * rows[34_000:].sales
    assert test.rate == pytest.approx(rows[34_000:].rate, rel=0.1)


def test_settled_rows_keep_their_weights():
    rows = click_rows(2000, delay=10)
    assert (as_known(rows, rows, rows.time[-1] + 1e6).weight == 1).all()


def test_a_window_reaches_further_back_when_it_knows_too_few_sales():
    rows = click_rows(20_000, rate=0.01, delay=2000)
    train = Window(19_000, 20_000).training(rows, "500", seed=0)
    assert len(train) > 500
    assert train.sales == 30


def test_a_true_rate_is_not_corrected_twice_for_sales_that_are_merely_late():
    rows = click_rows(40_000, rate=0.1, delay=8000)
    [traffic] = traffic_of(snapshot_of(rows), 0.01, None)
    train = newest(traffic.rows, "all", traffic.observed_until, seed=0)
    assert traffic.rate == pytest.approx(0.01)
    assert fit(LOGISTIC, train, 0).predict_rows(rows).mean() == pytest.approx(0.01, rel=0.15)


def test_traffic_without_sales_has_its_stated_rate():
    [traffic] = traffic_of(snapshot_of(click_rows(50, rate=1e-9)), 0.005, None)
    assert (traffic.rows.sales, traffic.rate) == (0, 0.005)


def test_true_rates_go_by_traffic_type():
    rows = click_rows(2000)
    snapshot = Snapshot("digest", rows.schema, {"BEST": rows, "TEST": rows}, rows.time[-1])
    best, test = traffic_of(snapshot, {"BEST": 0.01}, None)
    assert (best.rate, test.rate) == pytest.approx((0.01, rows.rate))
    assert any("true rate for TEST" in note for note in rate_notes(snapshot, {"BEST": 0.01}, None))
    with pytest.raises(InputError, match='"best", but the log has BEST, TEST'):
        check_true_rate({"best": 0.01}, ["BEST", "TEST"])


def test_sales_after_the_horizon_do_not_count_and_the_run_says_so():
    rows = click_rows(5000, delay=100)
    snapshot, late = snapshot_of(rows, 1e10), np.count_nonzero(rows.sale_time - rows.time > 120)
    [traffic] = traffic_of(snapshot, None, horizon=120)
    assert traffic.rows.sales == rows.sales - late
    assert any(note.startswith(f"{late} sales came after the horizon") for note in rate_notes(snapshot, None, 120))


def test_a_history_shorter_than_the_horizon_is_pointed_out():
    snapshot = snapshot_of(click_rows(3601, delay=100))
    assert any("history (1h) is shorter than the horizon (7d)" in note for note in rate_notes(snapshot, None, 604_800))
    assert not any("shorter" in note for note in rate_notes(snapshot, None, 600))
