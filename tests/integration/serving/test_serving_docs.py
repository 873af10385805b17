import re
import shlex
from pathlib import Path

import mlflow
from click.testing import CliRunner

from cvrflow.cli.main import main
from tests.champions import served
from tests.synthetic import click_log

PAGE = Path(__file__).resolve().parents[3] / "docs" / "serving.md"


def test_the_examples_run(registry, home):
    click_log(50, traffic=("BEST", "TEST")).to_csv("clicks.csv", index=False)
    blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    commands = [shlex.split(line) for language, code in blocks if language == "sh" for line in code.splitlines()]
    assert {command[0] for command in commands} == {"cvrflow", "curl"}
    with served(home) as server:
        for program, *arguments in commands:
            if program == "cvrflow":
                assert CliRunner().invoke(main, arguments).exit_code == 0
            else:
                assert server.ask(arguments[0].removeprefix("http://127.0.0.1:8000"), arguments[2])[0] == 200
    try:
        for code in (code for language, code in blocks if language == "python"):
            names = {}
            exec(code, names)
            assert 0 < names["probabilities"].min() <= names["probabilities"].max() < 1
    finally:
        mlflow.set_tracking_uri(None)
