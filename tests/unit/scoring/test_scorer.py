from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from msgspec import structs

from cvrflow.components.data.reading import Reading
from cvrflow.components.errors import InputError
from cvrflow.components.model.fitting import fit
from cvrflow.components.model.model import Constant
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.scoring.readiness import readiness
from cvrflow.components.scoring.routing import Route, Router
from cvrflow.components.scoring.scorer import ModelScorer
from tests.champions import CLICK, trained
from tests.synthetic import click_log, rows_of


@pytest.fixture(scope="module")
def scorer():
    return ModelScorer(trained())


def both_ways(scorer, records):
    scores = scorer.records(records)
    assert scorer.table(pa.Table.from_pylist(records)) == pytest.approx(scores, abs=1e-12)
    return scores


def test_a_row_scores_alike_alone_in_a_batch_and_in_a_backtest(scorer):
    log = click_log(200, seed=5)
    expected = pytest.approx(scorer.model.predict_rows(rows_of(log)), abs=1e-12)
    records = log.to_dict("records")
    assert both_ways(scorer, records) == expected
    assert [scorer.records([record])[0] for record in records] == expected


def test_an_unseen_level_is_new(scorer):
    seen, new, other_new = both_ways(scorer, [CLICK | {"country": name} for name in ("country-1", "z", "zz")])
    assert new == other_new != seen


def test_columns_match_by_name_whatever_their_order_and_spelling(scorer):
    respelled = {f" {name.upper()}": value for name, value in reversed(CLICK.items())}
    assert both_ways(scorer, [respelled]) == both_ways(scorer, [CLICK])


def test_values_are_text_whatever_their_type():
    spellings = {
        "7": [7, 7.0, "7.0", " 7", np.int32(7)],
        "007": ["007"],
        "true": [True, "True"],
        "1": [1],
        "NA": ["NA"],
        "": [None, float("nan"), ""],
        "18446744073709551615": [2**64 - 1],
        "18446744073709551614": [2**64 - 2],
    }
    log = click_log(4000)
    log["country"] = log["country"].map({f"country-{n}": text for n, text in enumerate(spellings)}).fillna("rest")
    scorer = ModelScorer(fit(Recipe.of("onehot", "none", "logistic"), rows_of(log), 0))
    scores = both_ways(scorer, [CLICK | {"country": text} for text in [*spellings, "new"]])
    assert len(set(scores)) == len(scores)
    for score, values in zip(scores, spellings.values(), strict=False):
        assert set(scorer.records([CLICK | {"country": value} for value in values])) == {score}
        assert {scorer.records([CLICK | {"country": value}])[0] for value in values} == {score}


def test_numbers_are_read_as_in_training_unless_told_otherwise(scorer):
    model = replace(scorer.model, schema=structs.replace(scorer.model.schema, decimal=","))
    for own in (ModelScorer(model), ModelScorer(scorer.model, Reading(decimal=","))):
        assert both_ways(own, [CLICK | {"bid": "1,1"}]) == own.records([CLICK]) == scorer.records([CLICK])


def test_shared_values_fill_what_a_record_leaves_out(scorer):
    records = [{"campaign": "campaign-3"}, {"bid": 2.0}, {}]
    assert scorer.records(records, CLICK).tolist() == scorer.records([CLICK | own for own in records]).tolist()


def test_a_missing_column_is_an_error_and_a_missing_value_is_not(scorer):
    assert 0 < both_ways(scorer, [dict.fromkeys(CLICK)])[0] < 1
    lacking = {name: value for name, value in CLICK.items() if name != "bid"}
    with pytest.raises(InputError, match='Row 2: the column "bid" is missing'):
        scorer.records([CLICK, lacking])
    with pytest.raises(InputError, match='"bid"'):
        scorer.table(pa.Table.from_pylist([lacking]))


def test_no_nan_is_served(scorer):
    with pytest.raises(InputError, match="no probability"):
        ModelScorer(replace(scorer.model, predictor=Constant(np.nan))).records([CLICK])


def test_each_click_goes_to_its_traffic_types_model(scorer):
    router = Router("traffic", {"BEST": Route("best", 3, scorer), "1": Route.of_rate("one", 0.02)})
    records = [CLICK | {"traffic": "1.0"}, CLICK, CLICK | {"traffic": "1"}]
    expected = [0.02, scorer.records([CLICK])[0], 0.02]
    assert [array.tolist() for array in router.table(pa.Table.from_pylist(records))] == [expected, [0, 3, 0]]
    assert router.records(records)[0].tolist() == [router.record(own)[0] for own in records] == expected
    with pytest.raises(InputError, match=r'"best" in column "traffic" is unknown.*"1", "BEST"'):
        router.record(CLICK | {"traffic": "best"})


def test_a_saved_form_that_disagrees_is_not_ready():
    assert readiness(trained(), trained()).passed
    assert not readiness(replace(trained(), odds_factor=1.01), trained()).passed
