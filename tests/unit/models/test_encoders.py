from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from cvrflow.components.encoders.catalogue import ENCODERS, make_encoder
from cvrflow.components.errors import InputError
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.model.state import from_state, to_state
from cvrflow.components.model.vocabulary import Vocabulary
from tests.synthetic import click_log, rows_of

NAMES = [*(name.replace("N", "2") for name in ENCODERS), "top3+crosses", "crosses+target", "top2+raw", "idf+top2"]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)


def window(sale=None, **columns):
    log = pd.DataFrame(columns)
    log["sale"] = np.arange(len(log)) % 2 if sale is None else sale
    return Vocabulary.fit(rows_of(log, list(columns), []))[1]


def by_level(name, values):
    """What each level becomes, in text order, and last what a new one does."""
    rows = window(site=values)
    encoding, _ = make_encoder(Part(name)).fit(rows)
    codes, numbers = encoding.transform(np.arange(rows.sizes[0], dtype=np.int32)[:, None], np.empty((rows.sizes[0], 0)))
    return (codes if codes.size else numbers)[:, 0].tolist()


@pytest.mark.parametrize("name", NAMES)
@seeded
@given(data=st.data())
def test_contract(name, windows, data):
    rows = data.draw(windows)
    before = rows.codes.copy(), rows.numbers.copy()
    encoding, encoded = make_encoder(Part(name)).fit(rows)
    np.testing.assert_equal((rows.codes, rows.numbers), before)
    np.testing.assert_equal((encoded.label, encoded.weight, encoded.time), (rows.label, rows.weight, rows.time))

    all_new = np.array([rows.sizes], np.int32) - 1
    asked = np.vstack([rows.codes, all_new]), np.vstack([rows.numbers, rows.numbers[:1]])
    codes, numbers = encoding.transform(*asked)
    own = numbers.shape[1] - rows.numbers.shape[1]
    for found_codes, found_numbers in (codes, numbers), (encoded.codes, encoded.numbers):
        assert (found_codes.dtype, found_numbers.dtype) == (np.int32, np.float64)
        assert found_codes.flags.c_contiguous
        assert found_numbers.flags.c_contiguous
        assert ((found_codes >= 0) & (found_codes < encoded.sizes)).all()
        assert np.isfinite(found_numbers[:, :own]).all()
        np.testing.assert_equal(found_numbers[: len(rows), own:], rows.numbers)
    if "target" not in name:  # whose training rows see only earlier labels
        np.testing.assert_equal((codes[:-1], numbers[:-1]), (encoded.codes, encoded.numbers))

    reloaded = from_state(to_state(encoding))
    for part in slice(0, 1), slice(-1, None), slice(0, 0):
        np.testing.assert_equal(reloaded.transform(asked[0][part], asked[1][part]), (codes[part], numbers[part]))


@pytest.mark.parametrize("name", NAMES)
def test_a_rows_own_label_is_not_in_its_features(name):
    rows = Vocabulary.fit(rows_of(click_log(300)))[1]
    encoder = make_encoder(Part(name, {"pairs": 1} if name.endswith("crosses") else {}))
    if "crosses" in name:  # labels choose among pairs, so leave a single pair
        rows = rows.encoded(rows.codes[:, :2].copy(), rows.numbers, rows.sizes[:2])
    original = encoder.fit(rows)[1]
    for row in 0, 17, 299:
        flipped = encoder.fit(replace(rows, label=rows.label ^ (np.arange(300) == row)))[1]
        np.testing.assert_equal(flipped.codes[: row + 1], original.codes[: row + 1])
        np.testing.assert_equal(flipped.numbers[: row + 1], original.numbers[: row + 1])


