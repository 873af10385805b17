import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from cvrflow.components.balancers.catalogue import BALANCERS
from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.encoders.catalogue import ENCODERS
from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.study import windows
from cvrflow.components.study.evaluate import Outcome, evaluate
from cvrflow.components.study.paper import realistic_rate
from cvrflow.components.study.traffic import traffic_of
from cvrflow.components.study.windows import Window, newest, rolling, stages
from tests.synthetic import click_log, click_rows, rows_of


def labels_only(n, sales):
    """Rows without features, of any length."""
    label = np.zeros(n, bool)
    label[np.random.default_rng(0).choice(n, sales, replace=False)] = True
    arrays = {"codes": np.empty((n, 0), np.int32), "numbers": np.empty((n, 0)), "time": np.arange(n, dtype=float)}
    return replace(click_rows(2), **arrays, label=label, weight=np.ones(n), sale_time=np.full(n, np.nan))


def test_the_papers_data_sets_give_its_variants_rows_and_windows(reference):
    sizes = {
        (row["traffic"], row["duration"]): row for row in csv.DictReader((reference / "table1_datasets.csv").open())
    }
    for case in csv.DictReader((reference / "window_counts.csv").open()):
        size = sizes[case["traffic"], case["duration"]]
        rows = labels_only(int(size["y_no"]) + int(size["y_yes"]), int(size["y_yes"]))
        [data] = traffic_of(Snapshot("", rows.schema, {case["traffic"]: rows}, 0), None, None)
        if case["variant"] == "realistic":
            data = data.realistic(realistic_rate(case["traffic"]), seed=0)
        assert (len(data.rows), len(rolling(len(data.rows)))) == (int(case["rows"]), int(case["U_floor"]))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(strategies.integers(2, 400_000), strategies.floats(0, 0.3))
def test_stages_follow_the_training_rows_and_never_overlap(n, rate):
    first, second = stages(labels_only(n, int(n * rate)), 10, 12)
    edges = [edge for window in first + second for edge in window]
    assert edges == sorted(edges)
    assert edges[0] >= min(50_000, int(0.4 * n))
    assert edges[-1] == n
    assert all(window.start < window.stop for window in first + second)
    assert all(len(stage) <= 12 and (n < 100 or len(stage) >= 5) for stage in (first, second))


def test_a_log_of_usual_length_is_tested_whole_in_windows_of_3000():
    first, second = stages(labels_only(100_000, 227), 10, 12)
    assert first + second == [Window(start, start + 3000) for start in range(40_000, 100_000, 3000)]


def test_a_long_log_with_rare_sales_still_tests_enough_of_them():
    rows = labels_only(2_000_000, 1000)
    _, second = stages(rows, 10, 12)
    assert len(second) == 12
    assert sum(rows[slice(*window)].sales for window in second) > 250


@pytest.mark.parametrize(("length", "rows"), [("100", 100), ("10m", 601), ("all", 2000), ("9999", 2000)])
def test_training_reaches_back_by_rows_or_by_time(length, rows):
    clicks = click_rows(3000)
    train = Window(2000, 2500).training(clicks, length, seed=0)
    assert (len(train), train.time[-1]) == (rows, clicks.time[1999])


def test_a_duration_needs_times():
    with pytest.raises(InputError, match="needs a time column"):
        Window(50, 60).training(rows_of(click_log(100).drop(columns="click_time")), "7d", seed=0)


def test_a_long_length_keeps_every_sale_and_the_rate(monkeypatch):
    monkeypatch.setattr(windows, "MOST_NON_SALES", 2000)
    rows = click_rows(20_000, rate=0.02)
    train = newest(rows, "all", np.inf, seed=0)
    assert train.sales == rows.sales
    assert len(train) < 3000
    assert train.rate == pytest.approx(rows.rate, rel=0.06)


@pytest.mark.parametrize("encoder", [name.replace("N", "5") for name in ENCODERS])
def test_no_later_row_or_label_changes_an_earlier_windows_predictions(encoder):
    log = click_log(1200, rate=0.2, delay=150)
    window, closes = Window(800, 900), log["click_time"][800]
    changed = log.copy()
    changed.loc[900:, ["country", "campaign", "browser"]] = "a level that sorts first"
    changed.loc[900:, "bid"] = 1e6
    # What nobody could know at the window's start: test labels, later labels, and sales still to come.
    unknown = ~(log["sale_time"] <= closes)
    sells = unknown & (np.arange(1200) % 3 == 0)
    changed["sale"] = np.where(unknown, sells, log["sale"])
    changed["sale_time"] = log["sale_time"].where(~unknown).mask(sells, log["click_time"].iloc[-1])

    numeric_only = () if encoder.startswith(("raw", "idf", "target")) else ("adasyn", "tomek")
    recipes = [Recipe.of(encoder, balancer, "logistic", 700) for balancer in BALANCERS if balancer not in numeric_only]
    before, after = (evaluate(rows_of(each), [window], recipes, seed=1) for each in (log, changed))
    for key, outcome in before.items():
        assert isinstance(outcome, Outcome), (key, outcome)
        assert outcome.predictions == after[key].predictions, key
        assert outcome.score != after[key].score
