import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import xgboost
from numba.core.dispatcher import Dispatcher
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from cvrflow.components.arrays import frozen
from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.components.learners import boosted, boosting, design, logistic, multipliers
from cvrflow.components.learners.catalogue import PAPER_LEARNERS, make_learner
from cvrflow.components.learners.forest import bins, bootstrap, growing, nodes
from cvrflow.components.learners.indicators import Indicators
from cvrflow.components.learners.moa import hoeffding
from cvrflow.components.learners.moa import learners as moa
from cvrflow.components.model import arranging
from cvrflow.components.model.arranging import collapse
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Part, Recipe
from tests.learner_contract import are_probabilities, reloaded
from tests.synthetic import click_log, click_rows, rows_of

ROWS = click_rows(3000, rate=0.2)
LONG = click_rows(7000, rate=0.2)


def trained(name, rows, **params):
    return make_learner(Part(name, params)).fit(rows, np.random.default_rng(0))


def scores(predictor, rows):
    return predictor.predict(rows.codes, rows.numbers)


def with_features(rows, codes=None, numbers=None):
    """The same clicks with one category, one number or both."""
    codes = np.empty((len(rows), 0), np.int32) if codes is None else np.array(codes, np.int32)[:, None]
    numbers = np.empty((len(rows), 0)) if numbers is None else np.array(numbers, float)[:, None]
    return rows.encoded(codes, numbers, tuple(int(top) + 2 for top in codes.max(axis=0)))


@pytest.fixture
def whole_sample(monkeypatch):
    """Every row is drawn once."""
    monkeypatch.setattr(bootstrap, "_quantiles", lambda mean: np.full(bootstrap._QUANTILES, mean))


@pytest.mark.parametrize("balancer", ["none", "under", "over", "both", "smote"])
@pytest.mark.parametrize("encoder", ["raw", "onehot", "top10", "idf", "idf10"])
def test_every_learner_works_with_every_encoder_and_balancer(encoder, balancer):
    train, test = LONG[:6000], LONG[6000:]
    for part in PAPER_LEARNERS:
        learner = Part("forest", part.params | {"trees": 5}) if part.name == "forest" else part
        model = fit(Recipe.of(encoder, balancer, learner), train, seed=1)

        predicted = model.predict_rows(test)

        assert are_probabilities(predicted), learner
        # One random tree changes too much with its rows for a calibration learned on another to carry over.
        if part.name != "random_hoeffding":
            assert predicted.mean() == pytest.approx(test.rate, rel=0.4), learner
        np.testing.assert_array_equal(reloaded(model).predict_rows(test), predicted)


@pytest.mark.parametrize("part", PAPER_LEARNERS, ids=lambda part: part.name)
def test_thousands_of_levels(part):
    codes = np.random.default_rng(0).zipf(1.2, 12_000) % 3000
    rows = with_features(replace(click_rows(12_000), label=codes % 3 == 0), codes)
    params = part.params | ({"trees": 20} if part.name == "forest" else {})

    predicted = scores(trained(part.name, rows, **params), rows)

    assert predicted[rows.label].mean() > predicted[~rows.label].mean() + 0.1


@pytest.mark.parametrize(("name", "tolerance"), [("logistic", 1e-7), ("xgboost", 1e-4), ("forest", 0.01)])
def test_merging_identical_rows_keeps_the_predictions(name, tolerance):
    rows = rows_of(click_log(3000, rate=0.2), categories=("country", "browser"), numbers=())
    params = {"trees": 400, "min_leaf": 1, "candidates": 2} if name == "forest" else {}
    merged = collapse(rows)

    difference = scores(trained(name, merged, **params), rows) - scores(trained(name, rows, **params), rows)

    assert len(merged) < 100
    assert np.abs(difference).mean() < tolerance


@pytest.mark.parametrize(
    ("name", "params"),
    [("logistic", {"l2": -1}), ("xgboost", {"rounds": 0}), ("forest", {"trees": "many"}), ("ozaboost", {"grace": 0})],
)
def test_a_value_out_of_range_is_refused_by_name(name, params):
    with pytest.raises(InputError, match=next(iter(params))):
        make_learner(Part(name, params))


def test_no_kind_of_array_compiles_a_kernel_again():
    strided = ROWS.encoded(np.asfortranarray(ROWS.codes), ROWS.numbers, ROWS.sizes)[::2]
    locked = replace(ROWS, **{name: frozen(getattr(ROWS, name)) for name in ("codes", "numbers", "label", "weight")})
    one_column = with_features(strided, numbers=strided.time), with_features(ROWS, ROWS.label)
    for rows in (ROWS[:1100], strided, locked, *one_column):
        collapse(rows)
        multipliers.fit_multipliers(rows, [1.0] * len(rows.sizes), sweeps=1)
        for name in ("logistic", "xgboost", "forest", "ozaboost", "stump"):
            predictor = trained(name, rows, **({"rounds": 2} if name == "xgboost" else {}))
            np.testing.assert_array_equal(scores(reloaded(predictor), rows[:1]), scores(predictor, rows)[:1])

    modules = (arranging, boosted, design, multipliers, bins, bootstrap, growing, nodes, hoeffding)
    kernels = [found for module in modules for found in vars(module).values() if isinstance(found, Dispatcher)]
    entries = [kernel for kernel in kernels if not kernel.targetoptions.get("no_cpython_wrapper")]
    assert entries
    assert [kernel for kernel in entries if len(kernel.signatures) != 1] == []