SITES = ["a"] + ["b"] * 3 + ["c"] * 3 + ["d"] * 5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("raw", [1, 2, 3, 4, 0]),
        ("onehot", [3, 1, 2, 0, 4]),
        ("top2", [2, 1, 2, 0, 2]),
        ("top99", [3, 1, 2, 0, 4]),
        ("idf", np.log(12 / np.array([1, 3, 3, 5, 1]))),
        ("idf2", np.log(12 / np.array([4, 3, 4, 5, 3]))),
        ("idf4", np.log(12 / np.array([1, 3, 3, 5, 1]))),
    ],
)
def test_the_papers_definitions(name, expected):
    assert by_level(name, SITES) == pytest.approx(expected)


def test_raw_reads_numbers_only_where_every_level_is_one():
    assert by_level("raw", ["", "10", "-2", "9"]) == [0, -2, 10, 9, 0]
    assert by_level("raw", ["10", "1e5", "9"]) == [1, 2, 3, 0]
    assert by_level("onehot+raw", ["9", "9", "10"]) == [10, 9, 0]


def test_frequencies_count_the_clicks_that_rows_stand_for():
    rows = replace(window(site=["a", "a", "b"]), weight=np.array([1.0, 1.0, 6.0]))
    assert make_encoder(Part("top1")).fit(rows)[1].codes[:, 0].tolist() == [1, 1, 0]


def test_target_compares_a_levels_earlier_sales_with_the_earlier_rate():
    encoding, encoded = make_encoder(Part("target")).fit(window([1, 0, 1, 0], site=["a", "b", "a", "b"]))
    assert np.exp(encoded.numbers[:, 0]) == pytest.approx([1, 1, 2 / 1.5, 1 / (1 + 2 / 3)])
    _, later = encoding.transform(np.array([[0], [1], [2]], np.int32), np.empty((3, 0)))
    np.testing.assert_allclose(np.exp(later), [[3 / 2, 2], [1 / 2, 2], [1, 1]])


@pytest.mark.parametrize(
    "recipe", [Recipe.of("target", "none", "logistic"), Recipe.of("onehot", "none", "blend")], ids=str
)
def test_noise_and_ids_barely_move_the_test_auc(recipe):
    log = click_log(6000).assign(noise=np.random.default_rng(1).integers(1500, size=6000), id=np.arange(6000))

    def auc(*more):
        rows = rows_of(log, ["country", "campaign", "browser", *more])
        return roc_auc_score(rows.label[4000:], fit(recipe, rows[:4000], 0).predict_rows(rows[4000:]))

    assert auc("noise", "id") > auc() - 0.01 > 0.7


def test_crosses_find_the_pair_that_matters_only_together():
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(4, size=3000) for name in "abcde"}
    sale = rng.random(3000) < np.where((columns["b"] + columns["d"]) % 2, 0.3, 0.05)
    rows = window(sale * 1, **columns, within_b=columns["b"] // 2)
    encoding, encoded = make_encoder(Part("crosses", {"pairs": 99})).fit(rows)
    pairs = list(zip(encoding.left, encoding.right, strict=True))
    assert pairs[0] == (1, 3)
    assert encoded.sizes[6] == 17
    assert (1, 5) not in pairs


def test_crosses_of_a_wide_log_keep_its_telling_columns():
    rng = np.random.default_rng(0)
    columns = {f"c{place}": rng.integers(3, size=3000) for place in range(40)}
    sale = rng.random(3000) < np.where(columns["c30"] * columns["c39"] == 4, 0.6, 0.05)
    encoding, _ = make_encoder(Part("crosses", {"pairs": 1})).fit(window(sale * 1, **columns))
    assert (encoding.left[0], encoding.right[0]) == (30, 39)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (Part("hashing"), "Choose from: raw, onehot, topN"),
        (Part("top10+"), "no encoder"),
        (Part("topN"), "as in top10"),
        (Part("top0"), ">= 1"),
        (Part("target", {"smoothing": 0}), "smoothing"),
        (Part("top5+crosses", {"depth": 3}), "Its parameters: pairs, min_rows"),
    ],
    ids=str,
)
def test_a_bad_name_or_parameter_is_refused(part, message):
    with pytest.raises(InputError, match=message):
        make_encoder(part)
