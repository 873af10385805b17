from dataclasses import replace

import numpy as np
import pytest

from cvrflow.components.model.calibration import Calibration
from cvrflow.components.model.fitting import fit
from cvrflow.components.study.gate import Evidence, compare_models, decide
from tests.simulated_scores import (
    CHALLENGER,
    CHAMPION,
    challenger_wins,
    finalist,
    labelled_windows,
    monitor_alarms,
    noise_passes,
    scores_with_auc,
)
from tests.synthetic import click_rows

RATES = [0.05] * 4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def field(rng, rates=RATES, rows=1000, **aucs):
    windows = labelled_windows(rng, rates, rows)
    recipes = {"challenger": CHALLENGER, "champion": CHAMPION}
    scores = {recipes[name]: scores_with_auc(rng, windows, rates, auc) for name, auc in aucs.items()}
    return windows, [finalist(recipe, own, windows, rates[0]) for recipe, own in scores.items()]


def test_a_model_with_signal_passes(rng):
    decision = decide(Evidence(*field(rng, challenger=0.75)))
    assert (decision.verdict.passed, decision.recipe) == (True, CHALLENGER)


def test_under_twenty_sales_even_a_perfect_model_is_not_enough(rng):
    verdict = decide(Evidence(*field(rng, [0.003] * 4, challenger=0.999))).verdict
    assert not verdict.passed
    assert verdict.reason.startswith("too few sales")


def test_a_good_ranking_at_the_wrong_level_does_not_pass(rng):
    windows, [good] = field(rng, challenger=0.7)
    verdict = decide(Evidence(windows, [replace(good, scores=[own**0.2 for own in good.scores])])).verdict
    assert not verdict.passed
    assert "log loss" in verdict.reason


def test_models_that_only_follow_the_drift_rarely_pass(rng):
    assert sum(noise_passes(rng, [0.02, 0.05, 0.1, 0.3], rows=100) for _ in range(150)) <= 4


def test_the_champions_recipe_gives_way_only_to_a_better_one(rng):
    assert sum(challenger_wins(rng, RATES, gain=0.0, rows=400) for _ in range(80)) <= 8
    assert sum(challenger_wins(rng, RATES, gain=0.08, rows=400) for _ in range(20)) >= 18


def test_the_favourite_wins_unless_it_is_seen_to_be_behind(rng):
    windows, [leader, behind] = field(rng, challenger=0.8, champion=0.7)
    assert decide(Evidence(windows, [leader, behind], favourite=CHAMPION)).recipe == CHALLENGER
    level = replace(leader, recipe=CHAMPION)
    assert decide(Evidence(windows, [leader, level], favourite=CHAMPION)).recipe == CHAMPION


def test_a_champion_whose_recipe_has_lost_its_signal_is_not_refitted(rng):
    verdict = decide(Evidence(*field(rng, champion=0.5), champion=CHAMPION)).verdict
    assert not verdict.passed
    assert verdict.reason.startswith("no signal")


@pytest.fixture(scope="module")
def sitting():
    return fit(CHAMPION, click_rows(4000), seed=0)


def test_a_refit_passes_unless_it_is_worse(sitting):
    fresh = click_rows(4000, seed=2)
    assert compare_models(fit(CHAMPION, click_rows(4000, seed=1), seed=0), sitting, fresh).passed
    assert "AUC" in compare_models(fit(CHAMPION, click_rows(4000, signal=0), seed=0), sitting, fresh).reason
    too_high = compare_models(replace(sitting, calibration=Calibration(shift=1.0)), sitting, fresh)
    assert (too_high.passed, "log loss" in too_high.reason) == (False, True)


def test_a_refit_on_spoilt_labels_does_not_pass_by_being_as_bad_on_them(sitting):
    spoilt = click_rows(8000, signal=0, seed=3)
    verdict = compare_models(fit(CHAMPION, spoilt[:4000], seed=0), sitting, spoilt[4000:], usual_auc=0.75)
    assert (verdict.passed, verdict.reason[:9]) == (False, "no signal")


def test_steady_traffic_raises_no_alarm(rng):
    assert [monitor_alarms(rng, rate=0.1, rows=500) for _ in range(15)] == [{}] * 15


@pytest.mark.parametrize(("change", "signal"), [({"later_rate": 0.05}, "calibration"), ({"later_auc": 0.55}, "auc")])
def test_drift_raises_an_alarm_after_it_begins(rng, change, signal):
    assert 24 <= monitor_alarms(rng, rate=0.1, rows=500, **change)[signal] < 36


def test_new_levels_raise_an_alarm_even_if_they_come_right_after_training(rng):
    assert list(monitor_alarms(rng, rate=0.1, rows=500, unseen=0.5)) == ["unseen"]
