import json

import pytest
from click.testing import CliRunner

import cvrflow
from cvrflow.cli.main import COMMANDS, main
from cvrflow.components.errors import InputError, ValidationError
from cvrflow.infra import backtesting
from tests.synthetic import click_log

SMALL = {"train_rows": 2000, "test_rows": 500}


def test_a_file_and_a_frame_give_the_same_figures_and_nothing_is_recorded(home):
    log = click_log(4200)
    log.to_csv("clicks.csv", index=False)
    arguments = ["--train-rows", "2000", "--test-rows", "500", "--learner", "logistic(l2=3)", "--json"]
    printed = json.loads(CliRunner().invoke(main, ["backtest", "clicks.csv", *arguments]).stdout)
    returned = cvrflow.backtest(log, learner="logistic(l2=3)", **SMALL)
    assert (printed["rows"], printed["sales"], len(printed["windows"])) == (4200, log["sale"].sum(), 4)
    assert [printed[key] for key in ("auc", "median_auc", "calibration")] == [
        returned[key] for key in ("auc", "median_auc", "calibration")
    ]
    assert printed["auc"] > 0.7
    assert not home.exists()


def test_the_first_windows_are_the_same_however_many_follow_and_wherever_they_run(monkeypatch):
    log = click_log(4200)
    few = cvrflow.backtest(log, balancer="under", windows=3, **SMALL)
    monkeypatch.setattr(backtesting, "_WORTH_WORKERS", -1)
    every = cvrflow.backtest(log, balancer="under", workers=2, **SMALL)
    assert [window["auc"] for window in few["windows"]] == [window["auc"] for window in every["windows"][:3]]


def test_a_log_that_cannot_be_backtested_is_explained():
    with pytest.raises(InputError, match="needs 53,000 rows, but ALL has 100"):
        cvrflow.backtest(click_log(100))
    with pytest.raises(ValidationError, match="0 sales"):
        cvrflow.backtest(click_log(100).assign(sale=0), target="sale")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    result = CliRunner().invoke(main, [command, "--help"])
    assert (result.exit_code, "--json" in result.stdout or command in ("serve", "simulate", "score")) == (0, True)