def test_scoring_needs_no_training_library():
    modules = "linear", "boosted", "forest.learner", "moa.learners"
    code = "".join(f"import cvrflow.components.learners.{module}\n" for module in modules)
    code += "import sys; print({'xgboost', 'sklearn', 'pandas', 'river'} & set(sys.modules))"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_an_unknown_name_lists_the_known():
    with pytest.raises(InputError, match=r"logistic, xgboost, forest.*import path"):
        make_learner(Part("xgbost"))


class TestLogistic:
    @pytest.mark.parametrize("narrow", [0, 500])
    def test_equals_scikit_learn_with_a_penalty_and_fractional_weights(self, narrow, monkeypatch):
        monkeypatch.setattr(logistic, "_NARROW", narrow)
        monkeypatch.setattr(logistic, "_NARROW_TOLERANCE", 1e-12)
        monkeypatch.setattr(logistic, "_WIDE_TOLERANCE", 1e-12)
        rows = replace(ROWS, weight=np.random.default_rng(0).uniform(0.1, 3, len(ROWS)), numbers=ROWS.numbers[:, :0])
        matrix = Indicators.fit(rows).matrix(rows.codes, rows.numbers)
        peer = LogisticRegression(C=1 / 3, solver="newton-cholesky", tol=1e-10).fit(matrix, rows.label, rows.weight)

        predicted = scores(logistic.fit_linear(rows, 3.0), rows)

        np.testing.assert_allclose(predicted, peer.predict_proba(matrix)[:, 1], atol=1e-6)

    def test_the_scale_of_a_number_does_not_matter(self):
        stretched = replace(ROWS, numbers=ROWS.numbers * 1e6 + 1.7e12)

        expected = scores(trained("logistic", ROWS), ROWS)

        np.testing.assert_allclose(scores(trained("logistic", stretched), stretched), expected, atol=1e-6)

    def test_survives_separation_and_repeated_columns_without_a_penalty(self):
        rows = ROWS.encoded(np.tile(ROWS.label.astype(np.int32)[:, None], 2), np.tile(ROWS.numbers, 2), (3, 3))

        np.testing.assert_allclose(scores(trained("logistic", rows, l2=0), rows), rows.label, atol=1e-4)

    def test_overflowing_numbers_fail_with_the_reason(self):
        with pytest.raises(CvrflowError, match="too large"):
            trained("logistic", replace(ROWS, numbers=ROWS.numbers * 1e300))


class TestXGBoost:
    @pytest.mark.parametrize("categories", [0, 3])
    def test_arrays_score_exactly_like_the_library(self, categories):
        numbers = np.where(np.arange(len(ROWS))[:, None] % 7 == 0, np.nan, (ROWS.numbers - 1).round(1))
        rows = ROWS.encoded(ROWS.codes[:, :categories].copy(), numbers, ROWS.sizes[:categories])
        features = boosting.Features(rows[:2000], drop_first=True)
        booster = boosting.train(features, rows[:2000], {}, rounds=30)

        trees = boosting.export(booster, features)

        matrix = features.matrix(rows)
        margins, leaves = booster.predict(matrix, output_margin=True), booster.predict(matrix, pred_leaf=True)
        np.testing.assert_array_equal(trees.margin(rows.codes, rows.numbers), margins)
        np.testing.assert_array_equal(trees.leaves(rows.codes, rows.numbers) - trees.roots, leaves)

    def test_sparse_input_fits_like_dense_indicators(self):
        dense = Indicators.fit(ROWS, drop_first=True).matrix(ROWS.codes, ROWS.numbers).toarray()
        peer = xgboost.XGBClassifier(n_estimators=2, learning_rate=0.3, base_score=0.5, n_jobs=1).fit(dense, ROWS.label)

        predicted = scores(trained("xgboost", ROWS, **PAPER_LEARNERS[2].params), ROWS)

        np.testing.assert_allclose(predicted, peer.predict_proba(dense)[:, 1], atol=1e-6)

    def test_leaves_that_are_not_finite_fail_with_the_reason(self):
        with pytest.raises(CvrflowError, match="not finite"):
            trained("xgboost", ROWS, learning_rate=3e38, rounds=3)


