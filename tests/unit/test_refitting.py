import pytest

from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.model.card import Figures, Verdict
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.study.matrix import Axis, Matrix
from cvrflow.components.study.plan import BASELINE, make_plan
from cvrflow.components.study.refitting import check_refit, first_unseen, fit_newest, is_older
from cvrflow.components.study.traffic import one_traffic
from tests.synthetic import click_log, rows_of


def traffic(log, rate=None, horizon=None, rates_known=False):
    rows = rows_of(log)
    snapshot = Snapshot(str(id(log)), rows.schema, {"ALL": rows}, rows.time[-1], rates_known=rates_known)
    return one_traffic(snapshot, "ALL", rate, horizon)


def champion(data):
    return fit_newest("clicks", data, BASELINE, 0, Figures(), Verdict(True, ""), None)


def test_a_log_without_times_is_told_from_its_own_beginning_and_from_another():
    log = click_log(3000).drop(columns="click_time")
    _, card = champion(traffic(log[:2000]))
    other = traffic(click_log(2001, seed=1).drop(columns="click_time"))
    logs = [traffic(log), traffic(log[:1000]), other]
    assert [(first_unseen(own, card), is_older(own, card)) for own in logs] == [(2000, False), (1000, True), (0, False)]


def test_a_refit_on_the_next_days_file_trains_on_most_of_it():
    log = click_log(8000)
    model, card = champion(traffic(log[:4000]))
    verdict = check_refit(traffic(log[4000:]), card, model, seed=0)
    assert (verdict.passed, "the 600 newest rows" in verdict.reason) == (True, True)


def test_a_champion_is_judged_on_its_own_true_rate_and_horizon_unless_others_are_known():
    log = click_log(3000, delay=100)
    _, card = champion(traffic(log, 0.01, 120))
    assert traffic(log).left_unstated(card) == ["--true-rate 0.01", "--horizon 2m"]
    assert traffic(log).as_for(card).basis == card.basis
    assert traffic(log, 0.02).as_for(card).rate == pytest.approx(0.02)
    assert traffic(log, horizon=120, rates_known=True).left_unstated(card) == []


def test_the_usual_share_of_new_levels_comes_from_the_training_rows():
    log = click_log(3000)
    assert champion(traffic(log))[1].unseen < 0.01
    log.loc[2400:, "campaign"] += "-relaunched"
    card = champion(traffic(log))[1]
    assert card.unseen == pytest.approx(card.importance["campaign"])


def test_a_recipe_from_the_registry_runs_only_classes_that_the_config_vouches_for():
    nested = Part("sklearn.ensemble.BaggingClassifier", {"estimator": {"name": "mine.Model"}})
    recipe = Recipe.of("idf", "tests.fragile.Fragile", nested)
    assert make_plan("quick", Matrix(), None).strangers(recipe, []) == ["mine.Model", "tests.fragile.Fragile"]
    listing = make_plan("quick", Matrix(learners=(Axis("tests.fragile.Fragile"),)), None)
    assert listing.strangers(recipe, ["mine.Model"]) == []
