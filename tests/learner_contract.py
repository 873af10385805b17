"""What every learner promises. A subclass supplies `name`, a fixture over catalogue names."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cvrflow.components.errors import InputError
from cvrflow.components.learners.catalogue import make_learner
from cvrflow.components.model.fitting import Training
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.model.state import State, from_state, to_state
from tests.synthetic import click_log, rows_of

QUICK = {"adaptive_forest": {"n_models": 2}, "xgboost": {"rounds": 20}}


def window(n=2500, **columns):
    """Training rows, read-only so that a learner that writes to them fails, and test rows."""
    log = click_log(n + 1000, rate=0.3, signal=1.5)
    log.loc[::9, "bid"] = np.nan
    log.loc[::11, "browser"] = ""
    log.loc[n + 5 :: 7, "campaign"] = "unseen"
    rows = rows_of(log, **columns)
    for array in (rows.codes, rows.numbers, rows.label, rows.weight):
        array.flags.writeable = False
    return rows[:n], rows[n:]


def fitted(name, rows, seed=7):
    part = name if isinstance(name, Part) else Part(name, QUICK.get(name, {}))
    return Training(rows, seed).fit(Recipe.of("onehot", "none", part))[0]


def reloaded(model, trusted=()):
    state = to_state(model)
    arrays = {name: array.copy() for name, array in state.arrays.items()}
    for array in arrays.values():
        assert not array.dtype.hasobject
        array.flags.writeable = False
    return from_state(State(state.document, arrays), trusted)


def are_probabilities(scores):
    return scores.dtype == np.float64 and ((scores >= 0) & (scores <= 1)).all()


TRAIN, TEST = window()
shared_model = cache(lambda name: fitted(name, TRAIN))


class Contract:
    @pytest.fixture
    def model(self, name):
        return shared_model(name)

    def test_ranks_new_rows_better_than_chance(self, model):
        scores = model.predict_rows(TEST)

        assert are_probabilities(scores)
        assert roc_auc_score(TEST.label, scores) > 0.56  # chance is 0.5, give or take 0.02

    def test_equal_seeds_give_equal_scores(self, name, model):
        np.testing.assert_array_equal(fitted(name, TRAIN).predict_rows(TEST), model.predict_rows(TEST))

    def test_reloaded_model_scores_one_row_like_the_batch(self, model):
        batch, copy = model.predict_rows(TEST[:20]), reloaded(model)

        singles = [copy.predict_rows(TEST[row : row + 1])[0] for row in range(20)]

        np.testing.assert_allclose(singles, batch, atol=1e-6)

    def test_scoring_changes_nothing(self, model):
        first = model.predict_rows(TEST[:50])
        model.predict_rows(TEST[50:300])

        np.testing.assert_array_equal(model.predict_rows(TEST[:50]), first)

    def test_scores_no_rows_and_extreme_numbers(self, model):
        extreme = replace(TEST[:4], numbers=np.array([[1e15], [-1e15], [0.0], [np.nan]]))

        assert model.predict_rows(TEST[:0]).shape == (0,)
        assert are_probabilities(model.predict_rows(extreme))

    @pytest.mark.parametrize("columns", [{"numbers": ()}, {"categories": ()}], ids=["categories", "numbers"])
    def test_takes_one_kind_of_column(self, name, columns):
        train, test = window(200, **columns)

        assert are_probabilities(reloaded(fitted(name, train)).predict_rows(test[:50]))

    def test_learns_from_one_sale_and_constant_columns(self, name):
        rows = rows_of(click_log(30).assign(country="x", campaign="y", browser="z", bid=0.1, sale=[1] + [0] * 29))

        assert are_probabilities(fitted(name, rows).predict_rows(TEST[:50]))

    def test_weights_count(self, name):
        rows = TRAIN[:600]
        light_sales = replace(rows, weight=np.where(rows.label, 0.25, 1.5))

        plain, weighted = (fitted(name, part).predict_rows(TEST[:200]).mean() for part in (rows, light_sales))

        assert weighted < 0.9 * plain

    def test_refuses_an_unknown_parameter(self, name):
        with pytest.raises(InputError, match="colour"):
            make_learner(Part(name, {"colour": 3}))
