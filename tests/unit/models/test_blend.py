"""What `blend` promises beyond the contract of every learner."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from cvrflow.components.errors import InputError
from cvrflow.components.learners.catalogue import make_learner
from cvrflow.components.learners.multipliers import fit_multipliers
from cvrflow.components.model.calibration import log_odds, sigmoid
from cvrflow.components.model.fitting import Training, fit
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.model.vocabulary import Vocabulary
from tests.synthetic import click_rows, rows_of

LEVELS = Part("blend", {"trees": 0, "ridge": 0})
N = 9000


def log_of(probability, **columns):
    log = pd.DataFrame(columns).assign(sale=(np.random.default_rng(9).random(N) < probability) * 1)
    return rows_of(log, list(columns), [])


def auc(learner, rows):
    model, _ = Training(rows[:6000], 0).fit(Recipe.of("onehot", "none", learner))
    return roc_auc_score(rows.label[6000:], model.predict_rows(rows[6000:]))


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(data=st.data())
def test_any_window_gives_probabilities(windows, data):
    rows = data.draw(windows)
    scores = fit(Recipe.of("onehot", "none", Part("blend", {"rounds": 2})), rows, 0).predict_rows(rows)
    assert ((scores > 0) & (scores < 1)).all()


def test_each_column_finds_its_own_penalty():
    rng = np.random.default_rng(0)
    telling, noise = rng.integers(60, size=(2, N))
    effects = rng.normal(0, 1, 60)
    rows = log_of(1 / (1 + np.exp(2 - effects[telling])), telling=telling + 100, noise=noise)
    found = fit_multipliers(Vocabulary.fit(rows)[1], [0.1, 0.1], sweeps=30).effects
    assert np.polyfit(effects, found[:60], 1)[0] == pytest.approx(0.9, abs=0.1)
    assert found[61:].std() < 0.05


def test_it_learns_a_pair():
    one, other = np.random.default_rng(0).integers(6, size=(2, N))
    rows = log_of(np.where((one + other) % 2, 0.3, 0.05), one=one, other=other)
    assert auc(LEVELS, rows) > 0.68 > 0.55 > auc("logistic", rows)


def test_integers_count_as_numbers_too():
    age = np.random.default_rng(0).integers(1000, size=N)
    probability = np.where(age > 750, 0.2, 0.03)
    as_text = np.char.add("x", age.astype(str))
    assert auc("blend", log_of(probability, age=age)) > auc("blend", log_of(probability, age=as_text)) + 0.05


def test_a_new_level_is_taken_for_one_of_the_rare():
    rng = np.random.default_rng(0)
    rare = rng.random(N) < 0.1
    site = np.char.add("x", np.where(rare, np.arange(N) + 20, rng.integers(20, size=N)).astype(str))
    assert auc(LEVELS, log_of(np.where(rare, 0.4, 0.03), site=site)) > 0.72


def drifted(slope, prices):
    """A model whose prices lay between 0 and 1, and its log-odds for the same clicks at each of these prices."""
    rng = np.random.default_rng(0)
    one, other = rng.integers(6, size=(2, N))
    log = pd.DataFrame({"one": one, "other": other, "price": rng.random(N)})
    log["sale"] = (rng.random(N) < sigmoid(-2.5 + 2 * ((one + other) % 2) + slope * log["price"].to_numpy())) * 1
    rows = rows_of(log, ["one", "other"], ["price"])
    model, _ = Training(rows, 0).fit(Recipe.of("onehot", "none", Part("blend", {"rounds": 20})))
    return rows.label, [log_odds(model.predict_rows(replace(rows, numbers=np.full((N, 1), at)))) for at in prices]


def test_it_follows_a_number_beyond_its_range_but_not_for_ever():
    _, (near, far, farther, absurd, missing) = drifted(1.5, [1.3, 1.9, 3, 1e300, np.nan])
    assert (far - near).mean() == pytest.approx(1.5 * 0.6, rel=0.25)
    assert absurd == pytest.approx(farther)
    assert missing.mean() < near.mean()


def test_a_drifting_number_without_an_effect_leaves_the_pairs_their_say():
    label, (inside, outside) = drifted(0, [0.5, 50])
    assert roc_auc_score(label, outside) > roc_auc_score(label, inside) - 0.01 > 0.68


def test_a_class_weight_moves_only_the_odds():
    rows = click_rows(2000)
    recipe = Recipe.of("onehot", "none", Part("blend", {"rounds": 5}))
    plain, weighted = (
        Training(replace(rows, weight=np.where(rows.label, 1, weight)), 0).fit(recipe)[0].predict_rows(rows)
        for weight in (1.0, 8.0)
    )
    assert weighted / (1 - weighted) == pytest.approx(plain / (1 - plain) / 8)


def test_it_does_not_matter_which_class_is_called_a_sale():
    rows = click_rows(2000)
    recipe = Recipe.of("onehot", "none", Part("blend", {"rounds": 5}))
    plain, flipped = (
        Training(replace(rows, label=label), 0).fit(recipe)[0].predict_rows(rows) for label in (rows.label, ~rows.label)
    )
    assert flipped == pytest.approx(1 - plain)


def test_it_needs_a_member():
    with pytest.raises(InputError, match="levels or trees"):
        make_learner(Part("blend", {"levels": 0, "trees": 0}))


def test_it_beats_the_papers_recipe_on_talkingdata(real_logs):
    log = pd.read_csv(real_logs / "talkingdata" / "clicks.csv.gz").sort_values("click_time", kind="stable")
    log = log.drop(columns="click_time").rename(columns={"is_attributed": "sale"})
    rows = rows_of(log, ["ip", "app", "device", "os", "channel"], [])
    later = rows[50_000:]
    ours, papers = (
        fit(Recipe.of(encoder, "none", learner), rows[:50_000], 0).predict_rows(later)
        for encoder, learner in [("onehot", "blend"), ("top10", "logistic")]
    )
    assert roc_auc_score(later.label, ours) > roc_auc_score(later.label, papers) + 0.03
    assert ours.sum() == pytest.approx(later.sales, rel=0.25)
