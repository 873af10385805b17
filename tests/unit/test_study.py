import csv
import io

import pytest

from cvrflow.components.data.snapshot import Snapshot
from cvrflow.components.errors import InputError
from cvrflow.components.model.recipe import Part, Recipe
from cvrflow.components.report.paper_tables import as_csv
from cvrflow.components.report.record import Table
from cvrflow.components.study import racing
from cvrflow.components.study.budget import within_budget
from cvrflow.components.study.cells import Cell, Track
from cvrflow.components.study.evaluate import Failure, Outcome, evaluate
from cvrflow.components.study.matrix import Axis, Matrix
from cvrflow.components.study.plan import BASELINE, make_plan
from cvrflow.components.study.selection import Run, choose, choose_learners
from cvrflow.components.study.traffic import traffic_of
from cvrflow.components.study.windows import Window, consecutive
from cvrflow.infra.settings import load_settings
from tests.synthetic import click_rows


def table_runs(reference, name):
    rows = [row for row in csv.DictReader((reference / name).open()) if "median" not in row.values()]
    return [
        Run(
            traffic=row["traffic"],
            encoder=f"{ {'CP': 'top', 'IP': 'idf'}[row['encoder']] }{row['F']}"
            if "F" in row
            else row.get("encoder", ""),
            balancer=row.get("balancer", ""),
            learner=row.get("learner", ""),
            auc=float(row["auc"]) / 100,
            seconds=float(row["effort_s"]),
        )
        for row in rows
    ]


def test_fed_the_papers_tables_the_selection_rule_makes_the_papers_choices(reference):
    balancers = table_runs(reference, "table5_balancers.csv")
    assert choose(table_runs(reference, "table3_pruning.csv"), "levels") == "10"
    assert choose(table_runs(reference, "table4_encoders.csv"), "encoder") == "CP10"
    assert choose([run for run in balancers if run.traffic == "BEST"], "balancer") == "N"
    assert choose([run for run in balancers if run.traffic == "TEST"], "balancer") == "S"
    assert sorted(choose_learners(table_runs(reference, "table6_learners.csv"))) == ["LR", "RF", "XB"]


def test_the_paper_preset_is_the_papers_matrix_without_racing():
    plan = make_plan("paper", Matrix(), race=None)
    assert (len(plan.recipes), plan.race, {recipe.length for recipe in plan.recipes}) == (9 * 5 * 6, False, {"50000"})


def test_parameters_and_lengths_are_axes(tmp_path):
    (tmp_path / "cvrflow.toml").write_text(
        '[matrix]\nlearners = [{name = "xgboost", grid = {rounds = [5, 9]}}]\nlengths = [1000, "7d", "all"]'
    )
    recipes = make_plan("default", load_settings().matrix, race=None).recipes
    assert {(recipe.learner.params["rounds"], recipe.length) for recipe in recipes} == {
        (rounds, length) for rounds in (5, 9) for length in ("1000", "7d", "all")
    }


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (Matrix(encoders=("top",)), 'no encoder "top"'),
        (Matrix(learners=(Axis("logistic", {"l3": 1}),)), "l3"),
        (Matrix(lengths=("a week",)), "not a training length"),
        (Matrix(learners=(Axis("xgboost", grid={name: list(range(100)) for name in "abcdef"}),)), "from 1 to 5,000"),
    ],
)
def test_a_bad_matrix_is_refused_before_anything_trains(matrix, message):
    with pytest.raises(InputError, match=message):
        make_plan("default", matrix, race=None)


def test_one_recipes_failure_is_recorded_and_the_others_go_on():
    broken = Recipe.of("top10", "none", Part("sklearn.svm.NuSVC", {"nu": 0.99}))
    outcomes = evaluate(click_rows(600), [Window(500, 600)], [broken, BASELINE], seed=0)
    assert isinstance(outcomes[(500, 600), BASELINE], Outcome)
    assert isinstance(outcomes[(500, 600), broken], Failure)
    assert "infeasible" in outcomes[(500, 600), broken].reason


def test_sharing_a_windows_work_changes_no_result():
    rows, windows = click_rows(1500), [Window(1000, 1500)]
    recipes = Matrix(
        encoders=("top5", "idf"), balancers=("under", "smote"), learners=("logistic", "xgboost"), lengths=(800, 1000)
    ).recipes(Matrix())
    together = evaluate(rows, windows, recipes, seed=3)
    for recipe in recipes:
        [(key, alone)] = evaluate(rows, windows, [recipe], seed=3).items()
        assert alone.predictions == together[key].predictions


def test_racing_stops_a_recipe_that_is_clearly_behind_and_keeps_its_equals():
    rows = click_rows(5000)
    [traffic] = traffic_of(Snapshot("", rows.schema, {"ALL": rows}, rows.time[-1]), None, None)
    track = Track(traffic, 1, consecutive(3000, 5000, 500))
    cells = [Cell(track, Recipe.of(encoder, "none", "logistic")) for encoder in ("top1", "top39", "onehot")]
    for cell in cells:
        for (window, _), outcome in evaluate(rows, racing.rounds(track.windows)[0], [cell.recipe], seed=0).items():
            cell.add(window, outcome)
    assert racing.survivors(cells) == cells[1:]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 11, 64])
def test_racings_rounds_hold_each_window_once(count):
    assert sorted(window for batch in racing.rounds(range(count)) for window in batch) == list(range(count))


def test_a_budget_widens_or_narrows_the_plan_and_always_keeps_the_baseline():
    plan = make_plan("default", Matrix(), race=None)

    def probe(recipes):
        return [0.02 if recipe.learner.name == "logistic" else 2.0 for recipe in recipes]

    wide, short, tiny = (within_budget(plan, seconds, 2, probe) for seconds in (3600, 40, 1))
    assert wide.recipes == plan.recipes + plan.spare
    assert short.recipes == plan.recipes
    assert short.windows[1] < plan.windows[1]
    assert BASELINE in tiny.recipes
    assert {recipe.learner.name for recipe in tiny.recipes} == {"logistic"}


def test_exported_tables_hold_no_formula():
    text = as_csv(Table("t", "", "", ["=a", "b"], [["@SUM(A1)", -1.5], ["plain, text", None]]))
    assert list(csv.reader(io.StringIO(text))) == [["'=a", "b"], ["'@SUM(A1)", "-1.5"], ["plain, text", ""]]
