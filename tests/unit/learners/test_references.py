"""Agreement with the outputs of R and of MOA's Java."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cvrflow.components.data.rows import Rows
from cvrflow.components.learners import logistic
from cvrflow.components.learners.catalogue import PAPER_LEARNERS, make_learner
from cvrflow.components.learners.moa.learners import HoeffdingTree
from cvrflow.components.model.arranging import collapse

PAPER = {part.name: part for part in PAPER_LEARNERS}


def stream(reference, kind="nominal"):
    table = pd.read_csv(reference / "stream.csv")
    label, values = table.pop("y").to_numpy() == 1, np.ascontiguousarray(table)
    codes, numbers = (values, values[:, :0]) if kind == "nominal" else (values[:, :0], values)
    ones, sizes = np.ones(len(label)), tuple(int(size) + 1 for size in codes.max(axis=0))
    rows = Rows(codes.astype(np.int32), numbers.astype(float), label, ones, ones.cumsum(), ones * np.nan, sizes)
    return rows[:8000], rows[8000:]


@pytest.mark.parametrize("kind", ["nominal", "numeric"])
@pytest.mark.parametrize("java", ["DecisionStump", "HoeffdingTree", "RandomHoeffdingTree", "OzaBoost"])
def test_votes_match_moa(reference, kind, java):
    name = {"DecisionStump": "stump", "RandomHoeffdingTree": "random_hoeffding", "OzaBoost": "ozaboost"}.get(java)
    learner = make_learner(PAPER[name]) if name else HoeffdingTree()
    train, test = stream(reference, kind)
    expected = pd.read_csv(reference / "moa_votes.csv")[[f"{kind}_{java}_no", f"{kind}_{java}_yes"]]

    votes = learner.fit(train, np.random.default_rng(0)).votes(test.codes, test.numbers)

    tolerance = 1e-3 if (kind, java) == ("numeric", "RandomHoeffdingTree") else 1e-9
    np.testing.assert_allclose(votes, expected, rtol=tolerance)


def test_logistic_matches_glm_and_multinom(reference):
    train, test = stream(reference)
    expected = pd.read_csv(reference / "offline_r_predictions.csv")

    fitted = make_learner(PAPER["logistic"]).fit(collapse(train), np.random.default_rng(0))

    np.testing.assert_allclose(fitted.predict(test.codes, test.numbers), expected["glm"], atol=1e-5)
    np.testing.assert_allclose(fitted.predict(test.codes, test.numbers), expected["multinom"], atol=1e-3)


def test_conjugate_gradients_converge_to_glm(reference, monkeypatch):
    monkeypatch.setattr(logistic, "_NARROW", 0)
    monkeypatch.setattr(logistic, "_WIDE_TOLERANCE", 1e-12)
    train, test = stream(reference)

    fitted = logistic.fit_linear(train, l2=0, iterations=1000)

    expected = pd.read_csv(reference / "offline_r_predictions.csv")["glm"]
    np.testing.assert_allclose(fitted.predict(test.codes, test.numbers), expected, atol=1e-5)


def test_forest_is_close_to_random_forest(reference):
    train, test = stream(reference)
    expected = pd.read_csv(reference / "offline_r_predictions.csv")["randomForest_seed1"]

    scores = make_learner(PAPER["forest"]).fit(train, np.random.default_rng(0)).predict(test.codes, test.numbers)

    assert np.corrcoef(scores, expected)[0, 1] > 0.97
    # R's own mean is 0.32, at a rate of 0.25: it does not send a node's absent levels to the larger child.
    assert scores.mean() == pytest.approx(train.rate, abs=0.02)
    assert roc_auc_score(test.label, scores) == pytest.approx(roc_auc_score(test.label, expected), abs=0.01)
