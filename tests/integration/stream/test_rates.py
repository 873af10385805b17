"""Weights from the DSP's totals, against the simulator's own truth."""

import numpy as np
import pytest

from cvrflow.infra.dsp import engine
from cvrflow.infra.dsp.simulator import Simulator
from cvrflow.infra.dsp.world import HOUR, Scenario, World
from tests.dsp import in_turn, mock_dsp, redirects, sale

HOURS = 12


@pytest.fixture
def sample(collect, snapshot, monkeypatch):
    """Each request for redirects moves the clock on by 20 minutes, so a busy machine samples the same."""
    monkeypatch.setattr(engine, "_TOTALS_EVERY", 0)

    def run(limit=2500, drop=None, **knobs):
        world = World(Scenario(clicks_per_hour=5000, best_rate=0.05, test_rate=0.03, **knobs))

        def hours():
            return simulator.requests["redirects"] / 3

        simulator = Simulator(world, lambda: world.start + min(hours(), HOURS) * HOUR)
        with simulator.serving() as url:
            streams = {"redirects": {"limit": limit, "sleep": 0}, "sales": {"limit": 1000, "sleep": 0}}
            collect(url, "market", lambda _: hours() > HOURS + 0.5, requesters=1, timeout=60, drop=drop, **streams)
        found = snapshot("market")
        return found, world.truth(min(rows.time[0] for rows in found.traffic.values()), found.observed_until)

    return run


@pytest.mark.parametrize(
    "knobs",
    [
        {"click_share": 0.1},
        {"limit": 170},
        {"click_share": 0.05, "sale_share": 0.5},
    ],
    ids=["the DSP samples", "replies are too short", "sales are sampled too"],
)
def test_sales_collected_ten_times_as_completely_give_the_true_rate(sample, knobs):
    found, truth = sample(delay=60, **knobs)
    assert found.rates_known
    for traffic, rows in found.traffic.items():
        assert rows.label.mean() > 5 * truth[traffic].rate
        assert rows.rate == pytest.approx(truth[traffic].rate, rel=0.1)
        assert rows.weight[rows.label].mean() == pytest.approx(1)


def test_sales_that_are_merely_late_get_no_weight(sample):
    found, truth = sample(delay=7 * HOUR)
    assert truth["BEST"].pending == pytest.approx(1 / 3, abs=0.1)
    assert found.rates_known
    for traffic, rows in found.traffic.items():
        assert (rows.weight == 1).all()
        assert rows.rate == pytest.approx(truth[traffic].rate * (1 - truth[traffic].pending), rel=0.01)
        assert np.nanmax(rows.sale_time) <= found.observed_until


def test_with_both_the_weights_undo_only_the_sampling(sample):
    found, truth = sample(delay=7 * HOUR, click_share=0.1)
    for traffic, rows in found.traffic.items():
        assert rows.rate == pytest.approx(truth[traffic].rate * (1 - truth[traffic].pending), rel=0.1)


def test_what_the_filter_drops_is_not_taken_for_sampling(sample):
    found, _ = sample(drop={"browser": ["browser-0"]})
    for rows in found.traffic.values():
        assert rows.rate == pytest.approx(rows.label.mean(), rel=0.05)


def test_a_time_range_keeps_the_weights(sample, snapshot):
    whole, _ = sample(delay=60, click_share=0.1)
    middle = Scenario().start + HOURS / 2 * HOUR
    part, rows = snapshot("market", since=middle).traffic["BEST"], whole.traffic["BEST"]
    assert part.rate == pytest.approx(rows[rows.time >= middle].rate, rel=0.02)


def test_sales_missed_between_collections_are_pointed_out(collect, snapshot):
    for start, sold in ((0, 10), (1000, 90)):
        totals = in_turn({"BEST": {"redirects": start + 50, "sales": sold}})
        with mock_dsp(redirects=redirects(start, start + 50), sales=[sale(start + 1)], totals=totals) as dsp:
            collect(dsp.url)
    assert any(note.startswith("79 sales happened while nothing was collected") for note in snapshot().notes)
    assert not snapshot().rates_known
