import json

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from sklearn.metrics import log_loss, roc_auc_score

from cvrflow.components.statistics.metrics import pooled_auc, sales_in_top, score_window, summarise
from cvrflow.components.statistics.wilcoxon import pseudo_median, signed_rank_p


@pytest.fixture(scope="module")
def r(reference):
    return json.loads((reference / "wilcoxon_r.json").read_text())


def test_pseudo_medians_equal_rs(r):
    for case in r["one_sample"]:
        assert pseudo_median(case["x"]) == pytest.approx(case["walsh_median"], abs=1e-12), case["name"]


def test_signed_rank_p_values_equal_rs(r):
    one_sample = [case | {"y": [0] * len(case["x"])} for case in r["one_sample"]]
    for case in r["paired"] + one_sample:
        assert signed_rank_p(case["x"], case["y"]) == pytest.approx(case["p_value"], abs=1e-10), case["name"]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(strategies.integers(0, 10**6), strategies.integers(2, 200), strategies.integers(1, 4))
def test_a_windows_weighted_auc_and_log_loss_equal_scikit_learns(seed, n, digits):
    rng = np.random.default_rng(seed)
    scores, weight = (rng.random(n) * 0.8 + 0.1).round(digits), rng.random(n) + 0.1
    label = np.append([True, False], rng.random(n - 2) < 0.3)
    figures = summarise([score_window(scores, label, weight)])
    assert figures.auc == pytest.approx(roc_auc_score(label, scores, sample_weight=weight))
    assert figures.log_loss == pytest.approx(log_loss(label, scores, sample_weight=weight))
    assert (figures.auc_interval is None) == (label.sum() < 10)
    if figures.auc_interval:
        assert figures.auc_interval[0] <= figures.auc + 1e-12 <= figures.auc_interval[1] + 2e-12


def test_a_score_that_only_follows_the_drift_earns_no_auc():
    rng = np.random.default_rng(0)
    windows = [score_window(np.full(500, rate), rng.random(500) < rate, np.ones(500)) for rate in (0.05, 0.5)]
    assert summarise(windows).auc == 0.5


def test_windows_count_by_their_pairs():
    perfect = score_window(np.array([0.9, 0.1]), np.array([True, False]), np.ones(2))
    wrong = score_window(np.array([0.1, 0.8, 0.8, 0.8]), np.array([True, False, False, False]), np.ones(4))
    assert summarise([perfect, wrong]).auc == 0.25


def test_a_window_without_sales_has_no_auc_but_counts_in_loss_and_calibration():
    some = score_window(np.array([0.5, 0.25]), np.array([True, False]), np.ones(2))
    none = score_window(np.array([0.5, 0.75]), np.array([False, False]), np.ones(2))
    figures = summarise([some, none])
    assert (none.auc, figures.auc, figures.calibration) == (None, 1.0, 2.0)
    assert figures.log_loss == pytest.approx(-np.log([0.5, 0.75, 0.5, 0.25]).mean())
    assert summarise([none]).normalized_entropy is None


def test_the_aucs_standard_error_matches_its_spread():
    rng = np.random.default_rng(0)

    def trial():
        labels = [rng.random(300) < 0.05 for _ in range(4)]
        return pooled_auc([score_window(1 / (1 + np.exp(-rng.normal(y))), y, np.ones(300)) for y in labels])

    aucs, errors = np.transpose([trial() for _ in range(300)])
    assert errors.mean() == pytest.approx(aucs.std(), rel=0.12)


def test_tied_clicks_enter_the_top_tenth_pro_rata():
    label = np.arange(100) < 20
    assert sales_in_top(np.array([0.1]), np.full(100, 0.2), label, np.ones(100)) == pytest.approx([2])
