"""Synthetic scores of known quality, for trials of the gate and the monitor."""

from dataclasses import replace
from functools import cache
from statistics import NormalDist

import numpy as np

from cvrflow.components.model.calibration import log_odds, sigmoid
from cvrflow.components.model.card import ModelCard, Verdict
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.statistics.metrics import log_losses, score_window, summarise
from cvrflow.components.study.gate import Evidence, Finalist, decide
from cvrflow.components.study.monitoring import find_alarms
from tests.synthetic import click_rows

CHAMPION, CHALLENGER = Recipe.of("top10", "none", "logistic"), Recipe.of("onehot", "none", "xgboost")


@cache
def _blank(rows):
    return click_rows(rows)


def labelled_windows(rng, rates, rows=3000):
    return [replace(_blank(rows), label=rng.random(rows) < rate) for rate in rates]


def scores_with_auc(rng, windows, rates, auc, shared=None):
    """Calibrated, binormal scores. Models with the same `shared` noise correlate at 0.8, as real ones do."""
    gap = 2**0.5 * NormalDist().inv_cdf(auc)
    scores = []
    for position, (window, rate) in enumerate(zip(windows, rates, strict=True)):
        noise = rng.normal(size=len(window))
        noise = noise if shared is None else 0.8**0.5 * shared[position] + 0.2**0.5 * noise
        evidence = gap * (gap * window.label + noise) - gap**2 / 2 if gap else 1e-3 * noise
        scores.append(sigmoid(log_odds(np.array(rate)) + evidence))
    return scores


def finalist(recipe, scores, windows, rate):
    return Finalist(recipe, scores, sum(log_losses(np.full(len(w), rate), w.label).sum() for w in windows))


def noise_passes(rng, rates, rows=3000, finalists=3):
    """Whether the best of some models without signal passes. They know each window's rate; the constant does not."""
    windows = labelled_windows(rng, rates, rows)
    field = [
        finalist(Recipe.of(f"top{n + 1}", "none", "logistic"), scores_with_auc(rng, windows, rates, 0.5), windows, 0.5)
        for n in range(finalists)
    ]
    return decide(Evidence(windows, field, seed=int(rng.integers(2**31)))).verdict.passed


def challenger_wins(rng, rates, gain, rows=3000, auc=0.72):
    windows = labelled_windows(rng, rates, rows)
    shared = [rng.normal(size=rows) for _ in rates]
    field = [
        finalist(recipe, scores_with_auc(rng, windows, rates, own, shared), windows, np.mean(rates))
        for recipe, own in ((CHALLENGER, auc + gain), (CHAMPION, auc))
    ]
    decision = decide(Evidence(windows, field, CHAMPION))
    return decision.verdict.passed and decision.recipe == CHALLENGER


def monitor_alarms(rng, rate=0.02, periods=48, rows=3000, auc=0.72, later_rate=None, later_auc=None, unseen=0.05):
    """The alarms for a champion whose study and level are as uncertain as 300 sales leave them."""

    def scored(count, true_rate, true_auc, believed):
        windows = labelled_windows(rng, [true_rate] * count, rows)
        scores = scores_with_auc(rng, windows, [believed] * count, true_auc)
        return [score_window(own, window.label, window.weight) for own, window in zip(scores, windows, strict=True)]

    believed = rate * rng.poisson(300) / 300
    study = summarise(scored(max(round(300 / rate / rows), 1), rate, auc, believed))
    card = ModelCard(
        **dict.fromkeys(("dataset", "traffic", "snapshot"), ""),
        **dict.fromkeys(("seed", "rows", "trained_from", "trained_until"), 0),
        recipe=CHAMPION,
        simulated=True,
        sales=300,
        rate=believed,
        unseen=0.05,
        figures=study,
        verdict=Verdict(True, ""),
    )
    half = periods // 2
    later = scored(half, rate, auc, believed) + scored(half, later_rate or rate, later_auc or auc, believed)
    return find_alarms([[window] for window in later], rng.binomial(rows, unseen, len(later)) / rows, card)