class TestForest:
    @pytest.mark.usefixtures("whole_sample")
    @pytest.mark.parametrize("min_leaf", [10, 100])
    def test_a_tree_on_numbers_is_scikit_learns(self, min_leaf):
        rows = with_features(ROWS, numbers=ROWS.numbers[:, 0])
        peer = DecisionTreeClassifier(min_samples_leaf=min_leaf).fit(rows.numbers, rows.label)

        predicted = scores(trained("forest", rows, trees=1, min_leaf=min_leaf), rows)

        np.testing.assert_allclose(predicted, peer.predict_proba(rows.numbers)[:, 1], atol=1e-8)

    @pytest.mark.usefixtures("whole_sample")
    @pytest.mark.parametrize("levels", [12, 100, 1000])
    def test_an_unpruned_tree_gives_each_level_its_rate(self, levels):
        codes = np.arange(len(ROWS)) % levels
        rows = with_features(ROWS, codes)

        predicted = scores(trained("forest", rows, trees=1, min_leaf=1, max_levels=levels), rows)

        np.testing.assert_allclose(predicted, (np.bincount(codes, rows.label) / np.bincount(codes))[codes], atol=1e-8)

    @pytest.mark.parametrize("larger_sells", [True, False])
    def test_one_split_divides_scattered_levels_and_a_new_level_follows_the_larger_side(self, larger_sells):
        codes = np.arange(len(ROWS)) % 30
        rows = with_features(replace(ROWS, label=(codes % 3 > 0) == larger_sells), codes)

        trees = trained("forest", rows, trees=1)

        assert len(trees.nodes) == 2  # the entry and the split
        np.testing.assert_array_equal(scores(trees, rows), rows.label)
        assert trees.predict(np.array([[30]], np.int32), np.empty((1, 0)))[0] == larger_sells

    @pytest.mark.usefixtures("whole_sample")
    @pytest.mark.parametrize("levels", [10, 100, 700])
    def test_one_split_finds_the_half_of_the_levels_that_sells_more(self, levels):
        turn, codes = np.divmod(np.arange(len(LONG)), levels)
        sales = np.where(codes % 2, 7, 1) + np.random.default_rng(0).integers(3, size=levels)[codes]
        rows = with_features(replace(LONG, label=turn % 10 < sales), codes)

        predicted = scores(trained("forest", rows, trees=1, min_leaf=len(rows) // 3, max_levels=levels), rows)

        np.testing.assert_array_equal(predicted > 0.5, codes % 2 == 1)

    def test_rows_score_alike_in_a_crowd_and_singly(self):
        trees = trained("forest", ROWS, trees=7, min_leaf=1)

        singly = [scores(trees, LONG[row : row + 1])[0] for row in range(0, len(LONG), 10)]

        np.testing.assert_array_equal(scores(trees, LONG)[::10], singly)

    def test_a_number_falls_in_the_first_bin_whose_edge_it_does_not_pass(self):
        rows = with_features(ROWS, numbers=np.random.default_rng(0).normal(size=len(ROWS)))
        fitted = bins.Bins.fit(rows, max_levels=1)
        values = np.concatenate([rows.numbers[:, 0], fitted.edges[0], [-np.inf, np.inf]])

        binned = fitted(np.empty((len(values), 0), np.int32), values[:, None])

        np.testing.assert_array_equal(binned[0], fitted.edges[0].searchsorted(values))

    def test_many_distinct_numbers_are_split_finely(self):
        values = np.random.default_rng(0).lognormal(0, 3, len(ROWS))
        rows = with_features(replace(ROWS, label=values > 2), numbers=values)

        assert np.mean(scores(trained("forest", rows, trees=5), rows).round() == rows.label) > 0.995

    @pytest.mark.parametrize("weight", [0.3, 1.0, 24.0, 5000.0])
    def test_a_row_is_drawn_like_the_clicks_it_stands_for(self, weight):
        draws = np.empty(20_000, np.uint64)
        sampler = bootstrap.Bootstrap(np.full(len(draws), weight), np.ones(len(draws), bool), np.random.default_rng(0))

        drawn = sampler.draw(draws)

        counts = np.append(draws[:drawn] >> np.uint64(32), np.zeros(len(draws) - drawn))
        assert (counts.mean(), counts.var()) == pytest.approx((weight, weight), rel=0.05)


class TestOnline:
    def test_the_stump_counts_a_weight_like_so_many_rows(self):
        doubled = replace(ROWS[:1700], weight=np.full(1700, 2.0))

        votes, expected = (trained("stump", rows) for rows in (doubled, ROWS[np.repeat(np.arange(1700), 2)]))

        np.testing.assert_allclose(votes.votes(ROWS.codes, ROWS.numbers), expected.votes(ROWS.codes, ROWS.numbers))

    def test_a_code_without_a_branch_gets_the_class_counts(self):
        rows = with_features(replace(ROWS, label=ROWS.codes[:, 2] % 2 == 0), ROWS.codes[:, 2])

        votes = trained("stump", rows).votes(np.array([[0], [4]], np.int32), np.empty((2, 0)))

        assert votes.tolist() == [[0, np.sum(rows.codes == 0)], [len(rows) - rows.sales, rows.sales]]

    def test_rare_sales_still_split(self):
        rows = click_rows(30_000, rate=0.004)

        assert len(moa.HoeffdingTree().fit(rows, np.random.default_rng(0)).nodes) > 1

    def test_a_sale_among_many_clicks_is_boosted_past_the_poisson_limit(self):
        rows = click_rows(5000, rate=0.002)

        assert np.ptp(scores(trained("ozaboost", rows), rows)) > 0
