import pickle
from dataclasses import replace

import numpy as np
import pytest
from imblearn.under_sampling import TomekLinks
from sklearn.pipeline import Pipeline
from skops.io import dumps

from cvrflow.components.balancers.catalogue import make_balancer
from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.components.learners.catalogue import make_learner
from cvrflow.components.learners.outside.saving import Saved
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Part, Recipe
from tests.learner_contract import TEST, TRAIN, are_probabilities, fitted, reloaded
from tests.synthetic import click_log, rows_of

OWN = "own_models.Average"
OWN_SOURCE = """
import numpy as np

loaded = []


class Average:
    def __init__(self, factor=1.0):
        self.factor = factor

    def fit(self, features, label):
        self.rate = label.mean() * self.factor

    def predict_proba(self, features):
        return np.tile([1 - self.rate, self.rate], (len(features), 1))

    def __setstate__(self, state):
        loaded.append(self)
        vars(self).update(state)
"""
NUMERIC = rows_of(click_log(800).eval("hour = index % 24 + bid"), categories=(), numbers=("bid", "hour"))


@pytest.fixture
def own_models(tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text(OWN_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    import own_models

    own_models.loaded.clear()
    return own_models


@pytest.mark.parametrize(
    "part",
    [
        Part("sklearn.ensemble.ExtraTreesClassifier", {"n_estimators": 3}),
        Part("sklearn.ensemble.HistGradientBoostingClassifier", {"max_iter": 3}),
        Part("sklearn.linear_model.RidgeClassifier"),
        Part("sklearn.naive_bayes.BernoulliNB"),
        Part("sklearn.neighbors.KNeighborsClassifier"),
        Part(
            "sklearn.pipeline.Pipeline",
            {
                "steps": [
                    ["scale", {"name": "sklearn.preprocessing.MaxAbsScaler"}],
                    ["model", {"name": "sklearn.linear_model.SGDClassifier", "params": {"loss": "log_loss"}}],
                ]
            },
        ),
        Part("river.naive_bayes.GaussianNB"),
        Part("river.tree.HoeffdingAdaptiveTreeClassifier"),
        Part("river.ensemble.BaggingClassifier", {"model": {"name": "river.linear_model.LogisticRegression"}}),
    ],
    ids=lambda part: part.name.split(".")[-1],
)
def test_a_library_class_reloads_without_trust(part):
    model = fitted(part, TRAIN[:300])

    scores = model.predict_rows(TEST[:30])

    assert are_probabilities(scores)
    assert np.ptp(scores) > 0
    np.testing.assert_allclose(reloaded(model).predict_rows(TEST[:30]), scores, atol=1e-12)


def test_an_own_class_is_not_read_until_it_is_trusted(own_models):
    model = fitted(Part(OWN), TRAIN)

    with pytest.raises(InputError, match=f'trusted = \\["{OWN}"\\]'):
        reloaded(model, trusted=["own_models.Other"])

    assert not own_models.loaded
    assert reloaded(model, trusted=[OWN]).predict_rows(TEST[:1]) == pytest.approx(TRAIN.rate)


def test_an_own_class_inside_a_library_class_needs_trust(own_models):
    saved = Saved.of("sklearn.pipeline.Pipeline", Pipeline([("own", own_models.Average())]))

    assert saved.needs_trust() == "sklearn.pipeline.Pipeline"


@pytest.mark.parametrize(("form", "write"), [("river", pickle.dumps), ("skops", dumps)])
def test_a_form_that_needs_no_trust_refuses_other_classes(own_models, form, write):
    saved = reloaded(Saved("river.tree.HoeffdingTreeClassifier", form, write(own_models.Average())))

    with pytest.raises(InputError, match=OWN):
        saved.value  # noqa: B018

    assert not own_models.loaded


@pytest.mark.usefixtures("own_models")
def test_a_score_that_is_no_probability_fails_with_the_reason():
    with pytest.raises(CvrflowError, match=f"{OWN} gave nan"):
        fitted(Part(OWN, {"factor": float("nan")}), TRAIN).predict_rows(TEST)


@pytest.mark.usefixtures("own_models")
def test_a_class_without_weights_gets_rows_drawn_by_weight():
    rows = replace(TRAIN, weight=np.where(TRAIN.label, 1.0, 10.0))

    assert fitted(Part(OWN), rows).predict_rows(TEST[:1]) == pytest.approx(rows.rate, rel=0.2)


@pytest.mark.parametrize(
    ("make", "part", "message"),
    [
        (make_learner, Part("sklearn.ensemble.Nothing"), "Cannot import"),
        (make_learner, Part("absent_package.Model"), "PYTHONPATH"),
        (make_learner, Part("math.sqrt"), "not a class"),
        (make_learner, Part("fractions.Fraction"), "not a classifier"),
        (make_learner, Part("sklearn.linear_model.Ridge"), "cannot score"),
        (make_learner, Part("sklearn.linear_model.LogisticRegression", {"C": -1}), "'C' parameter"),
        (make_balancer, Part("sklearn.naive_bayes.BernoulliNB"), "not a sampler"),
        (make_balancer, Part("adasyn", {"n_neighbors": 0}), "n_neighbors"),
    ],
)
def test_a_bad_part_is_refused_before_training(make, part, message):
    with pytest.raises(InputError, match=message):
        make(part)


def resampled(name, rows):
    return make_balancer(Part(name)).resample(rows, np.random.default_rng(0))


def test_tomek_keeps_the_rows_that_the_library_keeps():
    kept, _ = TomekLinks().fit_resample(NUMERIC.numbers, NUMERIC.label)

    sample = resampled("tomek", NUMERIC)

    assert len(sample) < len(NUMERIC)
    assert sorted(sample.numbers.tolist()) == sorted(kept.tolist())


def test_adasyn_adds_sales_and_keeps_every_row_in_time_order():
    sample = resampled("adasyn", NUMERIC)

    originals = sample[np.unique(sample.time, return_index=True)[1]]
    assert sample.rate == pytest.approx(0.5, abs=0.05)
    assert (np.diff(sample.time) >= 0).all()
    np.testing.assert_array_equal(originals.numbers, NUMERIC.numbers)


@pytest.mark.parametrize(
    ("encoder", "balancer"),
    [
        ("idf", "adasyn"),
        ("idf", "tomek"),
        ("idf", "imblearn.combine.SMOTEENN"),
        ("top10", "imblearn.over_sampling.SMOTENC"),
        ("top10", "imblearn.under_sampling.NearMiss"),
    ],
)
def test_scores_after_a_sampler_are_true_rate(encoder, balancer):
    model = fit(Recipe.of(encoder, balancer, Part("xgboost", {"rounds": 5})), TRAIN[:1000], seed=0)

    assert model.predict_rows(TEST).mean() == pytest.approx(TEST.rate, rel=0.3)


def test_a_sampler_that_cannot_work_says_why():
    with pytest.raises(InputError, match="numeric encoder"):
        resampled("adasyn", TRAIN[:300])
    with pytest.raises(CvrflowError, match=r"ADASYN failed.*n_neighbors"):
        resampled("adasyn", replace(NUMERIC, label=np.arange(len(NUMERIC)) < 2))
