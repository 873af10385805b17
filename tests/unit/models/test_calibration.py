from dataclasses import replace

import numpy as np
import pytest

from cvrflow.components.balancers.catalogue import BALANCERS
from cvrflow.components.model.calibration import calibration_split, fit_calibration, log_odds, recency, sigmoid
from cvrflow.components.model.fitting import Training, fit
from cvrflow.components.model.importance import importance
from cvrflow.components.model.recipe import Part, Recipe
from tests.synthetic import click_log, click_rows, rows_of

CLICKS = click_rows(20_000, rate=0.02)
PLAIN = Recipe.of("top10", "none", "logistic")


def selling(probability, seed=0):
    return replace(CLICKS, label=np.random.default_rng(seed).random(len(CLICKS)) < probability)


def calibration(scores, rows):
    held_out = calibration_split(rows)
    return fit_calibration(scores[held_out], rows, held_out)


@pytest.mark.parametrize("balancer", BALANCERS)
@pytest.mark.parametrize("learner", [Part("logistic"), Part("xgboost", {"rounds": 30, "learning_rate": 0.3})], ids=str)
def test_scores_average_the_true_rate_whatever_the_balancer(learner, balancer):
    model = fit(Recipe.of("top10", balancer, learner), CLICKS, seed=0)
    assert model.predict_rows(click_rows(10_000, seed=1)).mean() == pytest.approx(CLICKS.rate, rel=0.1)


def test_weights_set_the_rate():
    rows = replace(CLICKS, weight=np.where(CLICKS.label, 1.0, 10.0))
    scores = fit(Recipe.of("top10", "under", "logistic"), rows, seed=0).predict_rows(rows)
    assert np.average(scores, weights=rows.weight) == pytest.approx(rows.rate, rel=0.1)


def test_it_keeps_the_ranking_even_of_scores_that_point_the_wrong_way():
    scores = np.linspace(0.01, 0.99, len(CLICKS))
    assert (np.diff(calibration(scores, selling(1 - scores))(scores)) > 0).all()


@pytest.mark.parametrize("stretch", [0.5, 2])
def test_it_corrects_too_little_and_too_much_confidence(stretch):
    truth = sigmoid(np.random.default_rng(1).normal(-1.5, 1.5, len(CLICKS)))
    scores = sigmoid(stretch * log_odds(truth) + 1)
    assert np.abs(calibration(scores, selling(truth))(scores) - truth).mean() < 0.02


@pytest.mark.parametrize("learner", ["logistic", "blend"])
@pytest.mark.parametrize(("before", "after"), [(0.1, 0.03), (0.03, 0.1)])
def test_it_tracks_the_recent_rate_without_overshooting(learner, before, after):
    rows = selling(np.where(np.arange(len(CLICKS)) < 16_000, before, after))
    assert fit(Recipe.of("onehot", "none", learner), rows, 0).predict_rows(CLICKS).mean() == pytest.approx(
        after, rel=0.2
    )


def test_a_handful_of_sales_does_not_shake_it():
    scores = sigmoid(np.random.default_rng(1).normal(-7.5, 1, len(CLICKS)))
    for seed in range(10):
        rows = selling(scores, seed)
        fitted = calibration(scores, rows)
        assert fitted.slope == pytest.approx(1, abs=0.2)
        assert fitted(scores).mean() == pytest.approx(rows.rate, rel=0.2)


def test_a_steady_rate_forgets_next_to_nothing():
    weights = np.array([recency(selling(0.02, seed)) for seed in range(20)])
    effective_share = weights.mean(axis=1) ** 2 / np.square(weights).mean(axis=1)
    assert effective_share.mean() > 0.9


@pytest.mark.parametrize(("others", "sales"), [(1, 1), (500, 1), (1, 500), (3, 7), (9, 0)])
def test_tiny_windows_give_their_own_rate(others, sales):
    rows = replace(CLICKS[: others + sales], label=np.random.default_rng(0).permutation(others + sales) < sales)
    assert fit(PLAIN, rows, 0).predict_rows(rows).mean() == pytest.approx(rows.rate, rel=0.25)


def test_the_held_out_rows_take_a_fifth_of_each_class():
    held_out = calibration_split(CLICKS)
    assert (CLICKS[held_out].sales, CLICKS[held_out].label.size) == pytest.approx((CLICKS.sales / 5, 4000), abs=1)
    assert len(set(np.flatnonzero(calibration_split(selling(0))) % 5)) == 5


@pytest.mark.parametrize("learner", ["logistic", "blend"])
def test_importance_names_the_raw_feature_that_matters(learner):
    log = click_log(3000)
    log["sale"] = (np.random.default_rng(0).random(3000) < np.where(log["bid"] > 1.2, 0.5, 0.05)) * 1
    rows = rows_of(log)
    model, _ = Training(rows, 0).fit(Recipe.of("top10+crosses", "none", learner))
    shares = importance(model, rows, seed=0)
    assert set(shares) == {"country", "campaign", "browser", "bid"}
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["bid"] > 0.7
    assert importance(model, rows, seed=0) == shares


def test_a_constant_model_relies_on_nothing():
    rows = selling(0)[:100]
    assert set(importance(fit(PLAIN, rows, 0), rows, seed=0).values()) == {0}
