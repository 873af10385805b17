"""Each part earns its name on a planted signal, and the network survives awkward training rows."""

import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from cvrflow.components.data.rows import Rows
from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.components.learners.catalogue import make_learner
from cvrflow.components.learners.deep import learner, network, predictor, training, trees
from cvrflow.components.learners.deep.variants import ABLATIONS, BASELINES, VARIANTS
from cvrflow.components.model.recipe import Part, generator
from cvrflow.components.model.state import from_state, to_state

PARTS = ABLATIONS | BASELINES


def planted(margin, n=4000, sizes=(4, 4, 4, 4), seed=0, numbers=0):
    """`margin` is a function of each column's sign (which half of its levels) and of the numbers."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(sizes, size=(n, len(sizes))).astype(np.int32)
    measures = rng.normal(size=(n, numbers))
    label = rng.random(n) < 1 / (1 + np.exp(-margin(np.where(codes % 2, 1, -1).T, measures.T)))
    with_new = tuple(size + 1 for size in sizes)
    return Rows(codes, measures, label, np.ones(n), np.arange(n, dtype=float), np.full(n, np.nan), with_new)


def plain(sign, _):
    return sign[0] - 1.0


def fitted(part, rows, seed=0, **params):
    part = Part(part) if isinstance(part, str) else part
    return make_learner(Part(part.name, part.params | params)).fit(rows, generator(seed))


def auc(label, margin, **shape):
    test = planted(margin, seed=1, **shape)
    return roc_auc_score(test.label, fitted(PARTS[label], planted(margin, **shape)).predict(test.codes, test.numbers))


def test_fm_finds_a_pairwise_effect_that_the_linear_term_misses():
    def pairwise(sign, _):
        return 2 * sign[0] * sign[1] - 1

    assert auc("Linear", pairwise) < 0.55
    assert auc("Linear + FM", pairwise) > 0.8


def test_the_trees_and_the_layers_find_a_three_way_effect_that_fm_misses():
    def three_way(sign, _):
        return 2 * sign[0] * sign[1] * sign[2] - 1

    shape = {"sizes": (2, 2, 2, 4)}
    assert auc("Linear + FM", three_way, **shape) < 0.55
    assert auc("Linear + XGB", three_way, **shape) > 0.8
    assert auc("Linear + DNN", three_way, **shape) > 0.8


def test_selection_drops_noise_columns():
    rows = planted(lambda sign, x: sign[1] + sign[3] + x[1], sizes=(20, 4, 8, 4, 3), numbers=2)
    assert fitted("xgbdeepfm", rows, epochs=1).selected.tolist() == [1, 3, 6]
    assert len(fitted("xgbdeepfm", rows, epochs=1, keep_gain=1).selected) == 7


def test_selection_is_undone_when_it_drops_fields_that_matter_only_together():
    rows = planted(lambda sign, _: 3 * sign[0] * sign[1] + sign[2] + sign[3], n=3000, sizes=(12, 12, 2, 2))
    assert trees.select(trees.significant_gains(rows, 10, 1), 0.99).tolist() == [2, 3]
    assert fitted("xgbdeepfm", rows, trees=10, depth=1, epochs=8).selected.tolist() == [0, 1, 2, 3]


def test_leaves_learn_nothing_from_the_rows_that_their_trees_saw():
    rows = planted(lambda sign, _: 0 * sign[0], n=2000, sizes=(10,) * 6)
    model = fitted(PARTS["Linear + XGB"], rows, linear=False, tree_share=0.8, depth=8, epochs=5, patience=5)
    seen = rows[:1400]
    assert roc_auc_score(seen.label, model.trees.predict(seen.codes, seen.numbers)) > 0.7
    assert roc_auc_score(seen.label, model.predict(seen.codes, seen.numbers)) < 0.58


def test_a_missing_number_is_a_level_of_its_own():
    rows = planted(lambda _, x: 4 * np.sign(x[0]), n=1000, numbers=1)
    rows = replace(rows, numbers=np.where(rows.numbers > 0, np.nan, rows.numbers))
    missing, low = fitted("deepfm", rows, epochs=5).predict(rows.codes[:2], np.array([[np.nan], [-9.0]]))
    assert missing > 0.8 > 0.2 > low


def test_fractional_weights_count():
    rows = planted(lambda sign, _: 0 * sign[0], n=2000)
    marked = rows.codes[:, 0] == 0
    scores = fitted("fm", replace(rows, weight=np.where(rows.label & marked, 0.25, 1.0))).predict(
        rows.codes, rows.numbers
    )
    assert scores[marked].mean() == pytest.approx(0.2, abs=0.07)
    assert scores[~marked].mean() == pytest.approx(0.5, abs=0.07)


def test_it_keeps_the_epoch_that_did_best_on_the_newest_rows():
    rows = planted(plain, n=800, sizes=(4, 50, 50))
    model = fitted("deepfm", rows, learning_rate=0.01)
    seconds, training_loss, validation_loss = model.curve.T
    newest = rows[700:]
    scores = model.predict(newest.codes, newest.numbers)

    assert len(model.curve) == validation_loss.argmin() + 1 + make_learner(Part("deepfm")).patience
    assert -np.log(np.where(newest.label, scores, 1 - scores)).mean() == pytest.approx(validation_loss.min(), 1e-5)
    assert (np.diff(seconds, prepend=0) > 0).all()
    assert training_loss[-1] < training_loss[0]


@pytest.mark.parametrize("label", PARTS)
def test_257_rows_in_batches_of_256_train_reload_and_score_one_row(label):
    rows = planted(plain, n=294, numbers=1)  # 257 of which train
    options = {"batch_size": 256, "epochs": 2, "trees": 3, "validation": 37 / 294}
    model = fitted(PARTS[label], rows, **options)
    batch = model.predict(rows.codes, rows.numbers)

    assert from_state(to_state(model)).predict(rows.codes[5:6], rows.numbers[5:6]) == pytest.approx(batch[5], 1e-12)
    assert np.array_equal(fitted(PARTS[label], rows, **options).predict(rows.codes, rows.numbers), batch)
    assert 0 < model.predict(np.full((1, 4), 4, np.int32), np.array([[np.nan]]))[0] < 1


@pytest.mark.parametrize("name", VARIANTS)
def test_a_huge_learning_rate_fails_with_the_reason(name):
    with pytest.raises(CvrflowError, match=r"loss is not finite.*learning_rate"):
        fitted(name, planted(plain, n=300), learning_rate=1e9, trees=3)


@pytest.mark.parametrize("sales", [[0], [99], [97, 98, 99]])
@pytest.mark.parametrize("name", ["xgbdeepfm", "pnn", "xdeepfm"])
def test_a_few_sales_at_one_end_and_a_single_column_train(name, sales):
    rows = replace(planted(plain, n=100, sizes=(3,)), label=np.isin(np.arange(100), sales))
    assert fitted(name, rows, epochs=2, trees=3).predict(rows.codes, rows.numbers).max() < 0.2


def test_fnn_starts_from_a_trained_fm():
    rows = planted(plain, n=600)
    fm, fnn = (fitted(name, rows, epochs=2) for name in ("fm", "fnn"))
    assert np.array_equal(fnn.curve[:2, 1:], fm.curve[:, 1:])
    assert np.corrcoef(fm.weights["effects"], fnn.weights["effects"])[0, 1] > 0.8


def test_both_libraries_compute_the_papers_formulas():
    rng = np.random.default_rng(0)
    net = network.Architecture(
        fields=4, embedded=3, size=2, linear=True, leaves=12, fm=True, layers=(5,), products=True, cin=(4, 3)
    )
    w = {
        name: rng.normal(size=array.shape)
        for name, array in network.new_weights(net, [0, 3, 6, 9, 11], 0.1, rng).items()
    }
    slots = np.array([[0, 4, 8, 9, 11], [2, 3, 7, 10, 11]])

    def by_the_book(row):
        e = w["embeddings"][row[:3]]
        products = [one @ other for one, other in combinations(e, 2)]
        dnn = np.maximum(np.append(e, products) @ w["layer0"] + w["bias0"], 0) @ w["output"]
        first = np.einsum("id,jd,ijh->hd", e, e, w["cin0"].reshape(3, 3, 4))
        second = np.einsum("id,jd,ijh->hd", first, e, w["cin1"].reshape(4, 3, 3))
        cin = first.sum(1) @ w["readout0"] + second.sum(1) @ w["readout1"]
        return w["bias"][0] + w["effects"][row[:4]].sum() + w["leaves"][row[4]] + sum(products) + dnn + cin

    expected = pytest.approx([by_the_book(row) for row in slots])
    assert network.log_odds(net, w, slots, predictor._NumPy()) == expected
    tensors, ops = {name: torch.tensor(array) for name, array in w.items()}, training._Torch("cpu", 0, 0, rng)
    assert network.log_odds(net, tensors, torch.tensor(slots), ops).numpy() == expected


def test_training_leaves_the_process_as_it_was():
    before = torch.get_num_threads(), torch.random.get_rng_state().tolist()
    fitted("deepfm", planted(plain, n=100), epochs=1)
    assert (torch.get_num_threads(), torch.random.get_rng_state().tolist()) == before
    assert np.array([1e-310])[0] * 2 > 1e-310  # denormals are back


def test_without_pytorch_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"cvrflow\[deep\]"):
        make_learner(Part("deepfm"))


def test_scoring_imports_neither_pytorch_nor_xgboost():
    loaded = "{'torch', 'xgboost'} & {*sys.modules}"
    code = f"import sys, {predictor.__name__}, {learner.__name__}; sys.exit(bool({loaded}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("params", [{"dropout": 1}, {"layers": []}, {"fm": False, "linear": False}, {"products": True}])
def test_bad_parameters_are_refused(params):
    with pytest.raises(InputError, match="not valid"):
        make_learner(Part("fm", params))
