import json
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvrflow.components.balancers.catalogue import BALANCERS, make_balancer
from cvrflow.components.balancers.neighbours import nearest
from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import Part
from tests.synthetic import click_rows

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)
CLICKS = click_rows(50_000)


def resample(name, rows, seed=0):
    return make_balancer(Part(name)).resample(rows, np.random.default_rng(seed))


def with_counts(others, sales):
    return replace(CLICKS[: others + sales], label=np.random.default_rng(0).permutation(others + sales) < sales)


def counts(rows):
    return rows.weight[~rows.label].sum(), rows.weight[rows.label].sum()


def arrays(rows):
    return astuple(replace(rows, levels=()))[:6]


@pytest.mark.parametrize("name", BALANCERS)
@seeded
@given(data=st.data())
def test_contract(name, windows, data):
    rows = data.draw(windows)
    before = arrays(rows)
    sample = resample(name, rows)
    np.testing.assert_equal(arrays(rows), before)
    np.testing.assert_equal(arrays(resample(name, rows)), arrays(sample))
    assert sample.has_both_classes
    assert (sample.weight > 0).all()
    assert (np.diff(sample.time) >= 0).all()
    assert sample.sizes == rows.sizes

    source = rows[sample.time.astype(int)]
    np.testing.assert_equal(sample.label, source.label)
    if name != "smote":
        np.testing.assert_equal((sample.codes, sample.numbers), (source.codes, source.numbers))
    np.testing.assert_equal(np.isnan(sample.numbers), np.isnan(source.numbers))
    for sold in False, True:
        given_rows, made = rows[rows.label == sold], sample[sample.label == sold]
        assert all(set(new) <= set(old) for new, old in zip(made.codes.T, given_rows.codes.T, strict=True))
        low, high = np.fmin.reduce(given_rows.numbers), np.fmax.reduce(given_rows.numbers)
        assert not ((made.numbers < low) | (made.numbers > high)).any()


@pytest.mark.parametrize("name", BALANCERS)
def test_one_class_is_left_alone(name):
    rows = with_counts(100, 0)
    assert resample(name, rows) is rows


@pytest.mark.parametrize("name", [name for name in BALANCERS if name != "none"])
def test_the_ratio_does_not_depend_on_what_each_class_weighed(name):
    rows = with_counts(900, 100)
    weighted = replace(rows, weight=np.where(rows.label, 0.3, 12.5))
    assert counts(resample(name, weighted)) == pytest.approx(counts(resample(name, rows)))


@pytest.mark.parametrize(("others", "sales"), [(990, 10), (300, 700), (100, 1)])
def test_under_and_over_even_out_the_classes(others, sales):
    rows = with_counts(others, sales)
    under, over = resample("under", rows), resample("over", rows)
    assert counts(under) == (min(others, sales),) * 2
    assert (under.weight == 1).all()
    assert counts(over) == (max(others, sales),) * 2
    assert len(over) == len(rows)


def test_counts_agree_with_r(reference):
    table = pd.read_csv(reference / "balancer_counts.csv").dropna(subset="out_no")
    smote, both = (table[table.method == method] for method in ("DMwR_SMOTE", "ovun_both"))
    assert min(len(smote), len(both)) > 5
    for case in smote.itertuples():
        assert counts(resample("smote", with_counts(case.n_no, case.n_yes))) == (case.out_no, case.out_yes)
    for case in both.itertuples():
        others, sales = counts(resample("both", with_counts(case.n_no, case.n_yes), case.seed))
        assert others + sales == case.out_no + case.out_yes
        assert abs(sales - case.out_yes) < 4 * np.sqrt((others + sales) / 2)  # two binomial draws


def test_numeric_neighbours_agree_with_r(reference):
    case = json.loads((reference / "smote_neighbours.json").read_text())["numeric"]
    numbers = np.array(case["X"])
    assert nearest(np.empty((len(numbers), 0), np.int32), numbers, 5).tolist() == case["neighbours"]


@seeded
@given(data=st.data())
def test_neighbours_are_those_of_a_plain_search(windows, data):
    rows = data.draw(windows)
    numbers = np.nan_to_num(rows.numbers)
    scaled = (numbers - numbers.min(axis=0)) / np.where(np.ptp(numbers, axis=0), np.ptp(numbers, axis=0), 1)
    distance = (rows.codes[:, None] != rows.codes).sum(axis=2) * 1.0
    for values in scaled.T:
        distance += (values[:, None] - values) ** 2
    np.fill_diagonal(distance, np.inf)
    expected = np.argsort(distance, axis=1, kind="stable")[:, : min(5, len(rows) - 1)]
    np.testing.assert_equal(nearest(rows.codes, numbers, 5), expected)


def test_smote_keeps_the_originals_and_mixes_them_with_neighbours():
    rows = with_counts(100, 2)
    ends = rows[rows.label].numbers[:, 0]
    sample = resample("smote", rows)
    made = sample[sample.label].numbers[:, 0]
    assert made[::3].tolist() == ends.tolist()
    assert ((made > ends.min()) & (made < ends.max())).sum() == 4


@pytest.mark.parametrize("part", [Part("rose"), Part("under", {"ratio": 2}), Part("smote", {"neighbours": 0})], ids=str)
def test_a_bad_name_or_parameter_is_refused(part):
    with pytest.raises(InputError, match=part.name):
        make_balancer(part)
