import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator

from cvrflow import ConversionClassifier
from cvrflow.components.errors import InputError
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Recipe
from tests.synthetic import click_log, rows_of

LOG = click_log(2000)
X, Y = LOG[["country", "campaign", "browser", "bid"]], LOG["sale"]
PLAIN = ConversionClassifier("top10", "none", "logistic")
EXEMPT = {"check_sample_weight_equivalence_on_dense_data": "calibration holds out rows, not units of weight"}


@pytest.fixture(scope="module")
def model():
    return ConversionClassifier().fit(X, Y)


def checks():
    for estimator, check in estimator_checks_generator(PLAIN):
        name = check.func.__name__
        if name != "check_array_api_input":  # does not apply: the estimator claims no support for the array API
            marks = [pytest.mark.xfail(reason=EXEMPT[name])] if name in EXEMPT else []
            yield pytest.param(estimator, check, id=name, marks=marks)


@pytest.mark.parametrize(("estimator", "check"), list(checks()))
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_is_the_model_that_a_study_would_fit(model):
    rows = rows_of(LOG, ["browser", "campaign", "country"])
    expected = fit(Recipe.of("onehot", "none", "blend"), rows, seed=0).predict_rows(rows)
    np.testing.assert_array_equal(model.predict_proba(X)[:, 1], expected)


def test_frames_match_by_name_and_arrays_by_position(model):
    expected = model.predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(LOG[LOG.columns[::-1]].set_index("click_time")), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X[:1]), expected[:1])
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(model.predict_proba(X.to_numpy()), expected)
    with pytest.raises(InputError, match="browser"):
        model.predict_proba(X.drop(columns="browser"))


def test_values_are_text():
    sites = [["007"], ["7"], ["NA"], [None]] * 50
    fitted = clone(PLAIN).fit(sites, ["yes", "no", "yes", "no"] * 50)
    assert fitted.predict([["007"], [7], [7.0], ["NA"], [np.nan]]).tolist() == ["yes", "no", "no", "yes", "no"]
    assert 0.2 < fitted.predict_proba([["never seen"]])[0, 1] < 0.8


def test_a_feature_may_have_the_name_of_a_role():
    frame = pd.DataFrame({"sale": ["a", "b"] * 20, "traffic": "BEST", "time": 5})
    fitted = clone(PLAIN).fit(frame, [0, 1] * 20)
    assert fitted.feature_importances_.tolist() == [1, 0, 0]


@pytest.mark.parametrize("numeric", [["age"], "age", [1]])
def test_integers_can_be_declared_numbers(numeric):
    frame = pd.DataFrame({"site": "a", "age": np.arange(100)})
    assert clone(PLAIN).set_params(numeric=numeric).fit(frame, frame.age > 50).model_.schema.numbers == ("age",)


def test_sample_weight_undoes_sampling():
    weight = np.where(Y, 1, 10)
    scores = clone(PLAIN).fit(X, Y, sample_weight=weight).predict_proba(X)[:, 1]
    assert np.average(scores, weights=weight) == pytest.approx(np.average(Y, weights=weight), rel=0.1)


def test_rows_without_weight_are_left_out():
    weighted = clone(PLAIN).fit(X, Y, sample_weight=np.arange(2000) < 1500)
    np.testing.assert_array_equal(weighted.predict_proba(X), clone(PLAIN).fit(X[:1500], Y[:1500]).predict_proba(X))


def test_search_over_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(lambda log: log[X.columns]), PLAIN)
    grid = {"conversionclassifier__encoder": ["top1", "onehot"]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=TimeSeriesSplit(2), error_score="raise").fit(LOG, Y)
    assert search.best_params_ == {"conversionclassifier__encoder": "onehot"}
    assert search.best_score_ > 0.7


@pytest.mark.parametrize(
    ("params", "y", "weight", "message"),
    [
        ({"learner": "svm"}, Y, None, "Choose from"),
        ({"learner_params": {"l2": -1}}, Y, None, "l2"),
        ({"numeric": ["price"]}, Y, None, "price"),
        ({"numeric": [4]}, Y, None, "4 columns"),
        ({"numeric": ["country"]}, Y, None, "country"),
        ({}, Y * 0, None, "one class"),
        ({}, Y, -Y, "not negative"),
    ],
)
def test_bad_input_is_explained(params, y, weight, message):
    with pytest.raises(InputError, match=message):
        clone(PLAIN).set_params(**params).fit(X, y, weight)


def test_the_documented_example():
    LOG.to_csv("clicks.csv", index=False)
    (example,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs" / "models.md").read_text(), re.S
    )
    names = {}
    exec(example, names)
    assert names["aucs"].mean() > 0.7
    assert names["probability"].mean() == pytest.approx(Y.mean(), rel=0.15)
